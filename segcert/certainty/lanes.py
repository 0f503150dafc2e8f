"""Sixteen values at once, as a Numba type.

Numba's own vectoriser gives up on strided loads and cannot prefetch, so the CPU kernel spells its vectors out. LLVM
maps them onto whatever the processor has (AVX-512, AVX2, SSE, NEON). Everything here runs only inside compiled code.

Numba does not notice edits to this file: after one, delete the cached kernels in `__pycache__`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
# Numba passes an intrinsic's first argument itself, which its type hints do not know.
intrinsic: Any = extending.intrinsic
_BYTE, _INT, _ADDRESS = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, scalar: Any, element: Any) -> None:
        self.scalar, self.vector = scalar, ir.VectorType(element, WIDTH)
        super().__init__(f"Lanes({scalar})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


FLOATS, INTS, MASK = Lanes(types.float32, ir.FloatType()), Lanes(types.int32, _INT), Lanes(types.boolean, ir.IntType(1))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    """Lanes as they are, and a scalar copied to every lane."""
    if isinstance(given, Lanes):
        return value
    first = builder.insert_element(wanted.vector(None), context.cast(builder, value, given, wanted.scalar), _INT(0))
    return builder.shuffle_vector(first, first, INTS.vector(None))


def _define(operation: Any, emitters: dict[Lanes, Callable[..., Any]], result: Lanes | None = None) -> None:
    """Makes a binary operation work on lanes, either side of which may be a scalar."""

    def operand(left: Any, right: Any) -> Any:
        return left if isinstance(left, Lanes) else right

    @type_callable(operation)
    def _typer(context: Any) -> Any:
        return lambda left, right: (result or operand(left, right)) if operand(left, right) in emitters else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = operand(*signature.args)
        pair = (_as_lanes(context, builder, *one, lanes) for one in zip(arguments, signature.args, strict=True))
        return emitters[lanes](builder, *pair)

    for sides in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *sides)(lower)


def _instruction(name: str, *leading: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(*leading, left, right, **options)


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def larger(left: Any, right: Any) -> Any:
    """The larger of each pair; `right` if either is NaN, which is one instruction on x86."""


def smaller(left: Any, right: Any) -> Any:
    """The smaller of each pair; `right` if either is NaN."""


_FUSED = {"flags": ("contract",)}  # Allows fused multiply-adds, and no other liberty: NaN must survive.
_define(operator.add, {FLOATS: _instruction("fadd", **_FUSED), INTS: _instruction("add")})
_define(operator.sub, {FLOATS: _instruction("fsub", **_FUSED), INTS: _instruction("sub")})
_define(operator.mul, {FLOATS: _instruction("fmul", **_FUSED)})
_define(operator.truediv, {FLOATS: _instruction("fdiv")})
_define(operator.lshift, {INTS: _instruction("shl")})
_define(operator.rshift, {INTS: _instruction("ashr")})
_define(operator.and_, {INTS: _instruction("and_"), MASK: _instruction("and_")})
_define(operator.or_, {INTS: _instruction("or_"), MASK: _instruction("or_")})
_define(operator.gt, {FLOATS: _instruction("fcmp_ordered", ">"), INTS: _instruction("icmp_signed", ">")}, MASK)
_define(operator.lt, {FLOATS: _instruction("fcmp_ordered", "<")}, MASK)
_define(operator.eq, {FLOATS: _instruction("fcmp_ordered", "==")}, MASK)
_define(larger, {FLOATS: _pick(">")})
_define(smaller, {FLOATS: _pick("<")})


def _conversion(instruction: str, source: Lanes, target: Lanes) -> Any:
    @intrinsic
    def convert(typing: Any, value: Any) -> Any:
        return target(source), lambda context, builder, _, given: getattr(builder, instruction)(*given, target.vector)

    return convert


bits_of, from_bits = _conversion("bitcast", FLOATS, INTS), _conversion("bitcast", INTS, FLOATS)
to_ints, to_floats = _conversion("fptosi", FLOATS, INTS), _conversion("sitofp", INTS, FLOATS)


@intrinsic
def spread(typing: Any, scalar: Any) -> Any:
    return FLOATS(scalar), lambda context, builder, _, given: _as_lanes(context, builder, given[0], scalar, FLOATS)


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        choices = (_as_lanes(context, builder, *one, FLOATS) for one in zip(given[1:], (yes, no), strict=True))
        return builder.select(given[0], *choices)

    return FLOATS(MASK, yes, no), emit


@intrinsic
def every(typing: Any, mask: Any) -> Any:
    packed = ir.IntType(WIDTH)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.icmp_signed("==", builder.bitcast(*given, packed), packed(-1))

    return types.boolean(MASK), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Asks for memory ahead of its use. An address past the end of an array is harmless."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pointer = builder.inttoptr(*given, _BYTE.as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [pointer, _INT(0), _INT(3), _INT(1)])  # For reading, into every cache level, as data.

    return types.void(types.int64), emit


def _accessors(size: int) -> tuple[Any, Any, Any]:
    """Memory access for unsigned integers of `size` bytes, at any alignment."""
    element = ir.IntType(8 * size)
    vector = ir.VectorType(element, WIDTH)

    def read(builder: Any, address: Any, kind: Any) -> Any:
        return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)

    @intrinsic
    def load(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return builder.zext(read(builder, given[0], vector), INTS.vector)

        return INTS(types.int64), emit

    @intrinsic
    def gather(typing: Any, address: Any, step: Any, count: Any) -> Any:
        """`count` values `step` bytes apart; the spare lanes repeat the last."""

        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            (address, step, count), lanes = given, vector(None)
            for lane in range(WIDTH):
                lanes = builder.insert_element(lanes, read(builder, address, element), _INT(lane))
                more = builder.icmp_signed(">", count, _ADDRESS(lane + 1))
                address = builder.add(address, builder.select(more, step, _ADDRESS(0)))
            return builder.zext(lanes, INTS.vector)

        return INTS(types.int64, types.int64, types.int64), emit

    @intrinsic
    def store(typing: Any, address: Any, count: Any, lanes: Any) -> Any:
        """Writes the first `count` lanes."""

        def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
            address, count, narrow = given[0], given[1], builder.trunc(given[2], vector)
            with builder.if_else(builder.icmp_signed(">=", count, _ADDRESS(WIDTH)), likely=True) as (whole, part):
                with whole:
                    builder.store(narrow, builder.inttoptr(address, vector.as_pointer()), align=1)
                with part:
                    spill = cgutils.alloca_once(builder, vector)
                    builder.store(narrow, spill)
                    cgutils.raw_memcpy(builder, builder.inttoptr(address, _BYTE.as_pointer()), spill, count, size)

        return types.void(types.int64, types.int64, INTS), emit

    return load, gather, store


load8, gather8, store8 = _accessors(1)
load16, gather16, _ = _accessors(2)
load32, gather32, store32 = _accessors(4)
