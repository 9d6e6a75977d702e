"""Sums of products. Each names the axes of its operands, and `contract` makes matrix products."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

from ..base.attributes import NonNegative, Shape
from ..base.dtypes import bool_, int64
from ..base.errors import check, check_argument
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.namespaces import NUMBERS
from ..ops.library.tensor.contraction import contract
from ..ops.library.tensor.slicing import diag
from ..ops.primitives.movement import concatenate, move_axis, normalize_axis, pad_zeros, slice_along
from .elementwise import multiply
from .face import Array, call, function
from .manipulation import ravel
from .operands import beside
from .promotion import common, converted, mixed

__all__ = [
    "cross", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace", "vdot",
]  # fmt: skip


def _over_axes(a: Value, b: Value, a_axes: Iterable[int], b_axes: Iterable[int]) -> Value:
    """The axes that are left of `a`, and then those of `b`."""
    left = [normalize_axis(axis, a.ndim) for axis in a_axes]
    right = [normalize_axis(axis, b.ndim) for axis in b_axes]
    fits = [a.shape[axis] for axis in left] == [b.shape[axis] for axis in right]
    check(fits, f"the axes {left} of {a.shape} do not match the axes {right} of {b.shape}")
    check(len({*left}) == len({*right}) == len(left), f"{left} or {right} names an axis twice")
    partners = dict(zip(right, left))
    labels = [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    output = [label for label in (*range(a.ndim), *labels) if label not in left]
    return contract([a, b], [range(a.ndim), labels], output)


@mixed("_np_dot")
def _dot(a: Value, b: Value) -> Value:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only."""
    if not (a.ndim and b.ndim):
        return _over_axes(a, b, (), ())
    return _over_axes(a, b, [-1], [max(b.ndim - 2, 0)])


def dot(a: Array, b: Array, out: Array = None) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only.

    So (M, K) and (K, N) give the matrix product (M, N), and two vectors their inner product. With
    more axes, (A, M, K) and (B, K, N) give (A, M, B, N): use `matmul` for batches. A number
    multiplies.
    """
    if isinstance(a, NDArray) and isinstance(b, NDArray):
        return call("_np_dot", a, b, out=out)
    if isinstance(a, NUMBERS) or isinstance(b, NUMBERS):
        return multiply(a, b, out)
    return call("_np_dot", beside(a, b), beside(b, a), out=out)


def matmul(a: Array, b: Array, out: Array = None) -> Array:
    """`a @ b`: the products of the matrices in the last two axes. The axes before those broadcast.

    So (..., M, K) and (..., K, N) give (..., M, N). A vector counts as a row on the left and as a
    column on the right, and the result lacks that axis.
    """
    return call("_npi_matmul", beside(a, b), beside(b, a), out=out)


@mixed("_npi_tensordot")
def _tensordot(a: Value, b: Value, *, a_axes_summed: Shape, b_axes_summed: Shape) -> Value:
    """The sum of products over pairs of axes."""
    return _over_axes(a, b, a_axes_summed, b_axes_summed)


@mixed("_npi_tensordot_int_axes")
def _tensordot_ends(a: Value, b: Value, *, axes: NonNegative) -> Value:
    """The sum of products over the last axes of `a` and as many first ones of `b`."""
    return _over_axes(a, b, range(-axes, 0), range(axes))


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """The sum of products over some axes of `a` and as many of `b`.

    `axes` is two lists of axes, or a number n for the last n of `a` and the first n of `b`. The
    result has the other axes of `a`, and then those of `b`: (A, K, L) and (K, L, B) give (A, B).
    """
    if isinstance(axes, NUMBERS):
        return _tensordot_ends(a, b, axes=axes)
    check_argument(len(axes) == 2, f"axes must be a number or two lists of axes, not {axes}")
    return _tensordot(a, b, a_axes_summed=axes[0], b_axes_summed=axes[1])


def inner(a: Array, b: Array) -> Array:
    """The sum of products over the last axes: (A, K) and (B, K) give (A, B)."""
    if any(isinstance(x, NUMBERS) or getattr(x, "ndim", None) == 0 for x in (a, b)):
        return dot(a, b)
    return tensordot(a, b, (-1, -1))


def _vectors(a: Array, b: Array) -> tuple[Array, Array]:
    return ravel(beside(a, b)), ravel(beside(b, a))


def outer(a: Array, b: Array) -> Array:
    """y[i, j] = a[i] * b[j], for the flattened arrays."""
    return tensordot(*_vectors(a, b), 0)


def vdot(a: Array, b: Array) -> Array:
    """The sum of the products of the flattened arrays."""
    return tensordot(*_vectors(a, b), 1)


def _labels(text: str, ndim: int) -> list[Hashable]:
    """The axes of an ellipsis get negative numbers, so that they align at their ends."""
    check(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text), f"{text!r} is not a subscript")
    before, ellipsis, after = text.partition("...")
    spare = ndim - len(before + after)
    check(spare >= 0 if ellipsis else spare == 0, f"{text!r} does not name {ndim} axes")
    return [*before, *range(-spare, 0), *after]


@mixed("_npi_einsum", counts_inputs=True)
def _einsum(*data: Value, subscripts: str, optimize: int = 0) -> Value:
    """Einstein's summation."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    check(len(texts) == len(data), f"{subscripts!r} is not for {len(data)} operands")
    labels = [_labels(text, x.ndim) for text, x in zip(texts, data)]
    unnamed = max(sum(isinstance(label, int) for label in each) for each in labels)
    if not arrow:
        right = "..." + "".join(sorted(it for it in left if it.isalpha() and left.count(it) == 1))
    check("..." in right or not unnamed, f"the result of {subscripts!r} needs an ellipsis")
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    fits = len(set(output)) == len(output) and all(it in left for it in right if it.isalpha())
    check(fits, f"the result of {subscripts!r} repeats a label, or has one that no operand has")
    return contract(data, labels, output)


def einsum(subscripts: str, *operands: Array, out: Array = None, optimize: Any = False) -> Array:
    """Multiply along the axes that share a letter, and sum those that the result does not name.

        "ij,jk->ik"        the matrix product
        "bqd,bkd->bqk"     each query's product with each key, for each b
        "ii->i"            the diagonal
        "...ij->...ji"     the transpose of each matrix

    Args:
        subscripts: A letter for each axis of each operand. Without "->", the result has the letters
            that occur once, in alphabetical order.
        optimize: Changes nothing: the smallest product is always taken first.
    """
    check_argument(isinstance(subscripts, str), "einsum takes its subscripts as a string, first")
    optimize = int(bool(optimize))
    return call("_npi_einsum", *operands, subscripts=subscripts, optimize=optimize, out=out)


@mixed("_npi_kron")
def kron(a: Value, b: Value) -> Value:
    """The Kronecker product: a block for each element of `a`, which is `b` times that element.

    Shapes (M, N) and (P, Q) give (M * P, N * Q).

    a: The factor of each block.
    b: The block.
    """
    axes = range(-max(a.ndim, b.ndim), 0)
    labels = [[(n, axis) for axis in range(-x.ndim, 0)] for n, x in enumerate((a, b))]
    blocks = contract([a, b], labels, [(n, axis) for axis in axes for n in range(2)])
    return blocks.reshape(m * n for m, n in zip(blocks.shape[::2], blocks.shape[1::2]))


@mixed("_npi_cross")
def cross(
    a: Value,
    b: Value,
    *,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Value:
    """The cross products of vectors. For two in the plane, only the third component.

    a: The first vectors, of 2 or 3 components.
    b: The second vectors. The other axes broadcast.
    axisa: The axis of the vectors in `a`.
    axisb: That in `b`.
    axisc: That in the result.
    axis: All three, unless it is None.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = converted(common, move_axis(a, axisa, -1), move_axis(b, axisb, -1))
    lengths = {a.shape[-1], b.shape[-1]}
    check(lengths <= {2, 3}, f"the vectors must have 2 or 3 components, not {lengths - {2, 3}}")
    if lengths == {2}:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

    def turned(x: Value, steps: int) -> Value:
        x = pad_zeros(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])])
        return concatenate([x[..., steps:], x[..., :steps]], -1)

    return move_axis(turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1), -1, axisc)


@function("_np_trace", output_dtypes=lambda op, a: [int64 if a == bool_ else a])
def trace(a: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum of a diagonal.

    Shape (M, N, ...) gives (...).

    axis1: The axis of the rows.
    axis2: The axis of the columns.
    """
    a = slice_along(a, axis1 if offset < 0 else axis2, slice(abs(offset), None))
    check(a.ndim >= 2, f"matrices have 2 or more axes, not shape {a.shape}")
    return diag(a.astype(int64) if a.dtype == bool_ else a, axis1=axis1, axis2=axis2).sum(-1)
