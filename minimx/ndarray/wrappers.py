"""Functions of `mx.nd` whose arguments or results are not quite those of their operators."""

from typing import Any

import numpy as np

from ..base.errors import check_argument
from .ndarray import NDArray, operator_function


def histogram(a: NDArray, bins: int | NDArray = 10, range: Any = None) -> Any:
    """How many elements lie in each bin, (bins,), and the edges of the bins, (bins + 1,).

    A bin includes its left edge, and the last one both. The counts are in int64.

    Args:
        a: The elements, in any shape.
        bins: The edges in ascending order, or the number of equal bins.
        range: The first and the last edge of equal bins. By default the bins span the elements,
            and then both results are in float32.
    """
    count = operator_function("_histogram")
    if isinstance(bins, NDArray):
        return count(a, bins)
    check_argument(isinstance(bins, int | np.integer), "bins must be an integer or an NDArray")
    if range is not None:
        return count(a, bin_cnt=bins, range=range)
    span = (a.min().asscalar(), a.max().asscalar()) if a.size else (0, 1)
    results = count(a.astype("float64"), bin_cnt=bins, range=span)
    return tuple(result.astype("float32") for result in results)


def allclose(a: NDArray, b: NDArray, *args: Any, **options: Any) -> Any:
    """1 if |a - b| <= atol + rtol * |b| for all elements, and otherwise 0: uint8 without axes.

    Args:
        a, b: Arrays of one shape.
        args, options: `rtol=1e-5`, `atol=1e-8`, and `equal_nan=True`, by which two NaNs are close.
    """
    return operator_function("_contrib_allclose")(a, b, *args, **options)._viewed_as(())
