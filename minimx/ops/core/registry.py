"""What an operator is, and the table of operators by name."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.cache import clear_caches
from ...base.dtypes import DType
from ...base.errors import MXNetError, check, suggestion
from ...ir import Node, Spec, Value, as_values

MOST_OUTPUTS = 1 << 16
REQUIRED: Any = inspect.Parameter.empty  # lets a required parameter follow optional ones

# A parameter that may change on every call, such as a learning rate. An imperative call passes
# it as a Value of spec NUMBER, so that a new number needs no new plan.
Scalar: TypeAlias = float | Value


@dataclass_transform(frozen_default=True)
class Operator:
    """An immutable record of parameters, declared as annotated fields, and what they mean.

    A primitive defines `infer`, `reference` and `gradient`. A composite defines `lower` in terms
    of other operators, and inherits all three. The positional arguments of `infer` or `lower`
    are the operator's inputs. A docstring line "axis: ..." documents a parameter or an input.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[dict[str, Any]] = {}  # every parameter, in order

    host_only: ClassVar[bool] = False  # `reference` needs NumPy, so a GPU copies to the host
    is_pure: ClassVar[bool] = True  # if not, each use has state of its own, so none is cached
    states: ClassVar[tuple[str, ...]] = ()  # inputs that a symbol lists as auxiliary states
    same_shape: ClassVar[bool] = False  # all inputs and outputs have one shape
    any_dtype: ClassVar[tuple[str, ...]] = ()  # inputs, such as indices, with a dtype of their own
    any_shape: ClassVar[tuple[str, ...]] = ()  # inputs for which `input_shapes` is only a default
    initializers: ClassVar[Mapping[str, str]] = {}  # `__init__` of variables made for inputs
    counts_inputs: ClassVar[bool] = False  # symbol files give the number of inputs as `num_args`

    def __init_subclass__(cls) -> None:
        # `dataclasses` would do, but at a millisecond a class it would double the import time.
        own = inspect.get_annotations(cls)
        fields = [name for name, hint in own.items() if "ClassVar" not in str(hint)]
        cls.defaults = cls.defaults | {name: getattr(cls, name, REQUIRED) for name in fields}
        cls.name, cls.aliases = cls.__name__, ()

    def __init__(self, *values: Any, **named: Any) -> None:
        given = self.defaults | dict(zip(self.defaults, values)) | named
        unset = [name for name, value in given.items() if value is REQUIRED]
        if unset or len(given) > len(self.defaults) or len(values) > len(self.defaults):
            raise TypeError(f"{self.name} takes the parameters {', '.join(self.defaults)}")
        vars(self).update(given)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self.name} is immutable")

    def parameters(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.defaults}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.parameters() | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.parameters() == self.parameters()

    def _hash(self) -> int:
        return hash((type(self), *self.parameters().values()))

    __hash__: ClassVar[Any] = _hash  # as a method, mypy would take the classes for unhashable

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.parameters().items())})"

    @property
    def title(self) -> str:
        """What `explain` calls a node of this operator."""
        return self.name

    # What an operator means.

    # (*inputs: Spec) -> the Spec of the output, or a tuple of them
    infer: ClassVar[Callable[..., Any]]
    # (xp, *inputs: Buffer) -> the output, or a tuple of them; `xp` is NumPy or CuPy
    reference: ClassVar[Callable[..., Any]]
    # (dy, y, *inputs: Value) -> a Value or None for each input; with several outputs, `dy` and
    # `y` are tuples. What nobody asks for is pruned, and only what is read gets saved.
    gradient: ClassVar[Callable[..., Any]]
    # (*inputs: Value) -> the output, or a sequence of them
    lower: ClassVar[Callable[..., Any]]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        """Fill the outputs. Override this instead of `reference` to spare a copy."""
        results = self.reference(xp, *inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            if result.shape != output.shape:
                raise MXNetError(f"{self.name} computed shape {result.shape}, not {output.shape}")
            output[...] = result

    def outputs(self, *inputs: Value) -> tuple[Value, ...]:
        """Apply the operator."""
        if hasattr(self, "lower"):
            return as_values(self.lower(*inputs))
        specs = self.infer(*(value.spec for value in inputs))
        return Node(self, inputs, [specs] if isinstance(specs, Spec) else specs).outputs

    def __call__(self, *inputs: Value) -> Value:
        """Apply an operator that has one output."""
        (output,) = self.outputs(*inputs)
        return output

    # What a symbol must know of a named operator before it has shapes.

    def input_names(self) -> tuple[str, ...] | None:
        """The inputs that these parameters call for; None if there may be any number."""
        declared = declared_inputs(type(self))
        if any(item.kind is item.VAR_POSITIONAL for item in declared):
            return None
        return tuple(item.name for item in declared if item.default is REQUIRED)

    def output_names(self) -> tuple[str, ...]:
        return ("output",)

    def input_shapes(self, data: Shape) -> Mapping[str, Shape]:
        """What the weights and labels must be, given the first input."""
        return {}

    def input_dtype(self, name: str, shared: DType) -> DType:
        """What an input must be, given the dtype of the first that is not in `any_dtype`."""
        return shared

    def default_dtype(self) -> DType | None:
        """The shared dtype in a symbol where nothing else decides it."""
        return None

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        """By default a parameter called `dtype` decides."""
        chosen = vars(self).get("dtype")
        return [shared if chosen is None else chosen] * len(self.output_names())

    # (*inputs: DType) -> the outputs' dtypes, where they depend on more than one shared dtype
    dtypes_from: ClassVar[Callable[..., Sequence[DType]]]


class Compound(Operator):
    """Several operators as one node, for passes to match and for a kernel to run as a whole.

    Where no kernel takes it, its `definition` runs. That also gives its gradient, unless it has a
    rule of its own, which gets None for each output that no gradient reaches.
    """

    # (*inputs: Value) -> the output, or a sequence of them
    definition: ClassVar[Callable[..., Any]]

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [value.spec for value in as_values(self.definition(*map(Value, inputs)))]


@functools.cache
def declared_inputs(cls: type[Operator]) -> tuple[inspect.Parameter, ...]:
    function = getattr(cls, "function_", None) or getattr(cls, "lower", None) or cls.infer
    parameters = inspect.signature(function).parameters.values()
    return tuple(p for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name != "self")


@functools.cache
def parameter_types(cls: type[Operator]) -> dict[str, Any]:
    hints = typing.get_type_hints(getattr(cls, "function_", cls), include_extras=True)
    return {name: hints[name] for name in cls.defaults}


def numbered(count: int) -> tuple[str, ...]:
    """The names of outputs that have none of their own."""
    check(count <= MOST_OUTPUTS, f"an operator has at most {MOST_OUTPUTS:,} outputs, not {count:,}")
    return tuple(f"output{index}" for index in range(count))


_operators: dict[str, type[Operator]] = {}

C = TypeVar("C", bound=type[Operator])
F = TypeVar("F", bound=Callable[..., Any])


def operator(name: str, *aliases: str) -> Callable[[C], C]:
    """Register an Operator class, as `mx.nd.NAME` and `mx.sym.NAME` and for symbol files.

    A name that starts with "_contrib_" appears under `mx.nd.contrib`, without that prefix.
    """

    def register(cls: C) -> C:
        is_primitive = hasattr(cls, "infer")
        check(is_primitive or hasattr(cls, "lower"), f"{name} must define `infer` or `lower`")
        for known in filter(None, map(_operators.get, (name, *aliases))):
            # A notebook may run a definition again, but nothing replaces another's operator.
            check(known.__module__ == cls.__module__, f"there is already an operator {known.name}")
            clear_caches()
        cls.name, cls.aliases = name, aliases
        _operators.update(dict.fromkeys((name, *aliases), cls))
        return cls

    return register


def composite(name: str, *aliases: str, **traits: Any) -> Callable[[F], F]:
    """Register a function of Values as an operator. Its keyword-only arguments are parameters.

    `traits` set what an Operator class would, as in `same_shape=True` or
    `input_shapes=lambda op, data: ...`. The function is returned as it is.
    """

    def register(function: F) -> F:
        def lower(self: Operator, *inputs: Value, **named: Value) -> Any:
            return function(*inputs, **named, **self.parameters())

        for trait in traits:
            check(hasattr(Operator, trait), f"{trait!r} is not a trait of operators")
        code, given = function.__code__, function.__kwdefaults__ or {}
        fields = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        members = {
            "__doc__": function.__doc__,
            "__module__": function.__module__,
            "defaults": {field: given.get(field, REQUIRED) for field in fields},
            "function_": staticmethod(function),
            "lower": lower,
        }
        operator(name, *aliases)(type(name, (Operator,), members | traits))
        return function

    return register


def find(name: str) -> type[Operator] | None:
    return _operators.get(name)


def lookup(name: str) -> type[Operator]:
    """The operator with this name or alias."""
    if name not in _operators:
        raise MXNetError(f"there is no operator {name!r}{suggestion(name, _operators)}")
    return _operators[name]


def registered() -> Mapping[str, type[Operator]]:
    """Every name and alias, with its operator."""
    return dict(_operators)
