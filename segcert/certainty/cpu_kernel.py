"""The fused CPU kernel: each value is read once and folded into six running numbers for its voxel.

The state of a voxel is (top, second, total, weighted, label, runner_up). For probabilities, `total` is the sum of p and
`weighted` that of p ln p. For logits they are the same sums over p = exp(logit - top), rescaled whenever `top` rises.

The kernels work on raw addresses and take the dtype as a number, so one compilation serves every input.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from segcert.certainty.lanes import (
    WIDTH,
    bits_of,
    every,
    from_bits,
    gather8,
    gather16,
    gather32,
    larger,
    load8,
    load16,
    load32,
    prefetch,
    smaller,
    spread,
    store8,
    store32,
    to_floats,
    to_ints,
    where,
)

FLOAT32, FLOAT16, BFLOAT16, UINT8 = range(4)
PROBABILITIES, SOFTMAX, SIGMOID = range(3)

# Class planes usually lie a power of two apart, so they compete for the same few cache lines. A few classes at a
# time are therefore read across a tile of voxels, whose state stays in the cache in between.
CLASS_GROUP = 5
TILE = 1024
INTERLEAVED_TILE_BYTES = 8192
PREFETCH_BYTES = 512
_STATE_BYTES = 6 * 4 * WIDTH

# Between these sums, float32 keeps ln S - sum(p ln p) / S within 2e-5. They take in 0..255 and 0..65535 inputs.
SMALLEST_TOTAL, LARGEST_TOTAL = 2.0**-14, 2.0**17
_LOWEST = float(np.finfo(np.float32).min)
_LN2 = math.log(2)

inlined = register_jitable(forceinline=True, error_model="numpy")


def compiled(function: Any) -> Any:
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # No folder is writable, as in a locked-down container: compile in each process.
        return njit(function, nogil=True, error_model="numpy")


@inlined
def _log(x: Any) -> Any:
    """ln x within 1.5e-6, and finite at 0: x = 2^e (1 + f) with 1 + f near 1, and a minimax polynomial in f."""
    shifted = bits_of(x) - 0x3F3504F3  # The bits of sqrt(1/2).
    f = from_bits((shifted & 0x7FFFFF) + 0x3F3504F3) - 1.0
    series = (
        (((f * -0.143198552 + 0.223300879) * f - 0.25472468) * f + 0.332258711) * f - 0.499850512
    ) * f + 1.00001278
    return series * f + to_floats(shifted >> 23) * _LN2


@inlined
def _exp(x: Any) -> Any:
    """e^x for -88 <= x <= 0, within 1e-7; exactly 1 at 0, and 0 at -88."""
    power = x * (1 / _LN2)
    rounded = power + 12582912.0  # Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    f = power - (rounded - 12582912.0)
    series = (((f * 0.00134072592 + 0.00967187548) * f + 0.0555030836) * f + 0.240222346) * f + 0.693147215
    return (series * f + 1.0) * from_bits((bits_of(rounded) + 127) << 23)


@inlined
def _half_to_float(bits: Any) -> Any:
    """By hand, because LLVM calls a library that Numba lacks on processors without F16C."""
    size = bits & 0x7FFF
    normal = from_bits((size << 13) + (112 << 23))
    value = where(size > 0x7BFF, from_bits((size << 13) | 0x7F800000), normal)
    value = where(size > 0x3FF, value, to_floats(size) * 2.0**-24)
    return from_bits(bits_of(value) | ((bits >> 15) << 31))


@inlined
def _read(address: int, dtype: int, step: int, count: int) -> Any:
    whole = count >= WIDTH
    if dtype == FLOAT32:
        return from_bits(load32(address) if whole and step == 4 else gather32(address, step, count))
    if dtype == UINT8:
        return to_floats(load8(address) if whole and step == 1 else gather8(address, step, count))
    bits = load16(address) if whole and step == 2 else gather16(address, step, count)
    return from_bits(bits << 16) if dtype == BFLOAT16 else _half_to_float(bits)


@inlined
def _first_state(x: Any, logits: bool) -> Any:
    zero, nothing = spread(0.0), spread(-math.inf)
    if logits:
        top = larger(_LOWEST, x)
        return top, nothing, (top - top) + 1.0, zero, zero, zero + 1.0  # NaN and +inf turn the total to NaN.
    return x, nothing, x, x * _log(x), zero, zero + 1.0


@inlined
def _fold(state: Any, x: Any, index: int, logits: bool, detail: bool) -> Any:
    top, second, total, weighted, label, runner_up = state
    wins = x > top
    if logits:
        gap = larger(-88.0, smaller(top - x, x - top))
        weight = _exp(gap)
        weighted = where(wins, weighted + gap * total, gap) * weight + where(wins, 0.0, weighted)
        total = where(wins, total, 1.0) * weight + where(wins, 1.0, total)
    else:
        total, weighted = total + x, weighted + x * _log(x)
    if detail:
        runner_up = where(wins, label, where(x > second, index, runner_up))
    return larger(x, top), larger(smaller(x, top), second), total, weighted, where(wins, index, label), runner_up


@inlined
def _with_earlier_sums(state: Any, earlier: Any, logits: bool) -> Any:
    """Each group of classes is summed on its own, which keeps rounding from piling up over many classes."""
    total, weighted = earlier[2], earlier[3]
    if logits:
        gap = larger(-88.0, earlier[0] - state[0])
        weight = _exp(gap)
        total, weighted = total * weight, (weighted + gap * total) * weight
    return state[0], state[1], state[2] + total, state[3] + weighted, state[4], state[5]


@inlined
def _finish(state: Any, settings: Any, outputs: Any, voxel: int, count: int) -> bool:
    """Writes the maps, and says whether the voxels are ones that this kernel gets right."""
    top, second, total, weighted, label, runner_up = state
    classes, most_entropy, logits, detail = settings
    if logits:
        ordinary = (total > 0.0) & (top > _LOWEST) & (top < math.inf)
        top, second = spread(1.0), _exp(larger(-88.0, second - top))
    else:
        ordinary = (total == 0.0) | ((total > SMALLEST_TOTAL) & (total < LARGEST_TOTAL))
    empty = total == 0.0
    mcc = where(empty, -math.inf, larger(1.0 - total * second / (top * top * classes), 0.0))
    entropy = smaller(larger(_log(total) - weighted / total, 0.0), most_entropy)
    _write_labels(outputs[0], classes, voxel, count, label)
    store32(outputs[1] + 4 * voxel, count, bits_of(mcc))
    store32(outputs[2] + 4 * voxel, count, bits_of(where(second > 0.0, entropy, 0.0)))
    if detail:
        _write_labels(outputs[3], classes, voxel, count, runner_up)
        store32(outputs[4] + 4 * voxel, count, bits_of(where(empty, 0.0, top / total)))
        store32(outputs[5] + 4 * voxel, count, bits_of(where(empty, 0.0, second / total)))
    return every(ordinary)


@inlined
def _write_labels(address: int, classes: int, voxel: int, count: int, label: Any) -> None:
    if classes <= 256:
        store8(address + voxel, count, to_ints(label))
    else:
        store32(address + 4 * voxel, count, to_ints(label))


@inlined
def _read_labels(address: int, classes: int, voxel: int, count: int) -> Any:
    return to_floats(gather8(address + voxel, 1, count) if classes <= 256 else gather32(address + 4 * voxel, 4, count))


@inlined
def _park(address: int, state: Any, detail: bool) -> None:
    store32(address, WIDTH, bits_of(state[0]))
    store32(address + 4 * WIDTH, WIDTH, bits_of(state[1]))
    store32(address + 8 * WIDTH, WIDTH, bits_of(state[2]))
    store32(address + 12 * WIDTH, WIDTH, bits_of(state[3]))
    store32(address + 16 * WIDTH, WIDTH, bits_of(state[4]))
    if detail:
        store32(address + 20 * WIDTH, WIDTH, bits_of(state[5]))


@inlined
def _resume(address: int) -> Any:
    return (
        from_bits(load32(address)),
        from_bits(load32(address + 4 * WIDTH)),
        from_bits(load32(address + 8 * WIDTH)),
        from_bits(load32(address + 12 * WIDTH)),
        from_bits(load32(address + 16 * WIDTH)),
        from_bits(load32(address + 20 * WIDTH)),
    )


@inlined
def _summarise_tile(tile: Any, dtype: int, step: int, mode: int, detail: bool, packed: bool) -> bool:
    """`packed` promises contiguous voxels that fill every vector."""
    address, channels, class_step, parked, outputs, start, length = tile
    classes, logits = max(channels, 2), mode != PROBABILITIES
    most_entropy = math.log(classes)
    interleaved = not packed and abs(class_step) < abs(step)
    ordinary, lowest, zero = True, spread(0.0), spread(0.0)
    for first in range(0, channels, CLASS_GROUP):
        last = min(first + CLASS_GROUP, channels)
        for offset in range(0, length, WIDTH):
            here, count = address + offset * step + first * class_step, WIDTH if packed else length - offset
            ahead, ahead_step = here + PREFETCH_BYTES, class_step
            if interleaved:  # Sweep through the next tile, which follows this one in memory.
                ahead, ahead_step = address + (length + offset) * step + first * class_step * WIDTH, class_step * WIDTH
            spot = parked + offset // WIDTH * _STATE_BYTES
            if first:
                state = _resume(spot)
                state = state[0], state[1], zero, zero, state[4], state[5]
            else:
                prefetch(ahead)
                x = _read(here, dtype, step, count)
                lowest, here, ahead = smaller(x, lowest), here + class_step, ahead + ahead_step
                if mode == SIGMOID:
                    state = _fold(_first_state(zero, True), smaller(-_LOWEST, x), 1, True, detail)
                else:
                    state = _first_state(x, logits)
            for index in range(max(first, 1), last):
                prefetch(ahead)
                x = _read(here, dtype, step, count)
                lowest, here, ahead = smaller(x, lowest), here + class_step, ahead + ahead_step
                state = _fold(state, x, index, logits, detail)
            if first:
                state = _with_earlier_sums(state, _resume(spot), logits)
            if last < channels:
                _park(spot, state, detail)
            else:
                ordinary &= _finish(state, (classes, most_entropy, logits, detail), outputs, start + offset, count)
    return ordinary and (logits or every(lowest == 0.0))


@compiled
def summarise_voxels(
    source: int, dtype: int, shape: Any, steps: Any, mode: int, outputs: Any, start: int, stop: int
) -> bool:
    """Summarises voxels `start` to `stop` of a classes-first array whose strides are `steps` bytes.

    `outputs` holds the addresses of the six fields of a `Summary`, the last three 0 if they are not wanted. False
    means that some voxel is invalid, or on a scale that the kernel cannot serve.
    """
    room = np.empty(TILE // WIDTH * _STATE_BYTES + 64, np.uint8)
    parked = (np.int64(room.ctypes.data) + 63) & -64
    run, step, detail = shape[-1], steps[-1], outputs[3] != 0
    commonest = dtype == FLOAT32 and step == 4 and mode == PROBABILITIES and not detail
    longest = TILE
    if abs(steps[0]) < abs(step):  # Channels last: every group of classes reads the whole tile, so it must stay near.
        longest = min(max(INTERLEAVED_TILE_BYTES // abs(step) // WIDTH, 1) * WIDTH, TILE)
    ordinary = True
    while ordinary and start < stop:
        address, rest = source, start
        for axis in range(len(shape) - 1, 0, -1):
            address += rest % shape[axis] * steps[axis]
            rest //= shape[axis]
        length = min(longest, run - start % run, stop - start)
        tile = address, shape[0], steps[0], parked, outputs, start, length
        if commonest and length % WIDTH == 0:  # The same code, inlined with constants so that its branches go.
            ordinary = _summarise_tile(tile, FLOAT32, 4, PROBABILITIES, False, True)
        else:
            ordinary = _summarise_tile(tile, dtype, step, mode, detail, False)
        start += length
    room[0] = 0  # Keeps the buffer alive to this point.
    return ordinary


@compiled
def fold_class(
    source: int, dtype: int, index: int, classes: int, mode: int, outputs: Any, start: int, stop: int
) -> bool:
    """Folds in contiguous values of one class. The state lives in `outputs` until the last class turns it into maps."""
    logits, most_entropy, ordinary = mode != PROBABILITIES, math.log(classes), True
    step = 4 if dtype == FLOAT32 else 1 if dtype == UINT8 else 2
    for voxel in range(start, stop, WIDTH):
        count = stop - voxel
        x = _read(source + (voxel - start) * step, dtype, step, count)
        ordinary &= logits or every(smaller(x, 0.0) == 0.0)
        top, second, total, weighted = outputs[4], outputs[5], outputs[1], outputs[2]
        if index == 0:
            state = _first_state(x, logits)
        else:
            state = (
                _read(top + 4 * voxel, FLOAT32, 4, count),
                _read(second + 4 * voxel, FLOAT32, 4, count),
                _read(total + 4 * voxel, FLOAT32, 4, count),
                _read(weighted + 4 * voxel, FLOAT32, 4, count),
                _read_labels(outputs[0], classes, voxel, count),
                _read_labels(outputs[3], classes, voxel, count),
            )
            state = _fold(state, x, index, logits, True)
        if index == classes - 1:
            ordinary &= _finish(state, (classes, most_entropy, logits, True), outputs, voxel, count)
        else:
            for field, address in enumerate((top, second, total, weighted)):
                store32(address + 4 * voxel, count, bits_of(state[field]))
            _write_labels(outputs[0], classes, voxel, count, state[4])
            _write_labels(outputs[3], classes, voxel, count, state[5])
    return ordinary
