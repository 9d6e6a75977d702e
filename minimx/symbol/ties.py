"""Sizes that an operator ties together, where probing its rule for complete shapes cannot tell.

A tie gets the operator and what is known of the shapes of its inputs and then its outputs. It
gives pairs of a position in that list and a shape that must hold there.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from ..ops.core.registry import NamedOperator
from ..ops.primitives.movement import normalize_axis
from .probing import Partial

Known: TypeAlias = Sequence[Partial | None]
Facts: TypeAlias = Iterator[tuple[int, Partial]]
Tie: TypeAlias = Callable[[Any, Known], Facts]


def _alike(shapes: Known, positions: Iterable[int]) -> Facts:
    """The facts that give all these positions one shape."""
    places = list(positions)
    for shape in dict.fromkeys(shapes[place] for place in places):
        if shape is not None:
            yield from ((place, shape) for place in places)


def _same_shape(op: Any, shapes: Known) -> Facts:
    return _alike(shapes, range(len(shapes)))


def _each_its_own(op: Any, shapes: Known) -> Facts:
    count = len(shapes) // 2
    for place in range(count):
        yield from _alike(shapes, (place, place + count))


def _running_sum(op: Any, shapes: Known) -> Facts:
    return _alike(shapes, () if op.axis is None else (0, 1))


def _where(op: Any, shapes: Known) -> Facts:
    condition, *_, result = shapes
    has_rows_only = condition is None or len(condition) == 1
    yield from _alike(shapes, range(1 if has_rows_only else 0, 4))
    if has_rows_only and condition and result:
        yield 0, result[:1]
        yield 3, (*condition, *result[1:])


def _concat(op: Any, shapes: Known) -> Facts:
    blanked = [s and _replaced(s, normalize_axis(op.dim, len(s)), None) for s in shapes]
    return _alike(blanked, range(len(shapes)))


def _rnn_parameters(op: Any, shapes: Known) -> Facts:
    """Two unknown parts are the first layer's input weights for both directions, of one size."""
    yield from _concat(op, shapes)
    *sizes, total = (shape[0] if shape and len(shape) == 1 else None for shape in shapes)
    if total is not None and sizes[:1] == [None] and sizes.count(None) == 2:
        each, rest = divmod(total - sum(filter(None, sizes)), 2)
        if each > 0 and not rest:
            yield from ((place, (each,)) for place, n in enumerate(sizes) if n is None)


def _new_axis(op: Any, shapes: Known) -> Facts:
    *parts, result = shapes
    if result and len(result) > 1:  # outside `np_shape`, one axis also stands for none
        yield 0, _replaced(result, normalize_axis(op.axis, len(result)))
    yield from _alike(parts, range(len(parts)))


def _transpose(op: Any, shapes: Known) -> Facts:
    if (result := shapes[1]) is not None:
        yield 0, (None,) * len(result)


def _same_count(op: Any, shapes: Known) -> Facts:
    """The first input has as many elements as the output."""
    for place, other in ((0, -1), (-1, 0)):
        shape, whole = shapes[place], shapes[other]
        if shape and whole and shape.count(None) == 1 and all(whole) and 0 not in shape:
            size, rest = divmod(math.prod(filter(None, whole)), math.prod(filter(None, shape)))
            if not rest:
                yield place, _replaced(shape, shape.index(None), size)


def _reshape(op: Any, shapes: Known) -> Facts:
    source = shapes[0]
    if source is not None and op.shape and min(op.shape) >= -1:
        order = -1 if op.reverse else 1
        kept = dict(enumerate(source[::order]))
        codes = enumerate(op.shape[::order])
        sizes = [kept.get(axis) if n == 0 else n if n > 0 else None for axis, n in codes]
        yield 1, tuple(sizes[::order])
    yield from _same_count(op, shapes)


def _broadcast(op: Any, shapes: Known) -> Facts:
    lhs, rhs, _ = shapes
    if lhs is not None and rhs is not None:
        ndim = max(len(lhs), len(rhs))
        pairs = zip(*((1,) * (ndim - len(shape)) + shape for shape in (lhs, rhs)))
        yield 2, tuple(b if a == 1 or (a is None and b != 1) else a for a, b in pairs)


def _gemm(op: Any, shapes: Known) -> Facts:
    a, b, *_ = shapes
    yield from _alike(shapes, (2, 3))
    if a and b and len(a) == len(b) > 1 and op.axis == -2:
        yield 2, (*a[:-2], a[-1 if op.transpose_a else -2], b[-2 if op.transpose_b else -1])


def _contracted(shapes: Known, pairs: Iterable[tuple[int, int]]) -> Facts:
    """The two inputs have one size along each pair of axes."""
    a, b, _ = shapes
    if not (a and b):
        return
    for first, second in pairs:
        first, second = normalize_axis(first, len(a)), normalize_axis(second, len(b))
        if a[first] is None:
            yield 0, _replaced(a, first, b[second])
        if b[second] is None:
            yield 1, _replaced(b, second, a[first])


def _dot(op: Any, shapes: Known) -> Facts:
    return _contracted(shapes, [(-1, max(len(shapes[1] or ()) - 2, 0))])


def _tensordot(op: Any, shapes: Known) -> Facts:
    return _contracted(shapes, zip(op.a_axes_summed, op.b_axes_summed))


def _samples(op: Any, shapes: Known) -> Facts:
    """The parameters of a distribution have one shape, and the samples add axes to it."""
    *parameters, result = shapes
    if result and len(result) > len(op.shape):
        yield 0, result[: len(result) - len(op.shape)]
    yield from _alike(parameters, range(len(parameters)))


def _boolean_mask(op: Any, shapes: Known) -> Facts:
    if data := shapes[0]:
        axis = normalize_axis(op.axis, len(data))
        yield 1, (data[axis],)
        yield 2, _replaced(data, axis, None)


def _replaced(shape: Partial, axis: int, *sizes: int | None) -> Partial:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


_BROADCASTS = (
    "add sub mul div mod power maximum minimum hypot equal not_equal greater greater_equal lesser "
    "lesser_equal logical_and logical_or logical_xor"
)
_DISTRIBUTIONS = (
    "uniform normal gamma exponential poisson negative_binomial generalized_negative_binomial"
)
_TIES: dict[str, Tie] = {
    "amp_multicast": _each_its_own,
    "_np_cumsum": _running_sum,
    "where": _where,
    "Concat": _concat,
    "_rnn_param_concat": _rnn_parameters,
    "stack": _new_axis,
    "expand_dims": _new_axis,
    "transpose": _transpose,
    "SwapAxis": _transpose,
    "_np_transpose": _transpose,
    "_np_dot": _dot,
    "_npi_matmul": _dot,
    "_npi_tensordot": _tensordot,
    "Reshape": _reshape,
    "reshape_like": _same_count,
    "_linalg_gemm": _gemm,
    "_contrib_boolean_mask": _boolean_mask,
    **{f"broadcast_{name}": _broadcast for name in _BROADCASTS.split()},
    **{f"_sample_{name}": _samples for name in _DISTRIBUTIONS.split()},
}


def tied_shapes(op: NamedOperator, shapes: Known) -> Facts:
    tie = _same_shape if op.same_shape else _TIES.get(op.name)
    return tie(op, shapes) if tie else iter(())
