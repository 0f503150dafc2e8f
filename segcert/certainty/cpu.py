"""Hands arrays of any layout to the CPU kernel, on as many threads as torch is set to use."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from segcert.certainty import cpu_kernel as kernel
from segcert.certainty.inputs import Activation, bad_values_message
from segcert.certainty.layout import inverse, memory_order

_MODES = {None: kernel.PROBABILITIES, "softmax": kernel.SOFTMAX, "sigmoid": kernel.SIGMOID}
_DTYPES = {
    np.dtype(np.float32): kernel.FLOAT32,
    np.dtype(np.float16): kernel.FLOAT16,
    np.dtype(np.uint8): kernel.UINT8,
}
_TENSOR_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8)
MOST_CLASSES = 512  # Beyond this, a running float32 sum can drift by more than 2e-5.
VALUES_PER_TASK = 1 << 21  # Less work than this does not repay starting a thread.


def fused_maps(values: Any, activation: Activation, detail: bool) -> list[np.ndarray] | None:
    """The fields of a `Summary` of classes-first `values`, or None if they must go through the definition."""
    is_tensor = isinstance(values, torch.Tensor)
    if values.dtype not in (_TENSOR_DTYPES if is_tensor else _DTYPES) or values.shape[0] > MOST_CLASSES:
        return None
    if is_tensor and values.dtype == torch.bfloat16:
        array, dtype = values.view(torch.int16).numpy(), kernel.BFLOAT16
    else:
        array = values.numpy(force=True) if is_tensor else values
        dtype = _DTYPES[array.dtype]

    # Voxels are visited in the order in which they lie in memory, and the maps take the same order.
    order, runs = memory_order(array.shape[1:], array.strides[1:])
    maps = _empty_fields([array.shape[1 + axis] for axis in order], len(array), detail)
    shape, steps = np.array([(len(array), array.strides[0]), *runs], np.int64).T.copy()
    arguments = array.ctypes.data, dtype, shape, steps, _MODES[activation], _addresses(maps)
    voxels, task = maps[0].size, VALUES_PER_TASK // len(array) // kernel.TILE * kernel.TILE or kernel.TILE
    starts = iter(range(0, voxels, task))  # Shared, so that a thread on a busy core holds nobody up.

    def work() -> bool:
        return all(kernel.summarise_voxels(*arguments, start, min(start + task, voxels)) for start in starts)

    helpers = min(torch.get_num_threads(), voxels // task) - 1
    if helpers < 1:
        ordinary = work()
    else:
        # Threads that last for one call leave nothing behind to deadlock a forked DataLoader worker, as OpenMP's do.
        with ThreadPoolExecutor(helpers) as pool:
            others = [pool.submit(work) for _ in range(helpers)]
            ordinary = work() and all(other.result() for other in others)
    return [one.transpose(inverse(order)) for one in maps] if ordinary else None


class RunningSummary:
    """Builds the fields of a detailed `Summary` from one class after another, in 18 bytes a voxel for any class count.

    Every voxel must get its classes in order. `fields` are flat, and mean nothing until the last class is in.
    """

    def __init__(self, voxels: int, num_classes: int, *, logits: bool) -> None:
        self.fields = _empty_fields([voxels], num_classes, detail=True)
        self._num_classes = num_classes
        self._activation: Activation = "softmax" if logits else None

    def add(self, index: int, start: int, values: np.ndarray) -> None:
        """Takes class `index` of the flat voxels from `start` on."""
        values = np.ascontiguousarray(values, values.dtype if values.dtype in _DTYPES else np.float32)
        stop, voxels = start + values.size, self.fields[0].size
        if not (0 <= start <= stop <= voxels and 0 <= index < self._num_classes):
            raise IndexError(f"class {index}, voxels {start}:{stop} lie outside {self._num_classes} x {voxels}")
        source = values.ctypes.data, _DTYPES[values.dtype], index, self._num_classes, _MODES[self._activation]
        if not kernel.fold_class(*source, _addresses(self.fields), start, stop):
            raise ValueError(bad_values_message(self._activation))


def _empty_fields(shape: list[int], num_classes: int, detail: bool) -> list[np.ndarray]:
    """NumPy asks for huge pages and torch does not; faulting small ones in would take longer than the kernel."""
    whole = np.uint8 if num_classes <= 256 else np.int32
    return [np.empty(shape, dtype) for dtype in [whole, np.float32, np.float32] * (1 + detail)]


def _addresses(maps: list[np.ndarray]) -> tuple[int, ...]:
    return (*(one.ctypes.data for one in maps), 0, 0, 0)[:6]
