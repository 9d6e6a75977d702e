"""Recurrent layers: for each step, a matrix product and the cell's generated loops."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float32
from ...codegen.batches import Batch
from ...codegen.lowering import lower, lower_by_parts
from ...ir import Graph, Spec, Value, trace
from ..core.kernels import Call, Plan, implement, require, runner
from ..primitives import pointwise as p
from ..primitives.matmul import MatMul
from ..primitives.movement import Transpose, concatenate, zeros
from ..primitives.recurrence import Recurrence, RecurrenceGrad
from .loops import batch_plan, require_large

_ON_VALUES = SimpleNamespace(
    **{name: getattr(p, name) for name in ("exp", "tanh", "maximum", "clip", "where", "sign")},
    concatenate=concatenate,
    zeros_like=lambda x: zeros(x.spec),
)


def _loops(function: Callable[..., Any], inputs: Sequence[Spec], call: Call) -> Callable[..., Any]:
    """One launch, with a loop for each output or for each gate of it."""
    body, loops = trace(function, inputs), Batch()
    for slot, y in enumerate(body.outputs, len(inputs)):
        own = Graph(body.inputs, (y,))
        parts = lower_by_parts(own) or [lower(own)]
        loops += [(loop, [*range(len(inputs)), slot]) for loop in parts]
    return batch_plan(loops, call).run


def _step_specs(
    states: Spec, i2h: Spec, running: Spec, parameters: Sequence[Spec], call: Call
) -> list[Spec]:
    """The specs of one step's state, hidden values, gates and `running`."""
    require(len(parameters) == 2, "it has no projection")
    require(i2h.dtype == states.dtype == float32, "it takes float32")
    require_large(call)
    state, gates, one_running = (spec.with_shape(spec.shape[1:]) for spec in (states, i2h, running))
    return [state, state.with_shape((state.shape[0], parameters[0].shape[1])), gates, one_running]


def stepped_recurrence(op: Recurrence, call: Call) -> Plan:
    (i2h, _, running, *parameters), (states,) = call.inputs, call.outputs
    state, hidden, gates, is_running = _step_specs(states, i2h, running, parameters, call)

    def advance(i2h: Value, h2h: Value, bias: Value, old: Value, runs: Value) -> Value:
        return p.where(runs, op.rule(_ON_VALUES, i2h, h2h + bias, old)[0], old)

    cell = _loops(advance, [gates, gates, parameters[1], state, is_running], call)
    transpose = runner(Transpose((1, 0)), parameters[:1], call)
    multiply = runner(MatMul(), [hidden, parameters[0].with_shape(parameters[0].shape[::-1])], call)

    def run(
        i2h: Buffer, first: Buffer, running: Buffer, weight: Buffer, bias: Buffer, out: Buffer
    ) -> None:
        out[0], h2h, transposed = first, np.empty(*gates), np.empty(weight.shape[::-1], float32)
        transpose(weight, transposed)
        for step in range(len(i2h)):
            multiply(np.ascontiguousarray(out[step, :, : hidden.shape[1]]), transposed, h2h)
            cell(i2h[step], h2h, bias, out[step], running[step], out[step + 1])

    return Plan(run)


def stepped_recurrence_gradient(op: RecurrenceGrad, call: Call) -> Plan:
    """The states are known, so the gates of all steps come from one product, as does d_weight."""
    _, states, i2h, running, *parameters = call.inputs
    state, hidden, gates, is_running = _step_specs(states, i2h, running, parameters, call)
    weight, width = parameters[0], hidden.shape[1]
    all_hidden, all_gates = (
        s.with_shape((i2h.shape[0] * s.shape[0], s.shape[1])) for s in (hidden, gates)
    )

    def retreat(
        d: Value, dy: Value, i2h: Value, h2h: Value, bias: Value, old: Value, runs: Value
    ) -> list[Value]:
        *d_gates, d_old = op.rule(_ON_VALUES, i2h, h2h + bias, old)[1](d)
        return [*(p.where(runs, part, 0) for part in d_gates), p.where(runs, d_old, d) + dy]

    cell = _loops(retreat, [state, state, gates, gates, parameters[1], state, is_running], call)
    to_gates = runner(MatMul(transpose_b=True), [all_hidden, weight], call)
    to_hidden = runner(MatMul(), [gates, weight], call)
    to_weight = runner(MatMul(transpose_a=True), [all_gates, all_hidden], call)

    def run(
        dy: Buffer,
        states: Buffer,
        i2h: Buffer,
        running: Buffer,
        weight: Buffer,
        bias: Buffer,
        *out: Buffer,
    ) -> None:
        (d_i2h, d_first, d_weight, d_bias), d_hidden = out, np.empty(*hidden)
        before = np.where(running, states[:-1, :, :width], 0)
        h2h_steps, d_h2h, d_state = np.empty_like(i2h), np.empty_like(i2h), dy[-1]
        to_gates(before.reshape(all_hidden.shape), weight, h2h_steps.reshape(all_gates.shape))
        for step in reversed(range(len(i2h))):
            reads = d_state, dy[step], i2h[step], h2h_steps[step], bias, states[step], running[step]
            d_state = np.empty(*state) if step else d_first
            cell(*reads, d_i2h[step], d_h2h[step], d_state)
            to_hidden(d_h2h[step], weight, d_hidden)
            d_state[:, :width] += np.where(running[step], d_hidden, 0)
        to_weight(d_h2h.reshape(all_gates.shape), before.reshape(all_hidden.shape), d_weight)
        d_h2h.sum(0).sum(0, out=d_bias)

    return Plan(run)


implement(Recurrence, "cpu", stepped_recurrence)
implement(RecurrenceGrad, "cpu", stepped_recurrence_gradient)
