"""Differentiating imperative code. All flags belong to the thread that sets them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from .base.errors import check
from .base.faces import holds, in_face
from .base.lists import as_list
from .base.modes import mode_scope, modes
from .base.unsupported import refusing
from .imperative import backward as backward_pass
from .imperative.tape import Entry, Gradients
from .imperative.tracing import refuse_in_trace
from .ndarray import NDArray, zeros
from .ndarray.ndarray import as_ndarray

__all__ = [
    "Function",
    "NDArray",
    "backward",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

__getattr__ = refusing(__name__)

Arrays = NDArray | Sequence[NDArray]
HeadGradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    return modes.recording


def is_training() -> bool:
    return modes.training


def set_recording(is_recording: bool) -> bool:
    """Set the flag, and return what it was."""
    before, modes.recording = modes.recording, bool(is_recording)
    return before


def set_training(train_mode: bool) -> bool:
    """Set the flag, and return what it was."""
    before, modes.training = modes.training, bool(train_mode)
    return before


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A scope whose operator calls can be differentiated."""
    return mode_scope(recording=True, training=bool(train_mode))


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A scope in which nothing is recorded."""
    return mode_scope(recording=False, training=bool(train_mode))


def train_mode() -> AbstractContextManager[None]:
    """A scope in which Dropout and BatchNorm act as in training."""
    return mode_scope(training=True)


def predict_mode() -> AbstractContextManager[None]:
    """A scope in which Dropout and BatchNorm act as in inference."""
    return mode_scope(training=False)


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """Have backward put the gradients of these arrays into those."""
    arrays, grads = as_list(variables), as_list(gradients)
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else grad_reqs
    check(len(arrays) == len(grads) == len(requests), "give one gradient for each variable")
    for array, buffer, request in zip(arrays, grads, requests):
        backward_pass.mark_variable(array, buffer, request)


def backward(
    heads: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Compute the gradient of every variable that the heads depend on. A head's own is ones."""
    seeds = None if head_grads is None else as_list(head_grads)
    backward_pass.backward(as_list(heads), seeds, retain_graph, train_mode)


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """A list of gradients, even for one variable. With `create_graph` they are recorded too."""
    seeds = None if head_grads is None else as_list(head_grads)
    retain = create_graph if retain_graph is None else retain_graph
    arrays = as_list(variables)
    grads = backward_pass.grad(as_list(heads), arrays, seeds, retain, create_graph, train_mode)
    return [in_face(found, array.is_numpy) for found, array in zip(grads, arrays)]


class Function:
    """A step with a gradient of your own: define `forward` and `backward` on NDArrays.

    An instance serves one call, so it may keep whatever `backward` needs.
    """

    saved_tensors: tuple[Any, ...] = ()
    _used = False
    _versions: tuple[tuple[NDArray, int], ...] = ()

    def save_for_backward(self, *args: Any) -> None:
        self.saved_tensors = args
        self._versions = tuple((a, a.storage.version) for a in args if isinstance(a, NDArray))

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def backward(self, *output_grads: Any) -> Any:
        """One gradient for each input, given one for each output."""
        raise NotImplementedError

    def __call__(self, *inputs: NDArray) -> Any:
        check(not self._used, "a Function serves one call: make another instance")
        if modes.recording:
            refuse_in_trace("an autograd.Function")
        self._used = True
        with mode_scope(recording=False):
            result = self.forward(*inputs)
        if not (modes.recording and any(array.origin for array in inputs)):
            return result
        # New handles: `forward` may have returned an input, or saved what it returned.
        outputs = [array.detach() for array in as_list(result)]
        _FunctionEntry(self, inputs, outputs)
        return outputs[0] if isinstance(result, NDArray) else tuple(outputs)


class _FunctionEntry(Entry):
    def __init__(
        self, function: Function, inputs: Sequence[NDArray], outputs: Sequence[NDArray]
    ) -> None:
        super().__init__(inputs, outputs)
        self._function, self._name = function, type(function).__name__
        self._inputs = [array.spec for array in inputs]
        self._is_numpy = holds(outputs, True)
        self._outputs = [(array.shape, array.context, array.dtype) for array in outputs]

    def verify(self) -> None:
        unchanged = all(a.storage.version == seen for a, seen in self._function._versions)
        check(unchanged, f"an array that {self._name} saved for backward was changed in place")

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        # Copies: it may write to them, and other entries may have the same seeds.
        pairs = zip(seeds, self._outputs)
        given = [zeros(*like) if seed is None else as_ndarray(seed).copy() for seed, like in pairs]
        grads: list[NDArray] = as_list(self._function.backward(*in_face(given, self._is_numpy)))
        specs = [getattr(array, "spec", None) for array in grads]
        check(
            specs == self._inputs,
            f"{self._name}.backward gave {', '.join(map(str, specs))} "
            f"for inputs of {', '.join(map(str, self._inputs))}",
        )
        return grads

    def release(self) -> None:
        super().release()
        del self._function
