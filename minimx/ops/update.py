"""Optimizer steps: their formulas, and the primitive that applies one to many tensors."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..backends import Buffer
from ..base.dtypes import bool_, float64, widened
from ..ir import NUMBER, Graph, Spec, Value, write_back
from .alias import Alias
from .pointwise import Function, sqrt
from .registry import Operator, Scalar, composite


class ForEach(Operator):
    """Apply a graph of pointwise operators to several groups of arrays.

    The body's inputs are some numbers and then some arrays; its updates are the outputs. This
    operator's inputs are a float64 table with a row of numbers for each group, and then each
    group's arrays. The arrays of a group have one shape.
    """

    body: Graph

    host_only = True

    @property
    def numbers(self) -> int:
        return sum(value.spec == NUMBER for value in self.body.inputs)

    @property
    def updated(self) -> list[int]:
        """The positions within a group of the arrays that get new values."""
        return [position - self.numbers for position, _ in self.body.updates]

    def groups(self, arrays: Sequence[Any]) -> list[Sequence[Any]]:
        size = len(self.body.inputs) - self.numbers
        return [arrays[at : at + size] for at in range(0, len(arrays), size)]

    def in_place(self, inputs: Sequence[Spec]) -> frozenset[tuple[int, int]]:
        """Each output may overwrite the array that it updates."""
        groups = self.groups(range(1, len(inputs)))
        return frozenset(enumerate(group[at] for group in groups for at in self.updated))

    def infer(self, table: Spec, *arrays: Spec) -> list[Spec]:
        groups = self.groups(arrays)
        assert table == Spec((len(groups), self.numbers), float64)
        return [group[at] for group in groups for at in self.updated]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        nodes, targets = self.body.nodes, iter(outputs)
        for row, group in zip(inputs[0].tolist(), self.groups(inputs[1:])):
            known = dict(zip(self.body.inputs, (*row, *group)))
            for node in nodes:
                (value,), operands = node.outputs, [known[operand] for operand in node.inputs]
                if isinstance(node.op, Alias):
                    known[value] = node.op.resolve(*operands)
                else:
                    known[value] = np.empty(group[0].shape, value.dtype)
                    node.op.compute(xp, operands, [known[value]])
            for _, value in self.body.updates:
                next(targets)[...] = known[value]


class AllFinite(Operator):
    """Whether no element of any input is infinite or NaN."""

    def infer(self, *arrays: Spec) -> Spec:
        return Spec((), bool_)

    def reference(self, xp: Any, *arrays: Buffer) -> Buffer:
        return xp.stack(
            [xp.isfinite(x.astype(widened(x.dtype), copy=False)).all() for x in arrays]
        ).all()


# Clips to [-limit, limit], unless the limit is negative.
limit = Function(
    "limit",
    lambda x, limit: np.clip(x, -limit, limit) if limit >= 0 else x,
    "y < 0 ? x : x > y ? y : x < -y ? -y : x",
)


def sgd_step(n: Any, weight: Value, grad: Value, mom: Value | None = None) -> tuple[Value, ...]:
    """The new weight and momentum. `n` has the numbers, as for every step of an optimizer."""
    change = -n.lr * (limit(grad * n.rescale, n.clip) + n.wd * weight)
    if mom is None:
        return (weight + change,)
    mom = n.momentum * mom + change
    return weight + mom, mom


def blend(old: Value, new: Value, kept: Scalar) -> Value:
    """A step of a moving average."""
    return kept * old + (1 - kept) * new


def adam_step(n: Any, weight: Value, grad: Value, mean: Value, var: Value) -> tuple[Value, ...]:
    grad = limit(grad * n.rescale + n.wd * weight, n.clip)
    mean, var = blend(mean, grad, n.beta1), blend(var, grad * grad, n.beta2)
    return weight - n.lr * n.correction * mean / (sqrt(var) + n.epsilon), mean, var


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
