"""Checks of a symbol's outputs and gradients.

Values are given by name in a dict, or in a list in the symbol's own order. A list of what is
expected may stop early. NumPy inputs are converted to `dtype`; an NDArray keeps its own.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.dtypes import float32, is_float
from ..base.errors import check_argument
from ..context import Context, current_context
from ..symbol import Symbol
from ..symbol.executor import Executor
from .compare import assert_almost_equal
from .tolerances import Tolerance, default_numeric_eps, get_tolerance


def _named(values: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(values, Mapping):
        unknown = sorted(set(values) - set(names))
        check_argument(not unknown, f"{unknown} are not among {names}")
        return dict(values)
    check_argument(len(values) <= len(names), f"there are {len(values)} values for {names}")
    return dict(zip(names, values))


def _bind(
    sym: Symbol,
    location: Any,
    aux_states: Any,
    ctx: Context | None,
    dtype: Any,
    grad_req: Any,
    grad_stypes: Any = None,
) -> Any:
    """An executor on copies of the values, with gradients that start at zero."""

    def copy(value: Any) -> nd.NDArray:
        keeps = isinstance(value, nd.NDArray) or (isinstance(dtype, str) and dtype == "asnumpy")
        values = np.asarray(value)
        array = nd.array(values, ctx, values.dtype if keeps or dtype is None else dtype)
        return array.tostype(value.stype) if getattr(value, "is_sparse", False) else array

    def copies(values: Any, names: Sequence[str]) -> dict[str, Any]:
        return {name: copy(value) for name, value in _named(values, names).items()}

    args = copies(location, sym.list_arguments())
    states = copies({} if aux_states is None else aux_states, sym.list_auxiliary_states())
    stypes = _named(grad_stypes or {}, sym.list_arguments())
    grads = {n: a._dense().zeros_like().tostype(stypes.get(n, "default")) for n, a in args.items()}
    return sym.bind(ctx or current_context(), args, grads, grad_req, states)


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """A symbol's outputs in NumPy, for the arguments in `inputs`; one output is given alone."""
    executor = _bind(sym, inputs, None, ctx, np.float32, "null")
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Any,
    expected: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> Any:
    """Assert that a symbol gives the expected outputs, and return those that it gives.

    Args:
        location, aux_states: The values of the arguments, and of the auxiliary states: a dict by
            name, or a list in the symbol's order.
        expected: Likewise for the outputs. A list may stop early.
        rtol, atol, equal_nan: As in `assert_almost_equal`.
        ctx: The device to run on.
        dtype: What NumPy's arrays are converted to. An NDArray keeps its own.
    """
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
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> Any:
    """Assert that a symbol's arguments get the `expected` gradients, and return those by name.

    `out_grads` are the outputs' gradients, or None for ones. `grad_req` is as in `bind`, and
    `grad_stypes` has the storage types of some gradients. The other arguments are those of
    `check_symbolic_forward`.
    """
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_req, grad_stypes)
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


def _slopes(
    executor: Executor,
    name: str,
    weights: Sequence[Any],
    states: Mapping[str, Any],
    step: float,
    is_train: bool,
) -> Any:
    """Central differences, by one argument, of the sum of the outputs times their weights."""
    argument = executor.arg_dict[name]
    values = argument.asnumpy()
    if not is_float(values.dtype):
        return np.zeros(values.shape)

    def total(index: Any, change: float) -> float:
        moved = values.copy()
        moved[index] += change
        argument[...] = moved
        for state, value in states.items():
            executor.aux_dict[state][...] = value
        pairs = zip(executor.forward(is_train), weights)
        return float(sum(np.sum(np.asarray(y, float) * weight) for y, weight in pairs))

    rises = [total(index, step / 2) - total(index, -step / 2) for index in np.ndindex(values.shape)]
    argument[...] = values
    return np.reshape(rises, values.shape) / step


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, Any]:
    """(f(x + eps / 2) - f(x - eps / 2)) / eps for each element x, where f sums the first output.

    `location` has the arguments' values by name, and the result their gradients in `dtype`. Each
    pass starts from `aux_states`, and has `use_forward_train` as its `is_train`.
    """
    for name, value in location.items():
        executor.arg_dict[name][...] = value
    return {
        name: _slopes(executor, name, [1], aux_states or {}, eps, use_forward_train).astype(dtype)
        for name in location
    }


def check_numeric_gradient(
    sym: Symbol,
    location: Any,
    aux_states: Any = None,
    numeric_eps: Tolerance = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Assert that the gradients of a random mix of the outputs agree with central differences.

    Args:
        numeric_eps: The step; by default that of `default_numeric_eps`.
        grad_nodes: The arguments to check, or a dict of their `grad_req`; by default all.
        use_forward_train: The `is_train` of the passes for the differences.
        grad_stype_dict: The storage types of some gradients, by name.

    The other arguments are those of `check_symbolic_forward`.
    """
    if not isinstance(grad_nodes, Mapping):
        grad_nodes = dict.fromkeys(grad_nodes or sym.list_arguments(), "write")
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_nodes, grad_stype_dict)
    states = {name: array.asnumpy() for name, array in executor.aux_dict.items()}
    outputs = executor.forward(is_train=True)
    heads = [nd.array(np.random.uniform(0.1, 1.1, y.shape), y.context, y.dtype) for y in outputs]
    executor.backward(heads)
    weights, steps = [head.asnumpy() for head in heads], default_numeric_eps()
    step = get_tolerance(outputs[0], numeric_eps, steps) or steps[float32]
    for name in (name for name, request in grad_nodes.items() if request != "null"):
        slopes = _slopes(executor, name, weights, states, step, use_forward_train)
        labels = name, "its finite differences"
        assert_almost_equal(executor.grad_dict[name], slopes, rtol, atol, labels)


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether they have the same operators in the same order."""
    first, second = ([type(node.op) for node in sym._interface.nodes] for sym in (sym1, sym2))
    return first == second


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **shapes: Any,
) -> float:
    """The mean seconds of `N` passes: "forward", or "whole" for forward and backward.

    The arguments are those of `location`, or random ones that fit the shapes.
    """
    check_argument(typ in ("whole", "forward"), f"typ must be whole or forward, not {typ!r}")
    shapes |= {name: value.shape for name, value in (location or {}).items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes)
    for name, array in executor.arg_dict.items():
        array[...] = (location or {}).get(name, np.random.normal(size=array.shape))

    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(executor.outputs)
        nd.waitall()
        return time.perf_counter() - start

    seconds(2)  # compiles and captures
    return seconds(N) / N
