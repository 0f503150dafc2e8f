"""Settles which axis of an array holds the classes, where its format does not say."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag
from segcert.io.probabilities.stored import StoredArray

MAX_CLASSES = 4096
_LINES_PER_AXIS = 48
# The end axis of a 3D array is plainly classes up to the first length, and plainly slices past the second.
_FEW_CLASSES, _MANY_SLICES = 16, 32
_FEWEST_SLICES = 5


def is_whole(sums: np.ndarray, largest: float) -> np.ndarray:
    """Which sums are those of probabilities: 1, or if some value is past 1, 100, 255 or 65535."""
    scales = [100, 255, 65535] if largest > 1.5 else [1]
    return np.asarray(np.isclose(sums[..., None], scales, rtol=0.03).any(-1))


def find_class_axis(
    array: StoredArray, *, logits: bool, reference_shape: Sequence[int] | None, num_names: int
) -> tuple[int | None, tuple[Flag, ...]]:
    """The class axis, or None for a binary model's single channel; and a flag if that is only the likeliest reading.

    The evidence, strongest first: the format, the shape of the image, the axis along which the values sum to 1, the
    number of class names, and the array's own shape.
    """
    shape = array.shape
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if array.class_axis is not None:
        return array.class_axis, ()
    if len(long) < 3:
        return None, ()
    possible = [axis for axis in long if shape[axis] <= MAX_CLASSES]
    if reference_shape is not None:
        wanted = sorted(length for length in reference_shape if length > 1)
        if sorted(shape[axis] for axis in long) == wanted:
            return None, ()
        fitting = [axis for axis in possible if sorted(shape[other] for other in long if other != axis) == wanted]
        if len(fitting) == 1:
            return fitting[0], ()
        possible = fitting or possible
    if array.affine_ras is not None and logits:
        return None, ()
    # In a 3D image file only the last axis can be classes: that is how a 2D image's get there.
    possible = [axis for axis in possible if array.affine_ras is None or (axis == 2 and shape[2] <= _MANY_SLICES)]
    summing = [] if logits else _axes_that_sum_to_one(array, possible)
    if len(summing) == 1:
        return summing[0], ()
    if array.affine_ras is not None:
        return None, ()
    named = [axis for axis in summing or possible if shape[axis] == num_names]
    if len(named) == 1:
        return named[0], ()
    if summing:
        raise _ambiguous(shape, f"its values sum to 1 along axes {' and '.join(map(str, summing))}")
    return _by_shape(shape, long, logits)


def _by_shape(shape: tuple[int, ...], long: list[int], logits: bool) -> tuple[int | None, tuple[Flag, ...]]:
    def assumed(axis: int | None, *, serious: bool) -> tuple[int | None, tuple[Flag, ...]]:
        reading = "one channel of a binary model" if axis is None else f"{shape[axis]} classes along axis {axis}"
        message = f"The shape {shape} was read as {reading}. If that is wrong, give `class_axis`."
        return axis, (Flag("class_axis_assumed", message, serious),)

    # An end axis looks like classes if the two axes at the other end look like a slice's rows and columns.
    ends = [
        axis
        for axis, far in ((long[0], long[-2:]), (long[-1], long[:2]))
        if 2 * shape[axis] <= min(shape[one] for one in far) >= max(shape[one] for one in far) / 2
    ]
    if len(long) > 3:
        if ends == long[-1:]:
            return assumed(long[-1], serious=False)
        if ends == long[:1] and shape[long[0]] != shape[long[1]]:  # Or a batch, if the second axis could be classes.
            return assumed(long[0], serious=logits and shape[long[1]] <= _FEW_CLASSES)
    elif len(shape) == 4 and shape[0] == 1 and shape[3] > _FEW_CLASSES:  # (1, z, y, x), or a batch of one 2D image.
        return assumed(None, serious=logits and shape[1] <= _FEW_CLASSES)
    elif len(shape) == 4 and shape[1] == 1 and ends == [0]:
        return assumed(0, serious=False)
    else:
        shortest = min(shape[long[0]], shape[long[-1]])
        if shortest > _MANY_SLICES or (not logits and shortest >= _FEWEST_SLICES):
            return assumed(None, serious=shortest <= _FEW_CLASSES)
        if logits and len(ends) == 1 and shape[ends[0]] <= _FEW_CLASSES:
            return assumed(ends[0], serious=True)
    if logits:
        raise _ambiguous(shape, "logits and sigmoids do not show it by their sum")
    raise _ambiguous(
        shape, "its values sum to 1 along no axis (independent sigmoids need `overlapping`, and logits `logits`)"
    )


def _ambiguous(shape: tuple[int, ...], why: str) -> InputError:
    return InputError(
        f"the class axis of shape {shape} is ambiguous: {why}. Give `class_axis`, as a number from 0, or as "
        "'none' for a binary model's single channel."
    )


def _axes_that_sum_to_one(array: StoredArray, axes: list[int]) -> list[int]:
    """Judged from a few lines through the array along each of `axes`, gathered in one pass."""
    if not axes:
        return []
    generator, lines = np.random.default_rng(0), []
    for axis in axes:
        index = [generator.integers(length, size=(_LINES_PER_AXIS, 1)) for length in array.shape]
        index[axis] = np.arange(array.shape[axis])[None]
        lines.append(np.ravel_multi_index(tuple(index), array.shape, order="F" if array.first_axis_fastest else "C"))
    wanted = np.unique(np.concatenate([line.ravel() for line in lines]))
    found, start = [], 0
    for chunk in array.chunks():
        low, high = np.searchsorted(wanted, [start, start + len(chunk)])
        found.append(chunk[wanted[low:high] - start])
        start += len(chunk)
    values = np.concatenate(found)
    if not (values >= -0.25 * np.abs(values).max()).all():
        return []

    def sums_to_one(line: np.ndarray) -> bool:
        sums = values[np.searchsorted(wanted, line)].sum(axis=1)
        return bool(np.count_nonzero(is_whole(sums, values.max())) > max(0.9 * np.count_nonzero(sums), 3))

    return [axis for axis, line in zip(axes, lines, strict=True) if sums_to_one(line)]
