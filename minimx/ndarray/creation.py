"""Making arrays, and the functions of `mx.nd` that are not one operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backends import open_devices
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
    """A copy of an array or of nested lists. It is float32, unless the source is an NDArray.

    One of SciPy's sparse matrices becomes a `csr` array, and keeps its dtype too.
    """
    device = device_of(ctx)
    if hasattr(source_array, "tocsr"):
        return sparse_module("creation").array(source_array, ctx, dtype)  # type: ignore[no-any-return]
    if isinstance(source_array, NDArray):
        source = source_array.astype(source_array.dtype if dtype is None else dtype, copy=False)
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
    return modes.tracer.constant(new, source) if modes.tracer else new


def empty(
    shape: int | Shape, ctx: Context | None = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are whatever its memory held."""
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
    if stype not in (None, "default"):
        return sparse_module("creation").zeros(stype, shape, ctx, dtype, **options)  # type: ignore[no-any-return]
    return _call("_zeros", shape=shape, ctx=ctx, dtype=dtype, **options)


def ones(
    shape: int | Shape, ctx: Context | None = None, dtype: Any = None, **options: Any
) -> NDArray:
    return _call("_ones", shape=shape, ctx=ctx, dtype=dtype, **options)


def full(
    shape: int | Shape,
    val: float,
    ctx: Context | None = None,
    dtype: Any = None,
    out: NDArray | None = None,
) -> NDArray:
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
    """Evenly spaced values up to `stop`, each `repeat` times. With one number, that is `stop`."""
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
    """`num` evenly spaced values."""
    return _call(
        "_linspace", start=start, stop=stop, num=num, endpoint=endpoint, ctx=ctx, dtype=dtype
    )


def eye(
    N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: Any = None, **options: Any
) -> NDArray:
    """An N by M matrix, square if M is 0, with ones on its k-th diagonal."""
    return _call("_eye", N=N, M=M, k=k, ctx=ctx, dtype=dtype, **options)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join arrays along an axis, on the device of the first."""
    check_argument(len(arrays), "there are no arrays to concatenate")
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return _call("concat", *(part.as_in_context(arrays[0].context) for part in arrays), dim=axis)


def moveaxis(tensor: NDArray, source: int | Shape, destination: int | Shape) -> NDArray:
    """Move axes to new positions. The others keep their order."""
    order = order_after_moving(tensor.ndim, parse(Shape, source), parse(Shape, destination))
    return _call("transpose", tensor, axes=order)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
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


def binary_function(name: str) -> Callable[[Any, Any], Any]:
    forward, reflected = arithmetic_method(name), arithmetic_method(name, reflected=True)

    def function(lhs: Any, rhs: Any) -> Any:
        if getattr(lhs, "is_sparse", False) or getattr(rhs, "is_sparse", False):
            return sparse_module("arrays").arithmetic(name, lhs, rhs)
        if isinstance(lhs, NDArray):
            return forward(lhs, rhs)
        return reflected(rhs, lhs) if isinstance(rhs, NDArray) else on_numbers(name, lhs, rhs)

    function.__name__ = name
    function.__doc__ = f"`{name}` of arrays, which broadcast, or of an array and a number."
    return function


def waitall() -> None:
    """Wait until every device has done all that it was given."""
    for device in open_devices():
        device.synchronize()
