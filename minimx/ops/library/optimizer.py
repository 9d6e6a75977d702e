"""The formulas of optimizer steps, and MXNet's `*_update` operators."""

from types import SimpleNamespace
from typing import Any

from ...ir import Value, write_back
from ..core.registry import Scalar, composite
from ..primitives.pointwise import limit, sqrt


def sgd_step(hyper: Any, weight: Value, grad: Value, mom: Value | None = None) -> tuple[Value, ...]:
    """The new weight and momentum. `hyper` has the numbers, as for every step of an optimizer."""
    change = -hyper.lr * (limit(grad * hyper.rescale, hyper.clip) + hyper.wd * weight)
    if mom is None:
        return (weight + change,)
    mom = hyper.momentum * mom + change
    return weight + mom, mom


def blend(old: Value, new: Value, kept: Scalar) -> Value:
    """A step of a moving average."""
    return kept * old + (1 - kept) * new


def adam_step(hyper: Any, weight: Value, grad: Value, mean: Value, var: Value) -> tuple[Value, ...]:
    grad = limit(grad * hyper.rescale + hyper.wd * weight, hyper.clip)
    mean, var = blend(mean, grad, hyper.beta1), blend(var, grad * grad, hyper.beta2)
    return weight - hyper.lr * hyper.correction * mean / (sqrt(var) + hyper.epsilon), mean, var


@composite("sgd_update", same_shape=True)
def sgd_update(
    weight: Value,
    grad: Value,
    *,
    lr: Scalar,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Value:
    """The weight after a step of plain gradient descent."""
    numbers = SimpleNamespace(lr=lr, wd=wd, rescale=rescale_grad, clip=clip_gradient)
    return sgd_step(numbers, weight, grad)[0]


@composite("sgd_mom_update", same_shape=True, states=("mom",))
def sgd_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Value:
    """The weight after a step of gradient descent with momentum. `mom` is updated in place."""
    numbers = SimpleNamespace(
        lr=lr, wd=wd, rescale=rescale_grad, clip=clip_gradient, momentum=momentum
    )
    weight, new_mom = sgd_step(numbers, weight, grad, mom)
    write_back(mom, new_mom)
    return weight


@composite("adam_update", same_shape=True, states=("mean", "var"))
def adam_update(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    *,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Value:
    """The weight after a step of Adam, without its correction for the start.

    mean: The moving mean of the gradient, updated in place.
    var: The moving mean of its square, updated in place.
    beta1: The share of `mean` that each step keeps.
    beta2: The share of `var` that each step keeps.
    epsilon: Added to the root of `var`, against division by zero.
    """
    numbers = SimpleNamespace(lr=lr, wd=wd, rescale=rescale_grad, clip=clip_gradient)
    vars(numbers).update(beta1=beta1, beta2=beta2, epsilon=epsilon, correction=1)
    weight, new_mean, new_var = adam_step(numbers, weight, grad, mean, var)
    write_back(mean, new_mean)
    write_back(var, new_var)
    return weight
