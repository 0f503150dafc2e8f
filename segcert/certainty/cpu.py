"""Hands arrays of any layout to the CPU kernels, on as many threads as torch is set to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import torch

from segcert.certainty import cpu_kernel as kernel
from segcert.certainty.inputs import Activation, bad_values_message, float_dtype
from segcert.certainty.lanes import WIDTH
from segcert.certainty.layout import blocks, inverse, memory_order

MOST_CLASSES = 512  # Beyond this, a running float32 sum can drift by more than 2e-5.
VALUES_PER_TASK = 1 << 21  # Less work than this does not repay starting a thread.


def fused_maps(values: Any, activation: Activation, detail: bool) -> list[np.ndarray] | None:
    """The fields of a `Summary` of classes-first `values`, or None if they need `exact_maps`."""
    dtype = str(values.dtype).removeprefix("torch.")
    if dtype not in kernel.STORED or values.shape[0] > MOST_CLASSES:
        return None
    if isinstance(values, torch.Tensor):
        values = (values.view(torch.int16) if dtype == "bfloat16" else values).numpy(force=True)
    return _in_place(values, dtype, activation, detail)


def _in_place(array: np.ndarray, dtype: str, activation: Activation, detail: bool) -> list[np.ndarray] | None:
    # Voxels are visited in the order in which they lie in memory, and the maps take the same order.
    order, runs = memory_order(array.shape[1:], array.strides[1:])
    (run, step), channels, class_step = runs[-1], len(array), array.strides[0]
    if run < WIDTH or not array.size:
        return _from_copies(array, dtype, activation, detail)
    maps = _empty_fields([array.shape[1 + axis] for axis in order], channels, detail)
    source = kernel.Storage(dtype, channels, step, interleaved=channels > 1 and class_step == array.itemsize)
    program = kernel.summarise_voxels(source, activation, detail, len(runs))
    arguments = (*(one.ctypes.data for one in maps), *chain(*runs))
    voxels, task = maps[0].size, VALUES_PER_TASK // channels // kernel.TILE * kernel.TILE or kernel.TILE

    def summarise_from(start: int) -> bool:
        room = np.empty(kernel.TILE * kernel.STATE_BYTES + 64, np.uint8)
        aligned = (room.ctypes.data + 63) & -64
        return program(start, min(start + task, voxels), array.ctypes.data, class_step, aligned, *arguments)

    ordinary = _on_threads(summarise_from, range(0, voxels, task), most_threads=voxels // task)
    return [one.transpose(inverse(order)) for one in maps] if ordinary else None


def _from_copies(array: np.ndarray, dtype: str, activation: Activation, detail: bool) -> list[np.ndarray] | None:
    """For runs of voxels too short to fill the lanes: each block is copied into one run."""
    maps = _empty_fields(array.shape[1:], len(array), detail)
    for block in blocks(array):
        part = array[(slice(None), *block)]
        run = np.zeros((len(array), part[0].size + WIDTH), array.dtype)
        run[:, :-WIDTH] = part.reshape(len(array), -1)
        fields = _in_place(run, dtype, activation, detail)
        if fields is None:
            return None
        for whole, field in zip(maps, fields, strict=True):
            whole[block] = field[:-WIDTH].reshape(part.shape[1:])
    return maps


def exact_maps(values: Any, activation: Activation, detail: bool, check: bool) -> list[np.ndarray]:
    """As `fused_maps`, for any input: each block of voxels is copied to float64 and summarised while in the cache."""
    from segcert.certainty.cpu_exact import summarise_block  # Imports Numba, which takes half a second.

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
        values = np.ascontiguousarray(values, None if str(values.dtype) in kernel.STORED else np.float32).ravel()
        stop, voxels = start + values.size, self.fields[0].size
        if not (0 <= start <= stop <= voxels and 0 <= index < self._num_classes):
            raise IndexError(f"class {index}, voxels {start}:{stop} lie outside {self._num_classes} x {voxels}")
        spare = values.size % WIDTH
        self._fold(index, values[: values.size - spare], [field[start:] for field in self.fields])
        if spare:  # The last few voxels are repeated until they fill the lanes.
            padded = [np.resize(field[stop - spare : stop], WIDTH) for field in self.fields]
            self._fold(index, np.resize(values[-spare:], WIDTH), padded)
            for field, part in zip(self.fields, padded, strict=True):
                field[stop - spare : stop] = part[:spare]

    def _fold(self, index: int, values: np.ndarray, fields: list[np.ndarray]) -> None:
        source = kernel.Storage(str(values.dtype), self._num_classes, values.itemsize)
        program = kernel.fold_class(source, bool(self._activation), index == 0, index == self._num_classes - 1)
        addresses = (field.ctypes.data for field in fields)
        if values.size and not program(values.size, values.ctypes.data, index, *addresses):
            raise ValueError(bad_values_message(self._activation))


def _empty_fields(shape: Sequence[int], num_classes: int, detail: bool, real: type = np.float32) -> list[np.ndarray]:
    """NumPy asks for huge pages and torch does not; faulting small ones in would take longer than the kernel."""
    whole = np.uint8 if num_classes <= 256 else np.int32
    return [np.empty(shape, dtype) for dtype in [whole, real, real] * (1 + detail)]
