"""The functions of `mx.nd` for optimizers whose arguments differ from their operators'."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..base.errors import check
from ..base.lists import as_list
from ..base.modes import mode_scope
from .creation import full
from .ndarray import NDArray, operator_function

Arrays = Sequence[NDArray]
Numbers = Sequence[float]


def multi_all_finite(
    *data: NDArray, init_output: bool = True, out: NDArray | None = None, **options: Any
) -> Any:
    """1 if no array holds an infinity or a NaN, and otherwise 0: float32 of shape (1,).

    Args:
        data: The arrays.
        init_output: If False, a 0 that is in `out` stays, so that one answer can cover many calls.
        out: The array to write the answer to.
        options: `num_arrays`, the number of arrays.
    """
    judge = operator_function("multi_all_finite")
    if init_output or out is None:
        return judge(*data, init_output=init_output, out=out, **options)
    return operator_function("elemwise_mul")(out, judge(*data, **options), out=out)


def all_finite(data: NDArray, init_output: bool = True, **options: Any) -> Any:
    """`multi_all_finite` for one array."""
    return multi_all_finite(data, init_output=init_output, **options)


def reset_arrays(*data: NDArray, num_arrays: int) -> None:
    """Fill the arrays with zeros, in place. `num_arrays` must be their number."""
    check(len(data) == num_arrays, f"num_arrays is {num_arrays}, but there are {len(data)} arrays")
    with mode_scope(recording=False):
        for array in data:
            array[...] = 0


def _scale(rescale_grad: NDArray | float, weight: NDArray) -> NDArray:
    if isinstance(rescale_grad, NDArray):
        return rescale_grad.as_in_context(weight.context)
    return full((1,), rescale_grad, weight.context)


def _adamw(name: str, arrays: Arrays, rescale_grad: Any, *numbers: Any, **options: Any) -> Any:
    order = "lr", "eta", "beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name"
    named = dict(zip(order, numbers))
    return operator_function(name)(*arrays, _scale(rescale_grad, arrays[0]), **named, **options)


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: NDArray | float,
    *numbers: Any,
    **options: Any,
) -> Any:
    """The weight after a step of Adam with decoupled weight decay.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        result = weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)

    Args:
        weight, grad: The weights and their gradient. The weights change only with `out=weight`.
        mean, var: The moving means, in the same shape. They are updated in place.
        rescale_grad: A number, or an array of shape (1,). If 0 or not finite, nothing changes.
        numbers, options: By name or in this order: `lr`, `eta`, `beta1=0.9`, `beta2=0.999`,
            `epsilon=1e-8`, `wd=0`, `clip_gradient=-1` and `out`.
    """
    return _adamw("_adamw_update", [weight, grad, mean, var], rescale_grad, *numbers, **options)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: NDArray | float,
    *numbers: Any,
    **options: Any,
) -> Any:
    """`adamw_update` on `weight32`, a float32 copy of the weight that is updated in place."""
    arrays = [weight, grad, mean, var, weight32]
    return _adamw("_mp_adamw_update", arrays, rescale_grad, *numbers, **options)


def _each(
    operator: str,
    arrays: Sequence[Arrays],
    numbers: Mapping[str, Numbers],
    out: Any,
    count: int,
    options: Mapping[str, Any],
) -> Any:
    """An operator for each weight in turn.

    The operator's `_multi_` form takes its rates as attributes, so it would be compiled again at
    each step of a schedule. The single form takes them at run time.
    """
    count, update = count or len(arrays[0]), operator_function(operator)
    targets = [None] * count if out is None else as_list(out)
    lengths = [len(items) for items in (*arrays, *numbers.values(), targets)]
    check(set(lengths) == {count}, f"there are {count} weights, but lists of the lengths {lengths}")
    results = [
        update(*group, **dict(zip(numbers, row)), out=target, **options)
        for group, row, target in zip(zip(*arrays), zip(*numbers.values()), targets)
    ]
    return out if out is not None else results[0] if count == 1 else results


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **options: Any,
) -> Any:
    """`adamw_update` for several weights, which gives a list of the new ones.

    Args:
        weights, grads, mean, var: A list of each of its arrays.
        rescale_grad: The factor for all gradients.
        lrs, wds, etas: Its `lr`, `wd` and `eta` for each weight.
        out: The list of arrays to write to, which is usually `weights`.
        size: The number of weights, or 0 to count them.
        options: Its other numbers, which all weights share.
    """
    arrays = weights, grads, mean, var, [_scale(rescale_grad, weights[0])] * len(weights)
    numbers = {"lr": lrs, "wd": wds, "eta": etas}
    return _each("_adamw_update", arrays, numbers, out, size, options | {"name": name})


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **options: Any,
) -> Any:
    """`multi_adamw_update`, on copies of the weights in float32."""
    arrays = weights, grads, mean, var, weights32, [_scale(rescale_grad, weights[0])] * len(weights)
    numbers = {"lr": lrs, "wd": wds, "eta": etas}
    return _each("_mp_adamw_update", arrays, numbers, out, size, options | {"name": name})


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Any = None,
    num_tensors: int = 0,
    **options: Any,
) -> Any:
    """`lamb_update_phase1` and `lamb_update_phase2` for several weights; it gives the new ones.

    Args:
        weights, grads, mean, var: A list of each of their arrays.
        step_count, lrs, wds: Their `t`, `lr` and `wd` for each weight.
        out: The list of arrays to write to, which is usually `weights`.
        num_tensors: The number of weights, or 0 to count them.
        options: Their other parameters, which all weights share.
    """
    numbers = {"t": step_count, "lr": lrs, "wd": wds}
    return _each("_lamb_update", (weights, grads, mean, var), numbers, out, num_tensors, options)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Any = None,
    num_tensors: int = 0,
    **options: Any,
) -> Any:
    """`multi_lamb_update`, on copies of the weights in float32."""
    arrays, numbers = (
        (weights, grads, mean, var, weights32),
        {"t": step_count, "lr": lrs, "wd": wds},
    )
    return _each("_mp_lamb_update", arrays, numbers, out, num_tensors, options)
