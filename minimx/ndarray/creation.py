"""Making arrays, and the functions of `mx.nd` that are not one operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backends import backlog, open_devices
from ..base.attributes import Shape, parse
from ..base.dtypes import as_dtype, float32
from ..base.errors import MXNetError, check, check_argument
from ..base.modes import modes
from ..context import Context, device_of
from ..ir import Spec
from ..ops.core.by_name import MOST_AXES
from ..ops.core.namespaces import on_numbers
from ..ops.primitives.movement import order_after_moving
from .ndarray import NDArray, arithmetic_method, operator_function, sparse_module


def _call(name: str, /, *inputs: NDArray, **attributes: Any) -> NDArray:
    result: NDArray = operator_function(name)(*inputs, **attributes)
    return result


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A new array with the elements of another, or of nested lists.

    Args:
        source_array: An NDArray, an array of NumPy, nested lists or a number. One of SciPy's sparse
            matrices becomes a `csr` array.
        ctx: The device; by default, the current context.
        dtype: The type of the elements. An NDArray or a sparse matrix keeps its own by default.
            All else becomes float32, even NumPy's integers and float64.
    """
    device = device_of(ctx)
    if hasattr(source_array, "tocsr"):
        return sparse_module("creation").array(source_array, ctx, dtype)  # type: ignore[no-any-return]
    if isinstance(source_array, NDArray):
        source = source_array.as_nd_ndarray()
        source = source.astype(source.dtype if dtype is None else dtype, copy=False)
        return source.copyto(Context(device.name, device.index))
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(source_array)
            check(values.dtype.kind in "biufVOU", f"its elements are {values.dtype}")
            values = values.astype(float32 if dtype is None else as_dtype(dtype), copy=False)
    except (ValueError, TypeError, MXNetError) as error:
        raise MXNetError(
            f"cannot make an array of this {type(source_array).__name__}: {error}"
        ) from None
    check(values.ndim <= MOST_AXES, f"an array has at most {MOST_AXES} axes, not {values.ndim}")
    return _made(NDArray.own(device.copy(values), device), source_array)


def _made(new: NDArray, source: object = None) -> NDArray:
    """Under `mx.compile`, an array that no operator made is a constant of the graph."""
    return modes.tracer.constant(new, source) if modes.tracer else new


def empty(
    shape: int | Shape, ctx: Context | None = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are whatever its memory held. The arguments are those of `zeros`."""
    if stype not in (None, "default"):
        return zeros(shape, ctx, dtype, stype)
    spec = Spec(parse(Shape, shape), float32 if dtype is None else as_dtype(dtype))
    check(min(spec.shape, default=0) >= 0, f"{spec.shape} has a negative size")
    check(spec.ndim <= MOST_AXES, f"an array has at most {MOST_AXES} axes, not {spec.ndim}")
    return _made(NDArray.allocate(spec, device_of(ctx)))


def zeros(
    shape: int | Shape,
    ctx: Context | None = None,
    dtype: Any = None,
    stype: str | None = None,
    **options: Any,
) -> NDArray:
    """An array of zeros.

    Args:
        shape: The size of each axis, or one size for a vector.
        ctx: The device; by default, the current context.
        dtype: The type of the elements; by default, float32.
        stype: The storage type: "default", "row_sparse" or "csr".
        options: `out`, an array to fill in the place of a new one.
    """
    if stype not in (None, "default"):
        return sparse_module("creation").zeros(stype, shape, ctx, dtype, **options)  # type: ignore[no-any-return]
    return _call("_zeros", shape=shape, ctx=ctx, dtype=dtype, **options)


def ones(
    shape: int | Shape, ctx: Context | None = None, dtype: Any = None, **options: Any
) -> NDArray:
    """An array of ones. The arguments are those of `zeros`."""
    return _call("_ones", shape=shape, ctx=ctx, dtype=dtype, **options)


def full(
    shape: int | Shape,
    val: float,
    ctx: Context | None = None,
    dtype: Any = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array with `val` in each element. The other arguments are those of `zeros`."""
    dtype = out.dtype if dtype is None and out is not None else dtype
    return _call("_full", shape=shape, value=val, ctx=ctx, dtype=dtype, out=out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: Any = None,
) -> NDArray:
    """The vector start, start + step, start + 2 * step, ..., which ends before `stop`.

    Args:
        start, stop: The bounds. `arange(n)` counts from 0 to n - 1.
        step: The distance between values; it may be negative.
        repeat: How many times in a row each value appears.
        infer_range: Must not be set; it is for symbols.
        ctx, dtype: The device and the type: by default, the current context and float32.
    """
    check(not infer_range, "infer_range applies to symbols only")
    return _call("_arange", start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=dtype)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: Any = None,
) -> NDArray:
    """A vector of evenly spaced values.

    Args:
        start, stop: The bounds.
        num: The number of values.
        endpoint: Whether `stop` is the last value, and not the one after the last.
        ctx, dtype: The device and the type: by default, the current context and float32.
    """
    return _call(
        "_linspace", start=start, stop=stop, num=num, endpoint=endpoint, ctx=ctx, dtype=dtype
    )


def eye(
    N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: Any = None, **options: Any
) -> NDArray:
    """A matrix with ones on a diagonal, and zeros elsewhere.

    Args:
        N, M: The numbers of rows and columns. It is square if M is 0.
        k: How far above the main diagonal the ones lie; below, if negative.
        ctx, dtype, options: As for `zeros`.
    """
    return _call("_eye", N=N, M=M, k=k, ctx=ctx, dtype=dtype, **options)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join arrays along an existing axis, on the device of the first.

    Args:
        arrays: A list of arrays, whose shapes differ only along `axis`.
        axis: The axis along which their sizes add up.
        always_copy: If False, a lone array is returned itself.
    """
    check_argument(len(arrays), "there are no arrays to concatenate")
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return _call("concat", *(part.as_in_context(arrays[0].context) for part in arrays), dim=axis)


def moveaxis(tensor: NDArray, source: int | Shape, destination: int | Shape) -> NDArray:
    """A copy with the axes `source` at the positions `destination`. The rest keep their order."""
    order = order_after_moving(tensor.ndim, parse(Shape, source), parse(Shape, destination))
    return _call("transpose", tensor, axes=order)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill `out`, (N, C), with zeros but for out[i, indices[i]] = 1, and return it."""
    return _call("one_hot", indices, depth=out.shape[1], dtype=out.dtype, out=out)


def isnan(data: NDArray) -> NDArray:
    """One for each NaN and zero elsewhere, in the dtype of the data."""
    return _call("_not_equal", data, data)


def isfinite(data: NDArray) -> NDArray:
    """Zero for each NaN or infinity and one elsewhere, in the dtype of the data."""
    return _call("logical_not", isnan(data - data))  # infinity minus itself is NaN


def isinf(data: NDArray) -> NDArray:
    """One for each infinity of either sign and zero elsewhere, in the dtype of the data."""
    return isnan(data - data) - isnan(data)


_FORMULAS = {
    "add": "lhs + rhs",
    "subtract": "lhs - rhs",
    "multiply": "lhs * rhs",
    "divide": "lhs / rhs, rounded toward zero for arrays of integers",
    "modulo": "The remainder of lhs / rhs, with the sign of rhs",
    "power": "lhs to the power of rhs",
    "maximum": "The larger of lhs and rhs, element by element",
    "minimum": "The smaller of lhs and rhs, element by element",
    "equal": "1 where lhs == rhs, and 0 elsewhere",
    "not_equal": "1 where lhs != rhs, and 0 elsewhere",
    "greater": "1 where lhs > rhs, and 0 elsewhere",
    "greater_equal": "1 where lhs >= rhs, and 0 elsewhere",
    "lesser": "1 where lhs < rhs, and 0 elsewhere",
    "lesser_equal": "1 where lhs <= rhs, and 0 elsewhere",
    "logical_and": "1 where neither lhs nor rhs is zero, and 0 elsewhere",
    "logical_or": "1 where lhs or rhs is not zero, and 0 elsewhere",
    "logical_xor": "1 where just one of lhs and rhs is zero, and 0 elsewhere",
}


def binary_function(name: str) -> Callable[[Any, Any], Any]:
    """A function such as `mx.nd.add`, either of whose operands may be a number."""
    forward, reflected = arithmetic_method(name), arithmetic_method(name, reflected=True)

    def function(lhs: Any, rhs: Any) -> Any:
        if getattr(lhs, "is_sparse", False) or getattr(rhs, "is_sparse", False):
            return sparse_module("arrays").arithmetic(name, lhs, rhs)
        if isinstance(lhs, NDArray):
            return forward(lhs, rhs)
        return reflected(rhs, lhs) if isinstance(rhs, NDArray) else on_numbers(name, lhs, rhs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{_FORMULAS[name]}.\n\nThe operands are numbers, or arrays that broadcast."
    return function


def waitall() -> None:
    """Wait until every device has done all that it was given."""
    backlog.finish()
    for device in open_devices():
        device.synchronize()
