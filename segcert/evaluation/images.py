"""Scores the case folders of `infer` or `maps` against reference masks, one case in memory at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from segcert.errors import InputError
from segcert.evaluation.accuracy import Comparison, UncertainScore
from segcert.evaluation.certainty import CertaintyScores, measures_from_maps
from segcert.evaluation.confidence import confidence_from_borders
from segcert.evaluation.findings import Findings, Row, class_columns, score_columns
from segcert.evaluation.masks import Masks, classes_in_scheme, read_masks
from segcert.evaluation.overlap import agreement_rows, class_rows, spread_over_cases
from segcert.evaluation.pairs import NamedFiles
from segcert.evaluation.pool import Pool, compressed, sampling_interval
from segcert.io.geometry import voxel_size_mm
from segcert.models.framing import body_box

REGIONS = ("body", "foreground", "all")
_BODY_HU = -400
_MOST_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class ImageOptions:
    """The options of `segcert evaluate` for images, which describes them."""

    scheme: str | None = None
    confidence: float | Path | None = None
    border_sigma_mm: float | None = None
    group_mm: float = 10.0
    region: str = "body"

    def __post_init__(self) -> None:
        if self.region not in REGIONS:
            raise InputError(f"`region` is one of {', '.join(REGIONS)}; got {self.region!r}.")
        if self.border_sigma_mm is not None and not 0 < self.border_sigma_mm < math.inf:
            raise InputError(f"`border_sigma` is a length above 0 mm; got {self.border_sigma_mm:g}.")
        if not 0 <= self.group_mm < math.inf:
            raise InputError(f"`group_mm` is a length of 0 or more; got {self.group_mm:g}.")


def evaluate_images(
    cases: Sequence[Path],
    references: Sequence[Path],
    options: ImageOptions,
    read_result: Callable[[Path], Mapping[str, Any] | None],
    track: Callable[[Sequence[Path]], Iterable[Path]] = iter,
) -> Findings:
    """Scores each case folder against its file in each of `references`, which are raters if there are several."""
    if (len(references) > 1) + (options.confidence is not None) + (options.border_sigma_mm is not None) > 1:
        raise InputError("Give one source of confidence: several raters, `confidence` or `border_sigma`.")
    names = [case.name for case in cases]
    raters = [NamedFiles(path, names) for path in references]
    confidences = NamedFiles(options.confidence, names) if isinstance(options.confidence, Path) else None
    cohort, problems = None, []
    for case in track(cases):
        try:
            result = read_result(case)
            if result is None or result["status"] == "failed":
                raise InputError(f"it has no result. {result['error'] if result else 'Its result.json is damaged.'}")
            masks = read_masks(case, result, [rater.of(case.name) for rater in raters], options.scheme)
            given = masks.confidences(confidences.of(case.name)) if confidences else None
            cohort = cohort or _Cohort(tuple(result["class_names"]), result.get("oriented", True), options)
            cohort.add(masks, result, given)
        except InputError as error:
            problems.append(f"{case.name}: {error}")
    unpaired = [file for files in (*raters, confidences) if files for file in files.unpaired]
    problems += [f"{file}: no predicted case has its name." for file in unpaired]
    if cohort is None or not cohort.cases:
        more = len(problems) - _MOST_PROBLEMS_SHOWN
        listed = "\n".join(problems[:_MOST_PROBLEMS_SHOWN]) + f"\n... and {more} more." * (more > 0)
        raise InputError(f"No case could be scored.\n{listed}")
    method = {name: str(value) if isinstance(value, Path) else value for name, value in asdict(options).items()}
    return cohort.findings({"references": [str(path) for path in references], **method}, problems)


class _Cohort:
    """The scores so far."""

    def __init__(self, class_names: tuple[str, ...], oriented: bool, options: ImageOptions) -> None:
        self._class_names, self._oriented, self._options = class_names, oriented, options
        self._in_scheme = classes_in_scheme(class_names, options.scheme)
        self._scored = {label: class_names[label] for label in self._in_scheme if label}
        if not self._scored:
            raise InputError(f"the scheme {options.scheme} has none of its classes ({', '.join(class_names)}).")
        self._pool = Pool(self._scored)
        self._certainty: CertaintyScores | None = None
        self._confusion = np.zeros((len(class_names),) * 2)
        self._notes: list[str] = []
        self._case_classes: list[Row] = []
        self.cases: list[Row] = []

    def add(self, masks: Masks, result: Mapping[str, Any], given: np.ndarray | None) -> None:
        if (tuple(result["class_names"]), result.get("oriented", True)) != (self._class_names, self._oriented):
            raise InputError("its classes or its kind of grid differ from the first case's. Evaluate it apart.")
        name, classes = masks.folder.name, len(self._class_names)
        region, counted = _region(masks, self._options.region)
        counted &= np.isin(masks.predicted, self._in_scheme)
        if not counted.any():
            raise InputError(f"no voxel lies in the region {region!r}. Use `region='all'`.")
        predicted, reference = masks.predicted[counted], masks.reference[counted]
        maps = (masks.stored(stem)[counted] for stem in ("mcc", "entropy", "top_probability"))
        measures = measures_from_maps(next(maps), next(maps), next(maps), classes)
        certainty = CertaintyScores.of(measures, predicted == reference, classes, exact=False)
        confidence = np.broadcast_to(self._confidence(masks, given), counted.shape)[counted]
        groups = _tiles(masks, self._options.group_mm)[counted] if self._options.group_mm else None
        comparison = compressed(Comparison(predicted, reference, confidence, groups))

        solid = len(masks.slices) > 1 and bool((np.diff(masks.slices) == 1).all())
        rows = class_rows(
            masks.predicted, masks.reference, masks.grid, self._scored, solid=solid, oriented=self._oriented
        )
        self._case_classes += [{"case": name, **row} for row in rows]
        self.cases.append(
            {"case": name, "status": result["status"], "case_confidence": result.get("confidence")}
            | {"slices": len(masks.slices), "region": region, "voxels": predicted.size}
            | {"mean_dice": np.mean([row["dice"] for row in rows]) if rows else math.nan}
            | score_columns("accuracy", UncertainScore(comparison.tally("accuracy")))
            | {"calibration_error": certainty.calibration_error}
            | {f"{row['measure']}_error_auroc": row["error_auroc"] for row in certainty.measure_rows()}
        )
        self._pool.add(comparison)
        self._certainty = certainty if self._certainty is None else self._certainty + certainty
        np.add.at(self._confusion, (reference, predicted), 1.0)
        self._notes += [f"{name}: {note}" for note in masks.notes]

    def findings(self, method: Row, problems: list[str]) -> Findings:
        assert self._certainty is not None
        scores, by_class = self._pool.scores(), defaultdict(list)
        for row in self._case_classes:
            by_class[row["class"]].append(row)
        classes = [
            {"class": name, **spread_over_cases(by_class[name]), **class_columns(scores, label)}
            for label, name in self._scored.items()
            if name in by_class
        ]
        voxels, accuracy = (np.array([case[column] for case in self.cases]) for column in ("voxels", "accuracy"))
        return Findings(
            accuracy=scores["accuracy", None],
            sampling=sampling_interval(np.rint(accuracy * voxels), voxels),
            certainty=self._certainty,
            classes=classes,
            method=method,
            problems=problems,
            notes=self._notes_on_numbering() + self._notes,
            cases=self.cases,
            case_classes=self._case_classes,
            agreement=agreement_rows([row for name in self._scored.values() for row in by_class.get(name, [])]),
        )

    def _confidence(self, masks: Masks, given: np.ndarray | None) -> Any:
        options = self._options
        if options.border_sigma_mm is not None:
            return confidence_from_borders(masks.reference, options.border_sigma_mm, spacing=voxel_size_mm(masks.grid))
        return next(one for one in (given, masks.agreement, options.confidence, 1.0) if one is not None)

    def _notes_on_numbering(self) -> list[str]:
        names, confusion = self._class_names, self._confusion
        notes = [
            f"The scheme has no {name}, so that class and the voxels predicted as it were not scored."
            for label, name in enumerate(names)
            if label not in self._in_scheme
        ]
        for label, name in self._scored.items():
            other = int(confusion[label].argmax())
            if other not in (0, label) and confusion[label, label] < 0.05 * confusion[label, other]:
                notes.append(f"The references' {name} is mostly predicted as {names[other]}. Is `scheme` right?")
        return notes


def _region(masks: Masks, wanted: str) -> tuple[str, np.ndarray]:
    """The voxels that count towards accuracy and certainty. Without a CT there is no body, and all of them do."""
    labelled = (masks.predicted > 0) | (masks.reference > 0)
    if wanted == "foreground":
        return wanted, labelled
    if wanted == "body" and masks.has("ct") and (ct := masks.stored("ct")).min() < _BODY_HU:
        _, row_mm, column_mm = voxel_size_mm(masks.grid)
        for hu, inside in zip(ct, labelled, strict=True):
            box = body_box(hu, (row_mm, column_mm))
            inside[box] |= ndimage.binary_fill_holes(hu[box] > _BODY_HU)
        return wanted, labelled
    return "all", np.ones(labelled.shape, bool)


def _tiles(masks: Masks, size_mm: float) -> np.ndarray:
    """A number for each cube of `size_mm`."""
    numbers = np.zeros((), np.int64)
    for length, voxel_mm in zip(masks.grid.shape, voxel_size_mm(masks.grid), strict=True):
        along = np.arange(length) // max(1, round(size_mm / voxel_mm))
        numbers = np.add.outer(numbers * (along[-1] + 1), along)
    return numbers
