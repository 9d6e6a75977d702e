"""Moments, quantiles and counts."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from ..base.attributes import NonNegative, Shape
from ..base.dtypes import DType, float64, int64, is_float, widened
from ..base.errors import check, check_argument
from ..ir import Spec, Value
from ..ndarray import NDArray
from ..ops.core.namespaces import NUMBERS
from ..ops.core.registry import numbered, operator
from ..ops.library.tensor.unary import as_float
from ..ops.primitives import pointwise as p
from ..ops.primitives.gather import scatter_add, take_along
from ..ops.primitives.guard import Guard
from ..ops.primitives.linalg import product
from ..ops.primitives.movement import broadcast_to, concatenate, full, replaced
from ..ops.primitives.reduction import normalize_axes
from ..ops.primitives.sort import argsort
from .dynamic import Dynamic, call_dynamic
from .face import Array, call, function
from .operands import operand
from .promotion import converted, fractional, mixed

__all__ = [
    "average", "bincount", "corrcoef", "cov", "histogram", "median", "nanmedian", "nanpercentile",
    "nanquantile", "percentile", "quantile", "std", "var",
]  # fmt: skip

Interpolation = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _moment_dtype(dtype: DType | None, given: DType) -> DType:
    return fractional(given) if dtype is None else dtype


def _register_moment(name: str, is_root: bool) -> None:
    @function(name, output_dtypes=lambda op, a: [_moment_dtype(op.dtype, a)])
    def moment(
        a: Value,
        *,
        axis: Shape | None = None,
        dtype: DType | None = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Value:
        """The variance, or its root."""
        dtype, axes = _moment_dtype(dtype, a.dtype), normalize_axes(axis, a.ndim)
        x = a.astype(float64) if dtype == float64 else as_float(a)
        count = max(math.prod(a.shape[it] for it in axes) - ddof, 0)
        variance = p.square(x - x.mean(axes, keepdims=True)).sum(axes, keepdims) / count
        return (p.sqrt(variance) if is_root else variance).astype(dtype)


_register_moment("_npi_var", is_root=False)
_register_moment("_npi_std", is_root=True)


def var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Array:
    """The variance along axes: sum((a - mean) ** 2) / (n - ddof), for n elements.

    Args:
        axis, keepdims, out: As for `sum`.
        dtype: The type of the result; by default that of `a`, or float32 for integers.
        ddof: 0 gives the variance of the population, and 1 the unbiased estimate from a sample.
    """
    return call("_npi_var", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def std(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation: the root of `var`, whose arguments it takes."""
    return call("_npi_std", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


@mixed(
    "_npi_average",
    fractional,
    input_names=lambda op: ("a", "weights")[: 1 + op.weighted],
    output_names=lambda op: numbered(2) if op.returned else ("output",),
)
def _average(
    a: Value,
    weights: Value | None = None,
    *,
    axis: Shape | None = None,
    returned: bool = False,
    weighted: bool = True,
) -> Sequence[Value]:
    """The weighted mean, and the sum of the weights."""
    axes, x = normalize_axes(axis, a.ndim), as_float(a)
    if weights is None:
        dtype, mean = fractional(a.dtype), x.mean(axes)
        total = full(mean.spec, math.prod(a.shape[it] for it in axes))
    else:
        dtype = fractional(a.dtype, weights.dtype)
        if weights.shape != a.shape:
            fits = axis is not None and len(axes) == 1 and weights.shape == (a.shape[axes[0]],)
            check(fits, f"weights of shape {weights.shape} do not fit axis {axis} of {a.shape}")
            weights = weights.reshape(replaced((1,) * a.ndim, axes[0], weights.size))
        total = as_float(weights).sum(axes)
        mean = (x * as_float(weights)).sum(axes) / total
    results = mean, broadcast_to(total, mean.shape)
    return [result.astype(dtype) for result in results[: 1 + returned]]


def average(
    a: Array, axis: Any = None, weights: Any = None, returned: bool = False, out: Array = None
) -> Any:
    """The weighted mean along axes: sum(a * weights) / sum(weights).

    Args:
        axis: The axis or axes to reduce; all if None.
        weights: An array in the shape of `a`, or a vector as long as the one axis. All ones if
            None.
        returned: Whether to return sum(weights) too, in the shape of the mean.
    """
    inputs = [a] if weights is None else [a, operand(weights, a)]
    weighted = weights is not None
    return call("_npi_average", *inputs, axis=axis, returned=returned, weighted=weighted, out=out)


def _between(rows: Value, places: Value, interpolation: Interpolation) -> Value:
    """The elements of sorted rows at fractional places."""
    below, above = p.floor(places), p.ceil(places)
    share = places - below
    low, high = (take_along(rows, ends, -1) for ends in (below, above))
    if interpolation in ("lower", "higher"):
        return low if interpolation == "lower" else high
    if interpolation == "nearest":  # a tie goes to the even place
        return p.where(share + below % 2 / 4 * p.equal(share, 0.5) > 0.5, high, low)
    share = share if interpolation == "linear" else p.ceil(share) / 2
    return p.where(p.equal(low, high), low, low * (1 - share) + high * share)


def _quantile_dtype(a: DType, *q: DType) -> DType:
    return widened(fractional(a))


def _register_quantile(name: str, whole: int, skips_nan: bool) -> None:
    @mixed(name, _quantile_dtype, input_names=lambda op: ("a", "q")[: 1 + (op.q_scalar is None)])
    def quantile(
        a: Value,
        q: Value | None = None,
        *,
        axis: Shape | None = None,
        interpolation: Interpolation = "linear",
        keepdims: bool = False,
        q_scalar: float | None = None,
    ) -> Value:
        """The values below which some shares of the elements lie."""
        q = full(Spec((), float64), q_scalar or 0) if q is None else q.astype(float64)
        q = Guard(f"q must be from 0 to {whole}")(q, ~((q >= 0) & (q <= whole)))
        axes = normalize_axes(axis, a.ndim)
        others = [it for it in range(a.ndim) if it not in axes]
        length = math.prod(a.shape[it] for it in axes)
        check(length, f"an empty axis of {a.shape} has no quantiles")
        rows = a.transpose([*others, *axes]).reshape((a.size // length, length))
        rows = as_float(take_along(rows, argsort(rows), 1))
        count = (~p.isnan(rows)).astype(float64).sum(1, keepdims=True)
        places = q.reshape((1, q.size)) / whole * p.maximum(count - 1, 0)
        result = _between(rows, places, interpolation)
        if not skips_nan:
            result = p.where(count < length, math.nan, result)
        shape = [1 if it in axes else n for it, n in enumerate(a.shape) if keepdims or it in others]
        return result.transpose((1, 0)).reshape((*q.shape, *shape)).astype(_quantile_dtype(a.dtype))


def _quantile_function(name: str, whole: int, skips_nan: bool = False) -> Any:
    def quantile(
        a: Array,
        q: Any,
        axis: Any = None,
        out: Array = None,
        overwrite_input: bool | None = None,
        interpolation: Interpolation = "linear",
        keepdims: bool = False,
        method: Interpolation | None = None,  # NumPy's later name for it
    ) -> Array:
        inputs, number = ([a], q) if isinstance(q, NUMBERS) else ([a, operand(q, a)], None)
        options = {"axis": axis, "interpolation": method or interpolation, "keepdims": keepdims}
        return call(f"_npi_{name}", *inputs, q_scalar=number, out=out, **options)

    _register_quantile(f"_npi_{name}", whole, skips_nan)
    quantile.__name__ = quantile.__qualname__ = name
    nan = "NaN is left out" if skips_nan else "One NaN gives NaN"
    quantile.__doc__ = f"""The values below which a share `q` of the elements lie.

    Of n sorted elements, q = 0 gives the first and q = {whole} the last. {nan}.

    Args:
        q: A number from 0 to {whole}, or an array of them, whose axes come first in the result.
        axis, keepdims, out: As for `sum`.
        overwrite_input: Changes nothing: the input is never written.
        interpolation, method: What a position between two elements gives: "linear", "lower",
            "higher", "midpoint" or "nearest". These are two names for one argument.
    """
    return quantile


quantile = _quantile_function("quantile", 1)
percentile = _quantile_function("percentile", 100)
nanquantile = _quantile_function("nanquantile", 1, skips_nan=True)
nanpercentile = _quantile_function("nanpercentile", 100, skips_nan=True)


def median(
    a: Array,
    axis: Any = None,
    out: Array = None,
    overwrite_input: bool | None = None,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the two in the middle: `quantile` with q = 0.5."""
    return percentile(a, 50, axis, out, keepdims=keepdims)


def nanmedian(
    a: Array,
    axis: Any = None,
    out: Array = None,
    overwrite_input: bool | None = None,
    keepdims: bool = False,
) -> Array:
    """The median of the elements that are not NaN."""
    return nanpercentile(a, 50, axis, out, keepdims=keepdims)


@mixed("_npi_cov", fractional, counts_inputs=True)
def _cov(*data: Value, rowvar: bool, ddof: int, normalized: bool) -> Value:
    """The covariances, or the correlations, of the variables of all inputs."""
    check(all(x.ndim in (1, 2) for x in data), "the observations must be vectors or matrices")
    parts = converted(fractional, *data)
    rows = [x[None] if x.ndim == 1 else x if rowvar else x.transpose((1, 0)) for x in parts]
    x = as_float(concatenate(rows, 0))
    x = x - x.mean(1, keepdims=True)
    if normalized:
        x = x / p.sqrt(p.square(x).sum(1, keepdims=True))
    sums = product(x, x, transpose_b=True)
    result = p.clip(sums, -1, 1) if normalized else sums / max(x.shape[1] - ddof, 0)
    return (result[0, 0] if result.size == 1 else result).astype(parts[0].dtype)


def cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    """The covariance matrix, (V, V), of V variables with N observations each.

        c[i, j] = sum((x[i] - mean(x[i])) * (x[j] - mean(x[j]))) / (N - ddof)

    Args:
        m: The variables as rows, (V, N), or one as a vector.
        y: Further variables, after those of `m`.
        rowvar: If False, the variables are the columns.
        bias, ddof: If `ddof` is None, it is 1, or with `bias` 0.
    """
    ddof = int(not bias) if ddof is None else ddof
    return _cov(m, *([] if y is None else [y]), rowvar=rowvar, ddof=ddof, normalized=False)


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    """Pearson's correlations, c[i, j] / sqrt(c[i, i] * c[j, j]) for c = cov(x, y, rowvar)."""
    return _cov(x, *([] if y is None else [y]), rowvar=rowvar, ddof=0, normalized=True)


def histogram(
    a: Array,
    bins: Any = 10,
    range: Sequence[float] | None = None,
    normed: None = None,
    weights: None = None,
    density: bool | None = None,
) -> tuple[Array, Array]:
    """How many elements lie in each bin, (bins,), and the edges of the bins, (bins + 1,).

    A bin includes its left edge, and the last one both.

    Args:
        bins: The edges in ascending order, or the number of equal bins.
        range: The first and the last edge of equal bins; by default, the extreme elements.
        normed, weights: Must be None.
        density: Whether each count is divided by its bin's width and by the sum of the counts.
    """
    check_argument(normed is None and weights is None, "histogram takes neither normed nor weights")
    check_argument(not isinstance(bins, str), f"bins must be a number or the edges, not {bins!r}")
    is_array = isinstance(a, NDArray)
    if is_array and not is_float(a.spec.dtype):
        a = a.astype(float64)  # the edges have its type
    if isinstance(bins, NUMBERS):
        if range is None:
            check_argument(is_array, "the histogram of a symbol needs a range")
            range = (float(a.min()), float(a.max())) if a.size else (0, 1)
        counts, edges = call("_histogram", a, bin_cnt=bins, range=range)
    else:
        counts, edges = call("_histogram", a, operand(bins, a))
    return counts / (edges[1:] - edges[:-1]) / counts.sum() if density else counts, edges


@mixed("_npi_count_below", lambda x, weights=int64: weights, counts_inputs=True)
def _count_below(*data: Value, length: int) -> Value:
    """How often each integer below a length occurs, or the sum of its weights."""
    x, weights = data if len(data) == 2 else (data[0], full(Spec(data[0].shape, int64), 1))
    return scatter_add(weights, x, length)


@operator("_npi_bincount")
class Bincount(Dynamic):
    """How often each integer occurs, or the sum of its weights."""

    minlength: NonNegative = 0
    has_weights: bool = False

    any_dtype = ("data",)

    def input_names(self) -> tuple[str, ...]:
        return ("data", "weights")[: 1 + self.has_weights]

    def output_dtypes(self, shared: DType) -> list[DType]:
        return [shared if self.has_weights else int64]

    def compute(self, *inputs: Array) -> list[Array]:
        x = inputs[0].asnumpy()
        check(
            x.ndim == 1 and not is_float(x.dtype),
            f"it counts a vector of integers, not {inputs[0].spec}",
        )
        check(inputs[-1].shape == x.shape, f"the weights {inputs[-1].shape} do not fit {x.shape}")
        check_argument(x.min(initial=0) >= 0, "it counts no negative numbers")
        length = max(int(x.max()) + 1 if x.size else 0, self.minlength)
        return [_count_below(*inputs, length=length)]


def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    """How often each integer from 0 to the largest occurs in a vector.

    With `weights`, y[k] = sum(weights[x == k]). The result has at least `minlength` elements.
    """
    inputs = [x] if weights is None else [x, operand(weights, x)]
    return call_dynamic(Bincount, *inputs, minlength=minlength, has_weights=weights is not None)[0]
