"""The executor: a symbol bound to arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import ArgumentError, MXNetError, check, check_argument, suggestion
from ..base.modes import mode_scope, modes
from ..context import Context, context_of, device_of
from ..execution.explain import explain
from ..execution.frame import Frame
from ..graph.gradient import Seed
from ..graph.passes.loss_scale import scale_gradients
from ..imperative.bound import BoundDerivative, BoundGraph
from ..imperative.traced import Passes, TracedFunction
from ..ir import Graph
from ..ndarray import NDArray, zeros
from ..ndarray.ndarray import as_ndarray
from ..ops.core.kernels import Target
from ..ops.core.options import current_options, using_options
from .infer import infer_specs
from .lowering import lower

if TYPE_CHECKING:
    from .symbol import Symbol


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    repeated = len(set(names)) < len(names) and next(n for n in names if names.count(n) > 1)
    check_argument(not repeated, f"the name {repeated!r} is used twice, so use the list instead")
    return dict(zip(names, arrays))


class Executor:
    """Runs a symbol on fixed arrays. Make one with `Symbol.bind` or `Symbol.simple_bind`.

    `outputs` are the same arrays after every `forward`. It keeps the precision and the other
    compile options that it was bound with.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | None,
        arguments: Sequence[NDArray],
        grads: Sequence[NDArray | None],
        requests: Sequence[str],
        states: Sequence[NDArray],
    ) -> None:
        self._symbol, self._device, self._np_shape = symbol, device_of(ctx), modes.np_shape
        self.arg_arrays, self.aux_arrays = list(arguments), list(states)
        self.grad_arrays = [None if r == "null" else grad for grad, r in zip(grads, requests)]
        self._requests, self._target = list(requests), Target(self._device, current_options())
        self._loss_scale: NDArray | None = None  # a Module sets it for float16
        self._check_arrays()
        self._graphs: dict[bool, Graph] = {}
        self._predicting: dict[bool, BoundGraph] = {}  # both by `is_train`
        self._training: dict[bool, BoundDerivative] = {}
        self._last: tuple[bool, bool] | None = None  # `is_train`, and whether it saved
        self._monitor: Callable[[str, NDArray], None] | None = None
        self._monitored: list[Any] = []
        self._grads = {index: g for index, g in enumerate(self.grad_arrays) if g is not None}
        self._grad_requests = tuple((index, requests[index]) for index in self._grads)
        self._trains = bool(self._grads)
        self.outputs = [
            zeros(value.size, self._ctx, value.dtype)._viewed_as(value.shape)
            for value in self._lower(self._trains).outputs
        ]

    @property
    def _ctx(self) -> Context:
        return context_of(self._device)

    def _check_arrays(self) -> None:
        names = self._symbol.list_arguments() + self._symbol.list_auxiliary_states()
        for name, array in zip(names, self.arg_arrays + self.aux_arrays):
            if not isinstance(array, NDArray):
                raise TypeError(f"{name} must be an NDArray, not {type(array).__name__}")
            check(array.device is self._device, f"{name} is on {array.device}, not {self._device}")
        for name, array, grad in zip(names, self.arg_arrays, self.grad_arrays):
            if grad is not None and (grad.spec, grad.device) != (array.spec, array.device):
                raise MXNetError(
                    f"the gradient of {name} is {grad.spec} on {grad.device}, "
                    f"but must be {array.spec} on {array.device}"
                )

    @contextlib.contextmanager
    def _as_when_bound(self) -> Iterator[None]:
        with mode_scope(np_shape=self._np_shape), using_options(self._target.options):
            yield

    def _lower(self, training: bool) -> Graph:
        if training not in self._graphs:
            _, arguments, states = self._symbol._interface
            specs = (array.spec for array in self.arg_arrays + self.aux_arrays)
            heads = [*self._symbol._heads, *self._monitored]
            with self._as_when_bound():
                self._graphs[training] = lower(
                    heads, dict(zip(arguments + states, specs)), training, self._target.options
                )
        return self._graphs[training]

    def _weight_positions(self) -> list[int]:
        """Of the arrays whose shapes follow from the data's, which seldom change in inference."""
        nodes, arguments, states = self._symbol._interface
        weights = {port.node for node in nodes for port in node.fitted_inputs().values()}
        return [index for index, node in enumerate(arguments + states) if node in weights]

    def _function(self, graph: Graph) -> TracedFunction:
        return TracedFunction(
            graph, self._target, "a symbol", Passes.ALL, self._weight_positions(), is_forward=True
        )

    def _bound_graph(self, training: bool) -> BoundGraph:
        if training not in self._predicting:
            function = self._function(self._lower(training))
            arrays = self.arg_arrays + self.aux_arrays
            self._predicting[training] = BoundGraph(function, arrays, self.outputs, NDArray)
        return self._predicting[training]

    def _bound_derivative(self, training: bool) -> BoundDerivative:
        if training not in self._training:
            graph, arrays = self._lower(training), self.arg_arrays + self.aux_arrays
            wanted = tuple(index in self._grads for index in range(len(arrays)))
            if self._loss_scale is not None:
                graph, arrays = scale_gradients(graph, wanted), [*arrays, self._loss_scale]
            parts = self._function(graph).differentiated(wanted)
            self._training[training] = BoundDerivative(parts, arrays, self.outputs, NDArray)
        return self._training[training]

    def _bound_backward(self, bound: BoundDerivative, given: int) -> BoundGraph:
        seeds = (Seed.GIVEN,) * given + (Seed.ONES,) * (len(self.outputs) - given)
        return bound.backward(seeds, self._grads, self._grad_requests)

    def _frames(self) -> dict[str, Frame]:
        training, saves = self._last or (self._trains, self._trains)
        if not (saves or True in self._training):
            return self._bound_graph(training).frames()
        bound = self._bound_derivative(training or True in self._training)
        if bound.latest_backward is None:
            self._bound_backward(bound, 0)
        return bound.frames()

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_arguments(), self.arg_arrays)

    @property
    def grad_dict(self) -> dict[str, Any]:
        return _by_name(self._symbol.list_arguments(), self.grad_arrays)

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_auxiliary_states(), self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy the given NumPy arrays or NDArrays to the arguments of those names, and run."""
        if kwargs:
            assign(self.arg_dict, kwargs, "argument")
        self._last = training, saves = bool(is_train), bool(is_train) and self._trains
        bound = self._bound_derivative(training) if saves else self._bound_graph(training)
        bound.run()
        if self._monitor:
            forward = bound.forward if isinstance(bound, BoundDerivative) else bound
            for port, array in zip(self._monitored, forward.outputs[len(self.outputs) :]):
                self._monitor(port.name, as_ndarray(array).copy())
        return self.outputs

    def backward(
        self,
        out_grads: NDArray | Sequence[NDArray] | Mapping[str, NDArray] | None = None,
        is_train: bool = True,
    ) -> None:
        """Compute the gradients for the last `forward`. An output given none gets ones."""
        if self._last is None:
            raise MXNetError("call forward before backward")
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads[name] for name in self._symbol.list_outputs()]
        given = [out_grads] if isinstance(out_grads, NDArray) else list(out_grads or ())
        check(len(given) <= len(self.outputs), f"there are only {len(self.outputs)} outputs")
        for name, output, seed in zip(
            self._symbol.list_outputs() if given else (), self.outputs, given
        ):
            if not isinstance(seed, NDArray) or seed.spec != output.spec:
                found = seed.spec if isinstance(seed, NDArray) else type(seed).__name__
                raise MXNetError(f"the gradient of {name} must be {output.spec}, not {found}")
        if not self._trains:
            return
        training, has_saved = self._last
        bound = self._bound_derivative(training)
        if not has_saved:  # inference saved nothing, so it runs again
            bound.run()
            self._last = training, True
        bound.verify()
        for index, seed in enumerate(given):
            bound.fill_seed(index, seed)
        self._bound_backward(bound, len(given)).run()

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values by name. If one does not fit, nothing is copied."""
        targets = self.arg_dict | self.aux_dict
        values = {**arg_params, **(aux_params or {})}
        if allow_extra_params:
            values = {name: value for name, value in values.items() if name in targets}
        assign(targets, values, "parameter")

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> Executor:
        """An executor for other input shapes. It shares all arrays whose shapes stay.

        Unless `partial_shaping` is set, only the named arguments may change their shapes.
        An array that gets smaller shares the old one's memory; to grow needs `allow_up_sizing`.
        """
        names = self._symbol.list_arguments() + self._symbol.list_auxiliary_states()
        arrays = self.arg_arrays + self.aux_arrays
        dtypes = {name: array.dtype for name, array in zip(names, arrays)}
        fallback = {name: array.shape for name, array in zip(names, arrays)}
        with self._as_when_bound():
            specs = infer_specs(self._symbol._interface, kwargs, dtypes, fallback)

        def resized(name: str, array: NDArray, spec: Any) -> NDArray:
            if spec == array.spec:
                return array
            change = f"{name} would change from {array.shape} to {spec.shape}"
            check(partial_shaping or name in kwargs, f"{change}; pass partial_shaping=True")
            if spec.size <= array.size:
                return array.view(array.buffer.reshape(-1)[: spec.size].reshape(spec.shape))
            check(allow_up_sizing, f"{change}; pass allow_up_sizing=True")
            return zeros(spec.shape, self._ctx, spec.dtype)

        resized_arrays = list(map(resized, names, arrays, specs))
        grads = [
            None if g is None else resized(n, g, s)
            for n, g, s in zip(names, self.grad_arrays, specs)
        ]
        arguments, states = resized_arrays[: len(grads)], resized_arrays[len(grads) :]
        with self._as_when_bound():
            return Executor(self._symbol, self._ctx, arguments, grads, self._requests, states)

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], None], monitor_all: bool = False
    ) -> None:
        """After each forward, call `callback(name, array)` for every operator's outputs.

        With `monitor_all` it gets the variables too.
        """
        self._monitor = callback
        internals = self._symbol.get_internals()._heads
        self._monitored = [port for port in internals if monitor_all or port.node.op]
        self._graphs, self._predicting, self._training, self._last = {}, {}, {}, None

    def debug_str(self) -> str:
        return str(explain(self))


def assign(targets: Mapping[str, NDArray], values: Mapping[str, Any], what: str) -> None:
    """Copy values into the arrays of their names, after checking them all."""
    for name, value in values.items():
        if name not in targets:
            raise ArgumentError(f"there is no {what} {name!r}{suggestion(name, targets)}")
        shape = getattr(value, "shape", None)
        check_argument(shape is not None, f"{name} must be an array, not {type(value).__name__}")
        wanted = targets[name].shape
        check_argument(shape == wanted, f"{name} has shape {shape}, but must have {wanted}")
    with mode_scope(recording=False):
        for name, value in values.items():
            targets[name][...] = value
