"""Checks that two ways of computing something agree."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import autograd, ndarray as nd
from ..base.attributes import Shape
from ..base.errors import check_argument
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ..symbol import Symbol
from ..symbol.executor import Executor
from .compare import assert_almost_equal, compare_ndarray_tuple
from .samples import rand_ndarray
from .tolerances import Tolerance, get_tols


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Mapping[str, Any]:
    """Assert that a symbol's outputs and gradients agree under several bindings.

    Args:
        sym: A symbol, or one for each binding.
        ctx_list: For each binding, a dict of the arguments of `simple_bind`.
        scale, use_uniform, rand_type: Arguments are normal, or uniform within 0.92 of 0, times
            `scale`, and are rounded to `rand_type`.
        grad_req: As in `bind`. With "null", only the outputs are compared.
        arg_params, aux_params: Values by name, in the place of random arguments and zero states.
        rtol, atol, equal_nan: As in `assert_almost_equal`.
        raise_on_err: If False, a difference only warns.
        ground_truth: The reference by name; by default, the results of the most precise binding.

    Returns:
        The reference.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    check_argument(len(symbols) == len(ctx_list) > 1, "give two or more bindings, a symbol each")
    names = [(each.list_arguments(), each.list_outputs()) for each in symbols]
    np.testing.assert_equal(names, names[:1] * len(names), "the arguments or outputs differ")
    executors = [s.simple_bind(grad_req=grad_req, **how) for s, how in zip(symbols, ctx_list)]

    def draw(shape: Shape) -> Any:
        unit = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.randn(*shape)
        return np.asarray(unit * scale).astype(rand_type)

    values = {name: draw(array.shape) for name, array in executors[0].arg_dict.items()}
    values |= {**(arg_params or {}), **(aux_params or {})}
    for executor in executors:
        for name, array in (executor.arg_dict | executor.aux_dict).items():
            array[...] = values.get(name, 0)

    def results(executor: Executor, with_grads: bool) -> dict[str, Any]:
        return executor.output_dict | (executor.grad_dict if with_grads else {})

    best = max(executors, key=lambda executor: executor.outputs[0].spec.dtype.itemsize)
    truth = results(best, grad_req != "null") if ground_truth is None else ground_truth

    def compare(with_grads: bool) -> None:
        for number, executor in enumerate(executors):
            # A float32 gradient is no more precise than the float16 output that it came through.
            least = get_tols(executor.outputs[0], best.outputs[0], rtol, atol)
            for name, got in results(executor, with_grads).items():
                if got is None or got is truth[name]:
                    continue
                limits = np.maximum(least, get_tols(got, truth[name], rtol, atol))
                labels = f"{name} of binding {number}", "the reference"
                try:
                    assert_almost_equal(got, truth[name], limits[0], limits[1], labels, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    warnings.warn(str(error), stacklevel=3)

    for executor in executors:
        executor.forward(is_train=False)
    compare(with_grads=False)
    if grad_req != "null":
        _train_alike(executors)
        compare(with_grads=True)
    return truth


def _train_alike(executors: Sequence[Executor]) -> None:
    """Run forward and backward. All get as head gradients the least precise outputs."""
    outputs = [executor.forward(is_train=True) for executor in executors]
    heads = [min(alike, key=lambda y: y.spec.dtype.itemsize).asnumpy() for alike in zip(*outputs)]
    for executor in executors:
        pairs = zip(heads, executor.outputs)
        executor.backward([nd.array(head, y.context, y.dtype) for head, y in pairs])


def compare_optimizer(
    opt1: Optimizer,
    opt2: Optimizer,
    shape: Shape | list[Shape],
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: Tolerance = 1e-4,
    atol: Tolerance = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that a step of two optimizers gives the same random weight, and the same states.

    Args:
        shape, dtype: Those of the weight. A list of `ntensors` shapes gives so many weights.
        w_stype, g_stype: How the second's weight and gradient are stored. The first's are dense.
        rtol, atol: As in `assert_almost_equal`.
        compare_states: If False, only the weights are compared.
    """
    shapes = shape if isinstance(shape, list) else [shape]
    check_argument(len(shapes) == ntensors, f"there are {len(shapes)} shapes, not {ntensors}")

    def step(optimizer: Optimizer, index: int, values: Any) -> tuple[NDArray, Any]:
        pairs = zip(values, (w_stype, g_stype) if optimizer is opt2 else ("default",) * 2)
        weight, grad = (nd.array(each, dtype=dtype).tostype(stype) for each, stype in pairs)
        state = optimizer.create_state_multi_precision(index, weight)
        optimizer.update_multi_precision(index, weight, grad, state)
        return weight, state if compare_states else None

    for index, sizes in enumerate(shapes):
        grad = np.random.uniform(size=sizes)
        if g_stype != "default":
            grad = rand_ndarray(sizes, g_stype).asnumpy()
        values = np.random.uniform(size=sizes), grad
        compare_ndarray_tuple(step(opt1, index, values), step(opt2, index, values), rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[..., Any],
    data_l: Sequence[NDArray],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that a block gives the same results whether it is hybridized or not.

    Args:
        net_builder: Makes the block, given `prefix`.
        data_l: Its inputs.
        numpy_func: A function of NumPy arrays that must give the same output.
        test_grad: Also compare the inputs' gradients.
        rtol, atol: As in `assert_almost_equal`.
    """
    net = net_builder(prefix="net_")
    net.initialize()
    outputs, grads = [], []
    for is_hybrid in (False, True):
        net.hybridize(is_hybrid)
        outputs.append(net(*(x.copy() for x in data_l)))
        if test_grad:
            inputs = [x.copy() for x in data_l]
            for x in inputs:
                x.attach_grad()
            with autograd.record():
                outputs.append(net(*inputs))
            outputs[-1].backward(outputs[-1])
            grads.append([x.grad for x in inputs])
    if numpy_func is not None:
        outputs.append(numpy_func(*(x.asnumpy() for x in data_l)))
    for found, expected in [*((y, outputs[0]) for y in outputs[1:]), *zip(*grads)]:
        assert_almost_equal(found, expected, rtol, atol)
