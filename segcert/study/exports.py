"""The files that a case gets only by option: for viewers, for the hospital's archive, and for SliceOmatic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segcert.flags import Flag
from segcert.io.dicom.series import write_dicom_series
from segcert.io.dicom.stack import DicomStack
from segcert.io.geometry import is_sheared
from segcert.io.hounsfield import AIR_HU
from segcert.io.images import open_image
from segcert.io.nifti import without_shear, write_nifti
from segcert.io.volume import Grid, Volume
from segcert.study.choice import Choice
from segcert.study.settings import Settings
from segcert.tasks.body.schemes import relabel, to_sliceomatic
from segcert.tasks.body.tissues import TISSUE_NAMES

# Each map that is resampled, with its value where the scan has no voxel.
_FILL = {"ct": AIR_HU, "labels": 0, "mcc": 1, "entropy": 0, "borders": 0}


@dataclass(frozen=True)
class Run:
    """Evenly spaced slices of a stack, which share one set of NIfTI files."""

    indices: range
    grid: Grid
    suffix: str

    def file_name(self, name: str, extension: str = ".nii.gz") -> str:
        return f"{name}{self.suffix}{extension}"

    def to_json(self) -> dict[str, Any]:
        first, last = self.grid.z_mm[[0, -1]].round(3).tolist()
        return {"suffix": self.suffix, "slices": len(self.indices), "first_z_mm": first, "last_z_mm": last}


def even_runs(grid: Grid, indices: range) -> list[Run]:
    parts = [indices[part.start : part.stop] for part in grid.take(indices).even_runs()]
    return [Run(part, grid.take(part), f"_run{n}" if len(parts) > 1 else "") for n, part in enumerate(parts, 1)]


def write_exports(
    folder: Path, choice: Choice, runs: Sequence[Run], settings: Settings, class_names: Sequence[str]
) -> list[Flag]:
    """Makes the files that `settings` ask for from the maps in `folder`, and says which could not be made."""

    def read(name: str, run: Run) -> np.ndarray:
        return open_image(folder / run.file_name(name)).read()

    flags, stack = [], choice.stack
    if settings.resample_tilted:
        for run in (run for run in runs if is_sheared(run.grid)):
            for name, fill in _FILL.items():
                copy = without_shear(read(name, run), run.grid, fill=fill, smooth=name == "ct")
                write_nifti(folder / run.file_name(f"{name}_resampled"), *copy)

    if settings.tag and not set(class_names[1:]) & set(TISSUE_NAMES):
        flags.append(Flag("no_tag_output", "No .tag file was written: SliceOmatic has no numbers for these classes."))
    elif settings.tag:
        from segcert.io.tag import write_tag

        for run in runs:
            tissues = relabel(read("labels", run), class_names, TISSUE_NAMES)
            write_tag(folder / run.file_name("ct", ".tag"), to_sliceomatic(tissues), run.grid)
        if len(choice.indices) == 1:  # SliceOmatic opens a .tag file by way of the DICOM slice of the same name
            (file,) = write_dicom_series(Volume(read("ct", runs[0]), runs[0].grid), folder)
            file.rename(folder / "ct.dcm")

    if not isinstance(stack, DicomStack):
        if settings.dicom_seg or settings.dicom_overlay:
            flags.append(Flag("no_dicom_output", "No DICOM was written, since the input has no study to put it in."))
        return flags
    if settings.dicom_seg:
        from segcert.io.dicom.seg import write_seg

        labels, borders = (np.concatenate([read(name, run) for run in runs]) for name in ("labels", "borders"))
        write_seg(folder / "segmentation.dcm", stack, list(choice.indices), labels, borders > 0, class_names)
    if settings.dicom_overlay:
        from segcert.io.dicom.capture import write_capture

        write_capture(folder / "overlay.dcm", stack, choice.level.index, folder / "overlay.png")
    return flags
