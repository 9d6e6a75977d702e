"""The executor: a symbol bound to arrays."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import ArgumentError, MXNetError, check, check_argument, suggestion
from ..base.modes import mode_scope, modes
from ..base.unsupported import refused
from ..context import Context, context_of, device_of
from ..execution.explain import explain
from ..execution.frame import Frame
from ..graph.gradient import Seed
from ..graph.passes.loss_scale import scale_gradients
from ..imperative.array import Array
from ..imperative.bound import BoundDerivative, BoundGraph
from ..imperative.traced import Passes, TracedFunction
from ..ir import Graph, Spec
from ..ndarray import NDArray, zeros
from ..ndarray.ndarray import as_ndarray
from ..ops.core.kernels import Target
from ..ops.core.options import current_options, process, using_options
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

    `arg_arrays`, `grad_arrays` and `aux_arrays` list them in the symbol's order. `outputs` are the
    same arrays after every `forward`. It keeps the precision and the other compile options that it
    was bound with.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | None,
        arguments: Sequence[NDArray],
        grads: Sequence[NDArray | None],
        requests: Sequence[str],
        states: Sequence[NDArray],
        shared_outputs: Sequence[NDArray] = (),
    ) -> None:
        self._symbol, self._device, self._np_shape = symbol, device_of(ctx), modes.np_shape
        self.arg_arrays, self.aux_arrays = list(arguments), list(states)
        self.grad_arrays = list(grads)
        options = current_options().replace(anomalies=())  # which each `forward` asks for anew
        self._requests, self._target = list(requests), Target(self._device, options)
        self._loss_scale: NDArray | None = None  # a Module sets it for float16
        self._graphs: dict[bool, Graph] = {}  # this and the next two are by `is_train`
        self._predicting: dict[bool, BoundGraph] = {}
        self._training: dict[bool, BoundDerivative] = {}
        # Of the last forward: its `is_train`, and whether it saved what backward needs.
        self._last: tuple[bool, bool] | None = None
        self._checked: Executor | None = None  # which made that pass, under `detect_anomaly`
        self._monitor: Callable[[str, NDArray], None] | None = None
        self._monitored: list[Any] = []
        self._grads = {
            index: grad
            for index, (grad, request) in enumerate(zip(grads, requests))
            if grad is not None and request != "null"
        }
        self._grad_requests = tuple((index, requests[index]) for index in self._grads)
        self._trains = bool(self._grads)
        self._check_arrays()
        self.outputs = self._new_outputs(shared_outputs)

    def _new_outputs(self, shared: Sequence[NDArray]) -> list[NDArray]:
        """The outputs' arrays. Each uses the memory of its counterpart in `shared`, if it fits."""
        specs = [value.spec for value in self._lower(self._trains).outputs]
        return [self._within(*pair) for pair in itertools.zip_longest(specs, shared)]

    def _within(self, spec: Spec, array: NDArray | None) -> NDArray:
        """An array at the start of another's memory if it fits there, or else new zeros."""
        if array is not None and array.is_sparse:
            return zeros(spec.shape, self._ctx, spec.dtype, array.stype)
        if array is None or array.spec.dtype != spec.dtype or array.size < spec.size:
            return zeros(spec.size, self._ctx, spec.dtype)._viewed_as(spec.shape)
        return array.view(array.buffer.reshape(-1)[: spec.size].reshape(spec.shape))

    @property
    def _ctx(self) -> Context:
        return context_of(self._device)

    def _check_arrays(self) -> None:
        names = self._symbol.list_arguments() + self._symbol.list_auxiliary_states()
        for name, array in zip(names, self.arg_arrays + self.aux_arrays):
            if not isinstance(array, NDArray):
                raise TypeError(f"{name} must be an NDArray, not {type(array).__name__}")
            check(array.device is self._device, f"{name} is on {array.device}, not {self._device}")
        for index, grad in self._grads.items():
            name, array = names[index], self.arg_arrays[index]
            if (grad.spec, grad.device) != (array.spec, array.device):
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
        """Where the weights are among the arrays. They seldom change, so inference packs them."""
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
        """The arguments' arrays, by name."""
        return _by_name(self._symbol.list_arguments(), self.arg_arrays)

    @property
    def grad_dict(self) -> dict[str, Any]:
        """The gradients' arrays by their arguments' names, with None where there is none."""
        return _by_name(self._symbol.list_arguments(), self.grad_arrays)

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states' arrays, by name."""
        return _by_name(self._symbol.list_auxiliary_states(), self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs' arrays, by name."""
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Compute and return the outputs. `is_train` switches on dropout and batch statistics.

        The keywords are NumPy arrays or NDArrays, which are first copied to those arguments.
        """
        if kwargs:
            assign(self.arg_dict, kwargs, "argument")
        self._last = bool(is_train), bool(is_train) and self._trains
        self._checked = self._node_by_node() if process.options.anomalies else None
        monitored = (self._checked or self)._run(*self._last)
        if self._checked:
            self._publish(self._checked.outputs)
        if self._monitor:
            for port, array in zip(self._monitored, monitored):
                self._monitor(port.name, as_ndarray(array).copy())
        return self.outputs

    def _publish(self, results: list[NDArray]) -> None:
        for result, output in zip(results, self.outputs):
            result.copyto(output)

    def _node_by_node(self) -> Executor:
        """A twin on the same arrays, each of whose nodes is checked for anomalies."""
        from .dynamic_executor import DynamicExecutor

        arrays = self.arg_arrays, self.grad_arrays, self._requests, self.aux_arrays
        with self._as_when_bound():
            twin = DynamicExecutor(self._symbol, self._ctx, *arrays)
        options = self._target.options.replace(anomalies=process.options.anomalies)
        twin._target = Target(self._device, options)
        twin._monitored = self._monitored
        return twin

    def _run(self, training: bool, saves: bool) -> Sequence[Array]:
        """Fill the outputs. The result starts with the values that are monitored."""
        bound = self._bound_derivative(training) if saves else self._bound_graph(training)
        bound.run()
        forward = bound.forward if isinstance(bound, BoundDerivative) else bound
        return forward.outputs[len(self.outputs) :] if self._monitor else ()

    def _run_backward(self, training: bool, given: Sequence[NDArray]) -> None:
        bound = self._bound_derivative(training)
        bound.verify()
        for index, seed in enumerate(given):
            bound.fill_seed(index, seed)
        self._bound_backward(bound, len(given)).run()

    def backward(
        self,
        out_grads: NDArray | Sequence[NDArray] | Mapping[str, NDArray] | None = None,
        is_train: bool = True,
    ) -> None:
        """Fill the gradients' arrays, for the last `forward`.

        Args:
            out_grads: The outputs' gradients, in their shapes: an array, a list, or a dict by name.
                An output that is given none gets ones. Any beyond the outputs are not used.
            is_train: The mode of the `forward` that runs first if there was none.
        """
        training, has_saved = self._last or (bool(is_train), False)
        if self._trains and not has_saved:  # inference saved nothing, so it runs again
            (self._checked or self)._run(training, saves=True)
            self._last = training, True
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads[name] for name in self._symbol.list_outputs()]
        given = [out_grads] if isinstance(out_grads, NDArray) else list(out_grads or ())
        for port, output, seed in zip(self._symbol._heads, self.outputs, given):
            if not isinstance(seed, NDArray) or seed.shape != output.shape:
                found = seed.spec if isinstance(seed, NDArray) else type(seed).__name__
                raise MXNetError(f"the gradient of {port.name} must be {output.spec}, not {found}")
        if self._trains:
            with mode_scope(recording=False):
                seeds = [dy.astype(y.dtype, copy=False) for dy, y in zip(given, self.outputs)]
                (self._checked or self)._run_backward(training, seeds)

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values by name into the arguments and states. If one does not fit, none is copied.

        With `allow_extra_params`, names that the symbol lacks are skipped.
        """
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
        The outputs, too, share the old ones' memory where they fit.
        """
        names = self._symbol.list_arguments() + self._symbol.list_auxiliary_states()
        arrays = self.arg_arrays + self.aux_arrays
        dtypes = {name: array.dtype for name, array in zip(names, arrays)}
        fallback = {name: array.shape for name, array in zip(names, arrays)}
        with self._as_when_bound():
            specs = infer_specs(self._symbol._interface, kwargs, dtypes, fallback)

        def resized(name: str, array: NDArray, spec: Spec) -> NDArray:
            if spec == array.spec:
                return array
            change = f"{name} would change from {array.shape} to {spec.shape}"
            check(partial_shaping or name in kwargs, f"{change}; pass partial_shaping=True")
            fits = allow_up_sizing or spec.size <= array.size
            check(fits, f"{change}; pass allow_up_sizing=True")
            return self._within(spec, array)

        resized_arrays = list(map(resized, names, arrays, specs))
        grads = [
            resized(names[index], self._grads[index], specs[index])
            if index in self._grads
            else grad
            for index, grad in enumerate(self.grad_arrays)
        ]
        arguments, states = resized_arrays[: len(grads)], resized_arrays[len(grads) :]
        with self._as_when_bound():
            return type(self)(
                self._symbol, self._ctx, arguments, grads, self._requests, states, self.outputs
            )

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

    get_optimized_symbol = refused("subgraph back ends (get_optimized_symbol)")

    def debug_str(self) -> str:
        """The kernels, and the memory of the values between them."""
        megabytes = sum(frame.arena_bytes for frame in self._frames().values()) >> 20
        return f"{explain(self)}\nTotal {megabytes} MB allocated\n"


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
