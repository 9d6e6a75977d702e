"""Reductions, sorts and products."""

import functools
from collections.abc import Callable
from typing import Any

from ...base.dtypes import int64
from ...base.errors import check
from ...symbol import Symbol
from .formulas import is_open
from .operands import READERS, Node, Operand, axes_of, call, numbers, reads, require
from .shapes import flatten, sliced

_REDUCTIONS: dict[str, Callable[..., Symbol]] = {
    "Sum": functools.partial(call, "sum"),
    "Mean": functools.partial(call, "mean"),
    "Max": functools.partial(call, "max"),
    "Min": functools.partial(call, "min"),
    "Prod": functools.partial(call, "prod"),
    "L1": functools.partial(call, "norm", ord=1),
    "L2": functools.partial(call, "norm", ord=2),
    "SumSquare": lambda x, **where: call("sum", x * x, **where),
}


def _reduction_reader(reduce: Callable[..., Symbol]) -> Callable[..., Symbol]:
    def read(
        node: Node,
        x: Operand,
        axes: Any = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Symbol:
        chosen = axes_of(axes, x.ndim)
        if noop_with_empty_axes and not chosen:  # each element is reduced on its own
            return reduce(call("expand_dims", x, axis=0), axis=[0], keepdims=False)
        return reduce(x.symbol, axis=chosen or list(range(x.ndim or 1)), keepdims=bool(keepdims))

    return read


def _position_reader(operator: str) -> Callable[..., Symbol]:
    def read(
        node: Node, x: Operand, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Symbol:
        searched = call("reverse", x, axis=axis) if select_last_index else x
        place = call(operator, searched, axis=axis, keepdims=bool(keepdims))
        return (
            call("_rminus_scalar", place, scalar=x.sizes[axis] - 1) if select_last_index else place
        )

    return read


def _softmax_reader(operator: str) -> Callable[..., Symbol]:
    def read(node: Node, x: Operand, *, axis: int | None = None) -> Symbol:
        if node.opset >= 13:
            return call(operator, x, axis=-1 if axis is None else axis)
        # It was once over all the axes from this one on.
        (first,) = axes_of(1 if axis is None else axis, x.ndim)
        if first == x.ndim - 1:
            return call(operator, x)
        return call("reshape_like", call(operator, flatten(node, x, axis=first)), x)

    return read


READERS.update({f"Reduce{kind}": _reduction_reader(it) for kind, it in _REDUCTIONS.items()})
READERS.update(ArgMax=_position_reader("_npi_argmax"), ArgMin=_position_reader("_npi_argmin"))
READERS.update(Softmax=_softmax_reader("softmax"), LogSoftmax=_softmax_reader("log_softmax"))


@reads("CumSum")
def cumsum(
    node: Node, x: Operand, axes: Operand, *, exclusive: int = 0, reverse: int = 0
) -> Symbol:
    require("exclusive", exclusive, 0)
    (axis,) = axes_of(axes, x.ndim)
    if reverse:
        return call("reverse", call("cumsum", call("reverse", x, axis=axis), axis=axis), axis=axis)
    return call("cumsum", x, axis=axis)


@reads("TopK")
def top_k(
    node: Node, x: Operand, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Symbol]:
    """With sorted=0 any order is right."""
    (count,), (axis,) = numbers(k, "k"), axes_of(axis, x.ndim)
    options = {"axis": axis, "is_ascend": not largest, "dtype": int64}
    if not is_open(count) and count > 0:
        return list(call("topk", x, k=count, ret_typ="both", **options))
    order = sliced(call("argsort", x, **options), [*[slice(None)] * axis, slice(count)])
    return [call("_npi_take_along_axis", x, order, axis=axis), order]


@reads("Unique")
def unique(node: Node, x: Operand, *, sorted: int = 1) -> Symbol:
    require("sorted", sorted, 1)
    return call("_npi_unique", x)


@reads("MatMul")
def matmul(node: Node, a: Operand, b: Operand) -> Symbol:
    return call("dot" if a.ndim >= b.ndim == 2 else "_npi_matmul", a, b)


@reads("Einsum")
def einsum(node: Node, *operands: Operand, equation: str) -> Symbol:
    return call("_npi_einsum", *operands, subscripts=equation.replace(" ", ""))


@reads("Gemm")
def gemm(
    node: Node,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Symbol:
    units = b.sizes[0]
    is_dense = (transA, transB, alpha, beta) == (0, 1, 1, 1) and not is_open(units)
    if is_dense and (c is None or c.shape == (units,)):
        options = {"num_hidden": units, "no_bias": not c, "flatten": False}
        return call("FullyConnected", a, b, *filter(None, [c]), **options)
    check(a.ndim == 2, f"it multiplies matrices, not arrays of {a.ndim} axes")
    y = call("linalg_gemm2", a, b, transpose_a=transA, transpose_b=transB, alpha=alpha)
    if c is None or beta == 0:
        return y
    return call("broadcast_add", y, c if beta == 1 else c.symbol * beta)
