"""Checks of a symbol's outputs and gradients.

Values are given by name in a dict, or in a list in the symbol's own order.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.errors import check_argument
from ..context import Context, current_context
from ..symbol import Symbol
from .compare import assert_almost_equal


def _named(values: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(values, Mapping):
        unknown = sorted(set(values) - set(names))
        check_argument(not unknown, f"{unknown} are not among {names}")
        return dict(values)
    check_argument(len(values) == len(names), f"there are {len(values)} values for {names}")
    return dict(zip(names, values))


def _bind(
    sym: Symbol, location: Any, aux_states: Any, ctx: Context | None, dtype: Any, grad_req: Any
) -> Any:
    """An executor on copies of the values, with gradients that start at zero."""

    def copies(values: Any, names: Sequence[str]) -> dict[str, Any]:
        kind = None if isinstance(dtype, str) and dtype == "asnumpy" else dtype
        given = {name: np.asarray(value) for name, value in _named(values, names).items()}
        return {name: nd.array(value, ctx, kind or value.dtype) for name, value in given.items()}

    args = copies(location, sym.list_arguments())
    states = copies({} if aux_states is None else aux_states, sym.list_auxiliary_states())
    grads = {name: array.zeros_like() for name, array in args.items()}
    return sym.bind(ctx or current_context(), args, grads, grad_req, states)


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """The outputs as NumPy arrays; if there is one, that array alone."""
    executor = _bind(sym, inputs, None, ctx, np.float32, "null")
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> Any:
    executor = _bind(sym, location, aux_states, ctx, dtype, "null")
    executor.forward()
    for name, want in _named(expected, sym.list_outputs()).items():
        got = executor.output_dict[name]
        assert_almost_equal(got, want, rtol, atol, (name, "what is expected"), equal_nan)
    return executor.outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    *,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> Any:
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_req)
    outputs = executor.forward(is_train=True)
    heads = None
    if out_grads is not None:
        given = _named(out_grads, sym.list_outputs())
        pairs = zip(sym.list_outputs(), outputs)
        heads = [nd.array(given[name], output.context, output.dtype) for name, output in pairs]
    executor.backward(heads)
    names = sym.list_arguments()
    requests = dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else grad_req
    requests = _named(requests, names)
    for name, want in _named(expected, names).items():
        if requests.get(name, "null") != "null":
            labels = f"the gradient of {name}", "what is expected"
            assert_almost_equal(executor.grad_dict[name], want, rtol, atol, labels, equal_nan)
    return executor.grad_dict


def check_numeric_gradient(
    sym: Symbol,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    *,
    dtype: Any = np.float32,
) -> None:
    """Compare the gradients of a random mix of the outputs with central differences."""
    if not isinstance(grad_nodes, Mapping):
        grad_nodes = dict.fromkeys(grad_nodes or sym.list_arguments(), "write")
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_nodes)
    outputs = executor.forward(is_train=True)
    heads = [nd.array(np.random.uniform(0.1, 1.1, y.shape), y.context, y.dtype) for y in outputs]
    executor.backward(heads)
    step = numeric_eps or 2.0 ** -{2: 6, 4: 9, 8: 14}[outputs[0].dtype(0).itemsize]

    def mix(name: str, values: Any, at: Any, change: float) -> float:
        moved = values.copy()
        moved[at] += change
        executor.arg_dict[name][:] = moved
        pairs = zip(executor.forward(use_forward_train), heads)
        return float(sum(np.vdot(np.asarray(y, float), head.asnumpy()) for y, head in pairs))

    for name in (name for name, request in grad_nodes.items() if request != "null"):
        values = executor.arg_dict[name].asnumpy()
        rises = [
            mix(name, values, at, step / 2) - mix(name, values, at, -step / 2)
            for at in np.ndindex(values.shape)
        ]
        executor.arg_dict[name][:] = values
        slopes, labels = np.reshape(rises, values.shape) / step, (name, "its finite differences")
        assert_almost_equal(executor.grad_dict[name], slopes, rtol, atol, labels)
