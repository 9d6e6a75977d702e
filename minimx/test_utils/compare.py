"""Comparing arrays, and expecting errors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ndarray import NDArray
from .tolerances import Tolerance, get_atol, get_etol, get_rtol, get_tols


def same(a: Any, b: Any) -> bool:
    """Whether two arrays have one shape and equal elements."""
    return np.array_equal(a, b)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays have one shape and the very same memory."""
    if (array1.spec, array1.device) != (array2.spec, array2.device):
        return False
    return array1.device.address(array1.buffer) == array2.device.address(array2.buffer)


def checkShapes(a: Any, b: Any) -> None:
    """Raise AssertionError unless two arrays have one shape."""
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def _on_host(a: Any, b: Any, use_broadcast: bool = True) -> Sequence[Any]:
    a, b = np.asarray(a), np.asarray(b)
    if not use_broadcast:
        checkShapes(a, b)
    return np.broadcast_arrays(a, b)


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `assert_almost_equal` holds. Here the default tolerances are always float64's."""
    got, want = _on_host(a, b, use_broadcast)
    return bool(np.allclose(got, want, get_rtol(rtol), get_atol(atol), equal_nan))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert that |a - b| <= atol + rtol * |b| for all elements, of NDArrays or NumPy's arrays.

    Args:
        rtol, atol: A number, or a dict by dtype. By default, those of the less precise dtype.
        names: What the report calls the two.
        equal_nan: Whether a NaN equals a NaN.
        use_broadcast: Whether their shapes may differ, if they broadcast.
        mismatches: Changes nothing. It sized MXNet's report, and this one is NumPy's.
    """
    got, want = _on_host(a, b, use_broadcast)
    rtol, atol = get_tols(a, b, rtol, atol)
    np.testing.assert_allclose(got, want, rtol, atol, equal_nan, " and ".join(names))


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """`assert_almost_equal`, at the places where neither array has a NaN."""
    got, want = _on_host(a, b)
    kept = ~(np.isnan(got) | np.isnan(want))
    assert_almost_equal(got[kept], want[kept], *get_tols(a, b, rtol, atol), names)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """`assert_almost_equal`, but the share `etol` of the elements may be out of tolerance."""
    got, want = _on_host(a, b)
    rtol, atol = get_tols(a, b, rtol, atol)
    wrong = np.count_nonzero(~np.isclose(got, want, rtol, atol, equal_nan))
    if wrong > get_etol(etol) * got.size:
        assert_almost_equal(got, want, rtol, atol, names, equal_nan)


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal`, with the defaults of NumPy's `assert_allclose`."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """Compare arrays, or nested tuples of them, wherever both sides have one."""
    if t1 is None or t2 is None:
        return
    if isinstance(t1, tuple | list):
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    else:
        assert_almost_equal(t1, t2, rtol, atol)


def assert_exception(
    f: Callable[..., Any], exception_type: type[Exception], *args: Any, **kwargs: Any
) -> None:
    """Assert that `f(*args, **kwargs)` raises an `exception_type`."""
    np.testing.assert_raises(exception_type, f, *args, **kwargs)


def np_reduce(dat: Any, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce along some axes, or all for None, with a function that takes one axis."""
    axes = range(dat.ndim) if axis is None else np.atleast_1d(axis).astype(int) % dat.ndim
    for each in sorted(axes, reverse=True):
        dat = numpy_reduce_func(dat, axis=each)
        if keepdims:
            dat = np.expand_dims(dat, each)
    return dat


def collapse_sum_like(a: Any, shape: Sequence[int]) -> Any:
    """Sum a NumPy array down to a shape that broadcasts to its own, as a gradient is."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])
    return np.sum(a, axes).reshape(shape)
