"""The first interface to autograd, in which training and recording were one flag."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .. import autograd
from ..autograd import Arrays, HeadGradients, mark_variables
from ..base.errors import check_precondition
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..ndarray import NDArray

__all__ = [
    "TrainingStateScope", "backward", "compute_gradient", "grad", "grad_and_loss",
    "mark_variables", "set_is_training", "test_section", "train_section",
]  # fmt: skip


def set_is_training(is_train: bool) -> bool:
    """Set the flag, and return what it was."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


def TrainingStateScope(enter_state: bool) -> AbstractContextManager[None]:
    return mode_scope(recording=bool(enter_state), training=bool(enter_state))


def train_section() -> AbstractContextManager[None]:
    """`autograd.record`."""
    return TrainingStateScope(True)


def test_section() -> AbstractContextManager[None]:
    """`autograd.pause`."""
    return TrainingStateScope(False)


def backward(outputs: Arrays, out_grads: HeadGradients = None, retain_graph: bool = False) -> None:
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Arrays) -> None:
    autograd.backward(outputs)


def grad_and_loss(
    func: Callable[..., Any], argnum: int | Sequence[int] | None = None
) -> Callable[..., tuple[list[NDArray], Any]]:
    """A function that gives the gradients of its arguments, or those at `argnum`, and a result."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[NDArray], Any]:
        variables = list(args) if argnum is None else [args[at] for at in as_list(argnum)]
        are_arrays = all(isinstance(variable, NDArray) for variable in variables)
        check_precondition(are_arrays, "only an NDArray has a gradient; choose some with argnum")
        for variable in variables:
            variable.attach_grad()
        with train_section():
            outputs = func(*args)
        autograd.backward(outputs)
        return [variable.grad for variable in variables], outputs

    return differentiated


def grad(
    func: Callable[..., Any], argnum: int | Sequence[int] | None = None
) -> Callable[..., list[NDArray]]:
    """A function that gives just the gradients."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
