"""Comparing arrays, and expecting errors."""

from collections.abc import Callable
from typing import Any

import numpy as np


def same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b)


def _tolerances(a: Any, rtol: float | None, atol: float | None) -> dict[str, Any]:
    usual = {"float16": (1e-2, 1e-1), "float32": (1e-4, 1e-3)}.get(
        np.asarray(a).dtype.name, (1e-5, 1e-20)
    )
    return {"rtol": usual[0] if rtol is None else rtol, "atol": usual[1] if atol is None else atol}


def almost_equal(
    a: Any, b: Any, rtol: float | None = None, atol: float | None = None, equal_nan: bool = False
) -> bool:
    return bool(
        np.allclose(np.asarray(a), np.asarray(b), equal_nan=equal_nan, **_tolerances(a, rtol, atol))
    )


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
) -> None:
    got, want = np.broadcast_arrays(np.asarray(a), np.asarray(b))
    options = {"equal_nan": equal_nan, "err_msg": " and ".join(names)}
    np.testing.assert_allclose(got, want, **{**_tolerances(a, rtol, atol), **options})


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_exception(
    f: Callable[..., Any], exception_type: type[Exception], *args: Any, **kwargs: Any
) -> None:
    np.testing.assert_raises(exception_type, f, *args, **kwargs)
