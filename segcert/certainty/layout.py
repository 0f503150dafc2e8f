"""Walks the voxels of a classes-first array without copying it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch

# A block's temporaries should stay in a processor's cache; a GPU needs more work to repay each launch.
CPU_BLOCK_VALUES, DEVICE_BLOCK_VALUES = 1 << 18, 1 << 23


def classes_first(values: Any, dim: int) -> Any:
    """A view with the class axis in front, and no gradient."""
    order = [dim % values.ndim, *(axis for axis in range(values.ndim) if axis != dim % values.ndim)]
    return values.detach().permute(order) if isinstance(values, torch.Tensor) else values.transpose(order)


def on_cpu(values: Any) -> bool:
    return not isinstance(values, torch.Tensor) or values.device.type == "cpu"


def blocks(values: Any) -> Iterator[tuple[slice, ...]]:
    """Indices, without the class axis, that cut the voxels into blocks of a bounded size."""
    room, cuts = max((CPU_BLOCK_VALUES if on_cpu(values) else DEVICE_BLOCK_VALUES) // values.shape[0], 1), []
    for length in reversed(values.shape[1:]):
        cuts.append([slice(start, start + room) for start in range(0, length, room)])
        room = max(room // max(length, 1), 1)
    return product(*reversed(cuts))


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """Voxel axes from slowest to fastest in memory; and their (length, stride), joined wherever they run on."""
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    runs: list[tuple[int, int]] = []
    for length, step in ((shape[axis], strides[axis]) for axis in order if shape[axis] > 1):
        if runs and runs[-1][1] == length * step:
            length *= runs.pop()[0]
        runs.append((length, step))
    return order, runs or [(1, 0)]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
