"""Takes back masks that were corrected in another program."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.io.images import open_image
from segcert.io.labels import LABEL_SUFFIXES
from segcert.io.naming import file_stem
from segcert.io.nifti import write_nifti
from segcert.result import Result, read_result
from segcert.study.folder import OutputFolder, is_unchanged
from segcert.study.reviews import Marks
from segcert.tasks.body.schemes import read_classes

# The copies that segcert keeps: of a correction, and of a file that was changed in place.
_OUR_COPY = re.compile(r"corrected_[0-9a-f]{12}\.nii\.gz|.*\.kept\d+\..*")


def match_masks(paths: Sequence[Path], cases: Sequence[Case], warn: Callable[[str], None]) -> dict[str, Path]:
    """The mask of each case that has one: named after the case, or lying in a folder that is."""
    names = {case.name for case in cases}
    scans = {Path(case.path).resolve() for case in cases} if paths else set()
    masks: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path after `labels`.")
        files = [file for file in _masks_in(path) if file.resolve() not in scans] if path.is_dir() else [path]
        if not files:
            warn(f"{path}: holds no mask that is new or changed.")
        for file in files:
            stem = file_stem(file.name).removesuffix(".seg")
            name = next((name for name in (file.parent.name, stem) if name in names), None)
            if name is None and len(cases) == 1 and file == path and not read_result(file.parent):
                name = cases[0].name
            if name is None:
                problem = f"{file}: no case is named {stem!r}. Name the mask after its case, or put it in its folder."
                if file == path:
                    raise InputError(problem)
                warn(problem)
            elif not masks.setdefault(name, file).samefile(file):
                raise InputError(f"{masks[name]} and {file} are both masks of {name!r}. Give only one.")
    return masks


def _masks_in(folder: Path) -> list[Path]:
    """The masks in a folder and in those just below it, without the files that segcert wrote and nobody changed."""
    masks = []
    for place in [folder, *sorted(path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")]:
        ours = (read_result(place) or {}).get("files", {})
        for file in sorted(place.iterdir()):
            is_mask = file.name.lower().endswith(LABEL_SUFFIXES) and file.name[0] != "."
            if is_mask and not _OUR_COPY.fullmatch(file.name) and not is_unchanged(file, ours):
                masks.append(file)
    return masks


def keep_correction(output: OutputFolder, result: Result, path: Path, scheme: str | None) -> None:
    """Checks a mask against the slices of a finished case, and keeps a copy in its folder for every later run."""
    folder = output.path / result["case"]
    marks, source = Marks.read(folder), hashlib.sha256(path.read_bytes() + ascii(scheme).encode()).hexdigest()[:16]
    if source == marks.mask_source and (folder / str(marks.mask_file)).exists():
        return  # the same mask given again must not move to a slice that was chosen since
    if len(result["runs"]) > 1:
        raise InputError(f"{path}: {result['case']} has uneven slices, which no one mask fits. Correct a single slice.")
    ct = open_image(folder / "ct.nii.gz")
    labels = read_classes(path, ct.grid, scheme, result["class_names"])
    if not labels.any():
        raise InputError(f"{path}: nothing is labelled on the slice at z = {result['level']['z_mm']:g} mm.")
    name = f"corrected_{voxel_hash(labels)[:12]}.nii.gz"
    with output.staging() as staged:
        write_nifti(staged / name, labels, ct.grid)
        (staged / name).replace(folder / name)
    marks = replace(marks, mask_file=name, mask_source=source, mask_classes=result["class_names"])
    replace(marks, mask_z_mm=ct.grid.z_mm.round(3).tolist(), ct_id=voxel_hash(ct.read())).save(output, result["case"])


def voxel_hash(slices: Iterable[np.ndarray]) -> str:
    """The same for the same values, whatever their type."""
    digest = hashlib.sha256()
    for plane in slices:
        digest.update(plane.astype(np.float32).tobytes())
    return digest.hexdigest()[:16]
