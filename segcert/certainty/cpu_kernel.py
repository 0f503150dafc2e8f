"""The fused CPU kernel's way through memory: each value is read once, sixteen voxels at a time.

A kernel is compiled for one dtype, class count and layout when that is first met, in about a tenth of a second.
It works on raw addresses. The helpers here write its code, and do not run with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from llvmlite import ir

from segcert.certainty import lanes
from segcert.certainty.cpu_state import LOWEST, State, finish, fold
from segcert.certainty.inputs import Activation
from segcert.certainty.lanes import BYTES, FLOATS, INTS, SHORTS, WIDTH, Program, Value, repeat, smaller, where

# Class planes usually lie a power of two apart, so they compete for the same few cache lines. A few classes at a
# time are therefore read across a tile of voxels, whose state stays in the cache in between.
CLASS_GROUP, TILE, PREFETCH_BYTES = 5, 4096, 512
# With the channels last, every group reads from the whole tile, so the tile itself must stay in the cache.
INTERLEAVED_GROUP, INTERLEAVED_TILE_BYTES, INTERLEAVED_PREFETCH_BYTES = 4, 2048, 5120
STATE_BYTES = 6 * 4
STORED = {"float32": INTS, "float16": SHORTS, "bfloat16": SHORTS, "uint8": BYTES}
_LINE_BYTES = 64
_STATE_TYPES = (INTS, FLOATS, FLOATS) * 2


class Storage(NamedTuple):
    """What a kernel reads. `step` is the bytes from one voxel to the next; `interleaved` means channels last."""

    dtype: str
    channels: int
    step: int
    interleaved: bool = False

    @property
    def size(self) -> int:
        return STORED[self.dtype].element.width // 8

    def read(self, address: Value, count: int = 1) -> list[Value]:
        """The lanes of `count` classes that lie side by side; a power of two."""
        stored = STORED[self.dtype]
        if self.step == count * self.size:
            rows = [(address + row * WIDTH * self.size).load(stored) for row in range(count)]
        else:
            piece = ir.VectorType(stored.element, count)
            rows = [(address + voxel * self.step).load(piece) for voxel in range(WIDTH)]
            while len(rows) > count:
                joined = range(2 * rows[0].type.count)
                rows = [left.shuffle(right, joined) for left, right in _pairs(rows)]
        rows = [self._decode(row) for row in rows]
        for _ in range(count.bit_length() - 1):  # Dealing out even and odd lanes, again and again, transposes.
            rows = [left.shuffle(right, range(odd, 2 * WIDTH, 2)) for odd in (0, 1) for left, right in _pairs(rows)]
        return rows

    def read_group(self, address: Value, class_step: Value, count: int) -> list[Value]:
        if not self.interleaved:
            return [self.read(address + class_step * offset)[0] for offset in range(count)]
        values: list[Value] = []
        while len(values) < count:
            values += self.read(address + len(values) * self.size, 1 << (count - len(values)).bit_length() - 1)
        return values

    def _decode(self, stored: Value) -> Value:
        if self.dtype == "float16" and lanes.converts_halves():
            return stored.cast("bitcast", lanes.HALVES).cast("fpext", FLOATS)
        bits = stored.cast("zext", INTS)
        if self.dtype == "float16":
            size = bits & 0x7FFF
            value = where(size > 0x7BFF, (size << 13) | 0x7F800000, (size << 13) + (112 << 23))
            value = where(size > 0x3FF, value, (size.cast("sitofp", FLOATS) * 2.0**-24).bits)
            return (value | (bits >> 15 << 31)).floats
        if self.dtype == "uint8":
            return bits.cast("sitofp", FLOATS)
        return (bits << 16 if self.dtype == "bfloat16" else bits).floats


@lru_cache(128)
def summarise_voxels(source: Storage, activation: Activation, detail: bool, axes: int) -> Program:
    """A program of (start, stop, address, class step, room, the fields' addresses, each axis's length and step).

    It summarises voxels `start` to `stop` of a classes-first array whose last axis holds at least `WIDTH`. `room` is
    the address of `TILE * STATE_BYTES` bytes. False means that some voxel is invalid, or on a scale not served.
    """
    classes, logits, fields = max(source.channels, 2), activation is not None, 6 if detail else 3
    group = INTERLEAVED_GROUP if source.interleaved else CLASS_GROUP
    last = (source.channels - 1) // group * group
    tile, stride = TILE, max(abs(source.step), 1)
    lead = max(INTERLEAVED_PREFETCH_BYTES // stride, WIDTH)
    if source.interleaved and last:
        tile = min(max(INTERLEAVED_TILE_BYTES // stride // WIDTH, 1) * WIDTH, TILE)

    def write(start: Value, stop: Value, base: Value, class_step: Value, room: Value, *others: Value) -> Value:
        outputs, lengths, steps = others[:fields], others[fields::2], others[fields + 1 :: 2]

        def next_tile(voxel: Value, failed: Value) -> tuple[Value, Value]:
            address, rest = base, voxel
            for length, step in zip(lengths[::-1], steps[::-1], strict=True):
                address, rest = address + rest % length * step, rest // length
            column = voxel % lengths[-1]
            length = smaller(smaller(lengths[-1] - column, stop - voxel), tile)

            def sweep(first: Value, count: int, failed: Value, *, begins: bool, ends: bool) -> Value:
                def next_lanes(position: Value, failed: Value) -> tuple[Value, Value]:
                    # The last lanes of a run step back to fit, and do a few voxels twice.
                    offset = smaller(position, lengths[-1] - column - WIDTH)
                    here, spot = address + first * class_step + offset * source.step, room + position * STATE_BYTES
                    if source.interleaved:  # Each group asks for its share of the voxels that lie ahead.
                        ahead = address + (offset + lead) * source.step + first * (source.size * WIDTH)
                        for line in range(0, count * source.size * WIDTH, _LINE_BYTES):
                            (ahead + line).prefetch()
                    else:
                        for index in range(count):
                            (here + class_step * index + PREFETCH_BYTES).prefetch()
                    values = source.read_group(here, class_step, count)
                    if activation == "sigmoid":
                        values = [values[0].like(0.0), smaller(-LOWEST, values[0])]
                    for x in [] if logits else values:
                        failed |= x.bits
                    spots = [spot + field * 4 * WIDTH for field in range(6)]
                    state = fold(None if begins else _load(spots, _STATE_TYPES), values, first.spread(), logits)
                    if ends:
                        maps, odd = finish(state, classes, logits)
                        _store(_places(outputs, voxel + offset, classes), maps, _field_types(classes))
                        return position + WIDTH, failed | odd
                    for field in range(6) if detail else (0, 1, 2, 4, 5):
                        spots[field].store(state[field])
                    return position + WIDTH, failed

                return repeat(0, length, failed, next_lanes)

            def middle_group(first: Value, failed: Value) -> tuple[Value, Value]:
                return first + group, sweep(first, group, failed, begins=False, ends=False)

            if last:
                failed = sweep(voxel.like(0), group, failed, begins=True, ends=False)
            if last > group:
                failed = repeat(group, last, failed, middle_group)
            return voxel + length, sweep(voxel.like(last), source.channels - last, failed, begins=not last, ends=True)

        return repeat(start, stop, start.like(0, INTS), next_tile)

    return Program(write, 5 + fields + 2 * axes)


@lru_cache(32)
def fold_class(source: Storage, logits: bool, begins: bool, ends: bool) -> Program:
    """A program of (voxels, address, class, the six fields' addresses) that folds in contiguous values of one class.

    `voxels` is a multiple of `WIDTH`. The state waits in the fields until the last class turns it into maps.
    """
    kinds = _field_types(source.channels)

    def write(voxels: Value, address: Value, index: Value, *outputs: Value) -> Value:
        def next_lanes(voxel: Value, failed: Value) -> tuple[Value, Value]:
            x = source.read(address + voxel * source.step)[0] + 0.0  # Adding zero takes the sign off -0.
            places = _places(outputs, voxel, source.channels)
            state = fold(None if begins else _load(places, kinds), [x], index.spread(), logits)
            fields, odd = finish(state, source.channels, logits) if ends else (state, failed)
            _store(places, fields, kinds)
            return voxel + WIDTH, failed | (odd if logits else odd | x.bits)

        return repeat(0, voxels, voxels.like(0, INTS), next_lanes)

    return Program(write, 9)


def _pairs(rows: list[Value]) -> list[tuple[Value, Value]]:
    return list(zip(rows[::2], rows[1::2], strict=True))


def _field_types(classes: int) -> Sequence[Any]:
    return (BYTES if classes <= 256 else INTS, FLOATS, FLOATS) * 2


def _places(outputs: Sequence[Value], voxel: Value, classes: int) -> list[Value]:
    sizes = (1 if kind == BYTES else 4 for kind in _field_types(classes))
    return [output + voxel * size for output, size in zip(outputs, sizes, strict=False)]


def _load(places: Sequence[Value], kinds: Sequence[Any]) -> State:
    fields = (place.load(kind) for place, kind in zip(places, kinds, strict=True))
    return State(*(one.cast("zext", INTS) if one.type == BYTES else one for one in fields))


def _store(places: Sequence[Value], fields: Sequence[Value], kinds: Sequence[Any]) -> None:
    for place, field, kind in zip(places, fields, kinds, strict=False):
        place.store(field.cast("trunc", BYTES) if kind == BYTES else field)
