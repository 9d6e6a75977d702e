"""One executor for each device, each with its share of the batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import ndarray as nd
from ..base.cache import Cache
from ..base.errors import check, check_argument
from ..base.interruption import change_all
from ..base.unsupported import refused
from ..context import Context, cpu
from ..executor_manager import _split_input_slice
from ..io import DataDesc
from ..kvstore.average import average
from ..metric import EvalMetric
from ..ndarray import NDArray
from ..ops.core.options import CompileOptions, current_options, using_options
from ..optimizer.scaler import LossScaler
from ..symbol import Symbol
from ..symbol.checkpoint import Params
from ..symbol.executor import Executor
from .padding import batch_axis, output_axes, without_padding

_KEPT_SHAPES = 4  # executors for the input shapes that were used last


def _part(array: Any, axis: int, samples: slice) -> Any:
    return array[(*[slice(None)] * axis, samples)]


def _merged(replicas: Sequence[Sequence[NDArray]], axes: Sequence[int]) -> list[NDArray]:
    """Join the devices' arrays along each batch axis. Where that is -1, take the first's."""
    return [
        arrays[0] if axis < 0 else nd.concatenate(arrays, axis, always_copy=False)
        for arrays, axis in zip(replicas, axes)
    ]


def _copy_to_host(host: Params, arrays: Iterable[tuple[str, NDArray]]) -> None:
    """Reuse the arrays that `host` has, since a script may hold on to them."""
    for name, array in arrays:
        fits = name in host and host[name].spec == array.spec
        host[name] = array.copyto(host[name] if fits else cpu())


class DataParallelExecutorGroup:
    """A Module's executors. `reshape` binds them, and must be called first.

    `param_arrays`, `grad_arrays`, `aux_arrays`, `state_arrays` and `input_grad_arrays` have a
    list for each name, with an array for each device.

    Args:
        symbol: What each executor runs.
        contexts, workload: The devices, and the relative size of each one's share of a batch.
        param_names, state_names: The arguments that are parameters, and those that are states.
        grad_req: "write" or "add", for each argument that gets a gradient.
        shared: A group whose parameters and gradients this one uses as its own, or None.
    """

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float],
        param_names: Sequence[str],
        state_names: Sequence[str],
        grad_req: Mapping[str, str],
        shared: DataParallelExecutorGroup | None,
    ) -> None:
        self.symbol, self.contexts, self.workload = symbol, contexts, workload
        self.param_names, self.state_names, self.grad_req = param_names, state_names, grad_req
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.output_names = symbol.list_outputs()
        self._positions = {name: index for index, name in enumerate(self.arg_names)}
        self._output_axes = [DataDesc.get_batch_axis(head.attr("__layout__")) for head in symbol]
        # What the losses read as labels. One that is not in the module's `label_names` is listed
        # with the parameters, yet its shape follows the batch, so it is neither shared nor needed.
        inputs = (node.named_inputs() for node in symbol._interface.nodes)
        self.loss_labels = {named["label"].node.name for named in inputs if "label" in named}
        self._shared_execs: Sequence[Executor] = shared.execs if shared else []  # own the weights
        self._by_shapes: Cache[list[Executor]] = Cache("a module's executors", _KEPT_SHAPES + 1)
        self._monitor: Any = None
        self._pads: Sequence[int] = ()  # how many of each device's samples the metrics leave out
        self.scaler: LossScaler | None = shared.scaler if shared else None
        self._options: CompileOptions = shared._options if shared else current_options()
        precision = self._options.precision
        if self.scaler is None and precision and precision.needs_scaling:
            self.scaler = LossScaler()

    def reshape(
        self, data_shapes: Sequence[DataDesc], label_shapes: Sequence[DataDesc] | None
    ) -> None:
        """Bind for these inputs. Parameters and their gradients stay the same arrays."""
        inputs = [*data_shapes, *(label_shapes or ())]
        axes = {desc.name: DataDesc.get_batch_axis(desc.layout) for desc in inputs}
        batch_size = next((d.shape[axes[d.name]] for d in inputs if axes[d.name] >= 0), 1)
        slices = _split_input_slice(batch_size, self.workload)
        if len(slices) == 1:
            axes = dict.fromkeys(axes, -1)
        for name, shape in inputs:
            fits = axes[name] < 0 or shape[axes[name]] == batch_size
            check(fits, f"{name} has shape {shape}, but the batch size is {batch_size}")
        key = tuple((desc.name, tuple(desc.shape), desc.dtype) for desc in inputs)
        execs = self._by_shapes.pop(key, None) or [
            self._bind(index, inputs, axes, samples) for index, samples in enumerate(slices)
        ]
        self._by_shapes[key] = self.execs = self._shared_execs = execs
        if len(self._by_shapes) > _KEPT_SHAPES:
            del self._by_shapes[next(iter(self._by_shapes))]
        self.data_shapes, self.label_shapes = list(data_shapes), label_shapes
        self.batch_size, self.slices, self._axes = batch_size, slices, axes
        self.data_names = [desc.name for desc in data_shapes]
        self.label_names = [desc.name for desc in label_shapes or ()]
        self.param_arrays = self._replicas("arg_arrays", self.param_names)
        self.grad_arrays = self._replicas("grad_arrays", self.param_names)
        self.state_arrays = self._replicas("arg_arrays", self.state_names)
        self.input_grad_arrays = self._replicas("grad_arrays", self.data_names)
        self.aux_arrays = [list(arrays) for arrays in zip(*(e.aux_arrays for e in self.execs))]

    bind_exec = refused("DataParallelExecutorGroup.bind_exec; call the module's reshape")
    decide_slices = refused("DataParallelExecutorGroup.decide_slices; read its slices")

    def _bind(
        self, index: int, inputs: Sequence[DataDesc], axes: Mapping[str, int], samples: slice
    ) -> Executor:
        count = samples.stop - samples.start
        shapes = {
            name: tuple(count if axis == axes[name] else size for axis, size in enumerate(shape))
            for name, shape in inputs
            if name in self._positions
        }
        shared_exec = self._shared_execs[index] if self._shared_execs else None
        known = shared_exec.arg_dict if shared_exec else {}
        shared = [n for n in self.param_names if n in known and n not in self.loss_labels]
        dtypes = {desc.name: desc.dtype for desc in inputs if desc.name in shapes}
        sharing = {"shared_arg_names": shared, "shared_exec": shared_exec}
        options: dict[str, Any] = {"type_dict": dtypes} | sharing | shapes
        with using_options(self._options):
            executor = self.symbol.simple_bind(self.contexts[index], self.grad_req, **options)
        if self.scaler:
            executor._loss_scale = self.scaler.scale_on(self.contexts[index])
        if self._monitor:
            self._monitor.install(executor)
        return executor

    def _replicas(self, kind: str, names: Sequence[str]) -> list[list[Any]]:
        return [[getattr(e, kind)[self._positions[name]] for e in self.execs] for name in names]

    def install_monitor(self, mon: Any) -> None:
        """Let a Monitor watch every executor, those that are bound later too."""
        self._monitor = mon
        for executor in dict.fromkeys(itertools.chain(*self._by_shapes.values(), self.execs)):
            mon.install(executor)

    def copies_by_name(self) -> dict[str, list[NDArray]]:
        """Each parameter and auxiliary state, with its array on each device."""
        names = [*self.param_names, *self.aux_names]
        return dict(zip(names, self.param_arrays + self.aux_arrays))

    def get_params(self, arg_params: Params, aux_params: Params) -> None:
        """Copy the parameters, and the devices' mean auxiliary states, into these dicts."""
        _copy_to_host(arg_params, zip(self.param_names, (each[0] for each in self.param_arrays)))
        _copy_to_host(aux_params, zip(self.aux_names, map(average, self.aux_arrays)))

    def set_params(self, arg_params: Params, aux_params: Params, allow_extra: bool = False) -> None:
        """Copy the given values to every device. Names that the symbol lacks need `allow_extra`."""
        values = arg_params | aux_params
        extra = [name for name in values if name not in (*self.arg_names, *self.aux_names)]
        check_argument(allow_extra or not extra, f"the symbol has no {', '.join(extra[:10])}")
        self.assign(values, allow_missing=True)

    def assign(self, values: Mapping[str, Any], allow_missing: bool) -> None:
        """Copy values to every device. If any is missing or does not fit, none is copied."""
        copies = self.copies_by_name()
        labels = self.loss_labels  # may have been saved for another batch size
        missing = [name for name in copies if name not in values and name not in labels]
        problems = []
        if missing and not allow_missing:
            problems.append(f"there is no value for {', '.join(missing[:10])}")
        writes = []
        for name in filter(values.__contains__, copies):
            given, wanted = tuple(values[name].shape), copies[name][0].shape
            if given == wanted:
                writes += [(array, values[name]) for array in copies[name]]
            elif name not in labels:
                problems.append(f"{name} is given with shape {given}, but must have {wanted}")
        check(not problems, "\n  ".join(problems))
        change_all(writes, lambda write: write[0].__setitem__(..., write[1]))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs in `state_names`: joined along their first axis, or as a list for each."""
        states = self.state_arrays
        return _merged(states, [0] * len(states)) if merge_multi_context else states

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set the inputs in `state_names`: from arrays, or all to one value."""
        check_argument((states is None) != (value is None), "give either states or a value")
        if states is not None:
            self._load(self.state_names, states)
        else:
            for array in itertools.chain(*self.state_arrays):
                array[...] = value

    def _load(self, names: Sequence[str], arrays: Sequence[Any]) -> None:
        for name, array in zip(names, arrays):
            if name in self._positions:
                for executor, part in zip(self.execs, self._parts(name, array)):
                    executor.arg_arrays[self._positions[name]][...] = part

    def _parts(self, name: str, array: Any) -> list[Any]:
        if isinstance(array, list):  # already one for each device
            return array
        axis = self._axes.get(name, 0 if len(self.slices) > 1 else -1)
        return [array if axis < 0 else _part(array, axis, samples) for samples in self.slices]

    def forward(
        self,
        data: Sequence[Any],
        label: Sequence[Any] | None,
        is_train: bool,
        pads: Sequence[int] = (),
    ) -> None:
        """Give each executor its share of the arrays, and run it.

        `pads` says how many of each device's last samples `update_metric` leaves out.
        """
        self._pads = pads
        self._load(self.data_names, data)
        self._load(self.label_names, label or ())
        for executor in self.execs:
            if self.scaler and (scale := executor._loss_scale) is not None:
                latest = self.scaler.state(scale.context)[0]
                if scale is not latest:
                    latest.copyto(scale)
            executor.forward(is_train)

    def backward(self, out_grads: Sequence[NDArray] = ()) -> None:
        """Run each executor backward, with its share of the outputs' gradients."""
        given, outputs = len(out_grads), len(self._output_axes)
        check(given <= outputs, f"there are {given} head gradients for {outputs} outputs")
        for executor, samples in zip(self.execs, self.slices):
            parts = [
                grad if axis < 0 or len(self.execs) == 1 else _part(grad, axis, samples)
                for grad, axis in zip(out_grads, self._output_axes)
            ]
            executor.backward(parts)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs: joined along their batch axes, or as a list of the devices' for each."""
        replicas = [list(arrays) for arrays in zip(*(e.outputs for e in self.execs))]
        return _merged(replicas, self._output_axes) if merge_multi_context else replicas

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The data's gradients: joined along their batch axes, or as a list for each."""
        axes = [self._axes[name] for name in self.data_names]
        grads = self.input_grad_arrays
        return _merged(grads, axes) if merge_multi_context else grads

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each output's name, and its shape for the whole batch."""
        shapes = []
        for name, axis, arrays in zip(
            self.output_names, self._output_axes, self.get_outputs(False)
        ):
            shape = list(arrays[0].shape)
            if axis >= 0:
                shape[axis] = sum(array.shape[axis] for array in arrays)
            shapes.append((name, tuple(shape)))
        return shapes

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Update the metric once for each device. `pre_sliced` labels have a list for each."""
        labels = labels or []
        names = self.label_names or [f"label{index}" for index in range(len(labels))]
        if pre_sliced:
            check_argument(len(labels) == len(self.execs), "give a list of labels for each device")
            parts = [list(arrays) for arrays in zip(*labels)]
        else:
            parts = [self._parts(name, array) for name, array in zip(names, labels)]
        for index, executor in enumerate(self.execs):
            given = {name: arrays[index] for name, arrays in zip(names, parts)}
            outputs = dict(zip(self.output_names, executor.outputs))
            if self._pads and self._pads[index]:
                self._measure_unpadded(eval_metric, given, outputs, index)
            else:
                eval_metric.update_dict(given, outputs)

    def _measure_unpadded(
        self,
        eval_metric: EvalMetric,
        labels: Mapping[str, NDArray],
        outputs: Mapping[str, NDArray],
        index: int,
    ) -> None:
        size, pad = self.slices[index].stop - self.slices[index].start, self._pads[index]
        if pad >= size:
            return
        axis = batch_axis(self.data_shapes[0])
        labels = {name: without_padding(y, size, pad, axis) for name, y in labels.items()}
        pairs = zip(outputs.items(), output_axes(self.symbol, axis))
        outputs = {name: without_padding(y, size, pad, at) for (name, y), at in pairs}
        try:
            eval_metric._weigh_batches(1 - pad / size)
            eval_metric.update_dict(labels, outputs)
        finally:
            eval_metric._weigh_batches(1)
