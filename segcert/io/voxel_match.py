"""Matches the voxels of a file to those of a scan, exactly. Nothing is ever resampled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from segcert.errors import InputError
from segcert.io.geometry import SWAP_LPS_RAS, affine_ras, pixel_size_mm
from segcert.io.probabilities.placing import with_lost_z
from segcert.io.volume import JITTER_MM, Grid

# How far, in voxels, a label may lie from its voxel: enough for rounding in headers, and no more.
_SLACK_VOXELS = 0.05
_MOST_SLACK_VOXELS = 0.3


class VoxelMatch(NamedTuple):
    """In a file's indices, `grid`'s row and column steps and each slice's first voxel; and which slices are there."""

    grid: Grid
    axes: np.ndarray
    starts: np.ndarray
    covered: np.ndarray

    def cut(self, values: np.ndarray) -> np.ndarray:
        """The file's `values`, given in its own axis order, in the shape of `grid`; 0 where it has nothing."""
        cut = np.zeros(self.grid.shape, values.dtype)
        for index in np.flatnonzero(self.covered).tolist():
            self.paste(values, index, cut[index])
        return cut

    def paste(self, values: np.ndarray, index: int, target: np.ndarray) -> None:
        """As `cut`, for one slice."""
        axes, start = self.axes, self.starts[index]
        row_axis, column_axis = np.abs(axes).argmax(axis=1)
        slice_axis = 3 - row_axis - column_axis
        plane = values.transpose(slice_axis, row_axis, column_axis)[start[slice_axis]]
        rows = start[row_axis] + axes[0, row_axis] * np.arange(self.grid.rows)
        columns = start[column_axis] + axes[1, column_axis] * np.arange(self.grid.columns)
        has_row, has_column = (rows >= 0) & (rows < plane.shape[0]), (columns >= 0) & (columns < plane.shape[1])
        target[np.ix_(has_row, has_column)] = plane[np.ix_(rows[has_row], columns[has_column])]


def match_voxels(path: object, own: Grid, grid: Grid, *, may_be_cropped: bool) -> VoxelMatch:
    """How a file on the grid `own` lies on `grid`. It must have the same pixels and, unless cropped, the same view."""
    if own.lone_step_mm == 1:
        own = with_lost_z(own, grid)
    to_patient = SWAP_LPS_RAS @ affine_ras(own)
    to_index = np.linalg.inv(to_patient[:3, :3]).T
    file_shape = np.array(own.shape)[list(own.file_axes)]
    slack = np.clip(JITTER_MM / np.linalg.norm(to_patient[:3, :3], axis=0), _SLACK_VOXELS, _MOST_SLACK_VOXELS)

    def mismatch(what: str) -> InputError:
        return InputError(
            f"{path}: its grid is not the scan's: {what}. {extent('It', own)} "
            f"{extent('The scan', grid)} Labels are never resampled: save them on the scan's own voxels."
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
    inside = ((corners.min(axis=0) <= 0) & (corners.max(axis=0) >= file_shape - 1))[:, in_plane].all()
    if not on_voxel[covered].all() or not (same_view or (inside and may_be_cropped)):
        raise mismatch("the slices are shifted, or differ in size")
    return VoxelMatch(grid, axes, starts, covered)


def require_all(path: object, own: Grid, grid: Grid, covered: np.ndarray) -> None:
    """Refuses a file that lacks some slice of `grid`."""
    if not covered.all():
        raise InputError(
            f"{path}: it has no slice at z = {grid.z_mm[~covered][0]:g} mm. {extent('It', own)} "
            "Give labels that were drawn on this scan's slices."
        )


def extent(subject: str, grid: Grid) -> str:
    row_mm, column_mm = pixel_size_mm(grid)
    low, high = grid.z_mm.min(), grid.z_mm.max()
    z = f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
    return f"{subject} has {grid.columns} x {grid.rows} pixels of {column_mm:.4g} x {row_mm:.4g} mm at z = {z} mm."
