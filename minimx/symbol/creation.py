"""Making symbols, and the functions of `mx.sym` that are not one operator."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import attribute
from ..base.attributes import Shape
from ..base.dtypes import CODES, as_dtype
from ..base.errors import MXNetError, check_argument
from ..files.access import Path, read_text
from ..ndarray.ndarray import STYPES
from ..ops.core.namespaces import on_numbers
from .dynamic import BooleanMask
from .node import SymbolNode, is_dunder
from .symbol import Symbol, arithmetic_method, load_json, make_function, operator_function


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Shape | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """An input or a parameter. A 0 in its shape is unknown. Other keywords are `__named__`."""
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {type(name).__name__}")
    check_argument(
        stype is None or stype in STYPES, f"the storage type {stype!r} is none of {STYPES}"
    )
    for key in kwargs:
        check_argument(is_dunder(key), f"an attribute of your own must be __{key}__, not {key}")
    declared = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else CODES[as_dtype(dtype).name],
        "__init__": init,
        "__storage_type__": stype and STYPES.index(stype),
    }
    given = {key: value for key, value in (declared | kwargs).items() if value is not None}
    return Symbol(SymbolNode(name, attribute.current().get({**(attr or {}), **given})).outputs())


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """A symbol with the outputs of all these, in order. `create_fn` is its class."""
    parts = list(symbols)
    if not parts or not all(isinstance(part, Symbol) for part in parts):
        raise TypeError("Group takes a list of one or more symbols")
    return create_fn([port for part in parts for port in part._heads])


def load(fname: Path) -> Symbol:
    """The symbol in a JSON file from any version of MXNet."""
    text = read_text(fname)
    try:
        return load_json(text)
    except MXNetError as error:
        raise MXNetError(f"cannot load {os.fspath(fname)}: {error}") from None


def zeros(shape: int | Shape, dtype: Any = None, **options: Any) -> Symbol:
    return operator_function("_zeros")(shape=shape, dtype=dtype or "float32", **options)


def ones(shape: int | Shape, dtype: Any = None, **options: Any) -> Symbol:
    return operator_function("_ones")(shape=shape, dtype=dtype or "float32", **options)


def full(shape: int | Shape, val: float, dtype: Any = None, **options: Any) -> Symbol:
    return operator_function("_full")(shape=shape, value=val, dtype=dtype or "float32", **options)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """Evenly spaced values up to `stop`, each `repeat` times. With one number, that is `stop`."""
    return operator_function("_arange")(
        start=start, stop=stop, step=step, repeat=repeat, infer_range=infer_range, name=name,
        dtype=dtype or "float32",
    )  # fmt: skip


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """`num` evenly spaced values."""
    return operator_function("_linspace")(
        start=start, stop=stop, num=num, endpoint=endpoint, name=name, dtype=dtype or "float32"
    )


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **options: Any) -> Symbol:
    """An N by M matrix, square if M is 0, with ones on its k-th diagonal."""
    return operator_function("_eye")(N=N, M=M, k=k, dtype=dtype or "float32", **options)


def boolean_mask(
    data: Symbol | None = None, index: Symbol | None = None, axis: int = 0, **options: Any
) -> Symbol:
    """`mx.nd.contrib.boolean_mask`. A symbol that holds it runs node by node."""
    result: Symbol = make_function(BooleanMask, "boolean_mask")(data, index, axis, **options)
    return result


def binary_function(name: str) -> Callable[[Any, Any], Any]:
    forward, reflected = arithmetic_method(name), arithmetic_method(name, reflected=True)

    def function(left: Any, right: Any) -> Any:
        if isinstance(left, Symbol):
            return forward(left, right)
        return (
            reflected(right, left) if isinstance(right, Symbol) else on_numbers(name, left, right)
        )

    function.__name__ = name
    function.__doc__ = f"`{name}` of symbols of one shape, or of a symbol and a number."
    return function


def power(base: Any, exp: Any) -> Any:
    """`base ** exp` for each element: of symbols of one shape, or of a symbol and a number."""
    return binary_function("power")(base, exp)
