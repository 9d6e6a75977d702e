"""C++ for one element of a pointwise node, which the generated kernels string together."""

from collections.abc import Sequence

from ...base.dtypes import float64
from ...ir import NUMBER, Node, Value
from ..primitives.pointwise import NumberMath, Pointwise
from ..primitives.views import Number
from .launch import c_type

OPERAND_NAMES = "xyzuvw"


def type_of(value: Value) -> str:
    return c_type(float64 if value.spec == NUMBER else value.dtype)


def statement(node: Node, name: str, operands: Sequence[str]) -> str:
    """Declares `name`. It is rounded to its dtype, as it would be if it were stored."""
    op, result = node.op, type_of(node.outputs[0])
    if isinstance(op, Number):
        return f"const double {name} = {float(op.value).hex()};"
    if not isinstance(op, Pointwise | NumberMath):  # it only moves its operand
        return f"const auto {name} = convert<{result}>({operands[0]});"
    specs = [operand.spec for operand in node.inputs]
    working = op.working_dtype(specs) if isinstance(op, Pointwise) else float64
    given = ", ".join(f"{n} = convert<T>({text})" for n, text in zip(OPERAND_NAMES, operands))
    return (
        f"{result} {name}; {{ using T = {c_type(working)}; const T {given}; "
        f"{name} = convert<{result}>({op.function.cuda}); }}"
    )
