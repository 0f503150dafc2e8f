"""Takes back masks that were corrected in another program."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.images import open_image
from segcert.io.labels import is_mask_file, read_mask
from segcert.io.naming import file_stem
from segcert.io.nifti import write_nifti
from segcert.result import RESULT_FILE, Result, find_result
from segcert.study.content import digest
from segcert.study.folder import OutputFolder, file_entry, is_unchanged
from segcert.study.marks import Marks
from segcert.tasks.body.schemes import read_classes
from segcert.tasks.selection import Selection, voxel_hash

# The copies that segcert keeps: of a correction, and of a file that was changed in place.
_OUR_COPY = re.compile(r"corrected_[0-9a-f]{12}\.nii\.gz|.*\.kept\d+\..*")
_EDITABLE = ("labels.nii.gz", "ct.tag")


def match_masks(
    paths: Sequence[Path], names: Mapping[str, str], scans: Mapping[str, str], warn: Callable[[str], None]
) -> dict[str, Path]:
    """The mask of each case that has one: named after the case, or lying in a folder that is.

    `names` leads from each name that a case goes by to its own, and `scans` from each given case to its path.
    """
    not_masks = {os.path.realpath(scan) for scan in scans.values()} if paths else set()
    only_case = next(iter(scans)) if len(scans) == 1 else None
    masks: dict[str, Path] = {}
    for path in paths:
        files = (
            [file for file in _masks_in(path) if os.path.realpath(file) not in not_masks] if path.is_dir() else [path]
        )
        if not files:
            warn(f"{path}: holds no mask that is new or changed.")
        for file in files:
            stem = file_stem(file.name).removesuffix(".seg")
            name = names.get(file.parent.name) or names.get(stem)
            if name is None and file == path and not find_result(file.parent):
                name = only_case
            if name is None:
                problem = f"{file}: no case has its name. Name it after its case, or put it in its folder."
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
        ours = result.files if (result := find_result(place)) else {}
        for file in sorted(place.iterdir()):
            is_new = file.name[0] != "." and not _OUR_COPY.fullmatch(file.name) and not is_unchanged(file, ours)
            if is_new and is_mask_file(file) and (file.name not in ours or file.name in _EDITABLE):
                masks.append(file)
    return masks


def edited_in_place(folder: Path, result: Result) -> Path | None:
    """The case's own labels, if someone has saved over them."""
    files = [folder / name for name in _EDITABLE if name in result.files and (folder / name).is_file()]
    edited = [file for file in files if not is_unchanged(file, result.files)]
    return max(edited, key=lambda file: file.stat().st_mtime_ns, default=None)


def is_new_mask(path: Path, scheme: str | None, marks: Marks) -> bool:
    """A mask that is given again must not undo a later one, nor move to a slice or scan that was chosen since."""
    source = _source(path, scheme)
    return source != marks.mask_source and f"{source} {digest(path.name)}" not in marks.masks_given


def _source(path: Path, scheme: str | None) -> str:
    return hashlib.sha256(path.read_bytes() + ascii(scheme).encode()).hexdigest()[:16]


def keep_correction(output: OutputFolder, name: str, result: Result, path: Path, scheme: str | None) -> None:
    """Checks a mask against the slices of a finished case, and keeps a copy in its folder for every later run."""
    folder = output.path / name
    if len(result.runs) > 1:
        raise InputError(f"{path}: {name} has uneven slices, which no one mask fits. Correct a single slice.")
    if result.overlapping:
        raise InputError(f"{path}: the classes of {name} overlap, which one mask of labels cannot show.")
    grid = open_image(folder / "mcc.nii.gz").grid
    labels = read_classes(path, grid, scheme, result.class_names)
    if not labels.any() and result.command == "infer":
        raise InputError(f"{path}: nothing is labelled on the slice at z = {result.level.z_mm:g} mm.")
    ct = open_image(folder / "ct.nii.gz").read() if "ct.nii.gz" in result.files else None
    is_the_same = hashlib.sha256(labels.tobytes()).hexdigest()[:16] == result.labels_hash
    is_in_place = path.name in result.files and path.parent.samefile(folder)
    if is_the_same and is_in_place:
        return  # A viewer saved the file again, and nobody changed it.
    file = f"corrected_{voxel_hash(labels)[:12]}.nii.gz"
    with output.staging() as staged:
        write_nifti(staged / file, labels, grid)
        (staged / file).replace(folder / file)
    marks, source = Marks.read(folder).of_scan(result.scan_id), _source(path, scheme)
    marks.changed(
        mask_file=file,
        mask_source=source,
        mask_classes=result.class_names,
        mask_z_mm=grid.z_mm.round(3).tolist(),
        ct_id=None if ct is None else voxel_hash(ct),
        masks_given=[*marks.masks_given, f"{source} {digest(path.name)}"],
    ).save(output, name)
    if is_in_place:  # Its copy is kept, so the file itself need not be set aside when the case is redone.
        result.files[path.name] = file_entry(path)
        output.write_record(folder / RESULT_FILE, result)


def read_correction(
    folder: Path, marks: Marks, scan_id: str, selection: Selection, class_names: Sequence[str]
) -> tuple[np.ndarray | None, list[Flag]]:
    """The corrected labels of the selected slices, if there are any, and what to say about them."""
    if marks.mask_file is None:
        return None, []
    mask, grid = folder / marks.mask_file, selection.grid.take(selection.indices)
    fits = mask.exists() and marks.scan_id == scan_id and marks.mask_classes == list(class_names)
    if fits and (selection.holds(marks.ct_id) if selection.scan else open_image(mask).grid.shape == grid.shape):
        labels = read_mask(mask, grid).astype(np.min_scalar_type(len(class_names) - 1))
        return labels, [Flag("corrected", "The labels are a corrected mask. Certainty is still the model's.")]
    message = f"The corrected mask {marks.mask_file} is not used: it is missing, or is of other slices or classes."
    return None, [Flag("correction_not_used", message)]
