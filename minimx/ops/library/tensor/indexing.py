"""MXNet's operators that choose elements by indices or conditions held in an array.

Indices may have any dtype, and are truncated to integers.
"""

import math
from typing import Literal

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import DType, float32, int64, is_float, widened
from ....base.errors import MXNetError, check
from ....ir import Spec, Value
from ...core.registry import Composite, Scalar, composite, operator
from ...primitives.gather import InRange, as_indices, scatter_add, take, take_along
from ...primitives.guard import Guard
from ...primitives.movement import concatenate, full, iota, normalize_axis, replaced
from ...primitives.pointwise import clip, equal, not_equal, where
from ...primitives.sort import argsort
from ...primitives.views import with_gradient

Mode = Literal["clip", "wrap", "raise"]


def _bounded(indices: Value, size: int, mode: Mode) -> Value:
    whole = as_indices(indices)
    if mode == "raise":
        return InRange(size)(whole)
    return whole % size if mode == "wrap" else clip(whole, 0, size - 1)


@composite("take", any_dtype=("indices",))
def take_slices(a: Value, indices: Value, *, axis: int = 0, mode: Mode = "clip") -> Value:
    """The slices at some indices along an axis, which the axes of the indices replace.

    Along axis 0, y[i, j, ...] = a[indices[i, j], ...]. So `a` of shape (A, B) and indices of shape
    (I, J) give (I, J, B) along axis 0, and (A, I, J) along axis 1.

    a: The input.
    indices: The positions along the axis.
    mode: What an index out of range means: the nearest end, its remainder, or an error. For
        "raise", negative ones count from the end.
    """
    size = a.shape[normalize_axis(axis, a.ndim)]
    return take(a, indices if mode == "clip" else _bounded(indices, size, mode), axis)


def _picked_axis(axis: int | None, ndim: int) -> int:
    if axis is None:
        raise MXNetError("axis must be one axis, not None")
    return normalize_axis(axis, ndim)


@composite(
    "pick",
    "choose_element_0index",
    any_dtype=("index",),
    any_shape=("index",),
    input_shapes=lambda op, data: {
        "index": replaced(data, _picked_axis(op.axis, len(data))) or (1,)
    },
)
def pick(
    data: Value,
    index: Value,
    *,
    axis: int | None = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Value:
    """One element of each line along an axis.

    For a matrix and the last axis, y[n] = data[n, index[n]]: each row's score for its label, say.

    axis: The axis of the lines. None is refused.
    index: The position in each line. It has the shape of the result, with the axis or without.
    mode: What an index out of range means: the nearest end, or its remainder.
    """
    axis = _picked_axis(axis, data.ndim)
    dropped, kept = replaced(data.shape, axis), replaced(data.shape, axis, 1)
    fits = index.shape in (dropped, kept)
    check(fits, f"index has shape {index.shape}, but must have {dropped} as data has {data.shape}")
    chosen = _bounded(index.reshape(kept), data.shape[axis], mode)

    def spread(dy: Value, y: Value, x: Value, chosen: Value) -> Value:
        """The gradient as a mask, which fuses with a softmax's gradient. A scatter would not."""
        return where(equal(iota(x.shape[axis], axis, x.ndim), chosen), dy, 0)

    picked = with_gradient(take_along(data, chosen, axis), [data, chosen], spread)
    return picked if keepdims else picked.reshape(dropped)


def is_no_class(label: Value, classes: int) -> Value:
    wide = label.astype(widened(label.dtype) if is_float(label.dtype) else int64)
    return ~((wide >= 0) & (wide < classes))


def no_class_message(classes: int) -> str:
    return f"a label that is not from 0 to {classes - 1} has reached a gradient"


def guard_labels(losses: Value, label: Value, classes: int) -> Value:
    """The losses, one for each label. A label that is no class is an error, unless masked out."""

    def rule(dy: Value, y: Value, losses: Value, label: Value) -> Value:
        is_wrong = is_no_class(label, classes).reshape(dy.shape) & not_equal(dy, 0)
        return Guard(no_class_message(classes))(where(is_wrong, 0, dy), is_wrong)

    return with_gradient(losses, (losses, label), rule)


@composite("batch_take", any_dtype=("indices",))
def batch_take(a: Value, indices: Value) -> Value:
    """One element of each row: `pick` along the last axis.

    a: The input.
    indices: The position in each row.
    """
    return pick(a, indices)


@composite("one_hot", any_dtype=("indices",))
def one_hot(
    indices: Value,
    *,
    depth: NonNegative,
    on_value: Scalar = 1.0,
    off_value: Scalar = 0.0,
    dtype: DType = float32,
) -> Value:
    """For each index, a row that marks its position. An index out of range marks none.

    The result has the shape of the indices, and then an axis of size `depth`. For example, [2, 0]
    with `depth=3` gives [[0, 0, 1], [1, 0, 0]].

    indices: The positions.
    depth: The length of a row.
    on_value: The value at the position.
    off_value: The value elsewhere.
    """
    column = indices.astype(int64).reshape((*indices.shape, 1))
    return where(equal(column, iota(depth)), on_value, off_value, dtype=dtype)


def _places(indices: Value, shape: Shape) -> tuple[Value, int, Shape]:
    """Coordinates in the first axes of a shape, as positions in one axis that merges these.

    Gives the positions, the size of that axis, and the rest of the shape.
    """
    fits = indices.ndim >= 2 and 1 <= indices.shape[0] <= len(shape)
    check(fits, f"indices into {shape} need 2 or more axes, the first of size 1 to {len(shape)}, "
          f"not {indices.shape}")  # fmt: skip
    indexed, rest = shape[: indices.shape[0]], shape[indices.shape[0] :]
    places = _bounded(indices[0], indexed[0], "raise")
    for axis, size in enumerate(indexed[1:], 1):
        places = places * size + _bounded(indices[axis], size, "raise")
    return places, math.prod(indexed), rest


@composite("gather_nd", any_dtype=("indices",))
def gather_nd(data: Value, indices: Value) -> Value:
    """`data[indices[0], indices[1], ...]`, as in NumPy.

    Indices of shape (M, ...) address the first M axes. The result has the remaining axes of the
    indices, and then those of the data. An index out of range is an error.

    indices: Along its first axis, the coordinates in the first axes of the data.
    """
    places, size, rest = _places(indices, data.shape)
    return take(data.reshape((size, *rest)), places)


def _is_last(places: Value) -> Value:
    """Whether each element of a vector is the last with its value, which is not negative."""
    order = argsort(places)
    ordered = take(places, order)
    following = concatenate([ordered, full(Spec((1,), int64), -1)], 0)[1:]
    return scatter_add(not_equal(ordered, following, dtype=float32), order, places.size) > 0


def _scattered_rows(data: Value, indices: Value, shape: Shape) -> tuple[Value, Value, int]:
    """The data as rows, the place of each among the rows of a result, and the number of those."""
    check(min(shape, default=0) >= 0, f"{shape} has a negative size")
    places, size, rest = _places(indices, shape)
    wanted = (*places.shape, *rest)
    check(data.shape == wanted, f"data has shape {data.shape}, but the indices call for {wanted}")
    return data.reshape((places.size, math.prod(rest))), places.reshape((places.size,)), size


@composite("_backward_gather_nd", any_dtype=("indices",))
def scatter_add_nd(data: Value, indices: Value, *, shape: Shape) -> Value:
    """Like `scatter_nd`, but what goes to one place is summed.

    indices: Along its first axis, the coordinates in the first axes of the result.
    """
    return scatter_add(*_scattered_rows(data, indices, shape)).reshape(shape)


@composite("scatter_nd", any_dtype=("indices",))
def scatter_nd(data: Value, indices: Value, *, shape: Shape) -> Value:
    """Zeros, with `result[indices[0], indices[1], ...] = data`. At one place, the last wins.

    It is the inverse of `gather_nd`, and the data must have the shape that this would give.

    indices: Along its first axis, the coordinates in the first axes of the result.
    """
    rows, places, size = _scattered_rows(data, indices, shape)
    winners = where(_is_last(places)[:, None], rows, 0, dtype=data.dtype)
    return scatter_add(winners, places, size).reshape(shape)


@composite("_scatter_set_nd", any_dtype=("indices",))
def scatter_set_nd(lhs: Value, rhs: Value, indices: Value, *, shape: Shape) -> Value:
    """`lhs`, with `result[indices[0], indices[1], ...] = rhs`. At one place, the last wins.

    indices: Along its first axis, the coordinates in the first axes of the result.
    """
    check(shape == lhs.shape, f"shape is {shape}, but lhs has {lhs.shape}")
    _, places, size = _scattered_rows(rhs, indices, shape)
    hits = scatter_add(full(Spec(places.shape, float32), 1), places, size)
    indexed = shape[: indices.shape[0]]
    is_set = hits.reshape(indexed + (1,) * (len(shape) - len(indexed))) > 0
    return where(is_set, scatter_nd(rhs, indices, shape=shape), lhs)


@composite("_contrib_index_copy", any_dtype=("index_vector",))
def index_copy(old_tensor: Value, index_vector: Value, new_tensor: Value) -> Value:
    """An array with some of its slices along the first axis replaced.

    old_tensor: The array.
    index_vector: The positions of the slices. Of equal ones, the last wins.
    new_tensor: The new slices.
    """
    check(index_vector.ndim == 1, f"index_vector has shape {index_vector.shape}, not one axis")
    return scatter_set_nd(old_tensor, new_tensor, index_vector[None], shape=old_tensor.shape)


@composite(
    "fill_element_0index",
    any_dtype=("rhs",),
    input_shapes=lambda op, lhs: {"mhs": lhs[:1], "rhs": lhs[:1]},
)
def fill_element(lhs: Value, mhs: Value, rhs: Value) -> Value:
    """A matrix with one element of each row replaced.

    lhs: The matrix.
    mhs: The new element of each row.
    rhs: Its position in the row.
    """
    check(lhs.ndim == 2, f"lhs has shape {lhs.shape}, but must be a matrix")
    chosen = _bounded(rhs, lhs.shape[1], "raise")[:, None]
    return where(equal(iota(lhs.shape[1]), chosen), mhs[:, None], lhs)


@composite("where", any_dtype=("condition",))
def choose(condition: Value, x: Value, y: Value) -> Value:
    """The elements of `x` where a condition holds, and those of `y` elsewhere.

    Nothing broadcasts here, and `x` and `y` must be arrays. `mx.np.where` is more lenient.

    condition: Not zero where it holds. It has the shape of `x`, or one element for each row.
    x: The first choice.
    y: The second choice, in the same shape.
    """
    check(x.shape == y.shape, f"x has shape {x.shape}, but y has {y.shape}")
    fits = condition.shape in (x.shape, x.shape[:1])
    check(fits, f"condition has shape {condition.shape}, but must have {x.shape} or {x.shape[:1]}")
    holds = not_equal(condition, 0).reshape(condition.shape + (1,) * (x.ndim - condition.ndim))
    return where(holds, x, y)


@operator("Embedding")
class Embedding(Composite):
    """The row of a table for each index. An index out of range means the nearest end.

        y[..., :] = weight[data[...], :]

    The result has the shape of the indices, and then an axis of size `output_dim`.

    data: The indices.
    weight: The table, with shape (input_dim, output_dim).
    input_dim: The number of rows.
    output_dim: The length of a row.
    dtype: The type of the table, in a symbol where nothing else decides it.
    sparse_grad: Whether the table's gradient has just the rows that were read, as `row_sparse`.
    """

    input_dim: Positive
    output_dim: Positive
    dtype: DType = float32
    sparse_grad: bool = False

    any_dtype = ("data",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"weight": (self.input_dim, self.output_dim)}

    def default_dtype(self) -> DType:
        return self.dtype

    def output_dtypes(self, shared: DType) -> list[DType]:
        return [shared]  # casting a network changes its table, and leaves `dtype` as it was

    def lower(self, data: Value, weight: Value) -> Value:
        return take(weight, data)
