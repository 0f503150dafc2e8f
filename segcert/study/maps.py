"""`segcert maps` over any number of cases, each of which succeeds or fails on its own."""

from __future__ import annotations

import re
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from segcert.errors import InputError
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.naming import file_stem, unique_names
from segcert.io.probabilities.finding import ProbabilityCase, find_probability_cases
from segcert.io.tables import write_csv
from segcert.report.page import write_report
from segcert.result import Result, describe_error, failed_result, read_result
from segcert.study.folder import OutputFolder
from segcert.study.maps_case import map_case
from segcert.study.maps_options import MapsOptions


def run_maps(
    inputs: Sequence[Path], out: Path, options: MapsOptions, on_case: Callable[[Result, str], None]
) -> list[Result]:
    """Writes a folder for each case, then the table and the page. `on_case` gets each record and its traceback."""
    per_class = options.per_class
    if per_class is None and (options.add_background or options.ensemble):
        per_class = options.add_background
    leave_out = [out, *([options.image] if options.image else [])]
    found = find_probability_cases(inputs, per_class=per_class, logits=options.logits, leave_out=leave_out)
    cases = _ensembles(found) if options.ensemble else [[case] for case in found]
    images = _Images(options.image, len(cases))
    results = []
    with OutputFolder(out) as output:
        for name in (members[0].name for members in cases):
            if (read_result(out / name) or {}).get("command", "maps") != "maps":
                raise InputError(f"{out / name}: it holds results of `segcert infer`. Choose another `out`.")
        for members in cases:
            details = ""
            try:
                with output.staging() as folder:
                    result = map_case(members, images.of(members[0]), options, folder)
                    output.commit(folder, result)
            except Exception as error:
                result = failed_result(members[0].name, command="maps", error=describe_error(error))
                details = traceback.format_exc()
                output.commit_failure(result)
            results.append(result)
            on_case(result, details)
        with output.staging() as folder:
            rows = [_row(result) for result in results]
            write_csv(folder / "cases.csv", rows, list(dict.fromkeys(name for row in rows for name in row)))
            write_report(folder, results)
            output.commit_tables(folder)
    return results


def _ensembles(cases: list[ProbabilityCase]) -> list[list[ProbabilityCase]]:
    """Files of one name in several folders, as folds leave them, are one image's; otherwise all the files are."""
    by_name = defaultdict(list)
    for case in cases:
        by_name[file_stem(case.files[0].name)].append(case)
    if len(by_name) == len(cases):
        if len(cases) == 1:
            raise InputError(f"{cases[0].files[0]}: `ensemble` needs at least two predictions of the image.")
        return [[replace(cases[0], name="ensemble"), *cases[1:]]]
    groups, size = list(by_name.values()), max(map(len, by_name.values()))
    if short := next((group for group in groups if len(group) < size), None):
        raise InputError(
            f"{short[0].files[0]}: it has {len(short)} prediction(s) where others have {size}. Add the rest."
        )
    names = unique_names(group[0].files[0] for group in groups)
    return [[replace(group[0], name=name), *group[1:]] for name, group in zip(names, groups, strict=True)]


class _Images:
    """`image` is one image, or a folder with one for each case under the case's name."""

    def __init__(self, path: Path | None, cases: int) -> None:
        self._path, self._cases = path, cases
        self._by_name: dict[str, Path] = {}
        for entry in sorted(path.iterdir(), reverse=True) if path and path.is_dir() else []:
            if entry.is_dir() or entry.name.lower().endswith((*IMAGE_SUFFIXES, ".dcm", ".zip")):
                self._by_name[file_stem(entry.name)] = entry

    def of(self, case: ProbabilityCase) -> Path | None:
        if self._path is None or not self._path.is_dir():
            return self._path
        stem = file_stem(case.files[0].name)
        # nnU-Net's images end in _0000. MONAI's predictions, and Mosamatic's, add an ending to the image's name.
        bare = re.sub(r"(_(seg|trans|pred|prob\w*|logits|softmax)|\.seg(\.prob)?)$", "", stem)
        for name in (case.name, stem, f"{stem}_0000", file_stem(bare)):
            if name in self._by_name:
                return self._by_name[name]
        if self._cases == 1 and not any(one.name.lower().endswith(IMAGE_SUFFIXES) for one in self._by_name.values()):
            return self._path
        raise InputError(f"{self._path}: it has no image named {stem} or {stem}_0000. Name each image as its case.")


def _row(result: Result) -> dict[str, Any]:
    borders = result.get("borders", {})
    row = {
        "case": result["case"],
        "status": result["status"],
        "flags": " ".join(flag["code"] for flag in result["flags"]),
        "error": result.get("error"),
        "confidence": result.get("confidence"),
        "border_voxels": borders.get("voxels"),
        "doubt_voxels": borders.get("doubt_voxels"),
    }
    for name, numbers in result.get("tissues", {}).items():
        row |= {f"{name}_{key}": value for key, value in numbers.items() if key != "label" and value is not None}
    return row
