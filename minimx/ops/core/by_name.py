"""Calling an operator by name: reading its attributes, and checking its inputs as MXNet does."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...base.attributes import admits_none, parse
from ...base.errors import MXNetError, check, suggestion
from ...base.modes import modes
from ...ir import REQUIRED, Value, is_training, labelled
from .kernels import has_kernels
from .options import current_options
from .primitive import Substitute
from .registry import Composite, NamedOperator, Scalar, parameter_types

MOST_AXES = 32


def check_rank(ndim: int) -> None:
    check(ndim <= MOST_AXES, f"an array has at most {MOST_AXES} axes, not {ndim}")


@contextlib.contextmanager
def naming_errors(cls: type[NamedOperator], node: str = "") -> Iterator[None]:
    """Let errors name the operator, and the node if it has a name."""
    where = f"{cls.name} {node!r}" if node else cls.name
    try:
        yield
    except MXNetError as error:
        raise type(error)(f"{where}: {error}") from None
    except (OverflowError, MemoryError) as error:
        raise MXNetError(f"{where}: a size or a number is too large ({error})") from None


@functools.cache
def scalar_parameters(cls: type[NamedOperator]) -> tuple[str, ...]:
    hints = parameter_types(cls).items()
    return tuple(name for name, hint in hints if hint in (Scalar, Scalar | None))


def _is_harmless(cls: type[NamedOperator], name: str, given: Any) -> bool:
    """Whether to pass over an attribute that is no parameter.

    MXNet's operators that have no parameters take any. Libraries give an `axis` to broadcasting
    ones, where it means nothing, and `np.round` passes `decimals=0`.
    """
    if name == "num_args":
        return cls.counts_inputs
    if name == "axis":
        return cls.name.startswith("broadcast_") and not parameter_types(cls)
    return (cls.name, name, str(given)) == ("round", "decimals", "0")


def build(cls: type[NamedOperator], attributes: Mapping[str, Any]) -> NamedOperator:
    """An operator from attributes, each a Python value or MXNet's text for one.

    None means the default, unless it is one of the parameter's values.
    A parameter named `options` collects the attributes that no other one takes, as text.
    """
    types, parsed = parameter_types(cls), {}
    options = []
    for name, given in attributes.items():
        if name in types and name != "options":
            if given is None and not admits_none(types[name]):
                continue
            try:
                parsed[name] = given if isinstance(given, Value) else parse(types[name], given)
            except MXNetError as error:
                raise MXNetError(f"{name} {error}") from None
        elif "options" in types:
            options.append((name, str(given)))
        elif not _is_harmless(cls, name, given):
            known = ", ".join(types) or "none"
            hint = suggestion(name, types) or f"; its parameters are {known}"
            raise MXNetError(f"there is no parameter {name!r}{hint}")
    if options:
        parsed["options"] = tuple(sorted(options))
    missing = [n for n, default in cls.defaults.items() if default is REQUIRED and n not in parsed]
    check(not missing, f"{' and '.join(missing)} must be given")
    return cls(**parsed)


def names_for(op: NamedOperator, count: int) -> tuple[str, ...]:
    """The name of each of `count` inputs."""
    names = op.input_names()
    if names is None:
        check(count, "it needs at least one input")
        return tuple(f"arg{index}" for index in range(count))
    check(count == len(names), f"it takes {len(names)} inputs ({', '.join(names)}), not {count}")
    return names


def apply(op: NamedOperator, inputs: Sequence[Value], node: str = "") -> tuple[Value, ...]:
    """The outputs of a named operator, inside a trace."""
    op.output_names()  # refuses too many outputs, before any is traced
    named = dict(zip(names_for(op, len(inputs)), inputs))
    with labelled(node):
        if mixed := current_options().precision:
            named = mixed.convert(op, named)
            inputs = list(named.values())
        _check_inputs(op, named)
        outputs = op.outputs_by_name(list(named), inputs)
        if not (modes.np_shape or op.keeps_scalars):
            outputs = tuple(value if value.ndim else value.reshape((1,)) for value in outputs)
        if isinstance(op, Composite) and has_kernels(type(op)):
            outputs = Substitute(op, len(outputs), is_training()).outputs(*outputs, *inputs)
    for output in outputs:
        check_rank(output.ndim)
    return outputs


def _check_inputs(op: NamedOperator, named: Mapping[str, Value]) -> None:
    alike = {
        name: value for name, value in named.items() if not op.has_own_dtype(name, value.dtype)
    }
    for name, value in alike.items():
        leader, shared = next(iter(alike.items()))
        dtype = op.input_dtype(name, shared.dtype)
        if value.dtype == dtype:
            continue
        if leader == "data":  # it is seldom a layer's parameters that are at fault
            raise MXNetError(
                f"data is {shared.dtype}, but {name} is {value.dtype}: "
                f"cast the data with astype, or {name} to {dtype}"
            )
        raise MXNetError(
            f"{name} is {value.dtype}, but must be {dtype} as {leader} is {shared.dtype}"
        )
    if not named:
        return
    first, data = next(iter(named.items()))
    wanted = dict.fromkeys(named, data.shape) if op.same_shape else op.input_shapes(data.shape)
    for name, shape in wanted.items():
        if name in named and name not in op.any_shape and named[name].shape != tuple(shape):
            raise MXNetError(
                f"{name} has shape {named[name].shape}, but must have {tuple(shape)} "
                f"as {first} has {data.shape}"
            )
