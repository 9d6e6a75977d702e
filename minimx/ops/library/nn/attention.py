"""The products of multi-head attention, on the projections as a dense layer leaves them.

A projection has the shape (length, batch, features). Its features are those of each head in turn,
and a head's are its query, key and value in turn, or those of them that the projection has.
"""

import math

from ....base.attributes import Positive
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.matmul import matmul
from ..tensor.unary import as_float


@composite("_contrib_div_sqrt_dim", same_shape=True)
def div_sqrt_dim(data: Value) -> Value:
    """The input, divided by the square root of the size of its last axis."""
    check(data.ndim, "a scalar has no last axis")
    return (as_float(data) / math.sqrt(data.shape[-1])).astype(data.dtype)


def _parts(projection: Value, heads: int, count: int) -> list[Value]:
    """Each in the shape (batch * heads, length, size)."""
    shape = projection.shape
    check(len(shape) == 3, f"a projection has a length, a batch and features, not shape {shape}")
    length, batch, features = shape
    fits = features % (heads * count) == 0
    check(fits, f"{features} features do not split into {heads} heads of {count} equal parts")
    split = projection.reshape((length, batch * heads, count, features // (heads * count)))
    return [split[:, :, index].transpose((1, 0, 2)) for index in range(count)]


def _scores(queries: Value, keys: Value) -> Value:
    return matmul(div_sqrt_dim(queries), keys, transpose_b=True)


def _attended(attention: Value, values: Value, heads: int) -> Value:
    mixed = matmul(attention, values)
    rows, length, size = mixed.shape
    return mixed.transpose((1, 0, 2)).reshape((length, rows // heads, heads * size))


@composite("_contrib_interleaved_matmul_selfatt_qk")
def self_attention_scores(queries_keys_values: Value, *, heads: Positive) -> Value:
    """The scaled products of a sequence's queries and keys: (batch * heads, length, length).

    queries_keys_values: (length, batch, heads * 3 * size), with each head's three parts in turn.
    heads: The number of heads.
    """
    queries, keys, _ = _parts(queries_keys_values, heads, 3)
    return _scores(queries, keys)


@composite("_contrib_interleaved_matmul_selfatt_valatt")
def self_attention_values(
    queries_keys_values: Value, attention: Value, *, heads: Positive
) -> Value:
    """A sequence's values, summed with the weights of attention: (length, batch, heads * size).

    queries_keys_values: (length, batch, heads * 3 * size), with each head's three parts in turn.
    attention: The weights, as (batch * heads, length, length).
    heads: The number of heads.
    """
    return _attended(attention, _parts(queries_keys_values, heads, 3)[2], heads)


@composite("_contrib_interleaved_matmul_encdec_qk")
def cross_attention_scores(queries: Value, keys_values: Value, *, heads: Positive) -> Value:
    """The scaled products of queries and another sequence's keys: (batch * heads, queries, keys).

    queries: (queries, batch, heads * size).
    keys_values: (keys, batch, heads * 2 * size), with each head's key and value in turn.
    heads: The number of heads.
    """
    return _scores(_parts(queries, heads, 1)[0], _parts(keys_values, heads, 2)[0])


@composite("_contrib_interleaved_matmul_encdec_valatt")
def cross_attention_values(keys_values: Value, attention: Value, *, heads: Positive) -> Value:
    """Another sequence's values, summed with attention's weights: (queries, batch, heads * size).

    keys_values: (keys, batch, heads * 2 * size), with each head's key and value in turn.
    attention: The weights, as (batch * heads, queries, keys).
    heads: The number of heads.
    """
    return _attended(attention, _parts(keys_values, heads, 2)[1], heads)
