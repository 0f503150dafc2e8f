"""Reads a label file onto a scan's grid. Voxels are matched exactly, and never resampled."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.io.geometry import SWAP_LPS_RAS, affine_ras, pixel_size_mm, to_file_order
from segcert.io.images import IMAGE_SUFFIXES, ImageFile, open_image
from segcert.io.sources import blaming
from segcert.io.tag import read_tag
from segcert.io.volume import JITTER_MM, Grid

LABEL_SUFFIXES = (".seg.nrrd", *IMAGE_SUFFIXES, ".npy", ".tag")
# How far, in voxels, a label may lie from its voxel: enough for rounding in headers, and no more.
_SLACK_VOXELS = 0.05
_MOST_SLACK_VOXELS = 0.3


def read_mask(path: str | os.PathLike[str], grid: Grid) -> np.ndarray:
    """As `read_values`, for a file that must hold whole numbers."""
    return _whole_numbers(read_values(path, grid), path)


def read_values(path: str | os.PathLike[str], grid: Grid) -> np.ndarray:
    """A file's own values, in the shape of `grid`, every slice of which it must cover.

    A NIfTI, NRRD or MHA file may have any axis order, and more slices than `grid`. A `.npy` or `.tag` file has no
    geometry to go by, and must be (slice, row, column) in the shape of `grid`, or (row, column) for one slice.
    """
    if _is_bare(path):
        return _read_bare(path, grid)
    image = open_image(path)
    axes, starts, covered = _locate(image, grid)
    if not covered.all():
        raise InputError(
            f"{path}: it has no slice at z = {grid.z_mm[~covered][0]:g} mm. {_extent('It', image.grid)} "
            "Give labels that were drawn on this scan's slices."
        )
    values = to_file_order(image.read(), image.grid)
    return np.stack([_cut(values, axes, start, grid) for start in starts])


def labelled_slices(path: str | os.PathLike[str], grid: Grid) -> list[int]:
    """The slices of `grid` that a label file covers. Covering none is an error."""
    if _is_bare(path):
        return list(range(len(_read_bare(path, grid))))
    image = open_image(path)
    covered = _locate(image, grid)[2]
    if not covered.any():
        raise InputError(
            f"{path}: none of its slices lies on a slice of the scan. {_extent('It', image.grid)} "
            f"{_extent('The scan', grid)} Give labels that were drawn on this scan."
        )
    return np.flatnonzero(covered).tolist()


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
    # Scaled NIfTI files give labels back a little off.
    if values.dtype.kind == "f" and np.abs(values).max() < 2**24 and np.abs(values - np.rint(values)).max() < 1e-3:
        return np.rint(values).astype(np.int32)
    raise InputError(f"{path}: its values are not all whole numbers, so they are not labels. Was it interpolated?")


def _locate(image: ImageFile, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In file indices, `grid`'s row and column steps and each slice's first voxel; and which slices are there."""
    to_patient = SWAP_LPS_RAS @ affine_ras(image.grid)
    to_index = np.linalg.inv(to_patient[:3, :3]).T
    file_shape = np.array(image.grid.shape)[list(image.grid.file_axes)]
    slack = np.clip(JITTER_MM / np.linalg.norm(to_patient[:3, :3], axis=0), _SLACK_VOXELS, _MOST_SLACK_VOXELS)

    def mismatch(what: str) -> InputError:
        return InputError(
            f"{image.source}: its grid is not the scan's: {what}. {_extent('It', image.grid)} "
            f"{_extent('The scan', grid)} Labels are never resampled: save them on the scan's own voxels."
        )

    exact = np.array([grid.row_step_lps, grid.column_step_lps]) @ to_index
    axes = np.rint(exact).astype(int)
    drift = np.abs(exact - axes) * [[grid.rows - 1], [grid.columns - 1]]
    if (axes @ axes.T != np.eye(2)).any() or (drift > slack).any():
        raise mismatch("the pixels differ in size or direction")
    in_plane = axes.any(axis=0)
    position = (grid.origins_lps - to_patient[:3, 3]) @ to_index
    starts = np.rint(position).astype(int)
    on_voxel = np.abs(position - starts) <= slack
    covered = (on_voxel & (starts >= 0) & (starts < file_shape))[:, ~in_plane].all(axis=1)
    corners = np.stack([starts, starts + np.array([grid.rows - 1, grid.columns - 1]) @ axes])[:, covered]
    same_view = ((corners.min(axis=0) == 0) & (corners.max(axis=0) == file_shape - 1))[:, in_plane].all()
    # 3D Slicer may crop a segmentation to what was drawn.
    inside = ((corners.min(axis=0) <= 0) & (corners.max(axis=0) >= file_shape - 1))[:, in_plane].all()
    cropped = inside and image.source.name.lower().endswith(".seg.nrrd")
    if not on_voxel[covered].all() or not (same_view or cropped):
        raise mismatch("the slices are shifted, or differ in size")
    return axes, starts, covered


def _cut(values: np.ndarray, axes: np.ndarray, start: np.ndarray, grid: Grid) -> np.ndarray:
    """One slice of `grid` out of the file's `values`, with 0 where a cropped file has nothing."""
    row_axis, column_axis = np.abs(axes).argmax(axis=1)
    slice_axis = 3 - row_axis - column_axis
    plane = values.transpose(slice_axis, row_axis, column_axis)[start[slice_axis]]
    rows = start[row_axis] + axes[0, row_axis] * np.arange(grid.rows)
    columns = start[column_axis] + axes[1, column_axis] * np.arange(grid.columns)
    has_row, has_column = (rows >= 0) & (rows < plane.shape[0]), (columns >= 0) & (columns < plane.shape[1])
    cut = np.zeros((grid.rows, grid.columns), values.dtype)
    cut[np.ix_(has_row, has_column)] = plane[np.ix_(rows[has_row], columns[has_column])]
    return cut


def _extent(subject: str, grid: Grid) -> str:
    row_mm, column_mm = pixel_size_mm(grid)
    low, high = grid.z_mm.min(), grid.z_mm.max()
    z = f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
    return f"{subject} has {grid.columns} x {grid.rows} pixels of {column_mm:.4g} x {row_mm:.4g} mm at z = {z} mm."
