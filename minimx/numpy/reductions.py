"""The functions that combine the elements along axes."""

import inspect
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType, bool_, float32, int64, is_float, promote, uint8, widened
from ..base.errors import ArgumentTypeError, check
from ..ir import Value
from ..ops.core.registry import lookup
from ..ops.library.tensor.binary import cast
from ..ops.library.tensor.shapes import axis_or_flat
from ..ops.primitives import pointwise as p, reduction
from ..ops.primitives.guard import Guard
from ..ops.primitives.movement import full, replaced
from ..ops.primitives.reduction import ArgReduce, normalize_axes, reduce
from . import elementwise
from .face import function
from .promotion import PROMOTES

__all__ = [
    "allclose", "alltrue", "amax", "amin", "argmax", "argmin", "array_equal", "array_equiv",
    "count_nonzero", "mean", "nanargmax", "nanargmin", "nanmax", "nanmin", "nanprod", "nansum",
    "prod", "product", "ptp", "sometrue",
]  # fmt: skip

_Extreme = Literal["max", "min"]
_ARGUMENTS = """

    An array of shape (2, 3, 4) with `axis=1` gives (2, 4), or (2, 1, 4) with `keepdims`. With
    `axis=None`, the result has no axes.

    axis: {axis}
    dtype: The type to compute in, and of the result.
    initial: A number that takes part like a further element. `mean` refuses it.
    """
_AXES = "The axis or axes to reduce; all if None."
_AXIS = "The axis to search along; the flattened array's if None."


def _register(
    names: str, lower: Callable[..., Value], meaning: str, axis: str = _AXES
) -> Callable[..., Any]:
    """Register a reduction. As in NumPy, its function takes `out` by position before `keepdims`."""
    operator, *aliases = names.split()
    lower.__name__ = name = operator.split("_", 2)[2]
    lower.__doc__ = meaning + _ARGUMENTS.format(axis=axis)
    by_name = function(operator, *aliases, **PROMOTES)(lower)
    parameters = list(lookup(operator).defaults)
    parameters.insert(parameters.index("keepdims"), "out")

    def reducing(a: Any, *args: Any, **kwargs: Any) -> Any:
        if args:
            count = len(args) + len(kwargs)
            kwargs.update(zip(parameters, args))
            if len(kwargs) != count:
                raise ArgumentTypeError(f"{name} takes each of {', '.join(parameters)} once")
        return by_name(a, **kwargs)

    known = inspect.signature(by_name).parameters
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    listed = [inspect.Parameter("a", kind), *(known[n].replace(kind=kind) for n in parameters)]
    vars(reducing)["__signature__"] = inspect.Signature(listed)
    reducing.__name__ = reducing.__qualname__ = name
    reducing.__doc__ = by_name.__doc__
    return reducing


def _without_nan(a: Value, neutral: float) -> Value:
    return p.where(p.isnan(a), neutral, a) if is_float(a.dtype) else a


def _total(kind: Literal["sum", "prod"], skips_nan: bool = False) -> Callable[..., Value]:
    def lower(
        a: Value,
        *,
        axis: Shape | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: float | None = None,
    ) -> Value:
        if dtype is None:
            dtype = a.dtype if is_float(a.dtype) or a.dtype.name == "uint64" else int64
        terms = _without_nan(a, kind == "prod") if skips_nan else a
        if is_float(dtype) != is_float(a.dtype) or dtype.itemsize > max(a.dtype.itemsize, 4):
            terms = terms.astype(dtype)
        total = reduce(kind, terms, axis, keepdims, dtype)
        return total if initial is None else total + initial if kind == "sum" else total * initial

    return lower


def _extreme(kind: _Extreme, skips_nan: bool = False) -> Callable[..., Value]:
    def lower(
        a: Value, *, axis: Shape | None = None, keepdims: bool = False, initial: float | None = None
    ) -> Value:
        if initial is not None and not a.size:
            return full(a.sum(axis, keepdims).spec, initial)
        terms = a.astype(uint8) if a.dtype == bool_ else a
        if skips_nan and is_float(a.dtype):
            found = reduce(kind, _without_nan(a, _WORST[kind]), axis, keepdims)
            found = p.where(_count(~p.isnan(a), axis, keepdims) > 0, found, math.nan)
        else:
            found = reduce(kind, terms, axis, keepdims)
        if initial is not None:
            found = (p.maximum if kind == "max" else p.minimum)(found, initial)
        return found.astype(a.dtype)

    return lower


_WORST = {"max": -math.inf, "min": math.inf}


def _count(a: Value, axis: Shape | None, keepdims: bool) -> Value:
    return reduce("sum", a if a.dtype == bool_ else p.not_equal(a, 0), axis, keepdims, int64)


def _mean(
    a: Value,
    *,
    axis: Shape | None = None,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> Value:
    check(initial is None, "a mean takes no initial value")
    if dtype is None:
        return reduction.mean(a, axis, keepdims, a.dtype if is_float(a.dtype) else float32)
    if not (is_float(a.dtype) or is_float(dtype)):  # as in NumPy, the sum has that type too
        count = math.prod(a.shape[n] for n in normalize_axes(axis, a.ndim))
        return p.divide(reduce("sum", a, axis, keepdims, dtype).astype(int64), count, dtype=dtype)
    wide = a.astype(widened(promote([a.dtype, dtype])))
    return cast(wide.mean(axis, keepdims), dtype=dtype)


def _any(a: Value, *, axis: Shape | None = None, keepdims: bool = False) -> Value:
    return _count(a, axis, keepdims) > 0


def _all(a: Value, *, axis: Shape | None = None, keepdims: bool = False) -> Value:
    return p.equal(_count(p.logical_not(a), axis, keepdims), 0)


def _position(kind: _Extreme, skips_nan: bool = False) -> Callable[..., Value]:
    def lower(a: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        axis = None if not a.ndim and axis in (0, -1) else axis
        data, along = axis_or_flat(a.astype(uint8) if a.dtype == bool_ else a, axis)
        if skips_nan and is_float(a.dtype):
            best = reduce(kind, _without_nan(data, _WORST[kind]), along, keepdims=True)
            is_best = p.equal(data, best, dtype=uint8)
            is_all_nan = p.equal(is_best.max(along, keepdims=True), 0)
            found = Guard("a slice holds only NaN")(ArgReduce("max", along)(is_best), is_all_nan)
        else:
            found = ArgReduce(kind, along)(data)
        if keepdims:
            return found.reshape((1,) * a.ndim) if axis is None else found
        return found.reshape(replaced(data.shape, along))

    return lower


sum_ = _register("_np_sum", _total("sum"), "The sum along axes; by default in int64 for integers.")
prod = product = _register("_np_prod _np_product", _total("prod"), "The product along axes.")
nansum = _register("_npi_nansum", _total("sum", True), "The sum, with NaN taken for 0.")
nanprod = _register("_npi_nanprod", _total("prod", True), "The product, with NaN taken for 1.")
mean = _register("_npi_mean", _mean, "The mean along axes; by default in float32 for integers.")
max_ = amax = _register("_np_max _np_amax", _extreme("max"), "The maximum, or NaN if there is one.")
min_ = amin = _register("_np_min _np_amin", _extreme("min"), "The minimum, or NaN if there is one.")
nanmax = _register("_npi_nanmax", _extreme("max", True), "The maximum of all but NaN.")
nanmin = _register("_npi_nanmin", _extreme("min", True), "The minimum of all but NaN.")
any_ = sometrue = _register("_np_any _np_sometrue", _any, "Whether any element is not zero.")
all_ = alltrue = _register("_np_all", _all, "Whether no element is zero.")
argmax = _register("_npi_argmax", _position("max"), "The int64 place of the first maximum.", _AXIS)
argmin = _register("_npi_argmin", _position("min"), "The int64 place of the first minimum.", _AXIS)
nanargmax = _register("_npi_nanargmax", _position("max", True), "`argmax` but for NaN.", _AXIS)
nanargmin = _register("_npi_nanargmin", _position("min", True), "`argmin` but for NaN.", _AXIS)


def count_nonzero(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The number of elements that are not zero. `axis` and `keepdims` are as for `sum`."""
    return sum_(elementwise.not_equal(a, 0), axis, keepdims=keepdims)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The maximum minus the minimum. The arguments are those of `max`."""
    ends = (extreme(a, axis, keepdims=keepdims) for extreme in (amax, amin))
    return elementwise.subtract(*ends, out)


def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether |a - b| <= atol + rtol * |b| for all elements, as a Python bool: see `isclose`."""
    return bool(all_(elementwise.isclose(a, b, rtol, atol, equal_nan)))


def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast together, and are then equal."""
    pairs = zip(np.shape(a1)[::-1], np.shape(a2)[::-1])
    fits = all(m == n or 1 in (m, n) for m, n in pairs)
    return fits and bool(all_(elementwise.equal(a1, a2)))


def array_equal(a1: Any, a2: Any) -> bool:
    """Whether two arrays have the same shape and elements."""
    return np.shape(a1) == np.shape(a2) and array_equiv(a1, a2)
