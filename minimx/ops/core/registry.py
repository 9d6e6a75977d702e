"""Operators that users call by name, and the table of them."""

from __future__ import annotations

import functools
import importlib
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

from ...base.attributes import Shape
from ...base.cache import clear_caches
from ...base.dtypes import DType
from ...base.errors import MXNetError, check, suggestion
from ...ir import REQUIRED, Op, Value, as_values
from .primitive import Primitive

MOST_OUTPUTS = 1 << 16

# A parameter that may change on every call, such as a learning rate. An imperative call passes
# it as a Value of spec NUMBER, so that a new number needs no new plan.
Scalar: TypeAlias = float | Value


class NamedOperator(Op):
    """What `mx.nd` and `mx.sym` must know of an operator, even before there are shapes.

    A docstring line "axis: ..." documents a parameter or an input.
    """

    aliases: ClassVar[tuple[str, ...]] = ()
    states: ClassVar[tuple[str, ...]] = ()  # inputs that a symbol lists as auxiliary states
    same_shape: ClassVar[bool] = False  # all inputs and outputs have one shape
    any_dtype: ClassVar[tuple[str, ...]] = ()  # inputs, such as indices, with a dtype of their own
    may_be_integer: ClassVar[tuple[str, ...]] = ()  # labels, which a float might round
    any_shape: ClassVar[tuple[str, ...]] = ()  # inputs for which `input_shapes` is only a default
    initializers: ClassVar[Mapping[str, str]] = {}  # `__init__` of variables made for inputs
    keeps_scalars: ClassVar[bool] = False  # a result may have no axes, even outside `np_shape`
    counts_inputs: ClassVar[bool] = False  # symbol files give the number of inputs as `num_args`

    # (*inputs: DType) -> the outputs' dtypes, where they depend on more than one shared dtype
    dtypes_from: ClassVar[Callable[..., Sequence[DType]] | None] = None

    @classmethod
    def declaration(cls) -> Callable[..., Any]:
        """The function whose positional arguments are the operator's inputs."""
        raise NotImplementedError

    def outputs_by_name(self, names: Sequence[str], inputs: Sequence[Value]) -> tuple[Value, ...]:
        """The outputs, for inputs that have these names."""
        return self.outputs(*inputs)

    def input_names(self) -> tuple[str, ...] | None:
        """The inputs that these parameters call for; None if there may be any number."""
        declared = declared_inputs(type(self))
        if any(item.kind is item.VAR_POSITIONAL for item in declared):
            return None
        return tuple(item.name for item in declared if item.default is REQUIRED)

    def output_names(self) -> tuple[str, ...]:
        """A name for each output, which a symbol puts after the node's own."""
        return ("output",)

    def input_shapes(self, data: Shape) -> Mapping[str, Shape]:
        """What the weights and labels must be, given the first input."""
        return {}

    def has_own_dtype(self, name: str, dtype: DType | None) -> bool:
        """Whether an input of this name and dtype may differ in dtype from the others."""
        is_integer = dtype is not None and dtype.kind in "iu"
        return name in self.any_dtype or (is_integer and name in self.may_be_integer)

    def input_dtype(self, name: str, shared: DType) -> DType:
        """What an input must be, given the dtype of the first that is not in `any_dtype`."""
        return shared

    def default_dtype(self) -> DType | None:
        """The shared dtype in a symbol where nothing else decides it."""
        return None

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        """The outputs' dtypes: the parameter `dtype` if there is one, or else the inputs' dtype."""
        chosen = vars(self).get("dtype")
        return [shared if chosen is None else chosen] * len(self.output_names())


class Composite(NamedOperator):
    """Defines `lower` in terms of other operators. Its shapes, gradient and kernels follow."""

    # (*inputs: Value) -> the output, or a sequence of them
    lower: ClassVar[Callable[..., Any]]

    @classmethod
    def declaration(cls) -> Callable[..., Any]:
        return cls.lower

    def outputs(self, *inputs: Value) -> tuple[Value, ...]:
        return as_values(self.lower(*inputs))


class _FunctionComposite(Composite):
    """Its `lower` is a plain function, whose keyword-only arguments are the parameters."""

    def outputs(self, *inputs: Value, **named: Value) -> tuple[Value, ...]:
        return as_values(type(self).lower(*inputs, **named, **self.parameters()))

    def outputs_by_name(self, names: Sequence[str], inputs: Sequence[Value]) -> tuple[Value, ...]:
        if self.input_names() is None:
            return self.outputs(*inputs)
        return self.outputs(**dict(zip(names, inputs)))  # an optional input may be left out


class Operator(NamedOperator, Primitive):
    """A user's own primitive, with a name: it defines `infer`, `reference` and `gradient`."""

    may_be_loss = True

    @classmethod
    def declaration(cls) -> Callable[..., Any]:
        return cls.infer


@functools.cache
def declared_inputs(cls: type[NamedOperator]) -> tuple[inspect.Parameter, ...]:
    parameters = inspect.signature(cls.declaration()).parameters.values()
    return tuple(p for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name != "self")


@functools.cache
def parameter_types(cls: type[NamedOperator]) -> dict[str, Any]:
    annotated = cls.lower if issubclass(cls, _FunctionComposite) else cls
    hints = typing.get_type_hints(annotated, include_extras=True)
    return {name: hints[name] for name in cls.defaults}


def numbered(count: int) -> tuple[str, ...]:
    """The names of outputs that have none of their own."""
    check(count <= MOST_OUTPUTS, f"an operator has at most {MOST_OUTPUTS:,} outputs, not {count:,}")
    return tuple(f"output{index}" for index in range(count))


_operators: dict[str, type[NamedOperator]] = {}

C = TypeVar("C", bound=type[NamedOperator])
F = TypeVar("F", bound=Callable[..., Any])


def operator(name: str, *aliases: str) -> Callable[[C], C]:
    """Register a class, as `mx.nd.NAME` and `mx.sym.NAME` and for symbol files.

    A name that starts with "_contrib_" appears under `mx.nd.contrib`, without that prefix.
    """

    def register(cls: C) -> C:
        check(hasattr(cls, "infer") or issubclass(cls, Composite), f"{name} must define `infer`")
        is_built_in = cls.__module__.startswith("minimx.")
        for known in filter(None, map(_operators.get if is_built_in else find, (name, *aliases))):
            # A notebook may run a definition again, but nothing replaces another's operator.
            check(known.__module__ == cls.__module__, f"there is already an operator {known.name}")
            clear_caches()
        cls.name, cls.aliases = name, aliases
        _operators.update(dict.fromkeys((name, *aliases), cls))
        return cls

    return register


def composite(name: str, *aliases: str, **traits: Any) -> Callable[[F], F]:
    """Register a function of Values as an operator. Its keyword-only arguments are parameters.

    `traits` set what a Composite class would, as in `same_shape=True` or
    `input_shapes=lambda op, data: ...`. The function is returned as it is.
    """

    def register(function: F) -> F:
        for trait in traits:
            check(hasattr(Composite, trait), f"{trait!r} is not a trait of operators")
        code, given = function.__code__, function.__kwdefaults__ or {}
        fields = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        members = {
            "__doc__": function.__doc__,
            "__module__": function.__module__,
            "defaults": {field: given.get(field, REQUIRED) for field in fields},
            "lower": function,
        }
        operator(name, *aliases)(type(name, (_FunctionComposite,), members | traits))
        return function

    return register


@functools.cache
def _families() -> list[str]:
    """Importing one of these modules registers its operators. The most used come first."""
    import pkgutil

    path = importlib.import_module("minimx.ops.library").__path__
    found = [module.name for module in pkgutil.walk_packages(path, "minimx.ops.library.")]
    found.sort(key=lambda name: (".tensor" not in name, ".nn" not in name))
    return [*found, "minimx.operator"]


def find(name: str) -> type[NamedOperator] | None:
    """The operator of this name, or None. It imports families only until the name turns up."""
    if name not in _operators and name.startswith("_np"):
        importlib.import_module("minimx.numpy_extension")  # with all of mx.np
    for family in () if name in _operators else _families():
        importlib.import_module(family)
        if name in _operators:
            break
    return _operators.get(name)


def lookup(name: str) -> type[NamedOperator]:
    """The operator with this name or alias."""
    if name not in _operators and find(name) is None:
        raise MXNetError(f"there is no operator {name!r}{suggestion(name, _operators)}")
    return _operators[name]


def registered() -> Mapping[str, type[NamedOperator]]:
    """Every name and alias, with its operator. Those of `mx.np` count once that is imported."""
    for family in _families():
        importlib.import_module(family)
    return dict(_operators)
