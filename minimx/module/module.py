"""Module: a symbol with its parameters and its optimizer, on one or more devices."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import kvstore as kv, optimizer as opt
from ..base.errors import ArgumentError, check, check_argument, suggestion
from ..base.interruption import change_all
from ..base.lists import as_list
from ..context import Context, cpu
from ..execution.frame import Frame
from ..files.access import Path, atomic_writer
from ..files.saves import repeatable
from ..initializer import InitDesc, weight_layouts
from ..io import DataBatch, DataDesc
from ..kvstore import replicas
from ..kvstore.average import average
from ..kvstore.job import Replicas
from ..kvstore.kvstore import check_no_compression
from ..metric import EvalMetric
from ..ndarray import NDArray
from ..optimizer.states import load_states
from ..symbol import Symbol
from ..symbol.binding import requests_in_order
from ..symbol.checkpoint import Params, epoch_path, load_checkpoint, save_checkpoint
from .base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule, _parse_data_desc
from .executor_group import DataParallelExecutorGroup


class Module(BaseModule):
    """Every argument of the symbol that is not data, a label or a state is a parameter.

    With several contexts, each gets a share of the batch, by `work_load_list`. Their gradients
    are summed on the first, which takes the step and sends the weights back.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(logger)
        check(not group2ctxs, "group2ctxs is not supported: an executor runs on one device")
        check_no_compression(compression_params)
        self._symbol, self._context = symbol, as_list(context) or [cpu()]
        self._work_load_list = list(work_load_list or [1] * len(self._context))
        check_argument(len(self._work_load_list) == len(self._context), "give one load a context")
        self._data_names, self._label_names = as_list(data_names), as_list(label_names)
        self._state_names = as_list(state_names)
        self._fixed_param_names = as_list(fixed_param_names)
        arguments = symbol.list_arguments()
        _check_names(self._data_names + self._state_names + self._fixed_param_names, arguments)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names = symbol.list_auxiliary_states()
        self._arg_params: Any = None  # on the host; `get_params` brings them up to date
        self._aux_params: Any = None
        self._params_dirty = False
        self._exec_group: Any = None
        self._updater: Any = None
        self._ranks: Replicas | None = None  # with a distributed store
        self._preload_opt_states: str | None = None

    @staticmethod
    def load(
        prefix: Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Module:
        """A module from a checkpoint. It takes the keywords of `Module`, and still needs `bind`."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params = arg_params, aux_params
        module.params_initialized = True
        if load_optimizer_states:
            module._preload_opt_states = epoch_path(prefix, epoch, "states")
        return module

    @repeatable
    def save_checkpoint(
        self,
        prefix: Path,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        self._require(optimizer=save_optimizer_states)
        save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(epoch_path(prefix, epoch, "states"))

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return list(self._symbol.list_outputs())

    @property
    def _group(self) -> DataParallelExecutorGroup:
        self._require(params=False)
        group: DataParallelExecutorGroup = self._exec_group
        return group

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._group.data_shapes

    @property
    def label_shapes(self) -> Sequence[DataDesc] | None:
        return self._group.label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return self._group.get_output_shapes()

    @property
    def _optimizer(self) -> Any:
        return self._updater.confirmed_optimizer if self._updater else None

    def _frames(self) -> dict[str, Frame]:
        batches = vars(self._optimizer).get("_batches", {}) if self._updater else {}
        steps = {
            f"update{index or ''}": batch.bound.frame
            for index, batch in enumerate(batches.values())
        }
        return self._group.execs[0]._frames() | steps

    # Binding.

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: str | Sequence[str] | Mapping[str, str] = "write",
    ) -> None:
        """Allocate for inputs of these shapes, given as DataDescs or (name, shape) pairs.

        With `shared_module`, the parameters are that module's own arrays.
        """
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return
        check_argument(for_training or not inputs_need_grad, "inputs_need_grad needs for_training")
        if self.binded and self.params_initialized:
            self.get_params()
        if shared_module is not None:
            shared_module._require()
        names = self._symbol.list_arguments()
        trained = (
            set(self._param_names).difference(self._fixed_param_names) if for_training else set()
        )
        trained.update(self._data_names if inputs_need_grad else ())
        requests = grad_req
        if isinstance(grad_req, Mapping):
            _check_names(grad_req, names + self._aux_names)
            requests = dict.fromkeys(names, "write") | dict(grad_req)
        asked = zip(names, requests_in_order(requests, names))
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            self._param_names,
            self._state_names,
            {name: request for name, request in asked if name in trained},
            shared_module._group if shared_module else None,
        )
        if self.optimizer_initialized:
            group.scaler = self._updater.scaler = self._updater.scaler or group.scaler
        group.reshape(*_parse_data_desc(self._data_names, None, data_shapes, label_shapes))
        if for_training:
            _check_labels_arrive(group)
        if shared_module is None and self.params_initialized:
            self._send(group, self._arg_params | self._aux_params, allow_missing=False)
        self._exec_group, self.binded = group, True
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._grad_req = grad_req
        if shared_module is not None:
            self._arg_params = shared_module._arg_params
            self._aux_params = shared_module._aux_params
            self.params_initialized = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Change the inputs' shapes. `forward` does so itself when a batch has other ones."""
        self._group.reshape(*_parse_data_desc(self._data_names, None, data_shapes, label_shapes))

    # Parameters.

    def _replicas(self, group: DataParallelExecutorGroup) -> dict[str, list[NDArray]]:
        return dict(zip(self._param_names + self._aux_names, group.param_arrays + group.aux_arrays))

    def _send(
        self, group: DataParallelExecutorGroup, values: Mapping[str, Any], allow_missing: bool
    ) -> None:
        """Copy values to the devices. If any is missing or does not fit, none is copied."""
        copies = self._replicas(group)
        labels = group._labels  # may have been saved for another batch size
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

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Take the given values. The initializer fills a kind of which none are given, and with
        `allow_missing` any others. Values that the symbol has no use for are passed over.
        """
        if self.params_initialized and not force_init:
            warnings.warn("the parameters have values already; pass force_init=True", stacklevel=2)
            return
        copies, attributes = self._replicas(self._group), self._symbol.attr_dict()
        for name, layout in weight_layouts(self._symbol).items():
            attributes.setdefault(name, {})["__layout__"] = layout
        values: dict[str, Any] = {}
        labels = self._group._labels
        for names, given in ((self._param_names, arg_params), (self._aux_names, aux_params)):
            for name in names:
                if given is not None and name in given:
                    values[name] = given[name]
                elif initializer and (given is None or allow_missing) and name not in labels:
                    values[name] = copies[name][0].copyto(cpu())
                    initializer(InitDesc(name, attributes.get(name)), values[name])
        self._params_dirty |= self.params_initialized  # first, in case of Ctrl-C
        self._send(self._group, values, allow_missing)
        self.params_initialized = self._params_dirty = True
        self.get_params()

    def _variable_names(self) -> tuple[list[str], list[str]]:
        return self._symbol.list_arguments(), self._aux_names

    def get_params(self) -> tuple[Params, Params]:
        """The arguments and the auxiliary states, on the CPU. States are averaged over devices."""
        check(self.params_initialized, "call bind, and init_params or set_params, first")
        if self._params_dirty:
            group = self._group
            self._arg_params, self._aux_params = self._arg_params or {}, self._aux_params or {}
            means = map(average, group.aux_arrays)
            _fetch(self._arg_params, zip(self._param_names, (a[0] for a in group.param_arrays)))
            _fetch(self._aux_params, zip(self._aux_names, means))
            self._params_dirty = False
        return self._arg_params, self._aux_params

    # Training.

    def init_optimizer(
        self,
        kvstore: str | kv.KVStoreBase | None = "local",
        optimizer: str | opt.Optimizer = "sgd",
        optimizer_params: Mapping[str, Any] | Iterable[tuple[str, Any]] = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """An optimizer that is given by name divides gradients by all workers' batch size."""
        self._require()
        if self.optimizer_initialized and not force_init:
            self.logger.warning("optimizer already initialized, ignoring...")
            return
        store = kv.create(kvstore or "local")
        names = dict(enumerate(self._param_names))
        rescale = 1 / (self._group.batch_size * store.num_workers)
        if isinstance(optimizer, str):
            options = {"rescale_grad": rescale} | dict(optimizer_params or ())
            optimizer = opt.create(optimizer, sym=self._symbol, param_idx2name=names, **options)
        else:
            optimizer.idx2name = optimizer.idx2name or names
            optimizer._learn_symbol(self._symbol)
            if optimizer.rescale_grad != rescale:
                warnings.warn(
                    f"the optimizer's rescale_grad is {optimizer.rescale_grad}, "
                    f"not one over the batch size ({rescale})",
                    stacklevel=2,
                )
        updater, indices = opt.Updater(optimizer), {name: index for index, name in names.items()}
        updater.use_scaler(self._group.scaler)
        if self._preload_opt_states is not None:
            _resume(updater, self._preload_opt_states, indices)
        self._updater, self._indices = updater, indices
        self.optimizer_initialized, self._preload_opt_states = True, None
        self._ranks = None
        if store._job:
            self._ranks = store._job.replicas(updater, self._weights_by_index)
            own = self._replicas(self._group).items()
            store._job.broadcast({n: arrays for n, arrays in own if n not in self._group._labels})
            self._params_dirty = True

    def _weights_by_index(self) -> dict[int, list[NDArray]]:
        self._params_dirty = True  # they may be written
        pairs = zip(self._param_names, self._group.param_arrays)
        return {self._indices[n]: arrays for n, arrays in pairs if n not in self._group._labels}

    def borrow_optimizer(self, shared_module: Module) -> None:
        shared_module._require(optimizer=True)
        self._updater, self._indices = shared_module._updater, shared_module._indices
        self._ranks = shared_module._ranks
        self.optimizer_initialized = True

    @repeatable
    def save_optimizer_states(self, fname: Path) -> None:
        """Save the optimizer's arrays, and its counts of steps."""
        self._require(optimizer=True)
        with atomic_writer(fname) as file:
            file.write(self._updater.get_states(dump_optimizer=True))

    def load_optimizer_states(self, fname: Path) -> None:
        """Take the saved arrays and counts. The optimizer's settings stay as they are."""
        self._require(optimizer=True)
        _resume(self._updater, fname, self._indices)

    def forward(
        self, data_batch: DataBatch | list[DataBatch], is_train: bool | None = None
    ) -> None:
        """Run a batch of any shape, or a list with a part of one for each device."""
        self._require()
        group = self._group
        label: Any
        if isinstance(data_batch, list):
            data = [list(arrays) for arrays in zip(*(part.data for part in data_batch))]
            label = [list(arrays) for arrays in zip(*(part.label or () for part in data_batch))]
        else:
            data, label = data_batch.data, getattr(data_batch, "label", None)
            count = len(group.data_shapes)
            check_argument(len(data) == count, f"the batch has {len(data)} arrays, not {count}")
            self._follow_shapes(data, label)
        is_train = self.for_training if is_train is None else is_train
        group.forward(data, label, is_train, () if is_train else self._pads(data_batch))
        self._params_dirty |= is_train

    def _pads(self, batch: DataBatch | list[DataBatch]) -> list[int]:
        """How many of each device's samples are padding."""
        if isinstance(batch, list):
            return [getattr(part, "pad", 0) or 0 for part in batch]
        real = self._group.batch_size - (getattr(batch, "pad", 0) or 0)
        return [max(samples.stop - real, 0) for samples in self._group.slices]

    def _follow_shapes(self, data: Sequence[Any], label: Sequence[Any] | None) -> None:
        group = self._group
        known = group.label_shapes or getattr(self, "_last_labels", None) or ()
        pairs = list(zip(group.data_shapes, data)), list(zip(known, label or ()))
        is_same = all(tuple(desc.shape) == array.shape for part in pairs for desc, array in part)
        if not is_same or (pairs[1] and not group.label_shapes):
            self._last_labels = known
            new_data, new_labels = (
                [DataDesc(desc.name, array.shape, desc.dtype, desc.layout) for desc, array in part]
                for part in pairs
            )
            group.reshape(new_data, new_labels or None)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require()
        check(self.for_training, "the module was bound with for_training=False")
        self._group.backward(as_list(out_grads))

    def update(self) -> None:
        """Take a step with the gradients of the last `backward`."""
        self._require(optimizer=True)
        group, self._params_dirty = self._group, True
        rows = zip(self._param_names, group.grad_arrays, group.param_arrays)
        trained = {self._indices[n]: (g, w) for n, g, w in rows if g[0] is not None}
        replicas.sum_over_devices(grads for grads, _ in trained.values())
        if self._ranks:

            def grad(index: int) -> NDArray:
                check(index in trained, "the ranks train different parameters in this step")
                return trained[index][0][0]  # type: ignore[no-any-return]

            self._ranks.sum_gradients(list(trained), grad)
        weights = {index: copies for index, (_, copies) in trained.items()}
        replicas.update(self._updater, self._ranks, weights, [g[0] for g, _ in trained.values()])

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(eval_metric, labels, pre_sliced)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The last outputs; on one device, arrays that the next `forward` overwrites."""
        return self._group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        check(self.inputs_need_grad, "the module was bound without inputs_need_grad=True")
        return self._group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        states = self._group.state_arrays
        return self._group._merged(states, [0] * len(states)) if merge_multi_context else states

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set the inputs in `state_names`: from arrays, or all to one value."""
        check_argument((states is None) != (value is None), "give either states or a value")
        if states is not None:
            self._group._load(self._state_names, states)
        if states is None:
            for arrays in self._group.state_arrays:
                for array in arrays:
                    array[...] = value

    def install_monitor(self, mon: Any) -> None:
        self._group.install_monitor(mon)


def _check_names(names: Iterable[str], arguments: Sequence[str]) -> None:
    for name in names:
        if name not in arguments:
            raise ArgumentError(f"the symbol has no argument {name!r}{suggestion(name, arguments)}")


def _check_labels_arrive(group: DataParallelExecutorGroup) -> None:
    """Under another name than the symbol's, labels would be dropped, and all count as 0."""
    unused = [name for name in group.label_names if name not in group.arg_names]
    fed = {*group.data_names, *group.label_names, *group.state_names}
    unfed = [name for name in group.arg_names if name in group._labels and name not in fed]
    check_argument(
        not (unused and unfed), f"the labels are called {unused}, but the symbol reads {unfed}"
    )


def _fetch(host: Params, arrays: Iterable[tuple[str, NDArray]]) -> None:
    for name, array in arrays:
        known = host.get(name)
        host[name] = array.copyto(
            known if known is not None and known.spec == array.spec else cpu()
        )


def _resume(updater: opt.Updater, path: Path, indices: Mapping[str, int]) -> None:
    states, saved = load_states(path)
    # MXNet's states go by name if they were saved from several devices.
    states = {indices.get(key, key): state for key, state in states.items()}
    updater.resume(states, vars(saved) if saved else {})
