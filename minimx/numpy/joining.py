"""Joining arrays, and cutting them into parts."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.attributes import NonNegative, Positive, Shape
from ..base.errors import check, check_argument
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.namespaces import split_v2_attributes
from ..ops.core.registry import numbered
from ..ops.library.tensor import slicing
from ..ops.primitives import movement
from ..ops.primitives.movement import normalize_axis, slice_along
from .face import call, function, listed
from .promotion import PROMOTES, common, converted

__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "column_stack", "concatenate",
    "dsplit", "dstack", "hsplit", "hstack", "row_stack", "split", "stack", "vsplit", "vstack",
]  # fmt: skip

_JOINS = {"counts_inputs": True, **PROMOTES}


def _with_axes(x: Value, least: int) -> Value:
    """With axes of size one added: the first two in front, and the third at the end."""
    if least == 3 and x.ndim < 3:
        return _with_axes(x, 2)[..., None]
    return x.reshape((1,) * (least - x.ndim) + x.shape)


def _at_least(least: int, examples: str) -> Callable[..., Any]:
    def lower(*arys: Value, num_args: Positive) -> list[Value]:
        return [_with_axes(x, least) for x in arys]

    name = f"atleast_{least}d"
    function(f"_np_{name}", output_names=lambda op: numbered(op.num_args), **PROMOTES)(lower)

    def extend(*arys: Any) -> Any:
        results = [call(f"_np_{name}", x, num_args=1) for x in arys]
        return results[0] if len(results) == 1 else results

    extend.__name__ = extend.__qualname__ = name
    extend.__doc__ = (
        f"Each array with axes of size one added, to have {least} or more.\n\n{examples}."
    )
    return extend


atleast_1d = _at_least(1, "Shape () gives (1,)")
atleast_2d = _at_least(2, "Shape (N,) gives (1, N)")
atleast_3d = _at_least(3, "Shape (N,) gives (1, N, 1), and (M, N) gives (M, N, 1)")


@function("_npi_concatenate", **_JOINS)
def _concatenate(*data: Value, axis: int | None = 0) -> Value:
    if axis is None:
        data, axis = tuple(part.reshape((part.size,)) for part in data), 0
    return movement.concatenate(converted(common, *data), axis)


def _parts(arrays: Any) -> list[Any]:
    check_argument(len(parts := list(arrays)), "there are no arrays to join")
    return parts


def concatenate(seq: Sequence[Any], axis: int | None = 0, out: Any = None) -> Any:
    """Join a list of arrays along one of their axes, or with `axis=None` flattened.

    Their other sizes must agree: (2, 3) and (4, 3) give (6, 3). Their dtypes are promoted.
    """
    return call("_npi_concatenate", *_parts(seq), axis=axis, out=out)


@function("_npi_stack", **_JOINS)
def _stack(*data: Value, axis: int = 0) -> Value:
    return slicing.stack(*converted(common, *data), axis=axis)


def stack(arrays: Sequence[Any], axis: int = 0, out: Any = None) -> Any:
    """Join a list of arrays of one shape along a new axis.

    Four arrays of shape (2, 3) give (4, 2, 3), or (2, 4, 3) with `axis=1`.
    """
    return call("_npi_stack", *_parts(arrays), axis=axis, out=out)


def _stacking(
    name: str, shaped: Callable[[Value], Value], axis: int, meaning: str
) -> Callable[..., Any]:
    def lower(*data: Value, dim: int = 1) -> Value:  # MXNet's files may have a `dim`, unused
        parts = converted(common, *map(shaped, data))
        return movement.concatenate(parts, min(axis, parts[0].ndim - 1))

    function(f"_npi_{name}", **_JOINS)(lower)

    def join(tup: Sequence[Any], out: Any = None) -> Any:
        return call(f"_npi_{name}", *_parts(tup), out=out)

    join.__name__ = join.__qualname__ = name
    join.__doc__ = meaning
    return join


vstack = row_stack = _stacking(
    "vstack",
    lambda x: _with_axes(x, 2),
    0,
    "Join a list of arrays along axis 0. Vectors become rows.",
)
hstack = _stacking(
    "hstack",
    lambda x: _with_axes(x, 1),
    1,
    "Join a list of arrays along axis 1, or vectors end to end.",
)
dstack = _stacking(
    "dstack",
    lambda x: _with_axes(x, 3),
    2,
    "Join a list of arrays along axis 2, after `atleast_3d`.",
)
column_stack = _stacking(
    "column_stack",
    lambda x: x if x.ndim > 1 else x.reshape((x.size, 1)),
    1,
    "Join a list of arrays along axis 1. Vectors become columns.",
)


def _cut(x: Value, starts: Shape, sections: int, axis: int, is_even: bool) -> list[Value]:
    size = x.shape[normalize_axis(axis, x.ndim)]
    if sections:
        length, rest = divmod(size, sections)
        is_fine = not (is_even and rest)
        check_argument(is_fine, f"an axis of {size} does not split into {sections} equal parts")
        starts = tuple(index * length + min(index, rest) for index in range(sections))
    return [slice_along(x, axis, slice(*span)) for span in itertools.pairwise([*starts, None])]


def _register_split(name: str, is_even: bool = True, is_horizontal: bool = False) -> None:
    def lower(
        data: Value,
        *,
        indices: Shape,
        axis: int = 1,
        squeeze_axis: bool = False,
        sections: NonNegative = 0,
    ) -> list[Value]:
        check(not squeeze_axis, "squeeze_axis belongs to mx.nd.split_v2")
        along = min(1, data.ndim - 1) if is_horizontal else axis
        return _cut(data, indices, sections, along, is_even)

    function(name, output_names=lambda op: numbered(op.sections or len(op.indices)))(lower)


_register_split("_npi_split")
_register_split("_npi_dsplit")
_register_split("_npi_hsplit", is_horizontal=True)
_register_split("_npi_array_split", is_even=False)


def _split(name: str, ary: Any, cuts: Any, axis: int, least: int = 0) -> list[Any]:
    has_axes = not isinstance(ary, NDArray) or ary.ndim >= least
    check_argument(has_axes, f"this split takes an array with {least} or more axes")
    cuts = cuts.tolist() if isinstance(cuts, NDArray) else cuts
    if not np.iterable(cuts):
        check_argument(cuts > 0, f"the number of sections must be positive, not {cuts}")
    return listed(call(name, ary, axis=axis, **split_v2_attributes(cuts)))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """Cut along an axis, into a list of copies.

    `indices_or_sections` is a number of equal parts, or the positions to cut before: `[2, 5]` gives
    `ary[:2]`, `ary[2:5]` and `ary[5:]`.
    """
    return _split("_npi_split", ary, indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """Like `split`, but a number of parts need not divide the axis: the first get one more."""
    return _split("_npi_array_split", ary, indices_or_sections, axis)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the first axis."""
    return _split("_npi_split", ary, indices_or_sections, 0, least=2)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the second axis, or a vector's only one."""
    return _split("_npi_hsplit", ary, indices_or_sections, 1, least=1)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the third axis."""
    return _split("_npi_dsplit", ary, indices_or_sections, 2, least=3)
