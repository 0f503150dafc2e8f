"""Writes NIfTI files that lie on the scan in a viewer."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike

import nibabel as nib
import numpy as np

from segcert.io.geometry import affine_ras, is_sheared, to_file_order
from segcert.io.volume import Grid

_SCANNER_SPACE = 1


def write_nifti(path: str | PathLike[str], array: np.ndarray, grid: Grid) -> None:
    """Writes `array` (slice, row, column), or (class, slice, row, column), in the axis order of the grid's source.

    The grid must be even. A tilted stack gets a sheared sform and no qform: a qform cannot hold shear, and ITK
    would use it and misplace the voxels.
    """
    if array.shape[-3:] != grid.shape or array.ndim > 4:
        raise ValueError(f"an array of shape {array.shape} does not fit a grid of shape {grid.shape}")
    narrower = {"bool": np.uint8, "float16": np.float32, "int64": np.int32}
    voxels = to_file_order(array.astype(narrower.get(array.dtype.name, array.dtype), copy=False), grid)
    affine = affine_ras(grid)
    image = nib.Nifti1Image(np.moveaxis(voxels, 0, -1) if voxels.ndim == 4 else voxels, affine)
    image.set_sform(affine, _SCANNER_SPACE)
    image.set_qform(None if is_sheared(grid) else affine, 0 if is_sheared(grid) else _SCANNER_SPACE)
    image.header.set_xyzt_units("mm")
    image.to_filename(path)


def without_shear(array: np.ndarray, grid: Grid, *, fill: float = 0, smooth: bool = False) -> tuple[np.ndarray, Grid]:
    """A copy of a tilted stack on a right-angled grid, for viewers that refuse a sheared affine.

    The slices keep their planes, and each is shifted within its own: by linear interpolation if `smooth`, else to
    the nearest voxel, as labels and MCC need. The grid grows to hold them all, and `fill` takes up the rest.
    """
    from scipy import ndimage

    in_plane = np.array([grid.row_step_lps, grid.column_step_lps])
    shifts = (grid.origins_lps - grid.origins_lps[0]) @ np.linalg.pinv(in_plane)
    low = np.floor(shifts.min(axis=0) + 1e-6)
    rows, columns = (np.ceil(shifts.max(axis=0) - low - 1e-6) + (grid.rows, grid.columns)).astype(int).tolist()
    source = array.astype(np.uint8) if array.dtype == bool else array
    straight = np.empty((len(array), rows, columns), source.dtype)
    for plane, target, shift in zip(source, straight, shifts - low, strict=True):
        ndimage.affine_transform(
            plane, np.eye(2), -shift, output=target, order=int(smooth), mode="grid-constant", cval=fill
        )
    origins = grid.origins_lps - (shifts - low) @ in_plane
    return straight, replace(grid, rows=rows, columns=columns, origins_lps=origins)
