"""What `mx.nd` and `mx.sym` share: functions and methods generated from the registry."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import ArgumentTypeError, MXNetError, check, suggestion
from ...base.unsupported import missing
from .by_name import naming_errors
from .docs import docstring, signature
from .registry import NamedOperator, declared_inputs, find, registered

NUMBERS = (float, int, np.generic)
_NUMPY_FACES = {"np": "numpy", "npx": "numpy_extension"}  # `F.np` and `F.npx`

# The parameters by which an operator on dense arrays gives a sparse result or gradient.
SPARSE_SWITCHES = ("stype", "forward_stype", "sparse_grad")


def split_arguments(
    cls: type[NamedOperator], args: Sequence[Any], kwargs: Mapping[str, Any], array_type: type
) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """A call's inputs by position, its inputs by name, and its attributes.

    Inputs come first, and then the parameters in their order. An input that is None is absent.
    """
    declared = declared_inputs(cls)
    names = [item.name for item in declared if item.kind is not item.VAR_POSITIONAL]
    most = len(names) if len(names) == len(declared) else len(args)
    count = 0
    while count < min(most, len(args)) and isinstance(args[count], array_type | None):
        count += 1
    with naming_errors(cls):
        required = sum(item.default is item.empty for item in declared)
        if count < min(required, len(args)) or len(args) - count > len(cls.defaults):
            raise _not_an_input(args[count], array_type)
        attributes = dict(zip(cls.defaults, args[count:]))
        named = {}
        for name, value in kwargs.items():
            check(name not in attributes and name not in names[:count], f"{name} is given twice")
            if isinstance(value, array_type) and name not in cls.defaults:
                named[name] = value
            elif name not in names:
                attributes[name] = value
            elif value is not None:
                raise _not_an_input(value, array_type)
    given = list(args[:count])
    if any(item is None for item in given):
        named |= {name: item for name, item in zip(names, given) if item is not None}
        given = []
    return given, named, attributes


def _not_an_input(value: object, array_type: type) -> MXNetError:
    wanted = getattr(array_type, "__name__", "an array")  # or one of a union of types
    return ArgumentTypeError(f"an input must be {wanted}, not {type(value).__name__}")


def refuse_numpy(name: str, operands: Iterable[Any]) -> None:
    if any(getattr(operand, "is_numpy", False) for operand in operands):
        raise ArgumentTypeError(
            f"{name} belongs to mx.nd and mx.sym, but is given an array of mx.np: convert it with "
            "as_nd_ndarray(), and the result with as_np_ndarray()"
        )


class Namespace:
    """Gives a module a function for each operator, made when it is first asked for.

    The module's `__all__` is those functions, and the names in `own`. Those in `lazy` are
    submodules, which are imported when they are first asked for.
    """

    def __init__(
        self,
        members: dict[str, Any],
        make: Callable[[type[NamedOperator], str], Callable[..., Any]],
        array_type: str,
        prefix: str = "",
        own: Sequence[str] = (),
        lazy: Sequence[str] = (),
    ) -> None:
        self._members, self._make, self._array_type = members, make, array_type
        self._prefix, self._own, self._lazy = prefix, own, lazy
        members.update(__getattr__=self.get, __dir__=lambda: sorted({*members, *self.names()}))

    def names(self) -> list[str]:
        inside = (n.removeprefix(self._prefix) for n in registered() if n.startswith(self._prefix))
        return [name for name in inside if not name.startswith("_")]

    def _find(self, name: str) -> type[NamedOperator] | None:
        return find(self._prefix + name)

    def get(self, name: str) -> Any:
        if name == "__all__":
            return sorted({*self._own, *self.names()})
        if name in _NUMPY_FACES and self._members["__name__"].count(".") == 1:
            face = importlib.import_module("minimx.numpy.face")  # which waits until it is needed
            self._members[name] = face.namespace(_NUMPY_FACES[name], self._array_type == "Symbol")
            return self._members[name]
        if name in self._lazy:
            return importlib.import_module(f"{self._members['__name__']}.{name}")
        cls = None if name.startswith("__") else self._find(name)
        if cls is None:
            hint = suggestion(name, [*self._own, *self.names()]) if name[:2] != "__" else ""
            raise missing(self._members["__name__"], name, hint, self._prefix + name)
        function = self._make(cls, name)
        function.__name__ = function.__qualname__ = name
        function.__module__ = self._members["__name__"]
        function.__doc__ = docstring(cls, self._array_type)
        vars(function)["__signature__"] = signature(cls, self._array_type)
        # A user's operator may be defined again, so only our own functions are kept.
        if cls.__module__.startswith("minimx."):
            self._members[name] = function
        return function


# The operators that MXNet also lists under `sparse`. Any operator takes sparse arrays.
_SPARSE_NAMES = """
ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput
MAERegressionOutput abs adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add
broadcast_div broadcast_minus broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip
concat cos cosh degrees dot elemwise_add elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor
ftrl_update gamma gammaln log log10 log1p log2 make_loss mean negative norm radians relu rint round
rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square stop_gradient sum tan tanh
trunc where zeros_like
""".split()  # noqa: SIM905


class SparseNamespace(Namespace):
    """`mx.nd.sparse` or `mx.sym.sparse`: the "_sparse_" operators, and those of _SPARSE_NAMES."""

    def names(self) -> list[str]:
        return [*super().names(), *_SPARSE_NAMES]

    def _find(self, name: str) -> type[NamedOperator] | None:
        return find(name) if name in _SPARSE_NAMES else super()._find(name)


class Forms(NamedTuple):
    """The operators behind one arithmetic function. A symbol's automatic name follows them."""

    broadcast: str
    alike: str  # for operands of one shape
    scalar: str  # for an array and a number
    reflected: str  # for a number and an array


def _forms(broadcast: str, alike: str, reflected: str = "") -> Forms:
    scalar = f"{alike}Scalar" if alike[1].isupper() else f"{alike}_scalar"
    return Forms(f"broadcast_{broadcast}", alike, scalar, reflected or scalar)


ARITHMETIC = {
    "add": _forms("add", "_Plus"),
    "subtract": _forms("sub", "_Minus", "_RMinusScalar"),
    "multiply": _forms("mul", "_Mul"),
    "divide": _forms("div", "_Div", "_RDivScalar"),
    "modulo": _forms("mod", "_Mod", "_RModScalar"),
    "power": _forms("power", "_Power", "_RPowerScalar"),
    "maximum": _forms("maximum", "_Maximum"),
    "minimum": _forms("minimum", "_Minimum"),
    "hypot": _forms("hypot", "_Hypot"),
    "equal": _forms("equal", "_equal"),
    "not_equal": _forms("not_equal", "_not_equal"),
    "greater": _forms("greater", "_greater", "_lesser_scalar"),
    "greater_equal": _forms("greater_equal", "_greater_equal", "_lesser_equal_scalar"),
    "lesser": _forms("lesser", "_lesser", "_greater_scalar"),
    "lesser_equal": _forms("lesser_equal", "_lesser_equal", "_greater_equal_scalar"),
    "logical_and": _forms("logical_and", "_logical_and"),
    "logical_or": _forms("logical_or", "_logical_or"),
    "logical_xor": _forms("logical_xor", "_logical_xor"),
    "and": Forms("_and", "_and", "_and_scalar", "_and_scalar"),
    "or": Forms("_or", "_or", "_or_scalar", "_or_scalar"),
    "xor": Forms("_xor", "_xor", "_xor_scalar", "_xor_scalar"),
}

# The operators that arrays and symbols also have as methods.
METHOD_NAMES = """
abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort
broadcast_axes broadcast_like broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp
expand_dims expm1 fix flatten flip floor log log10 log1p log2 log_softmax max mean min nanprod
nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal relu repeat reshape_like rint
round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis slice_like softmax
softmin sort space_to_depth split sqrt square squeeze sum swapaxes take tan tanh tile
topk transpose trunc zeros_like
""".split()  # noqa: SIM905


def add_methods(cls: type, functions: Callable[[str], Callable[..., Any]]) -> None:
    """Give a class the operator methods that it does not define itself."""

    def make(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            return functions(name)(self, *args, **kwargs)

        method.__name__ = name
        method.__doc__ = f"`mx.nd.{name}`, with this as its first argument."
        return method

    for name in METHOD_NAMES:
        if name not in vars(cls):
            setattr(cls, name, make(name))


def split_v2_attributes(indices_or_sections: int | Sequence[int]) -> dict[str, Any]:
    """NumPy's way to say where to cut, as the attributes of `_split_v2`."""
    if isinstance(indices_or_sections, NUMBERS):
        return {"indices": (), "sections": indices_or_sections}
    return {"indices": (0, *indices_or_sections)}


def on_numbers(name: str, lhs: Any, rhs: Any) -> Any:
    """An arithmetic function's result where neither operand is an array."""
    if not (isinstance(lhs, NUMBERS) and isinstance(rhs, NUMBERS)):
        raise TypeError(f"{name} does not take {type(lhs).__name__} and {type(rhs).__name__}")
    result = getattr(np, name.replace("lesser", "less").replace("modulo", "mod"))(lhs, rhs).item()
    return int(result) if isinstance(result, bool) else result
