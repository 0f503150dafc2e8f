"""An image's values on another grid."""

from __future__ import annotations

import numpy as np

from segcert.io.volume import Grid


def same_grid(one: Grid, other: Grid) -> bool:
    parts = ("origins_lps", "row_step_lps", "column_step_lps")
    return one.shape == other.shape and all(
        np.allclose(getattr(one, part), getattr(other, part), rtol=1e-5, atol=1e-4) for part in parts
    )


def sample_on(values: np.ndarray, grid: Grid, target: Grid) -> tuple[np.ndarray, float]:
    """The nearest of `values` on `grid` to each voxel of `target`, and the share of those voxels that it covers."""
    if same_grid(grid, target):
        return values, 1.0
    depths = grid.origins_lps @ grid.normal_lps
    order = np.argsort(depths)
    reach = np.diff(depths[order]).max(initial=grid.lone_step_mm if len(depths) == 1 else 0) / 2
    middles = (depths[order][1:] + depths[order][:-1]) / 2
    to_index = np.linalg.inv([grid.row_step_lps, grid.column_step_lps, grid.normal_lps])
    corners = grid.origins_lps @ to_index
    in_plane = np.tensordot(
        np.array([target.row_step_lps, target.column_step_lps]) @ to_index, np.indices(target.shape[1:]), (0, 0)
    )
    sampled, covered = np.full(target.shape, values.min()), 0
    for plane, origin in zip(sampled, target.origins_lps @ to_index, strict=True):
        row, column, depth = in_plane + origin[:, None, None]
        index = order[np.searchsorted(middles, depth)]
        row, column = np.rint(row - corners[index, 0]).astype(int), np.rint(column - corners[index, 1]).astype(int)
        inside = (np.abs(depth - depths[index]) <= reach + 1e-3) & (row >= 0) & (row < grid.rows)
        inside &= (column >= 0) & (column < grid.columns)
        plane[inside] = values[index[inside], row[inside], column[inside]]
        covered += int(np.count_nonzero(inside))
    return sampled, covered / sampled.size
