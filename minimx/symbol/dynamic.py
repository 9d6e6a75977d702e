"""Symbols in which a shape depends on data. They cannot be planned ahead, so they run node by node.

It may be that of a mask's result, of a loop variable that grows, or of two branches' outputs.
Each node is an imperative call, which the tape records like any other.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..backends import Device
from ..base.cache import Cache
from ..base.modes import modes
from ..context import context_of
from ..imperative.traced import TracedFunction, operator_kind
from ..ir import Value, labelled, trace
from ..ndarray import NDArray, zeros
from ..ndarray.control_flow import cond, foreach, while_loop
from ..ndarray.masking import boolean_mask
from ..ndarray.ndarray import sparse_module
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.kernels import Target
from ..ops.core.namespaces import SPARSE_SWITCHES
from ..ops.core.options import current_options
from ..ops.core.registry import NamedOperator
from ..ops.library.control_flow import DynamicShapeError
from .lowering import completed
from .node import DataDependent, Nested, Port, SymbolNode, topological
from .subgraphs import Foreach, WhileLoop

_functions: Cache[TracedFunction] = Cache("the nodes of dynamic symbols", 4096)


class BooleanMask(DataDependent):
    """The slices of `data` along an axis for which the vector `index` is not zero."""

    axis: int = 0

    any_dtype = ("index",)

    def lower(self, data: Value, index: Value) -> Value:
        raise DynamicShapeError("the shape of its result depends on data")

    def run(self, *inputs: NDArray) -> Sequence[NDArray]:
        data, index = inputs
        return [boolean_mask(data, index, self.axis)]


BooleanMask.name = "_contrib_boolean_mask"


def _run_nested(op: Nested, inputs: Sequence[NDArray], device: Device) -> Sequence[NDArray]:
    def call(number: int, places: Sequence[int] = (), values: Sequence[NDArray] = ()) -> Any:
        """A subgraph's outputs, with these values in the place of some of the inputs."""
        given = dict(enumerate(inputs)) | dict(zip(places, values))
        pairs = zip(op.variables[number], op.wiring()[number])
        return interpret(op.subgraphs[number], {node: given[n] for node, n in pairs}, device)

    if not isinstance(op, Foreach | WhileLoop):
        return list(cond(call(0)[0], lambda: call(1), lambda: call(2)))
    carried, count = op.carried(), op.num_out_data
    initial = [inputs[place] for place in carried]

    def step(places: Sequence[int], values: Sequence[NDArray]) -> tuple[Any, Any]:
        results = call(len(op.subgraphs) - 1, places, values)
        return results[:count], results[count:]

    if isinstance(op, Foreach):
        data = inputs[: len(op.in_data_locs)]
        stacks, last = foreach(lambda x, s: step(range(len(x + s)), x + s), data, initial)
        return [*stacks, *last]
    limit = op.max_iterations
    stacks, last = while_loop(
        lambda *x: call(0, carried, x)[0], lambda *x: step(carried, x), initial, limit
    )
    # Without a step, nothing tells the shape of a row.
    return [*(stacks or (zeros(limit, context_of(device)) for _ in range(count))), *last]


def call_operator(
    op: NamedOperator, inputs: Sequence[NDArray], device: Device
) -> Sequence[NDArray]:
    if any(array.is_sparse for array in inputs) or any(map(vars(op).get, SPARSE_SWITCHES)):
        dense = functools.partial(_call_on_dense, op, device=device)
        return sparse_module("operators").run(op, inputs, dense)  # type: ignore[no-any-return]
    return _call_on_dense(op, inputs, device)


def _call_on_dense(
    op: NamedOperator, inputs: Sequence[NDArray], device: Device
) -> Sequence[NDArray]:
    if isinstance(op, DataDependent) and op.is_dynamic:
        return op.run(*inputs)
    if isinstance(op, Nested):
        return _run_nested(op, inputs, device)
    specs, target = [array.spec for array in inputs], Target(device, current_options())
    key = op, target, modes.training, modes.np_shape, *specs
    if (function := _functions.get(key)) is None:
        graph = trace(lambda *values: apply(op, values), specs, modes.training)
        function = operator_kind(target)(graph, target, op.name, is_forward=True)
        if all(node.op.is_pure for node in graph.nodes):
            _functions.put(key, function)
    return function(inputs, NDArray)


def interpret(
    heads: Sequence[Port],
    variables: Mapping[SymbolNode, NDArray],
    device: Device,
    observe: Callable[[SymbolNode, Sequence[NDArray], Sequence[NDArray]], None] | None = None,
) -> list[NDArray]:
    """The heads' arrays, given one for each variable. `observe` sees each node's arrays."""
    specs = {node: array.spec for node, array in variables.items()}
    arrays = {Port(node, 0): array for node, array in variables.items()}
    for node, op in completed(topological(heads), specs).items():
        inputs = [arrays[port] for port in node.inputs]
        with naming_errors(type(op), node.name), labelled(node.name):
            results = call_operator(op, inputs, device)
        if observe:
            observe(node, inputs, results)
        arrays.update(zip(node.outputs(), results))
    return [arrays[port] if port.node.op else arrays[port].copy() for port in heads]
