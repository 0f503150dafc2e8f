"""Writes NIfTI files that lie on the scan in a viewer."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import DTypeLike

from segcert.io.geometry import affine_ras, from_file_order, is_sheared, to_file_order
from segcert.io.volume import Grid

_SCANNER_SPACE = 1
# Types that NIfTI lacks, or that viewers do not open.
_STORED_AS = {"bool": "uint8", "float16": "float32", "int64": "int32"}


def write_nifti(path: str | PathLike[str], array: np.ndarray, grid: Grid) -> None:
    """Writes `array` (slice, row, column), or (class, slice, row, column), in the axis order of the grid's source.

    The grid must be even. A tilted stack gets a sheared sform and no qform: a qform cannot hold shear, and ITK
    would use it and misplace the voxels.
    """
    if array.shape[-3:] != grid.shape or array.ndim > 4:
        raise ValueError(f"an array of shape {array.shape} does not fit a grid of shape {grid.shape}")
    header = _header(grid, array.dtype, array.shape[:-3])
    with ExitStack() as opened:
        file = _start(path, header, opened)
        for volume in array if array.ndim == 4 else [array]:
            _write_planes(file, to_file_order(volume, grid).T, header)


class NiftiWriter:
    """As `write_nifti`, a slab of slices at a time, so that the whole need never be in memory."""

    def __init__(self, path: str | PathLike[str], grid: Grid, dtype: DTypeLike) -> None:
        self._grid, self._header, self._written = grid, _header(grid, np.dtype(dtype)), 0
        self._spool = None
        with ExitStack() as opened:
            self._file = _start(path, self._header, opened)
            if grid.file_axes[2] != 0:
                # The slices are not the file's last axis, so they wait on disk until all are there.
                spool = opened.enter_context(tempfile.TemporaryFile(dir=Path(path).parent))
                shape, stored = self._header.get_data_shape()[::-1], self._header.get_data_dtype()
                # Writing zeros now makes a full disk an error, where a sparse mapping would be a crash.
                _write_planes(spool, np.broadcast_to(np.zeros((), stored), shape), self._header)
                spool.flush()
                self._spool = np.memmap(spool, stored, "r+", shape=shape)
            self._opened = opened.pop_all()

    def __enter__(self) -> NiftiWriter:
        return self

    def append(self, slab: np.ndarray) -> None:
        """Adds the next slices, as (slice, row, column)."""
        start, stop = self._written, self._written + len(slab)
        if slab.shape[1:] != self._grid.shape[1:] or stop > self._grid.shape[0]:
            raise ValueError(f"a slab of shape {slab.shape} at slice {start} does not fit a grid of {self._grid.shape}")
        if self._spool is None:
            _write_planes(self._file, to_file_order(slab, self._grid).T, self._header)
        else:
            from_file_order(self._spool.T, self._grid)[start:stop] = slab
        self._written = stop

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._opened:
            spool, self._spool = self._spool, None
            if error_type is None and self._written != self._grid.shape[0]:
                raise ValueError(f"only {self._written} of {self._grid.shape[0]} slices were written")
            if error_type is None and spool is not None:
                _write_planes(self._file, spool, self._header)


def without_shear(array: np.ndarray, grid: Grid, *, fill: float = 0, smooth: bool = False) -> tuple[np.ndarray, Grid]:
    """A copy of a tilted stack on a right-angled grid, for viewers that refuse a sheared affine.

    The slices keep their planes, and each is shifted within its own: by linear interpolation if `smooth`, else to
    the nearest voxel, as labels and MCC need. The grid grows to hold them all, and `fill` takes up the rest.
    """
    from scipy import ndimage

    in_plane = np.array([grid.row_step_lps, grid.column_step_lps])
    shifts = (grid.origins_lps - grid.origins_lps[0]) @ np.linalg.pinv(in_plane)
    shifts -= np.floor(shifts.min(axis=0) + 1e-6)
    rows, columns = np.add(grid.shape[1:], np.ceil(shifts.max(axis=0) - 1e-6)).astype(int).tolist()
    source = array.astype(np.uint8) if array.dtype == bool else array
    straight = np.empty((len(array), rows, columns), source.dtype)
    for plane, target, shift in zip(source, straight, shifts, strict=True):
        ndimage.affine_transform(
            plane, np.eye(2), -shift, output=target, order=int(smooth), mode="grid-constant", cval=fill
        )
    return straight, replace(grid, rows=rows, columns=columns, origins_lps=grid.origins_lps - shifts @ in_plane)


def _header(grid: Grid, dtype: np.dtype, classes: tuple[int, ...] = ()) -> nib.Nifti1Header:
    affine, header = affine_ras(grid), nib.Nifti1Header()
    header.set_data_dtype(_STORED_AS.get(dtype.name, dtype.name))
    header.set_data_shape((*(grid.shape[axis] for axis in grid.file_axes), *classes))
    header.set_qform(affine, 0 if is_sheared(grid) else _SCANNER_SPACE)
    header.set_sform(affine, _SCANNER_SPACE)
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    return header


def _start(path: str | PathLike[str], header: nib.Nifti1Header, opened: ExitStack) -> Any:
    file: Any = opened.enter_context(Path(path).open("wb"))  # noqa: SIM115
    if str(path).endswith(".gz"):
        # With no name and time in it, the same voxels always give the same bytes.
        file = opened.enter_context(igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
    header.write_to(file)
    return file


def _write_planes(file: Any, planes: np.ndarray, header: nib.Nifti1Header) -> None:
    for plane in planes:
        file.write(plane.astype(header.get_data_dtype(), copy=False).tobytes())
