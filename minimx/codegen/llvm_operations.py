"""The scalar core as LLVM's instructions, on single elements or on vectors of them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from ..base.dtypes import DType, bool_, float32, float64, int32, int64, is_float, widened
from . import elementary
from .scalar import Scalar, in_order, make

_FLOATS = {"float16": "half", "float32": "float", "float64": "double"}
_ON_FLOATS = {
    "add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "remainder": "frem",
    "less": "fcmp olt", "less_equal": "fcmp ole", "equal": "fcmp oeq",
}  # fmt: skip
_ON_INTEGERS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "{}div", "remainder": "{}rem",
    "less": "icmp {}lt", "less_equal": "icmp {}le", "equal": "icmp eq", "and": "and", "or": "or",
    "shift_right": "ashr",
}  # fmt: skip
_ON_BOOLEANS = "less", "less_equal", "equal", "and", "or", "not"
_INTRINSICS = {name: name for name in ("fma", "fabs", "floor", "ceil", "trunc", "round", "sqrt")}
_INTRINSICS |= {"copysign": "copysign", "fmin": "minnum"}
# These are called lane by lane, in float64.
IN_LIBRARY = {
    "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "cbrt", "hypot", "power",
}  # fmt: skip
_ANY_TYPE = "constant", "cast", "bitcast", "select", "operand"


def expanded(x: Scalar) -> Scalar:
    """x in simpler operations if LLVM has no instruction for it, and else x itself."""
    formula = x.dtype == float32 and elementary.FLOAT32.get(x.op)
    formula = formula or elementary.DERIVED.get(x.op)
    return formula(*x.operands) if formula else x


def is_printable(x: Scalar) -> bool:
    if x.op in _ANY_TYPE:
        return True
    dtype = x.operands[0].dtype
    if is_float(dtype):
        return x.op in (*_ON_FLOATS, *_INTRINSICS, *IN_LIBRARY, *elementary.DERIVED, "negate")
    return x.op in (_ON_BOOLEANS if dtype == bool_ else (*_ON_INTEGERS, "negate"))


def calls_library(x: Scalar) -> bool:
    parts = in_order([expanded(x)], lambda part: part in x.operands)
    return any(it.op in IN_LIBRARY and expanded(it) is it for it in parts if it not in x.operands)


def operand(dtype: DType, position: int) -> Scalar:
    """A placeholder to call a formula on, to see which operations it uses."""
    return make("operand", dtype, attribute=position)


class Register(NamedTuple):
    """A value's name or literal. It has 0 lanes unless it is a vector."""

    name: str
    dtype: DType
    lanes: int = 0

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


@functools.cache
def type_of(dtype: DType, lanes: int = 0) -> str:
    element = _FLOATS.get(dtype.name, "i1" if dtype == bool_ else f"i{8 * dtype.itemsize}")
    return f"<{lanes} x {element}>" if lanes else element


def suffix(dtype: DType, lanes: int) -> str:
    """What an intrinsic's name says of its type."""
    return (
        f"v{lanes}" * bool(lanes) + f"{'f' if dtype.name in _FLOATS else 'i'}{8 * dtype.itemsize}"
    )


def literal(value: float, dtype: DType, lanes: int = 0) -> Register:
    if dtype.name in _FLOATS:
        text = "0x" + struct.pack(">d", dtype.type(value)).hex()
    else:
        text = str(bool(value)).lower() if dtype == bool_ else str(int(value))
    return Register(f"splat ({type_of(dtype)} {text})" if lanes else text, dtype, lanes)


class Builder:
    """A function's instructions, in order, and what they call."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, text: str, dtype: DType, lanes: int = 0) -> Register:
        result = Register(f"%{self.name()}", dtype, lanes)
        self.lines.append(f"{result.name} = {text}")
        return result

    def call(self, function: str, result: str, *arguments: object) -> str:
        types = ", ".join(
            str(argument).rpartition(" ")[0].partition(" splat")[0] for argument in arguments
        )
        self.declarations[function] = f"declare {result} @{function}({types})"
        return f"call {result} @{function}({', '.join(map(str, arguments))})"

    def splat(self, x: Register, lanes: int) -> Register:
        if x.lanes or not lanes:
            return x
        first = self.emit(
            f"insertelement {type_of(x.dtype, lanes)} poison, {x}, i32 0", x.dtype, lanes
        )
        zeros = f"<{lanes} x i32> zeroinitializer"
        return self.emit(f"shufflevector {first}, {first.type} poison, {zeros}", x.dtype, lanes)

    def apply(self, op: str, *operands: Register | float) -> Register:
        """Numbers take the last register's type, and single elements go to all lanes."""
        registers = [x for x in operands if isinstance(x, Register)]
        dtype, lanes = registers[-1].dtype, max(x.lanes for x in registers)
        x, *rest = given = [
            self.splat(x, lanes) if isinstance(x, Register) else literal(x, dtype, lanes)
            for x in operands
        ]
        if op == "select":
            return self.emit(f"select {x}, {rest[0]}, {rest[1]}", dtype, lanes)
        if op == "not":
            return self.emit(f"xor {x}, {literal(True, bool_, lanes).name}", bool_, lanes)
        if op == "negate":
            return (
                self.emit(f"fneg {x}", dtype, lanes)
                if is_float(dtype)
                else self.apply("subtract", 0, x)
            )
        if op in _INTRINSICS:
            function = f"llvm.{_INTRINSICS[op]}.{suffix(dtype, lanes)}"
            return self.emit(self.call(function, x.type, *given), dtype, lanes)
        if op in IN_LIBRARY:
            return self._by_lanes("pow" if op == "power" else op, given)
        if dtype.kind == "i" and op in ("divide", "remainder"):
            return self._divide(op, x, rest[0])
        return self._binary(op, x, rest[0])

    def _binary(self, op: str, a: Register, b: Register) -> Register:
        table = _ON_FLOATS if is_float(a.dtype) else _ON_INTEGERS
        instruction = table[op].format("s" if a.dtype.kind == "i" else "u")
        return self.emit(
            f"{instruction} {a}, {b.name}", bool_ if "cmp" in instruction else a.dtype, a.lanes
        )

    def _divide(self, op: str, a: Register, b: Register) -> Register:
        """Signed division. x86 traps on the least integer over -1, so -1 is handled apart."""
        negates = self.apply("equal", b, -1)
        result = self._binary(op, a, self.apply("select", negates, 1, b))
        return (
            self.apply("select", negates, self.apply("negate", a), result)
            if op == "divide"
            else result
        )

    def _by_lanes(self, function: str, operands: Sequence[Register]) -> Register:
        wide, lanes = [self.cast(x, float64) for x in operands], operands[0].lanes
        result = Register("poison", float64, lanes)
        for lane in range(lanes or 1):
            given = [
                self.emit(f"extractelement {x}, i32 {lane}", float64) if lanes else x for x in wide
            ]
            one = self.emit(self.call(function, "double", *given), float64)
            result = (
                self.emit(f"insertelement {result}, {one}, i32 {lane}", float64, lanes)
                if lanes
                else one
            )
        return self.cast(result, operands[0].dtype)

    def convert(self, instruction: str, x: Register, dtype: DType) -> Register:
        return self.emit(f"{instruction} {x} to {type_of(dtype, x.lanes)}", dtype, x.lanes)

    def cast(self, x: Register, dtype: DType) -> Register:
        """As NumPy converts. 16-bit floats go through float32."""
        old = x.dtype
        if old == dtype:
            return x
        if old.name == "bfloat16":
            bits = self.apply("multiply", self.convert("zext", x, int32), 1 << 16)
            return self.cast(self.convert("bitcast", bits, float32), dtype)
        if is_float(dtype) and dtype.itemsize == 2 and old != float32:
            return self.cast(self.cast(x, float32), dtype)
        if dtype.name == "bfloat16":
            return self.convert("trunc", self._bfloat16_bits(x), dtype)
        if dtype == bool_:
            return self.apply("not", self.apply("equal", self.cast(x, widened(old)), 0))
        is_wider = old == bool_ or dtype.itemsize > old.itemsize
        if is_float(old) and is_float(dtype):
            return self.convert("fpext" if is_wider else "fptrunc", x, dtype)
        if is_float(old):
            is_short = dtype.itemsize < 4 or dtype == int32
            whole = self.convert("fptosi", self.cast(x, widened(old)), int32 if is_short else int64)
            return self.cast(self.emit(f"freeze {whole}", whole.dtype, x.lanes), dtype)
        if is_float(dtype):
            return self.convert("sitofp" if old.kind == "i" else "uitofp", x, dtype)
        if is_wider:
            return self.convert("sext" if old.kind == "i" else "zext", x, dtype)
        return (
            x._replace(dtype=dtype)
            if dtype.itemsize == old.itemsize
            else self.convert("trunc", x, dtype)
        )

    def _bfloat16_bits(self, x: Register) -> Register:
        """To the nearest, and to the even one of two."""
        bits = self.convert("bitcast", x, int32)
        is_odd = self.apply("and", self.apply("shift_right", bits, 16), 1)
        rounded = self.apply("add", self.apply("add", bits, 0x7FFF), is_odd)
        return self.apply(
            "select", self.apply("equal", x, x), self.apply("shift_right", rounded, 16), 0x7FC0
        )
