"""Operators on small constants, computed as the file is read.

This is how a chain of Shape, Gather, Mul and Concat becomes the formulas of one Reshape.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...base.dtypes import bool_, float32, is_float
from ...symbol.infer import complete
from .formulas import formula
from .operands import Array, Known, Node, Operand, axes_of, is_constant
from .shapes import slice_key

_MOST_ELEMENTS = 256  # of an operand or a result; larger tables stay operators, and off the symbol

_VIEWS = "Flatten", "Reshape", "Squeeze", "Unsqueeze"
_FUNCTIONS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Max": "max", "Min": "min", "Floor": "floor",
    "Ceil": "ceil", "Round": "round", "Sqrt": "sqrt", "Equal": "equal", "Less": "less",
    "Where": "where", "And": "min", "Or": "max",
}  # fmt: skip


def _each(function: str, *arrays: Any) -> Array:
    apply = np.frompyfunc(functools.partial(formula, function), len(arrays), 1)
    return np.asarray(apply(*arrays), object)


def _cast(node: Node, x: Known) -> Array:
    if node.dtype == bool_:
        return _each("equal", _each("equal", x.array, 0), False)
    is_cut = is_float(x.dtype) and not is_float(node.dtype)
    return _each("trunc", x.array) if is_cut else x.array


def _product(x: Known, axes: Sequence[int], shape: Sequence[int]) -> Array:
    kept = x.array.astype(object)
    for axis in axes or range(x.ndim):
        kept = np.multiply.reduce(kept, axis, keepdims=True)
    return kept.reshape(shape)


def _fold(
    operator: str,
    node: Node,
    shape: Sequence[int],
    operands: Sequence[Any],
    given: Mapping[str, Any],
) -> Array | None:
    x: Known = operands[0]
    others = operands[1:]
    arrays = [each.array for each in operands if isinstance(each, Known)]
    match operator:
        case _ if operator in _VIEWS:
            return x.array.reshape(shape)
        case _ if operator in _FUNCTIONS:
            return _each(_FUNCTIONS[operator], *arrays)
        case "Div":
            return _each("div" if is_float(x.dtype) else "quotient", *arrays)
        case "Mod" if not given.get("fmod"):
            return _each("mod", *arrays)
        case "Neg":
            return _each("sub", 0, x.array)
        case "Not":
            return _each("equal", x.array, False)
        case "Greater":
            return _each("less", *arrays[::-1])
        case "Clip" if len(others) == 2 and all(others):
            return _each("min", _each("max", x.array, others[0].array), others[1].array)
        case "Clip" if len(others) in (1, 2) and others[0] and not any(others[1:]):
            return _each("max", x.array, others[0].array)
        case "Cast" | "CastLike":
            return _cast(node, x)
        case "Expand":
            return np.broadcast_to(x.array, shape)
        case "ConstantOfShape":
            return np.full(shape, given["value"].item() if "value" in given else 0)
        case "Concat":
            return np.concatenate([array.astype(object) for array in arrays], given["axis"])
        case "Gather":
            return np.asarray(x.array.take(arrays[1], given.get("axis", 0)))
        case "Slice":
            return x.array[tuple(slice_key(x, *others, **given))]
        case "Transpose":
            return x.array.transpose(given.get("perm"))
        case "ReduceProd" if not given.get("noop_with_empty_axes"):
            axes = others[0] if others else given.get("axes")
            return _product(x, axes_of(axes, x.ndim), shape)
    return None


def folded(
    operator: str, node: Node, operands: Sequence[Operand | None], attributes: Mapping[str, Any]
) -> Known | None:
    """The result of a node, unless the model must compute it."""
    shape = complete(node.shapes[0])
    read = operands[:1] if operator == "CastLike" else [x for x in operands if x is not None]
    if shape is None or not read or not all(map(is_constant, read)):
        return None
    if (
        max(math.prod(x.sizes) for x in read if x) > _MOST_ELEMENTS
        or math.prod(shape) > _MOST_ELEMENTS
    ):
        return None
    try:
        array = _fold(operator, node, shape, operands, attributes)
        if array is None:
            return None
        if node.dtype == float32 and operator in ("Add", "Sub", "Mul", "Div", "Sqrt", "Cast"):
            array = _each("float32", array)
        return Known(array, node.dtype)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None  # Python's numbers raise where those of arrays give NaN, or wrap around
