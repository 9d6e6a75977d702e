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
    """A variable: an input or a parameter of a graph.

    Args:
        name: What `bind`, a Module and a checkpoint call it.
        attr: Further attributes, as strings.
        shape, dtype: What inference assumes unless it is told otherwise. A size of 0 is unknown.
        lr_mult, wd_mult: Factors for its learning rate and its weight decay.
        init: The Initializer that a Module fills it with.
        stype: Its storage type: "default", "row_sparse" or "csr".
        kwargs: Attributes of your own, with names like `__this__`.
    """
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
    """An array of zeros, by default in float32. A size of 0 is inferred from what reads it."""
    return operator_function("_zeros")(shape=shape, dtype=dtype or "float32", **options)


def ones(shape: int | Shape, dtype: Any = None, **options: Any) -> Symbol:
    """An array of ones, by default in float32. A size of 0 is inferred from what reads it."""
    return operator_function("_ones")(shape=shape, dtype=dtype or "float32", **options)


def full(shape: int | Shape, val: float, dtype: Any = None, **options: Any) -> Symbol:
    """An array filled with `val`, by default in float32. Its shape is read as in `zeros`."""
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
    """The vector `start`, `start + step`, ... short of `stop`, with each value `repeat` times.

    One number alone is the `stop` of a range from 0. With `infer_range` it is the `start`, and the
    length is inferred from what reads the result.
    """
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
    """`num` evenly spaced values from `start` to `stop`; without `endpoint`, short of `stop`."""
    return operator_function("_linspace")(
        start=start, stop=stop, num=num, endpoint=endpoint, name=name, dtype=dtype or "float32"
    )


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **options: Any) -> Symbol:
    """An N by M matrix, square if M is 0, with ones on its k-th diagonal."""
    return operator_function("_eye")(N=N, M=M, k=k, dtype=dtype or "float32", **options)


def boolean_mask(
    data: Symbol | None = None, index: Symbol | None = None, axis: int = 0, **options: Any
) -> Symbol:
    """The slices of `data` along `axis` for which the vector `index` is not zero.

    The result's shape depends on data, so a symbol that holds it runs node by node.
    """
    result: Symbol = make_function(BooleanMask, "boolean_mask")(data, index, axis, **options)
    return result


def _binary_function(name: str, formula: str) -> Callable[[Any, Any], Any]:
    """A function of `mx.sym` that takes symbols and numbers, for an entry of `ARITHMETIC`."""
    forward, reflected = arithmetic_method(name), arithmetic_method(name, reflected=True)

    def function(left: Any, right: Any) -> Any:
        if isinstance(left, Symbol):
            return forward(left, right)
        if isinstance(right, Symbol):
            return reflected(right, left)
        return on_numbers(name, left, right)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{formula} for each element, of symbols of one shape or of numbers."
    return function


maximum = _binary_function("maximum", "max(left, right)")
minimum = _binary_function("minimum", "min(left, right)")
hypot = _binary_function("hypot", "sqrt(left ** 2 + right ** 2)")
_power = _binary_function("power", "left ** right")


def power(base: Any, exp: Any) -> Any:
    """base ** exp for each element, of symbols of one shape or of numbers."""
    return _power(base, exp)
