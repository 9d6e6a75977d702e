"""From a call such as `mx.nd.sum(x, 1, keepdims=True)` to an operator's inputs and attributes.

The array class comes as an argument, because its own methods are made of these functions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..base.errors import MXNetError, check, suggestion
from ..imperative.dispatch import invoke
from ..ops.core.by_name import build, naming_errors
from ..ops.core.namespaces import SPARSE_SWITCHES, refuse_numpy, split_arguments
from ..ops.core.registry import NamedOperator, declared_inputs

if TYPE_CHECKING:
    from .ndarray import NDArray


def function_on(array_type: type[NDArray], cls: type[NamedOperator]) -> Callable[..., Any]:
    """The function that calls an operator on arrays.

    The usual call has dense arrays by position and attributes by name, and goes straight to
    `invoke`. For any other, the place of each argument is worked out once and cached.
    """
    arrangements: dict[tuple[Any, ...], _Arrangement] = {}  # by the arguments' names and types
    switch = next((name for name in SPARSE_SWITCHES if name in cls.defaults), None)
    any_array = (array_type, np.ndarray)

    def function(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
        is_simple = out is None and switch is None
        for argument in args:
            if type(argument) is not array_type:
                is_simple = False
        if kwargs:
            for argument in kwargs.values():
                if argument is None or isinstance(argument, any_array):
                    is_simple = False
        if not is_simple:
            return in_general(args, kwargs, out, name or "")
        results = invoke(cls, args, kwargs, array_type, None, name or "")
        return results if len(results) > 1 else results[0]

    def in_general(args: Sequence[Any], kwargs: dict[str, Any], out: Any, name: str) -> Any:
        values = (*args, *kwargs.values())
        form = (*kwargs, *map(type, values))
        if (places := arrangements.get(form)) is None:
            places = _arrange(array_type, cls, args, kwargs)
            if places.is_cacheable:
                arrangements[form] = places
        inputs = [values[at] for at in places.inputs]
        attributes = {key: values[at] for key, at in places.attributes}
        targets = out if out is None or isinstance(out, (list, tuple)) else [out]
        is_sparse = places.has_sparse or (switch and attributes.get(switch, cls.defaults[switch]))
        for array in targets or ():
            is_sparse = is_sparse or getattr(array, "is_sparse", False)
        results: Sequence[Any]
        if is_sparse:
            from .sparse.operators import call_by_name

            results = call_by_name(cls, inputs, attributes, targets)
        else:
            results = invoke(cls, inputs, attributes, array_type, targets, name)
        return out if out is not None else results if len(results) > 1 else results[0]

    return function


class _Arrangement(NamedTuple):
    """The positions of a call's inputs and attributes in `(*args, *kwargs.values())`."""

    inputs: list[int]
    attributes: list[tuple[str, int]]
    is_cacheable: bool  # false if the attributes' values decide the order of the inputs
    has_sparse: bool


def _arrange(
    array_type: type[NDArray], cls: type[NamedOperator], args: Sequence[Any], kwargs: dict[str, Any]
) -> _Arrangement:
    arguments = (*args, *kwargs.values())
    refuse_numpy(cls.name, arguments)

    def placeholder(value: Any) -> Any:
        """Positions are found by identity, and one array may be given twice."""
        return array_type.__new__(array_type) if isinstance(value, array_type) else value

    values = [placeholder(value) for value in args]
    by_name = {name: placeholder(value) for name, value in kwargs.items()}
    given, named, attributes = split_arguments(cls, values, by_name, array_type)
    inputs = given + in_order(cls, named, len(given), attributes) if named else given
    places = {id(value): at for at, value in enumerate((*values, *by_name.values()))}
    by_position = [name for name in attributes if name not in kwargs]
    pairs = enumerate([*by_position, *kwargs], len(args) - len(by_position))
    is_variadic = any(item.kind is item.VAR_POSITIONAL for item in declared_inputs(cls))
    return _Arrangement(
        inputs=[places[id(array)] for array in inputs],
        attributes=[(name, at) for at, name in pairs if name in attributes],
        is_cacheable=not (named and is_variadic),
        has_sparse=any(isinstance(value, array_type) and value.is_sparse for value in arguments),
    )


def in_order(
    cls: type[NamedOperator], named: dict[str, NDArray], first: int, attributes: dict[str, Any]
) -> list[NDArray]:
    """The inputs given by name, in their declared order. `first` others came by position."""
    declared = declared_inputs(cls)
    with naming_errors(cls):
        if any(item.kind is item.VAR_POSITIONAL for item in declared):
            order = list((build(cls, attributes).input_names() or ())[first:] or named)
        else:
            order = [item.name for item in declared[first:]]
        for name in named:
            if name not in order:
                raise MXNetError(f"there is no input {name!r}{suggestion(name, order)}")
        for item in declared[first:]:
            is_optional = item.default is not item.empty or item.kind is item.VAR_POSITIONAL
            check(is_optional or item.name in named, f"the input {item.name} is missing")
    return [named[name] for name in order if name in named]
