"""Two operators that imported graphs need, and that MXNet lacks."""

import ast
import base64
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType, as_dtype
from ..base.errors import MXNetError, check
from ..ir import Value
from ..ops.core.by_name import apply, build
from ..ops.core.registry import Composite, NamedOperator, lookup
from ..ops.primitives.movement import constant

# What a formula may call.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "quotient": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1),
    "max": max,
    "min": min,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "sqrt": math.sqrt,
    "float32": lambda x: float(np.float32(x)),
    "equal": operator.eq,
    "less": operator.lt,
    "where": lambda condition, x, y: x if condition else y,
}


def _evaluate(tree: ast.expr, shapes: Sequence[Shape]) -> Any:
    match tree:
        case ast.Tuple(items) | ast.List(items):
            return tuple(_evaluate(item, shapes) for item in items)
        case ast.Call(ast.Name("size"), [place, axis]):
            return shapes[ast.literal_eval(place)][ast.literal_eval(axis)]
        case ast.Call(ast.Name(function), operands):
            return FUNCTIONS[function](*(_evaluate(item, shapes) for item in operands))
        case ast.Name("inf"):
            return math.inf
    return ast.literal_eval(tree)


class Sized(Composite):
    """Another operator, some of whose parameters are formulas in the sizes of arrays.

    Its inputs are those of the other, and then any that only formulas read. With
    operator="Reshape" and shape="(mul(size(1, 0), 2), 3)", input 0 gets twice as many rows as
    input 1 has.
    """

    operator: str
    options: tuple[tuple[str, str], ...] = ()

    counts_inputs = True

    def has_own_dtype(self, name: str, dtype: DType | None) -> bool:
        return True

    def dtypes_from(self, *given: DType) -> list[DType]:
        return [as_dtype(dict(self.options).get("dtype", given[0]))]

    def resolved(self, shapes: Sequence[Shape]) -> NamedOperator:
        """The other operator, for inputs of these shapes."""
        attributes: dict[str, Any] = {k: text for k, text in self.options if k != "num_args"}
        for name, text in attributes.items():
            if "size(" in text:
                try:
                    attributes[name] = _evaluate(ast.parse(text, mode="eval").body, shapes)
                except (ArithmeticError, LookupError, SyntaxError, TypeError, ValueError) as error:
                    raise MXNetError(f"{name} cannot be computed as {text:.200}: {error}") from None
        return build(lookup(self.operator), attributes)

    def lower(self, *inputs: Value) -> Sequence[Value]:
        op = self.resolved([x.shape for x in inputs])
        return apply(op, inputs[: len(op.input_names() or ())])


class Literal(Composite):
    """An array that is part of the symbol, and so no parameter. `content` is in base64."""

    sizes: Shape
    dtype: DType
    content: str

    def lower(self) -> Value:
        content = base64.b64decode(self.content)
        wanted = math.prod(self.sizes) * self.dtype.itemsize
        check(len(content) == wanted, f"it holds {len(content)} bytes, not {wanted}")
        return constant(np.frombuffer(content, self.dtype).reshape(self.sizes), self.dtype)


Sized.name, Literal.name = "_sized", "_literal"
