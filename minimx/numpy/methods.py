"""The methods that arrays and symbols share, which are the functions of `mx.np`."""

import importlib
from collections.abc import Callable
from typing import Any

from ..ops.library.tensor.binary import cast
from . import elementwise as e
from .creation import check_order
from .face import call, function

_FUNCTIONS = """
all any argmax argmin argsort broadcast_to cumsum diagonal dot expand_dims max mean
min nonzero prod ptp ravel repeat roll round searchsorted squeeze std sum swapaxes take tile trace
sort var
""".split()  # noqa: SIM905

_ARITHMETIC = {
    "add": e.add,
    "sub": e.subtract,
    "mul": e.multiply,
    "truediv": e.true_divide,
    "floordiv": e.floor_divide,
    "mod": e.mod,
    "pow": e.power,
    "and": e.bitwise_and,
    "or": e.bitwise_or,
    "xor": e.bitwise_xor,
}
_COMPARISONS = {
    "eq": e.equal,
    "ne": e.not_equal,
    "lt": e.less,
    "le": e.less_equal,
    "gt": e.greater,
    "ge": e.greater_equal,
}

function("_npi_cast", same_shape=True)(cast)


def _method(name: str) -> Callable[..., Any]:
    package = importlib.import_module(__package__)  # which is not complete yet

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(package, name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`mx.np.{name}`, with this as its first argument."
    return method


def _reflected(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: operation(other, self)


def _in_place(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: operation(self, other, self)


def packed(sizes: tuple[Any, ...]) -> Any:
    """A method takes sizes or axes one by one, or as one sequence."""
    return sizes[0] if len(sizes) == 1 else sizes


def _transpose(self: Any, *axes: Any) -> Any:
    """A copy whose i-th axis is this array's `axes[i]`; by default, with the axes reversed."""
    return call("_np_transpose", self, axes=packed(axes) if axes else None)


def _flatten(self: Any, order: str = "C") -> Any:
    """A copy with one axis."""
    check_order(order)
    return call("_np_reshape", self, newshape=-1)


def _clip(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """`mx.np.clip` of this array."""
    return e.clip(self, min, max, out)


def add_methods(cls: type, is_mutable: bool) -> None:
    methods: dict[str, Any] = {name: _method(name) for name in _FUNCTIONS}
    methods |= {"transpose": _transpose, "T": property(_transpose), "flatten": _flatten}
    methods |= {"clip": _clip, "__neg__": e.negative, "__pos__": e.positive}
    methods |= {"__abs__": e.absolute, "__invert__": e.invert, "__divmod__": e.divmod_}
    methods |= {f"__{name}__": comparison for name, comparison in _COMPARISONS.items()}
    for name, operation in (_ARITHMETIC | {"matmul": _method("matmul")}).items():
        methods |= {f"__{name}__": operation, f"__r{name}__": _reflected(operation)}
        if is_mutable:
            methods[f"__i{name}__"] = _in_place(operation)
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(cls, name, method)
