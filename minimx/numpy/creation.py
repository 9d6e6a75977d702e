"""Making arrays. They are float32 unless they are told otherwise."""

import math
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.attributes import NonNegative, Shape
from ..base.dtypes import DType, float32, float64, int32, int64, is_float
from ..base.errors import ArgumentTypeError, check, check_argument
from ..context import Context
from ..ir import Spec, Value
from ..ndarray import NDArray
from ..ops.core.registry import Scalar, lookup
from ..ops.library.tensor.creation import diagonal_mask, progression
from ..ops.primitives import movement
from ..ops.primitives.movement import iota
from ..ops.primitives.pointwise import floor
from .face import KINDS, OPERANDS, UnsupportedArgumentError, call, function, mixed_kinds

__all__ = [
    "arange", "array", "asarray", "empty", "empty_like", "eye", "full", "full_like", "genfromtxt",
    "identity", "indices", "linspace", "logspace", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip

BOOLEANS = (bool, np.bool_)
_Device = Context | None


def check_order(order: str | None) -> None:
    if order not in ("C", "K", "A", None):  # for dense arrays, all of these mean one thing
        raise UnsupportedArgumentError(f"mx.np has only order='C', not {order!r}")


def array(object: Any, dtype: Any = None, ctx: _Device = None) -> Any:
    """A new array with the elements of another, or of a number or nested lists.

    Args:
        object: The source: an array of `mx.np` or of NumPy, a number, or nested lists.
        dtype: The type of the elements. An array keeps its own by default. Numbers and lists become
            float32, even integers.
        ctx: The device; by default, the current context.
    """
    if isinstance(object, NDArray):
        if not object.is_numpy:
            raise mixed_kinds("array", [object])
        return nd.array(object.as_nd_ndarray(), ctx, dtype).as_np_ndarray()
    dtype = getattr(object, "dtype", None) if dtype is None else dtype
    return nd.array(object, ctx, dtype).as_np_ndarray()


def asarray(a: Any, dtype: Any = None) -> Any:
    """Like `array`, except that an array of `mx.np` with this dtype is not copied."""
    if type(a) is KINDS[NDArray]:
        return a if dtype is None else a.astype(dtype, copy=False)
    return array(a, dtype)


def empty(shape: int | Shape, dtype: Any = None, order: str = "C", ctx: _Device = None) -> Any:
    """An array whose elements are whatever its memory held. The arguments are those of `zeros`."""
    if order != "C":
        raise UnsupportedArgumentError(f"mx.np has only order='C', not {order!r}")
    return nd.empty(shape, ctx, dtype).as_np_ndarray()


for _name in ("zeros", "ones", "full"):
    function(f"_npi_{_name}")(lookup(f"_{_name}").declaration())


def zeros(shape: int | Shape, dtype: Any = None, order: str = "C", ctx: _Device = None) -> Any:
    """An array of zeros.

    Args:
        shape: The size of each axis, or one size for a vector. `()` gives no axes.
        dtype: The type of the elements; by default, float32.
        order: Only "C": the last axis changes fastest.
        ctx: The device; by default, the current context.
    """
    check_order(order)
    return call("_npi_zeros", shape=shape, dtype=dtype, ctx=ctx)


def ones(shape: int | Shape, dtype: Any = None, order: str = "C", ctx: _Device = None) -> Any:
    """An array of ones. The arguments are those of `zeros`."""
    check_order(order)
    return call("_npi_ones", shape=shape, dtype=dtype, ctx=ctx)


def full(
    shape: int | Shape,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: _Device = None,
    out: Any = None,
) -> Any:
    """An array that holds `fill_value` everywhere: a number, or an array that broadcasts.

    By default a number gives float32, and an array or a boolean keeps its type. The other arguments
    are those of `zeros`.
    """
    check_order(order)
    if isinstance(fill_value, list | tuple | np.ndarray):
        fill_value = array(fill_value, dtype, ctx)
    if isinstance(fill_value, OPERANDS):
        typed = fill_value if dtype is None else fill_value.astype(dtype)
        return call(
            "_npi_broadcast_to", typed.as_in_ctx(ctx) if ctx else typed, shape=shape, out=out
        )
    if isinstance(fill_value, BOOLEANS):
        fill_value, dtype = int(fill_value), bool if dtype is None else dtype
    return call("_npi_full", shape=shape, value=fill_value, dtype=dtype, ctx=ctx, out=out)


@function("_npi_full_like", same_shape=True)
def _full_like(a: Value, *, fill_value: Scalar, ctx: str = "", dtype: DType | None = None) -> Value:
    return movement.full(Spec(a.shape, a.dtype if dtype is None else dtype), fill_value)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: _Device = None,
    out: Any = None,
) -> Any:
    """One number everywhere, in the shape of an array, and by default its dtype and device."""
    check_order(order)
    fill_value = int(fill_value) if isinstance(fill_value, BOOLEANS) else fill_value
    if ctx is not None and isinstance(a, NDArray):
        return full(a.shape, fill_value, a.dtype if dtype is None else dtype, order, ctx, out)
    return call("_npi_full_like", a, fill_value=fill_value, dtype=dtype, out=out)


def zeros_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: _Device = None, out: Any = None
) -> Any:
    """Zeros in the shape of an array, and by default its dtype and device."""
    return full_like(a, 0, dtype, order, ctx, out)


def ones_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: _Device = None, out: Any = None
) -> Any:
    """Ones in the shape of an array, and by default its dtype and device."""
    return full_like(a, 1, dtype, order, ctx, out)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None
) -> Any:
    """An array like another, whose elements are not to be relied on."""
    if shape is None:
        return zeros_like(prototype, dtype, order)
    return zeros(shape, prototype.dtype if dtype is None else dtype, order, prototype.ctx)


@function("_npi_arange")
def _arange(
    *,
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    ctx: str = "",
    dtype: DType = float32,
) -> Value:
    check(repeat == 1 and not infer_range, "repeat and infer_range belong to mx.nd.arange")
    start, stop = (0, start) if stop is None else (start, stop)
    count = (stop - start) / step if step else math.nan
    check(math.isfinite(count), f"steps of {step} do not lead from {start} to {stop}")
    return progression(max(math.ceil(count), 0), start, step, 1, dtype)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: Any = None, ctx: _Device = None
) -> Any:
    """The vector start, start + step, start + 2 * step, ..., which ends before `stop`.

    `arange(n)` counts from 0 to n - 1. Without a `dtype`, it is float32 even for integers.
    """
    if step == 0:
        raise ZeroDivisionError("arange: step must not be zero")
    given = {"start": start, "stop": stop, "step": step}
    numbers = {name: n.asscalar() if isinstance(n, NDArray) else n for name, n in given.items()}
    return _arange(**numbers, dtype=dtype, ctx=ctx)


@function("_npi_linspace")
def _linspace(
    *,
    start: float,
    stop: float,
    num: NonNegative,
    endpoint: bool = True,
    ctx: str = "",
    dtype: DType = float32,
) -> Value:
    values: Value = lookup("_linspace").declaration()(
        start=start, stop=stop, num=num, endpoint=endpoint, dtype=float64
    )
    return (values if is_float(dtype) else floor(values)).astype(dtype)


@function("_npi_logspace")
def _logspace(
    *,
    start: float,
    stop: float,
    num: NonNegative,
    endpoint: bool = True,
    base: float = 10.0,
    ctx: str = "",
    dtype: DType = float32,
) -> Value:
    spaced = lookup("_linspace").declaration()
    powers: Value = base ** spaced(
        start=start, stop=stop, num=num, endpoint=endpoint, dtype=float64
    )
    return powers.astype(dtype)


def _check_ends(start: Any, stop: Any, axis: int) -> None:
    if np.ndim(start) or np.ndim(stop) or axis not in (0, -1):
        raise UnsupportedArgumentError("start and stop must be numbers, and so axis must be 0")


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    ctx: _Device = None,
) -> Any:
    """A vector of evenly spaced values.

    Args:
        start, stop: The bounds, which are numbers.
        num: The number of values.
        endpoint: Whether `stop` is the last value, and not the one after the last.
        retstep: Whether to return the distance between the values too.
        dtype, ctx: As for `zeros`. An integer type rounds down.
        axis: Only 0.
    """
    _check_ends(start, stop, axis)
    start, stop = float(start), float(stop)
    values = _linspace(start=start, stop=stop, num=num, endpoint=endpoint, dtype=dtype, ctx=ctx)
    steps = num - bool(endpoint)
    return (values, (stop - start) / steps if steps > 0 else math.nan) if retstep else values


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    ctx: _Device = None,
) -> Any:
    """`base ** linspace(start, stop, num, endpoint)`: values in a constant ratio."""
    _check_ends(start, stop, axis)
    spacing = {"start": float(start), "stop": float(stop), "num": num, "endpoint": endpoint}
    return _logspace(**spacing, base=base, dtype=dtype, ctx=ctx)


@function("_npi_eye")
def eye(
    *,
    N: NonNegative,
    M: NonNegative | None = None,
    k: int = 0,
    dtype: DType = float32,
    ctx: str = "",
) -> Value:
    """A matrix with ones on a diagonal, and zeros elsewhere.

    N: The number of rows.
    M: The number of columns; N if None.
    k: How far above the main diagonal the ones lie.
    """
    return diagonal_mask(N, N if M is None else M, k).astype(dtype)


@function("_npi_identity")
def _identity(*, shape: Shape, ctx: str = "", dtype: DType = float32) -> Value:
    check(len(shape) == 2, f"{shape} is not the shape of a matrix")
    return diagonal_mask(shape[0], shape[1], 0).astype(dtype)


def identity(n: int, dtype: Any = None, ctx: _Device = None) -> Any:
    """The (n, n) matrix with ones on its diagonal, and zeros elsewhere."""
    if not isinstance(n, int | np.integer):
        raise ArgumentTypeError(f"identity: n must be an integer, not {type(n).__name__}")
    check_argument(n >= 0, f"identity: n must not be negative, but is {n}")
    return _identity(shape=(n, n), dtype=dtype, ctx=ctx)


@function("_npi_indices")
def indices(*, dimensions: tuple[NonNegative, ...], dtype: DType = int32, ctx: str = "") -> Value:
    """The coordinates of each place in a grid, along a new first axis.

    For `dimensions=(R, C)` the result has shape (2, R, C), with y[0, r, c] = r and y[1, r, c] = c.

    dimensions: The shape of the grid.
    """
    ndim = len(dimensions)
    grids = [movement.broadcast_to(iota(n, a, ndim), dimensions) for a, n in enumerate(dimensions)]
    return (movement.stack(grids) if grids else movement.zeros(Spec((0,), int64))).astype(dtype)


def genfromtxt(*args: Any, ctx: _Device = None, **options: Any) -> Any:
    """Read a table of text with NumPy's `genfromtxt`, and put the array on the device `ctx`."""
    return array(np.genfromtxt(*args, **options), ctx=ctx)
