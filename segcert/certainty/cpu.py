"""Hands arrays of any layout to the CPU kernels, on as many threads as torch is set to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from segcert.certainty import cpu_kernel as kernel
from segcert.certainty.cpu_exact import summarise_block
from segcert.certainty.inputs import Activation, bad_values_message, float_dtype
from segcert.certainty.layout import blocks, inverse, memory_order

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
    """The fields of a `Summary` of classes-first `values`, or None if they need `exact_maps`."""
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

    def run(start: int) -> bool:
        return kernel.summarise_voxels(*arguments, start, min(start + task, voxels))

    ordinary = _on_threads(run, range(0, voxels, task), most_threads=voxels // task)
    return [one.transpose(inverse(order)) for one in maps] if ordinary else None


def exact_maps(values: Any, activation: Activation, detail: bool, check: bool) -> list[np.ndarray]:
    """As `fused_maps`, for any input: each block of voxels is copied to float64 and summarised while in the cache."""
    is_double = float_dtype(values) == torch.float64
    maps = _empty_fields(values.shape[1:], len(values), detail, np.float64 if is_double else np.float32)

    def run(block: tuple[slice, ...]) -> bool:
        part = values[(slice(None), *block)]
        part = np.array(part.double().numpy() if isinstance(part, torch.Tensor) else part, np.float64, order="C")
        if activation == "sigmoid":
            part = np.concatenate([np.zeros_like(part), part.clip(max=np.finfo(np.float64).max)])
        fields = np.empty((6, *part.shape[1:]))
        valid = summarise_block(part.reshape(len(part), -1), activation is not None, fields.reshape(6, -1))
        for whole, field in zip(maps, fields, strict=False):
            whole[block] = field
        return valid or not check

    tasks = list(blocks(values))
    if not _on_threads(run, tasks, most_threads=len(tasks)):
        raise ValueError(bad_values_message(activation))
    return maps


def _on_threads(run: Callable[[Any], bool], tasks: Sequence[Any], *, most_threads: int) -> bool:
    """Whether `run` is true of every task."""
    waiting = iter(tasks)  # Shared, so that a thread on a busy core holds nobody up.

    def work() -> bool:
        return all(map(run, waiting))

    helpers = min(torch.get_num_threads(), most_threads) - 1
    if helpers < 1:
        return work()
    # Threads that last for one call leave nothing behind to deadlock a forked DataLoader worker, as OpenMP's do.
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(work) for _ in range(helpers)]
        return work() and all(other.result() for other in others)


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


def _empty_fields(shape: Sequence[int], num_classes: int, detail: bool, real: type = np.float32) -> list[np.ndarray]:
    """NumPy asks for huge pages and torch does not; faulting small ones in would take longer than the kernel."""
    whole = np.uint8 if num_classes <= 256 else np.int32
    return [np.empty(shape, dtype) for dtype in [whole, real, real] * (1 + detail)]


def _addresses(maps: list[np.ndarray]) -> tuple[int, ...]:
    return (*(one.ctypes.data for one in maps), 0, 0, 0)[:6]
