"""The functions that add elements to an array, or remove some."""

import math
import re
from typing import Any, Literal

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import int64
from ..base.errors import OutOfRangeError, check, check_argument
from ..ir import Spec, Value
from ..ops.core.namespaces import NUMBERS
from ..ops.core.registry import operator
from ..ops.library.nn import padding
from ..ops.library.tensor.shapes import axis_or_flat
from ..ops.primitives.gather import take
from ..ops.primitives.guard import Guard
from ..ops.primitives.movement import (
    broadcast_to,
    concatenate,
    constant,
    full,
    iota,
    move_axis,
    normalize_axis,
    replaced,
    zeros,
)
from ..ops.primitives.pointwise import minimum, where
from ..ops.primitives.reduction import reduce
from ..ops.primitives.sort import argsort
from .dynamic import Dynamic, call_dynamic
from .face import OPERANDS, Array, call, function
from .operands import operand
from .promotion import mixed

__all__ = ["append", "delete", "insert", "pad", "resize"]

PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap", "minimum", "maximum"]


def _with_borders(x: Value, axis: int, before: int, after: int, mode: PadMode) -> Value:
    size = x.shape[axis]
    check(size, f"axis {axis} of {x.shape} is empty, so only a constant can pad it")
    if mode in ("minimum", "maximum"):
        extreme = reduce("min" if mode == "minimum" else "max", x, axis, keepdims=True)
        head, tail = (broadcast_to(extreme, replaced(x.shape, axis, n)) for n in (before, after))
        return concatenate([head, x, tail], axis)
    places = iota(before + size + after) - before  # `take` clips them to the edges
    if mode == "wrap":
        places = places % size
    elif mode == "reflect":
        places = minimum(places % (2 * size - 2), -places % (2 * size - 2))
    elif mode == "symmetric":
        places = minimum(places % (2 * size), (-1 - places) % (2 * size))
    return take(x, places, axis)


@function("_npi_pad")
def _pad(
    data: Value,
    *,
    pad_width: str,
    mode: PadMode = "constant",
    constant_value: float = 0,
    reflect_type: Literal["even"] = "even",
) -> Value:
    """Add a border. The widths are the text of a pair for each axis, or of one for all."""
    widths = tuple(int(text) for text in re.findall(r"-?\d+", pad_width))
    widths = widths * data.ndim if len(widths) == 2 else widths
    fits = len(widths) == 2 * data.ndim and min(widths, default=0) >= 0
    check(fits, f"pad_width {pad_width} needs two widths, not negative, for each of {data.shape}")
    if mode == "constant":
        return padding.pad(data, mode=mode, pad_width=widths, constant_value=constant_value)
    for axis, (before, after) in enumerate(zip(widths[::2], widths[1::2])):
        if before or after:
            data = _with_borders(data, axis, before, after, mode)
    return data


def pad(
    x: Array,
    pad_width: Any,
    mode: PadMode = "constant",
    *,
    constant_values: float = 0,
    reflect_type: str = "even",
) -> Array:
    """A copy with a border, so that each axis grows by its two widths.

    With a width of 2, the vector [1, 2, 3] becomes:

        constant   0 0 | 1 2 3 | 0 0        wrap      2 3 | 1 2 3 | 1 2
        edge       1 1 | 1 2 3 | 3 3        minimum   1 1 | 1 2 3 | 1 1
        reflect    3 2 | 1 2 3 | 2 1        maximum   3 3 | 1 2 3 | 3 3
        symmetric  2 1 | 1 2 3 | 3 2

    Args:
        pad_width: One width, a pair (before, after), or such a pair for each axis.
        mode: One of the above.
        constant_values: The number for "constant".
        reflect_type: Only "even".
    """
    widths = np.atleast_2d(pad_width)
    fits = widths.dtype.kind in "iu" and widths.ndim == 2 and widths.shape[1] in (1, 2)
    check_argument(fits, f"pad_width must be one or more pairs of integers, not {pad_width}")
    check_argument(isinstance(constant_values, NUMBERS), "constant_values must be one number")
    text = str(tuple((int(pair[0]), int(pair[-1])) for pair in widths))
    return _pad(
        x, pad_width=text, mode=mode, constant_value=constant_values, reflect_type=reflect_type
    )


def _selection(obj: Any) -> dict[str, Any]:
    """An integer or a slice, as attributes."""
    if isinstance(obj, slice):
        return {"start": obj.start, "stop": obj.stop, "step": 1 if obj.step is None else obj.step}
    return {"int_ind": obj}


def _selected(size: int, start: int | None, stop: int | None, step: int | None) -> range:
    check(step != 0, "a slice's step must not be zero")
    return range(size)[start:stop:step]


def _inserted(arr: Value, axis: int, places: Value, values: Value) -> Value:
    size = arr.shape[axis]
    check(places.ndim <= 1, f"the places must be a vector, not of shape {places.shape}")
    check(
        not places.size or places.dtype.kind in "iu", f"the places are {places.dtype}, not integers"
    )
    places = places.astype(int64)
    places = Guard(f"a place is out of range for size {size}")(places, abs(places) > size)
    if places.size == 1:  # any number of slices go there
        values = values.reshape((1,) * (arr.ndim - values.ndim) + values.shape)
        values = values if places.ndim else move_axis(values, 0, axis)
        places = broadcast_to(places, (values.shape[axis],))
    values = broadcast_to(values.astype(arr.dtype), replaced(arr.shape, axis, places.size))
    keys = concatenate([where(places < 0, places + size, places), iota(size)], 0)
    return take(concatenate([values, arr], axis), argsort(keys), axis)  # ties keep their order


def _register_insert(name: str, *places: str) -> None:
    @mixed(
        name,
        lambda arr, *others: arr,
        input_names=lambda op: ("arr", *["values"] * (op.val is None), *places),
    )
    def insert(
        arr: Value,
        values: Value | None = None,
        obj: Value | None = None,
        *,
        val: float | None = None,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = None,
        int_ind: int | None = None,
        axis: int | None = None,
    ) -> Value:
        """Insert an array or a number before an index, those of a slice, or those of an array."""
        arr, axis = axis_or_flat(arr, axis)
        if obj is None:
            listed = _selected(arr.shape[axis], start, stop, step) if int_ind is None else int_ind
            obj = constant(listed, int64)
        values = full(Spec((), arr.dtype), val or 0) if values is None else values
        return _inserted(arr, axis, obj, values)


_register_insert("_npi_insert_scalar")
_register_insert("_npi_insert_slice")
_register_insert("_npi_insert_tensor", "obj")


def insert(arr: Array, obj: Any, values: Any, axis: int | None = None) -> Array:
    """A copy with new slices among those along an axis.

    Args:
        obj: The positions in `arr` to insert before: an integer, a slice, or a vector.
        values: The new slices, which broadcast and take the dtype of `arr`.
        axis: The axis that grows; the flattened array's if None.
    """
    inputs, val = (
        ([arr], values) if isinstance(values, NUMBERS) else ([arr, operand(values, arr)], None)
    )
    if not isinstance(obj, (slice, *NUMBERS)):
        return call("_npi_insert_tensor", *inputs, operand(obj, arr), val=val, axis=axis)
    name = "_npi_insert_slice" if isinstance(obj, slice) else "_npi_insert_scalar"
    return call(name, *inputs, val=val, axis=axis, **_selection(obj))


@operator("_npi_delete")
class Delete(Dynamic):
    """Remove the slices at an index, at those of a slice, or at those of an array."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None
    int_ind: Shape | None = None
    axis: int | None = None

    any_dtype = ("obj",)
    is_dynamic = property(lambda self: self.step is None and self.int_ind is None)

    def input_names(self) -> tuple[str, ...]:
        return ("arr", "obj") if self.is_dynamic else ("arr",)

    def lower(self, data: Value, other: Value | None = None) -> Value:
        if self.is_dynamic:
            return super().lower(data, other)
        arr, axis = axis_or_flat(data, self.axis)
        size = arr.shape[axis]
        places = (
            _selected(size, self.start, self.stop, self.step)
            if self.int_ind is None
            else self.int_ind
        )
        if any(not -size <= place < size for place in places):
            raise OutOfRangeError(f"one of the indices {places} is out of range for size {size}")
        return take(arr, constant(np.delete(np.arange(size), places), int64), axis)

    def compute(self, *inputs: Array) -> list[Array]:
        arr, obj = inputs[0], inputs[1].asnumpy()
        check(obj.dtype.kind in "iu" or not obj.size, f"the indices are {obj.dtype}, not integers")
        arr = arr.reshape(-1) if self.axis is None else arr
        axis = normalize_axis(self.axis or 0, arr.ndim)
        kept = operand(np.setdiff1d(np.arange(arr.shape[axis]), obj), arr)
        return [call("_npi_take", arr, kept, axis=axis)]


def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    """A copy without some slices along an axis, or without some elements of the flattened array.

    `obj` is their positions: an integer, a slice, a list or an array. As in MXNet, negative or too
    large indices in an array of `mx.np` remove nothing.
    """
    if not isinstance(obj, OPERANDS):
        check_argument(np.asarray(obj).dtype != bool, "delete takes indices, not a mask")
        return call(Delete, arr, axis=axis, **_selection(obj))
    return call_dynamic(Delete, arr, obj, axis=axis)[0]


def append(arr: Array, values: Any, axis: int | None = None) -> Array:
    """`concatenate([arr, values], axis)`. By default both are flattened."""
    return call("_npi_concatenate", arr, operand(values, arr), axis=axis)


@function("_npi_resize")
def resize(a: Value, *, new_shape: Shape) -> Value:
    """The elements in another shape, repeated as often as that takes; zeros if there are none.

    new_shape: The shape of the result.
    """
    check(min(new_shape, default=0) >= 0, f"{new_shape} has a negative size")
    if not a.size:
        return zeros(Spec(new_shape, a.dtype))
    return take(a.reshape((a.size,)), iota(math.prod(new_shape)) % a.size).reshape(new_shape)
