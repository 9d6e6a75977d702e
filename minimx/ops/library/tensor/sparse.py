"""Operators that are meant for sparse arrays, as they act on dense ones.

ndarray/sparse has their sparse forms. In a dense array, every element counts as stored.
"""

from ....base.attributes import Shape
from ....base.dtypes import int64
from ....base.errors import check
from ....ir import Spec, Value
from ...core.registry import Scalar, composite, lookup, operator
from ...primitives.gather import scatter_add
from ...primitives.movement import full
from ...primitives.pointwise import not_equal, where
from .indexing import Embedding


@operator("_contrib_SparseEmbedding")
class SparseEmbedding(Embedding):
    """Embedding with a sparse gradient, under its old name.

    deterministic: Changes nothing: the environment's switch for determinism decides.
    """

    sparse_grad: bool = True
    deterministic: bool = False


@composite("_sparse_retain", any_dtype=("indices",))
def retain(data: Value, indices: Value) -> Value:
    """The data with zeros for all rows but some.

    indices: The numbers of the rows to keep.
    """
    check(data.ndim, "the data needs an axis")
    listed = indices.reshape((indices.size,))
    counts = scatter_add(full(Spec(listed.shape, int64), 1), listed, data.shape[0])
    return where(counts.reshape(data.shape[:1] + (1,) * (data.ndim - 1)) > 0, data, 0)


@composite("_square_sum")
def square_sum(
    data: Value, *, axis: Shape | None = None, keepdims: bool = False, exclude: bool = False
) -> Value:
    """The sum of squares along axes.

    axis: The axis or axes to reduce; all if None or empty.
    """
    return lookup("sum")(axis=axis, keepdims=keepdims, exclude=exclude)(data * data)


@composite("_contrib_getnnz", output_dtypes=lambda op, shared: [int64])
def getnnz(data: Value, *, axis: int | None = None) -> Value:
    """How many elements a `csr` matrix stores; of any other array, how many are not zero.

    axis: The axis to count along; all if None.
    """
    return not_equal(data, 0).astype(int64).sum(axis)


@composite("_scatter_plus_scalar", same_shape=True)
def scatter_plus_scalar(data: Value, *, scalar: Scalar = 1.0) -> Value:
    """The stored elements plus a number."""
    return lookup("_plus_scalar")(scalar=scalar)(data)


@composite("_scatter_minus_scalar", same_shape=True)
def scatter_minus_scalar(data: Value, *, scalar: Scalar = 1.0) -> Value:
    """The stored elements minus a number."""
    return lookup("_minus_scalar")(scalar=scalar)(data)


@composite("_scatter_elemwise_div", same_shape=True)
def scatter_elemwise_div(lhs: Value, rhs: Value) -> Value:
    """The stored elements of `lhs`, divided by those of `rhs` in their places."""
    return lookup("elemwise_div")()(lhs, rhs)
