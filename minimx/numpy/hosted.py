"""The rarer functions, which NumPy itself computes on the host. They have no gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.errors import check_argument
from ..base.modes import modes
from ..base.nesting import leaves
from ..ndarray import NDArray
from ..symbol import Symbol
from .protocols import call_numpy

_SUMMARIES = {
    "apply_along_axis": "A function of each vector along an axis",
    "apply_over_axes": "A reduction along each of several axes in turn",
    "correlate": "c[k] = sum(a[n + k] * v[n]) over n, for two vectors",
    "frexp": "The mantissa m and the exponent e of each x = m * 2 ** e",
    "histogram2d": "How many points (x, y) lie in each bin, and the edges along both axes",
    "histogram_bin_edges": "The edges that `histogram` would use",
    "histogramdd": "How many rows of (points, axes) lie in each bin, and the edges",
    "i0": "The modified Bessel function of the first kind and order 0, for each element",
    "min_scalar_type": "The smallest dtype that holds a number",
    "nancumprod": "`cumprod`, with 1 for each NaN",
    "nancumsum": "`cumsum`, with 0 for each NaN",
    "packbits": "Eight truth values in each uint8",
    "piecewise": "Each element through the function whose condition it meets",
    "poly": "The coefficients of the polynomial with these roots",
    "polyadd": "The coefficients of the sum of two polynomials",
    "polydiv": "The coefficients of the quotient and the remainder of two polynomials",
    "polyfit": "The coefficients of the polynomial of a degree that fits (x, y) by least squares",
    "polyint": "The coefficients of a polynomial's antiderivative",
    "polymul": "The coefficients of the product of two polynomials",
    "polysub": "The coefficients of the difference of two polynomials",
    "real": "The real part, which is all of each element",
    "roots": "The zeros of a polynomial; complex ones stay in an array of NumPy",
    "spacing": "The distance from each element to the next number of its type",
    "unpackbits": "The eight bits of each uint8",
    "unwrap": "Angles with multiples of a period added, so that neighbours are closest",
    "vander": "The matrix of (len(x), N) whose columns are the powers of x",
}

__all__ = list(_SUMMARIES)


def _hosted(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        given, out = leaves([args, [*kwargs.values()]]), kwargs.get("out")
        check_argument(not any(isinstance(x, Symbol) for x in given), f"{name} takes no symbols")
        arrays = [x for x in given if isinstance(x, NDArray)]
        is_tracked = modes.recording and any(x.origin is not None for x in arrays)
        check_argument(not is_tracked, f"{name} has no gradient: detach its inputs")
        check_argument(not isinstance(out, NDArray), f"{name} takes no `out` of mx.np")
        ctx = arrays[0].context if arrays else None
        return call_numpy(getattr(np, name), ctx, args, kwargs, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"{_SUMMARIES[name]}.\n\n"
        f"It is `numpy.{name}`, with those arguments, on the host and without a gradient."
    )
    return function


globals().update({name: _hosted(name) for name in _SUMMARIES})
