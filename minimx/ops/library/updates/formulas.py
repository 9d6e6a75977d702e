"""The formulas of optimizer steps, which `mx.optimizer` and the `*_update` operators share.

A step takes `hyper`, which has its numbers, then the weight, the gradient and the states. It gives
the new weight and states. `hyper.weight1` and `weight2` are the bias corrections 1 - beta ** t.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ....ir import Value
from ...core.registry import Scalar
from ...primitives.pointwise import equal, limit, maximum, minimum, sign, sqrt, where

Step: TypeAlias = Callable[..., Sequence[Value]]


def scaled(hyper: Any, grad: Value) -> Value:
    return limit(grad * hyper.rescale, hyper.clip)


def decayed(hyper: Any, weight: Value, grad: Value) -> Value:
    """The gradient with the weight decay, which is clipped along with it."""
    return limit(grad * hyper.rescale + hyper.wd * weight, hyper.clip)


def blend(old: Value, new: Value, kept: Scalar) -> Value:
    """A step of a moving average."""
    return kept * old + (1 - kept) * new


def moments(hyper: Any, grad: Value, mean: Value, var: Value) -> tuple[Value, Value]:
    """A step of the moving averages of the gradient and of its square."""
    return blend(mean, grad, hyper.beta1), blend(var, grad * grad, hyper.beta2)


def norm(x: Value) -> Value:
    return sqrt((x * x).sum())


def _unless_lr_is_zero(hyper: Any, new: Sequence[Value], old: Sequence[Value]) -> list[Value]:
    """Keep the old values at a learning rate of 0, for a formula that divides by it."""
    return [where(equal(hyper.lr, 0), before, after) for after, before in zip(new, old)]


def sgd_step(hyper: Any, weight: Value, grad: Value, mom: Value | None = None) -> Sequence[Value]:
    change = -hyper.lr * (scaled(hyper, grad) + hyper.wd * weight)
    if mom is None:
        return (weight + change,)
    mom = hyper.momentum * mom + change
    return weight + mom, mom


def nag_step(hyper: Any, weight: Value, grad: Value, mom: Value | None = None) -> Sequence[Value]:
    if mom is None:
        return sgd_step(hyper, weight, grad)
    grad, mom = scaled(hyper, grad), hyper.momentum * mom
    weight = weight - mom + (hyper.momentum + 1) * (mom - hyper.lr * (grad + hyper.wd * weight))
    return weight, mom - hyper.lr * (grad + hyper.wd * weight)  # MXNet decays the new weight here


def signum_step(
    hyper: Any, weight: Value, grad: Value, mom: Value | None = None
) -> Sequence[Value]:
    if mom is None:
        kept = 1 - hyper.lr * (hyper.wd + hyper.wd_lh)
        return [kept * weight - hyper.lr * sign(grad * hyper.rescale)]
    mom = blend(mom, -(scaled(hyper, grad) + hyper.wd * weight), hyper.momentum)
    return (1 - hyper.lr * hyper.wd_lh) * weight + hyper.lr * sign(mom), mom


def adam_step(hyper: Any, weight: Value, grad: Value, mean: Value, var: Value) -> Sequence[Value]:
    mean, var = moments(hyper, decayed(hyper, weight, grad), mean, var)
    return weight - hyper.lr * hyper.correction * mean / (sqrt(var) + hyper.epsilon), mean, var


def adamw_step(hyper: Any, weight: Value, grad: Value, mean: Value, var: Value) -> Sequence[Value]:
    mean, var = moments(hyper, scaled(hyper, grad), mean, var)
    direction = hyper.correction * mean / (sqrt(var) + hyper.epsilon) + hyper.wd * weight
    return weight - hyper.lr * direction, mean, var


def ftml_step(
    hyper: Any, weight: Value, grad: Value, d: Value, var: Value, z: Value
) -> Sequence[Value]:
    grad, before = decayed(hyper, weight, grad), (weight, d, var, z)
    z, var = moments(hyper, grad, z, var)
    new_d = hyper.weight1 / hyper.lr * (sqrt(var / hyper.weight2) + hyper.epsilon)
    z = z - (new_d - hyper.beta1 * d) * weight
    return _unless_lr_is_zero(hyper, (-z / new_d, new_d, var, z), before)


def ftrl_step(hyper: Any, weight: Value, grad: Value, z: Value, history: Value) -> Sequence[Value]:
    grad, before = scaled(hyper, grad), (weight, z, history)
    new_history = history + grad * grad
    z = z + grad - (sqrt(new_history) - sqrt(history)) * weight / hyper.lr
    weight = (sign(z) * hyper.lamda1 - z) / ((hyper.beta + sqrt(new_history)) / hyper.lr + hyper.wd)
    return _unless_lr_is_zero(
        hyper, (where(abs(z) <= hyper.lamda1, 0, weight), z, new_history), before
    )


def rmsprop_step(
    hyper: Any, weight: Value, grad: Value, var: Value, *centred: Value
) -> Sequence[Value]:
    grad = decayed(hyper, weight, grad)
    var = blend(var, grad * grad, hyper.gamma1)
    if not centred:
        return limit(weight - hyper.lr * grad / sqrt(var + hyper.epsilon), hyper.clip_weights), var
    mean = blend(centred[0], grad, hyper.gamma1)
    move = hyper.gamma2 * centred[1] - hyper.lr * grad / sqrt(var - mean * mean + hyper.epsilon)
    return limit(weight + move, hyper.clip_weights), var, mean, move


def adagrad_step(hyper: Any, weight: Value, grad: Value, history: Value) -> Sequence[Value]:
    grad = scaled(hyper, grad)
    history = history + grad * grad
    return weight - hyper.lr * (grad / sqrt(history + hyper.epsilon) + hyper.wd * weight), history


def group_adagrad_step(hyper: Any, weight: Value, grad: Value, history: Value) -> Sequence[Value]:
    """`history` has one number for each row."""
    grad = scaled(hyper, grad)
    history = history + (grad * grad).mean(range(1, grad.ndim), keepdims=True)
    return weight - hyper.lr * grad / sqrt(history + hyper.epsilon), history


def lamb_direction(
    hyper: Any, weight: Value, grad: Value, mean: Value, var: Value
) -> Sequence[Value]:
    """Like a step, with its direction in the weight's place."""
    mean, var = moments(hyper, scaled(hyper, grad), mean, var)
    adam = mean / hyper.weight1 / (sqrt(var / hyper.weight2) + hyper.epsilon)
    return adam + hyper.wd * weight, mean, var


def lamb_move(hyper: Any, weight: Value, direction: Value, size: Value, length: Value) -> Value:
    """The new weight, given its norm and the direction's. A negative bound is none."""
    size = maximum(size, hyper.lower_bound)
    size = where(hyper.upper_bound < 0, size, minimum(size, hyper.upper_bound))
    trust = where(equal(size, 0) | equal(length, 0), 1, size / length)
    move: Value = hyper.lr * trust * direction
    return weight - move


def lamb_step(hyper: Any, weight: Value, grad: Value, mean: Value, var: Value) -> Sequence[Value]:
    direction, mean, var = lamb_direction(hyper, weight, grad, mean, var)
    return lamb_move(hyper, weight, direction, norm(weight), norm(direction)), mean, var


def lars_trust(hyper: Any, weight_norm: Value, grad_norm: Value) -> Value:
    """The factor of a layer's learning rate that keeps its step in proportion to its weight."""
    trust = (
        hyper.eta * weight_norm / (grad_norm * hyper.rescale + hyper.wd * weight_norm + hyper.eps)
    )
    return where((weight_norm > 0) & (grad_norm > 0), trust, 1)
