"""Sixteen values at once: Python arithmetic on a `Value` writes LLVM code, and `Program` compiles it.

LLVM maps the vectors onto whatever the processor has (AVX-512, AVX2, SSE, NEON). Going to it directly, and not through
Numba, allows prefetching and transposed loads, and compiles a kernel faster than Numba can load one from its cache.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir

WIDTH = 16
WORD = ir.IntType(64)
BYTES, SHORTS, INTS = (ir.VectorType(ir.IntType(bits), WIDTH) for bits in (8, 16, 32))
HALVES, FLOATS = ir.VectorType(ir.HalfType(), WIDTH), ir.VectorType(ir.FloatType(), WIDTH)
_INT = INTS.element


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[[Value, Any], Value]:
    def apply(left: Value, right: Any) -> Value:
        if left.type == FLOATS:  # Allows fused multiply-adds, and no other liberty: NaN must survive.
            return left.emit(on_floats, left.code, left.like(right).code, flags=["contract"])
        return left.emit(on_integers, left.code, left.like(right).code)

    return apply


def _comparison(sign: str) -> Callable[[Value, Any], Value]:
    def apply(left: Value, right: Any) -> Value:
        instruction = "fcmp_ordered" if left.type == FLOATS else "icmp_signed"
        return left.emit(instruction, sign, left.code, left.like(right).code)

    return apply


class Value:
    """A 64-bit integer, or sixteen lanes, of the program being written."""

    def __init__(self, builder: Any, code: Any) -> None:
        self.builder, self.code, self.type = builder, code, code.type

    __add__, __sub__ = _arithmetic("add", "fadd"), _arithmetic("sub", "fsub")
    __mul__, __truediv__ = _arithmetic("mul", "fmul"), _arithmetic("", "fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __gt__, __lt__, equals = _comparison(">"), _comparison("<"), _comparison("==")

    def emit(self, instruction: str, *operands: Any, **options: Any) -> Value:
        return Value(self.builder, getattr(self.builder, instruction)(*operands, **options))

    def like(self, other: Any, kind: Any = None) -> Value:
        """`other` as a `Value`; a number takes this one's type, or `kind`."""
        if isinstance(other, Value):
            return other
        kind = kind or self.type
        lanes = isinstance(kind, ir.VectorType)
        return Value(self.builder, kind([kind.element(other)] * WIDTH if lanes else other))

    def cast(self, instruction: str, kind: Any) -> Value:
        return self.emit(instruction, self.code, kind)

    @property
    def bits(self) -> Value:
        return self.cast("bitcast", INTS)

    @property
    def floats(self) -> Value:
        """The floats that have these bits."""
        return self.cast("bitcast", FLOATS)

    def spread(self) -> Value:
        """An integer copied to every lane."""
        first = self.emit("insert_element", INTS(None), self.cast("trunc", _INT).code, _INT(0))
        return first.shuffle(first, [0] * WIDTH)

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """Some lanes of this and `other` laid end to end."""
        indices = ir.VectorType(_INT, len(picks))([_INT(pick) for pick in picks])
        return self.emit("shuffle_vector", self.code, other.code, indices)

    def load(self, kind: Any) -> Value:
        return self.emit("load", self.cast("inttoptr", kind.as_pointer()).code, align=1)

    def store(self, value: Value) -> None:
        self.builder.store(value.code, self.cast("inttoptr", value.type.as_pointer()).code, align=1)

    def prefetch(self) -> None:
        """Asks for memory ahead of its use. An address past the end of an array is harmless."""
        pointer, module = self.cast("inttoptr", BYTES.element.as_pointer()), self.builder.module
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        hint = module.declare_intrinsic("llvm.prefetch", [pointer.type], shape)
        self.builder.call(hint, [pointer.code, _INT(0), _INT(3), _INT(1)])  # To read, in all caches, data.


def where(mask: Value, yes: Any, no: Any) -> Value:
    either = yes if isinstance(yes, Value) else no
    return mask.emit("select", mask.code, either.like(yes).code, either.like(no).code)


def larger(left: Any, right: Any) -> Value:
    """The larger of each pair; `right` if either is NaN, which is one instruction on x86."""
    return where(left > right, left, right)


def smaller(left: Any, right: Any) -> Value:
    """The smaller of each pair; `right` if either is NaN."""
    return where(left < right, left, right)


def polynomial(x: Value, coefficients: Sequence[Any]) -> Value:
    """Highest power first."""
    value = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def repeat(start: Any, stop: Any, carried: Value, body: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
    """A loop that runs at least once: `position, carried = body(position, carried)` until `stop`."""
    builder = carried.builder
    before, inside = builder.block, builder.append_basic_block()
    builder.branch(inside)
    builder.position_at_end(inside)
    variables = carried.emit("phi", WORD), carried.emit("phi", carried.type)
    updated = body(*variables)
    for variable, first, following in zip(variables, (start, carried), updated, strict=True):
        variable.code.add_incoming(variable.like(first).code, before)
        variable.code.add_incoming(following.code, builder.block)
    after = builder.append_basic_block()
    builder.cbranch((updated[0] < stop).code, inside, after)
    builder.position_at_end(after)
    return updated[1]


@cache
def processor() -> tuple[str, str]:
    """This processor's name and features, as LLVM spells them."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features of every processor.
        return binding.get_host_cpu_name(), ""


def converts_halves() -> bool:
    """Without an instruction for float16, LLVM would call a library that is not there."""
    return "+f16c" in processor()[1] or binding.get_process_triple().startswith(("arm64", "aarch64"))


class Program:
    """Compiles `write`, which takes `count` integers and returns lanes that are negative where it failed.

    Calling the program releases the GIL, and says whether every lane succeeded.
    """

    def __init__(self, write: Callable[..., Value], count: int) -> None:
        module = ir.Module()
        module.triple = binding.get_process_triple()
        function = ir.Function(module, ir.FunctionType(WORD, [WORD] * count), "run")
        builder = ir.IRBuilder(function.append_basic_block())
        failed = write(*(Value(builder, argument) for argument in function.args)) < 0
        builder.ret(failed.cast("bitcast", ir.IntType(WIDTH)).cast("zext", WORD).code)
        name, features = processor()
        target = binding.Target.from_triple(module.triple)
        machine = target.create_target_machine(name, features, opt=2, jit=True)
        # The engine owns the machine code, so it must live as long as the function.
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)
        self._run = signature(self._engine.get_function_address("run"))

    def __call__(self, *arguments: int) -> bool:
        return not self._run(*arguments)
