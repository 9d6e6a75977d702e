"""Differentiating imperative code. Recording and training are flags of each thread."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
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
from .ops.core.options import process

__all__ = [
    "Function",
    "NDArray",
    "backward",
    "detect_anomaly",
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
    """Whether calls go on the tape now, as they do inside `record`."""
    return modes.recording


def is_training() -> bool:
    """Whether Dropout and BatchNorm act as in training now."""
    return modes.training


def set_recording(is_recording: bool) -> bool:
    """Start or stop recording, and return whether it was on."""
    before, modes.recording = modes.recording, bool(is_recording)
    return before


def set_training(train_mode: bool) -> bool:
    """Switch between training and inference, and return whether it was training."""
    before, modes.training = modes.training, bool(train_mode)
    return before


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A scope whose operator calls can be differentiated.

    With `train_mode`, Dropout and BatchNorm act as in training inside it.
    """
    return mode_scope(recording=True, training=bool(train_mode))


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A scope in which nothing is recorded. `train_mode` is as for `record`."""
    return mode_scope(recording=False, training=bool(train_mode))


def train_mode() -> AbstractContextManager[None]:
    """A scope in which Dropout and BatchNorm act as in training."""
    return mode_scope(training=True)


def predict_mode() -> AbstractContextManager[None]:
    """A scope in which Dropout and BatchNorm act as in inference."""
    return mode_scope(training=False)


@contextmanager
def detect_anomaly(allow_infinity: bool = False) -> Iterator[None]:
    """A scope in which the first NaN or infinity that an operator gives is an error.

    So is one in the gradient of a call that was recorded inside it. The error is an `MXNetError`
    and a `FloatingPointError`, and names the operator, the layer and the line that called it.
    Meanwhile graphs run node by node in all threads, which is several times slower.

    Args:
        allow_infinity: Look only for NaN, where infinities are meant, as in an attention mask.
    """
    outer = process.options.anomalies
    process.update(anomalies=("NaN",) if allow_infinity else ("NaN", "infinity"))
    try:
        yield
    finally:
        process.update(anomalies=outer)


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """Have backward put the gradients of these arrays into those.

    Args:
        variables: The arrays to differentiate by.
        gradients: For each, an array of its shape and dtype.
        grad_reqs: For all or for each: "write" to replace the gradient, "add" to sum it up, or
            "null" for none.
    """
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
    """Compute the gradient of every variable that the heads depend on, into its `grad`.

    Args:
        heads: The recorded results to start from.
        head_grads: The gradient of each head, in its shape. None stands for ones.
        retain_graph: Keep what was saved, so that backward can run again.
        train_mode: The mode in which a `Function`'s own backward runs.
    """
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
    """The gradients of `variables` as a list of new arrays. Their `grad` stays as it is.

    With `create_graph` the gradients are recorded too, and can be differentiated in turn; the graph
    is then retained by default. The other arguments are as for `backward`.
    """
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
        """Keep these as `saved_tensors`. Writing to one before backward is then an error."""
        self.saved_tensors = args
        self._versions = tuple((a, a.storage.version) for a in args if isinstance(a, NDArray))

    def forward(self, *inputs: Any) -> Any:
        """The output, or a tuple of them. Nothing inside it is recorded."""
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
        self._function, self.title = function, type(function).__name__
        super().__init__(inputs, outputs)
        self._inputs = [array.spec for array in inputs]
        self._is_numpy = holds(outputs, True)
        self._outputs = [(array.shape, array.context, array.dtype) for array in outputs]

    def verify(self) -> None:
        unchanged = all(a.storage.version == seen for a, seen in self._function._versions)
        check(unchanged, f"an array that {self.title} saved for backward was changed in place")

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        # Copies: it may write to them, and other entries may have the same seeds.
        pairs = zip(seeds, self._outputs)
        given = [zeros(*like) if seed is None else as_ndarray(seed).copy() for seed, like in pairs]
        grads: list[NDArray] = as_list(self._function.backward(*in_face(given, self._is_numpy)))
        specs = [getattr(array, "spec", None) for array in grads]
        check(
            specs == self._inputs,
            f"{self.title}.backward gave {', '.join(map(str, specs))} "
            f"for inputs of {', '.join(map(str, self._inputs))}",
        )
        return grads

    def release(self) -> None:
        super().release()
        del self._function
