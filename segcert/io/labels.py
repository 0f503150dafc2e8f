"""Reads a label file onto a scan's grid. Voxels are matched exactly, and never resampled."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.geometry import to_file_order
from segcert.io.images import IMAGE_SUFFIXES, ImageFile, open_image
from segcert.io.nifti_reading import PAIR_SUFFIXES
from segcert.io.segments import SegmentFile, is_dicom_segmentation, open_segments
from segcert.io.sources import blaming
from segcert.io.tag import read_tag
from segcert.io.volume import Grid
from segcert.io.voxel_match import VoxelMatch, extent, match_voxels, require_all

LABEL_SUFFIXES = (".seg.nrrd", *IMAGE_SUFFIXES, *PAIR_SUFFIXES, ".npy", ".tag")


def is_mask_file(path: str | os.PathLike[str]) -> bool:
    """Whether labels can be read from the file: by its name, or because it is a DICOM Segmentation."""
    name = Path(path).name.lower()
    return not name.startswith(".") and (name.endswith(LABEL_SUFFIXES) or is_dicom_segmentation(path))


def read_mask(path: str | os.PathLike[str], grid: Grid) -> np.ndarray:
    """As `read_values`, for a file that must hold whole numbers."""
    return _whole_numbers(read_values(path, grid), path)


def read_values(path: str | os.PathLike[str], grid: Grid) -> np.ndarray:
    """A file's own values, in the shape of `grid`, every slice of which it must cover.

    A NIfTI, NRRD or MHA file may have any axis order, and more slices than `grid`. A `.npy` or `.tag` file has no
    geometry to go by, and must be (slice, row, column) in the shape of `grid`, or (row, column) for one slice.
    Named segments give their numbers, which editors change at will: where names matter, use `open_segments`.
    """
    if _is_bare(path):
        return _read_bare(path, grid)
    if file := open_segments(path):
        return _numbered(file, grid)
    image = open_image(path)
    match = _match(image, grid)
    require_all(path, image.grid, grid, match.covered)
    return match.cut(to_file_order(image.read(), image.grid))


def labelled_slices(path: str | os.PathLike[str], grid: Grid) -> list[int]:
    """The slices of `grid` that a label file covers. Covering none is an error."""
    if _is_bare(path):
        return list(range(len(_read_bare(path, grid))))
    file = open_segments(path) or open_image(path)
    covered = file.covered(grid) if isinstance(file, SegmentFile) else _match(file, grid).covered
    if not covered.any():
        raise InputError(
            f"{path}: none of its slices lies on a slice of the scan. {extent('It', file.grid)} "
            f"{extent('The scan', grid)} Give labels that were drawn on this scan."
        )
    return np.flatnonzero(covered).tolist()


def _match(image: ImageFile, grid: Grid) -> VoxelMatch:
    # 3D Slicer may crop a segmentation to what was drawn.
    cropped = image.source.name.lower().endswith(".seg.nrrd")
    return match_voxels(image.source, image.grid, grid, may_be_cropped=cropped)


def _numbered(file: SegmentFile, grid: Grid) -> np.ndarray:
    numbers = {segment: segment.value for segment in file.segments}
    if len(set(numbers.values())) < len(numbers):
        raise InputError(f"{file.source}: its layers use the same numbers. Name each segment after its class.")
    return file.labels(numbers, grid)


def _is_bare(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".npy", ".tag")


def _read_bare(path: str | os.PathLike[str], grid: Grid) -> np.ndarray:
    if Path(path).suffix.lower() == ".tag":
        values = read_tag(path)
    else:
        with blaming(path):
            # Mapping reads only the header, and never unpickles.
            values = np.lib.format.open_memmap(path, mode="r")
    if values.shape != grid.shape and (1, *values.shape) != grid.shape:
        raise InputError(
            f"{path}: its shape is {values.shape}, and the scan's is {grid.shape} as (slice, row, column). "
            "The file has no geometry to match by: give labels of the scan's shape, or a NIfTI file."
        )
    return np.array(values).reshape(grid.shape)


def _whole_numbers(values: np.ndarray, path: str | os.PathLike[str]) -> np.ndarray:
    if values.dtype.kind in "iu":
        return values
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f" and np.abs(values).max() < 2**24:
        # A file that was scaled into 8 bits gives each label back a little off, but always by the same amount.
        found = np.unique(np.concatenate([np.unique(plane)[:1024] for plane in values]))
        miss, whole = np.abs(found - np.rint(found)).max(), np.unique(np.rint(found))
        if miss < 1e-3 or (len(whole) == len(found) and miss <= min(np.ptp(found) / 500, 0.3)):
            return np.rint(values).astype(np.int32)
    raise InputError(f"{path}: its values are not all whole numbers, so they are not labels. Was it interpolated?")
