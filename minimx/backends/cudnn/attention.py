"""Flash attention as cuDNN's operation graphs.

cuDNN has a kernel for each of a few patterns of nodes, so these must be written just as it expects.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...base.attributes import Shape
from ...base.dtypes import DType, float32
from ...ir import dense_strides
from .binding import (
    FLOAT,
    HEURISTIC_A,
    NONDETERMINISTIC,
    Descriptor,
    Engine,
    current_handle,
    data_type,
    engines_of,
    graph_of,
)

# The numbers below are the enums of cudnn_graph.h.
_FUNCTIONS = {"add": 0, "multiply": 1, "divide": 6, "subtract": 9, "exp": 13, "log": 15, "cast": 21}
_REDUCTIONS = {"sum": 0, "max": 3}


class Problem(NamedTuple):
    """softmax(scale * q @ k' + bias) @ v. Each shape is (batch, heads, rows, columns)."""

    q: Shape
    k: Shape
    v: Shape
    bias: Shape | None
    dtype: DType
    deterministic: bool = False

    @property
    def y(self) -> Shape:
        return (*self.q[:3], self.v[3])

    @property
    def per_query(self) -> Shape:
        return (*self.q[:3], 1)


class _Tensor(NamedTuple):
    shape: Shape
    is_transposed: bool
    descriptor: Descriptor


def _swapped(sizes: Shape) -> Shape:
    return (*sizes[:2], sizes[3], sizes[2])


class _Builder:
    """Collects operations. A result is virtual, and float32, unless `out` says otherwise."""

    def __init__(self) -> None:
        self.operations: list[Descriptor] = []
        self._uids, self._virtual_uids = itertools.count(1), itertools.count(100)

    def tensor(
        self,
        shape: Shape,
        dtype: DType = float32,
        transposed: bool = False,
        strides: Shape = (),
        **kind: bool,
    ) -> _Tensor:
        """`shape` is that in memory. Operands get the uids from 1 on, in the order of the calls."""
        strides = strides or dense_strides(shape)
        if transposed:
            shape, strides = _swapped(shape), _swapped(strides)
        uid = next(self._virtual_uids if kind.get("virtual") else self._uids)
        memory = {"sizes": shape, "strides": strides, "alignment": 16}
        descriptor = Descriptor("tensor", FLOAT, dtype=data_type(dtype), uid=uid, **memory, **kind)
        return _Tensor(shape, transposed, descriptor)

    def bias(self, problem: Problem) -> _Tensor | None:
        """cuDNN repeats it along the batch and the heads. For the queries a stride of 0 does."""
        if problem.bias is None:
            return None
        (batch, heads, rows, keys), strides = problem.bias, dense_strides(problem.bias)
        strides = (*strides[:2], keys if rows == problem.q[2] else 0, 1)
        return self.tensor((batch, heads, problem.q[2], keys), problem.dtype, strides=strides)

    def number(self) -> _Tensor:
        """A float32 operand whose address is on the host."""
        return self.tensor((1, 1, 1, 1), by_value=True)

    def _add(self, kind: str, y: _Tensor, **parts: _Tensor | Descriptor) -> _Tensor:
        plain = {k: v.descriptor if isinstance(v, _Tensor) else v for k, v in parts.items()}
        self.operations.append(Descriptor(kind, FLOAT, y=y.descriptor, **plain))
        return y

    def apply(
        self, name: str, x: _Tensor, b: _Tensor | None = None, out: _Tensor | None = None
    ) -> _Tensor:
        function = Descriptor("function", mode=_FUNCTIONS[name], dtype=data_type(float32))
        y = out or self.tensor(x.shape, virtual=True)
        return self._add("pointwise", y, function=function, x=x, **({"b": b} if b else {}))

    def reduce_rows(self, name: str, x: _Tensor) -> _Tensor:
        reducer = Descriptor("reducer", mode=_REDUCTIONS[name], dtype=data_type(float32))
        y = self.tensor((*x.shape[:3], 1), virtual=True)
        return self._add("reduction", y, reducer=reducer, x=x)

    def matmul(self, a: _Tensor, b: _Tensor, out: _Tensor | None = None) -> _Tensor:
        y = out or self.tensor((*a.shape[:3], b.shape[3]), virtual=True)
        product = Descriptor("product", dtype=data_type(float32))
        return self._add("matmul", y, product=product, a=a, b=b)

    def transpose(self, x: _Tensor, dtype: DType = float32) -> _Tensor:
        in_memory = _swapped(x.shape) if x.is_transposed else x.shape
        y = self.tensor(in_memory, dtype, not x.is_transposed, virtual=True)
        return self._add("reshape", y, x=x)

    def scores(self, q: _Tensor, k: _Tensor, scale: _Tensor, bias: _Tensor | None) -> _Tensor:
        scaled = self.apply("multiply", self.matmul(q, k), scale)
        return self.apply("add", scaled, bias) if bias else scaled


def forward_graph(problem: Problem, handle: Any = None) -> Descriptor:
    """The operands are q, k, v, any bias, y, each row's log-sum-exp, and the scale."""
    g, dtype = _Builder(), problem.dtype
    q, k = g.tensor(problem.q, dtype), g.tensor(problem.k, dtype, transposed=True)
    v = g.tensor(problem.v, dtype)
    bias = g.bias(problem)
    y, log_sums, scale = g.tensor(problem.y, dtype), g.tensor(problem.per_query), g.number()

    scores = g.scores(q, k, scale, bias)
    maxima = g.reduce_rows("max", scores)
    powers = g.apply("exp", g.apply("subtract", scores, maxima))
    sums = g.reduce_rows("sum", powers)
    g.apply("add", maxima, g.apply("log", sums), out=log_sums)
    weights = g.apply("divide", powers, sums, out=g.tensor(scores.shape, dtype, virtual=True))
    g.matmul(weights, v, out=y)
    return graph_of(g.operations, handle)


def scratch_shapes(problem: Problem) -> list[Shape]:
    """The float32 arrays that backward works in: a sum for each query, and dq as it accumulates."""
    return [problem.per_query] if problem.deterministic else [problem.per_query, problem.q]


def backward_graph(problem: Problem, handle: Any = None) -> Descriptor:
    """The operands are dy, y, the log-sum-exps, q, k, v, any bias, dq, dk, dv, the scratch arrays,
    the scale, and the number 1, which stands for dropout's scale.
    """
    g, dtype = _Builder(), problem.dtype
    dy, y = g.tensor(problem.y, dtype), g.tensor(problem.y, dtype)
    log_sums, q = g.tensor(problem.per_query), g.tensor(problem.q, dtype)
    k, v = (g.tensor(shape, dtype, transposed=True) for shape in (problem.k, problem.v))
    bias = g.bias(problem)
    dq, dk, dv = (g.tensor(shape, dtype) for shape in (problem.q, problem.k, problem.v))
    means, *dq_sums = map(g.tensor, scratch_shapes(problem))
    scale, one = g.number(), g.number()

    g.apply("multiply", g.reduce_rows("sum", g.apply("multiply", dy, y)), one, out=means)
    weights = g.apply("exp", g.apply("subtract", g.scores(q, k, scale, bias), log_sums))
    g.matmul(g.transpose(weights, dtype), dy, out=dv)
    d_scores = g.apply("multiply", g.apply("subtract", g.matmul(dy, v), means), weights)
    d_products = g.apply("multiply", d_scores, scale)
    g.matmul(g.transpose(d_products, dtype), q, out=dk)
    keys = g.transpose(k)
    if dq_sums:
        g.apply("cast", g.matmul(d_products, keys, out=dq_sums[0]), out=dq)
    else:
        g.matmul(d_products, keys, out=dq)
    return graph_of(g.operations, handle)


def engines(problem: Problem, is_backward: bool) -> Iterator[Engine]:
    """Likely fastest first. Each is compiled when it is reached."""
    describe = backward_graph if is_backward else forward_graph
    unwanted = {NONDETERMINISTIC} if problem.deterministic else set()
    return engines_of(describe(problem, current_handle().pointer), [HEURISTIC_A], unwanted)
