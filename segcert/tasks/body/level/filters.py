"""Filters and sampling for the finder. Whole-array operations make them several times as fast as SciPy's."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional


def block_sums(array: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Sums over blocks of the last two axes, which the blocks must fill."""
    strips = sum((array[..., row::rows, :] for row in range(1, rows)), array[..., ::rows, :])
    return sum((strips[..., column::columns] for column in range(1, columns)), strips[..., ::columns])


def running(operation: np.ufunc, array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """`operation` (add, minimum or maximum) over each whole window along `axis`, which loses `size - 1`."""
    if size == 1:
        return array
    before, half, count = (slice(None),) * axis, size // 2, array.shape[axis] - size + 1
    halves = running(operation, array, half, axis)
    result = operation(halves[(*before, slice(count))], halves[(*before, slice(half, half + count))])
    return operation(result, array[(*before, slice(size - 1, None))], out=result) if size % 2 else result


def box_around(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold all of a 2D mask; everything, if it is empty."""
    if not mask.any():
        return slice(0, mask.shape[0]), slice(0, mask.shape[1])
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def sample_planes(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolates each float32 plane at its own (plane, a, b) positions. Beyond an edge, the edge goes on."""
    grid = np.empty((len(planes), *np.broadcast(rows, columns).shape[1:], 2), np.float32)
    grid[..., 0] = columns * (2 / max(planes.shape[2] - 1, 1)) - 1
    grid[..., 1] = rows * (2 / max(planes.shape[1] - 1, 1)) - 1
    images, points = torch.from_numpy(planes)[:, None], torch.from_numpy(grid)
    return functional.grid_sample(images, points, padding_mode="border", align_corners=True)[:, 0].numpy()


def sample_volume(volume: np.ndarray, heights: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `sample_planes`, at any height. The slices are read as one tall plane, as only 2D is vectorised."""
    count, size, width = volume.shape
    heights = heights.clip(0, count - 1)
    below = np.floor(heights)
    rows = below * size + rows.clip(0, size - 1)
    tall, flat = volume.reshape(1, -1, width), (1, len(rows), -1)
    lower, upper = (
        sample_planes(tall, (rows + step).reshape(flat), columns.reshape(flat)).reshape(rows.shape)
        for step in (0, size)
    )
    return lower + (upper - lower) * (heights - below)
