"""One image's class channels, in one file or in one file each, as pieces small enough for any class count."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from segcert.errors import InputError
from segcert.io.images import IMAGE_SUFFIXES, NIFTI_SUFFIXES
from segcert.io.limits import check_size
from segcert.io.probabilities import stored
from segcert.io.probabilities.class_axis import MAX_CLASSES
from segcert.io.probabilities.itk_formats import open_itk_array
from segcert.io.probabilities.stored import ARRAY_SUFFIXES, StoredArray, open_nifti_array, open_numpy_array
from segcert.io.sources import Source, blaming

PROBABILITY_SUFFIXES = (*ARRAY_SUFFIXES, *IMAGE_SUFFIXES)


class ClassRun(NamedTuple):
    """Float32 values of one channel, for the flat voxels from `start` on."""

    channel: int
    start: int
    values: np.ndarray

    @property
    def voxels(self) -> slice:
        return slice(self.start, self.start + len(self.values))


def open_array(source: Source, key: str | None = None) -> StoredArray:
    name = source.name.lower()
    with blaming(source):
        if name.endswith(ARRAY_SUFFIXES):
            return open_numpy_array(source, key)
        if name.endswith(IMAGE_SUFFIXES):
            return open_nifti_array(source) if name.endswith(NIFTI_SUFFIXES) else open_itk_array(source)
        raise InputError(f"it is none of {', '.join(PROBABILITY_SUFFIXES)}. Give the file of probabilities itself.")


@dataclass(frozen=True, eq=False)
class Channels:
    """`arrays` is one array with the channels along `axis`, or arrays of one channel each and no `axis`."""

    arrays: Sequence[StoredArray]
    axis: int | None

    def __post_init__(self) -> None:
        first = self.arrays[0]
        with blaming(first.source):
            if self.axis is not None and not 0 <= self.axis < len(first.shape):
                raise InputError(f"`class_axis` is not an axis of shape {first.shape}. Axes count from 0.")
            if len(self.shape) not in (2, 3):
                raise InputError(
                    f"with {self.count} channel(s), shape {first.shape} leaves {self.shape}, which is not one 2D or 3D "
                    "image. Give `class_axis`, or save each image of a batch as a file of its own."
                )
            if self.count > MAX_CLASSES:
                raise InputError(f"{self.count:,} classes are past the limit of {MAX_CLASSES:,}. Check `class_axis`.")
            check_size((*sorted(self.shape), 1)[2::-1])

    @property
    def count(self) -> int:
        return len(self.arrays) if self.axis is None else self.arrays[0].shape[self.axis]

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's axes in the array's own order, less those of length 1 that a batch or a format has added."""
        first = self.arrays[0]
        shape = [length for axis, length in enumerate(first.shape) if axis != self.axis]
        if first.affine_ras is not None:
            shape = shape[:3] + [length for length in shape[3:] if length > 1]
        while first.affine_ras is None and len(shape) > 3 and 1 in shape:
            shape.remove(1)
        return tuple(shape)

    def unflatten(self, flat: np.ndarray) -> np.ndarray:
        """A view in `shape` of one value for each flat voxel."""
        return flat.reshape(self.shape, order="F" if self.arrays[0].first_axis_fastest else "C")

    def pieces(self) -> Iterator[ClassRun]:
        """Every value once, in stored order. Each voxel's channels come in ascending order."""
        for file_index, array in enumerate(self.arrays):
            with blaming(array.source):
                for channel, start, values in _cut(array, self.axis):
                    yield ClassRun(file_index + channel, start, values)


def _cut(array: StoredArray, axis: int | None) -> Iterator[tuple[int, int, np.ndarray]]:
    """In memory an array is (outer, channel, inner), whichever its class axis is."""
    order = array.axes_slowest_first
    channels = 1 if axis is None else array.shape[axis]
    outer = 1 if channels == 1 or axis is None else math.prod(array.shape[one] for one in order[: order.index(axis)])
    inner = array.size // outer // channels
    if rows := stored.CHUNK_VALUES // (channels * inner):
        starts = range(0, outer, rows)
        blocks = array.read(min(rows, outer - start) * channels * inner for start in starts)
        for block, start in zip(blocks, starts, strict=True):
            for channel in range(channels):
                yield channel, start * inner, block.reshape(-1, channels, inner)[:, channel].ravel()
        return
    step = stored.CHUNK_VALUES
    places = range(outer), range(channels), range(0, inner, step)
    runs = array.read(min(step, inner - start) for _, _, start in product(*places))
    for values, (row, channel, start) in zip(runs, product(*places), strict=True):
        yield channel, row * inner + start, values
