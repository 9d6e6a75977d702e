"""Module: a symbol with its parameters and its optimizer, on one or more devices."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import kvstore as kv, optimizer as opt
from ..base.errors import ArgumentError, check, check_argument, suggestion
from ..base.lists import as_list
from ..context import Context, cpu
from ..execution.frame import Frame
from ..files.access import Path, atomic_writer
from ..files.saves import repeatable
from ..initializer import InitDesc, weight_layouts
from ..io import DataBatch, DataDesc
from ..kvstore import replicas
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
    """Trains and runs a symbol. Call `fit`, or `bind`, `init_params` and `init_optimizer`.

    Every argument of the symbol that is not data, a label or a state is a parameter. With several
    contexts, each gets a share of the batch. Their gradients are summed on the first, which takes
    the step and sends the weights back.

    Args:
        symbol: The network, which for training ends in a loss such as `SoftmaxOutput`.
        data_names, label_names: The arguments that a batch's data and labels fill.
        logger: What `fit` reports to.
        context: A device or a list of them; by default the CPU.
        work_load_list: The relative size of each device's share; by default all are equal.
        fixed_param_names: Parameters that get no gradient and never change.
        state_names: Arguments that are set by `set_states`, such as those of a recurrence.
        group2ctxs, compression_params: Not supported.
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
        self._is_shared = False  # then another module may change the parameters at any time
        self._exec_group: Any = None
        self._updater: Any = None
        self._ranks: Replicas | None = None  # with a distributed store
        self._preload_opt_states: str | None = None
        self._last_label_shapes: Sequence[DataDesc] = ()  # kept while batches come without labels

    @staticmethod
    def load(
        prefix: Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Module:
        """A module from `prefix-symbol.json` and the epoch's `.params`. It still needs `bind`.

        With `load_optimizer_states`, `init_optimizer` resumes from the epoch's `.states`. The other
        keywords are those of `Module`.
        """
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
        """Write `prefix-symbol.json` and, for epoch 3, `prefix-0003.params`.

        `save_optimizer_states` adds `prefix-0003.states`. `remove_amp_cast` leaves the casts of
        mixed precision out of the symbol.
        """
        self._require(optimizer=save_optimizer_states)
        save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(epoch_path(prefix, epoch, "states"))

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The names of the arguments that a batch's labels fill."""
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
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return
        check_argument(for_training or not inputs_need_grad, "inputs_need_grad needs for_training")
        if self.binded and self.params_initialized:
            self.get_params()
        if shared_module is not None:
            shared_module._require()
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            self._param_names,
            self._state_names,
            self._gradient_requests(grad_req, for_training, inputs_need_grad),
            shared_module._group if shared_module else None,
        )
        if self.optimizer_initialized:
            group.scaler = self._updater.scaler = self._updater.scaler or group.scaler
        group.reshape(*_parse_data_desc(self._data_names, None, data_shapes, label_shapes))
        if for_training:
            _check_labels_arrive(group)
        if shared_module is None and self.params_initialized:
            group.assign(self._arg_params | self._aux_params, allow_missing=False)
        self._exec_group, self.binded = group, True
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._grad_req = grad_req
        if shared_module is not None:
            self._arg_params = shared_module._arg_params
            self._aux_params = shared_module._aux_params
            self.params_initialized = self._is_shared = shared_module._is_shared = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)

    def _gradient_requests(
        self, grad_req: Any, for_training: bool, inputs_need_grad: bool
    ) -> dict[str, str]:
        """The request of each argument that may get a gradient."""
        names = self._symbol.list_arguments()
        if isinstance(grad_req, Mapping):
            _check_names(grad_req, names + self._aux_names)
            grad_req = dict.fromkeys(names, "write") | dict(grad_req)
        wanted = set(self._data_names if inputs_need_grad else ())
        if for_training:
            wanted |= set(self._param_names) - set(self._fixed_param_names)
        requests = zip(names, requests_in_order(grad_req, names))
        return {name: request for name, request in requests if name in wanted}

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Change the inputs' shapes. `forward` does so itself when a batch has other ones."""
        self._group.reshape(*_parse_data_desc(self._data_names, None, data_shapes, label_shapes))

    # Parameters.

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            warnings.warn("the parameters have values already; pass force_init=True", stacklevel=2)
            return
        copies, attributes = self._group.copies_by_name(), self._symbol.attr_dict()
        for name, layout in weight_layouts(self._symbol).items():
            attributes.setdefault(name, {})["__layout__"] = layout
        values: dict[str, Any] = {}
        labels = self._group.loss_labels
        for names, given in ((self._param_names, arg_params), (self._aux_names, aux_params)):
            for name in names:
                if given is not None and name in given:
                    values[name] = given[name]
                elif initializer and (given is None or allow_missing) and name not in labels:
                    values[name] = copies[name][0].copyto(cpu())
                    initializer(InitDesc(name, attributes.get(name)), values[name])
        # Marked before the copy, so that the host's values are not trusted after a Ctrl-C in it.
        self._params_dirty |= self.params_initialized
        self._group.assign(values, allow_missing)
        self.params_initialized = self._params_dirty = True
        self.get_params()

    def _variable_names(self) -> tuple[list[str], list[str]]:
        return self._symbol.list_arguments(), self._aux_names

    def get_params(self) -> tuple[Params, Params]:
        check(self.params_initialized, "call bind, and init_params or set_params, first")
        if self._params_dirty or self._is_shared:
            self._arg_params, self._aux_params = self._arg_params or {}, self._aux_params or {}
            self._group.get_params(self._arg_params, self._aux_params)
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
            copies, labels = self._group.copies_by_name(), self._group.loss_labels
            store._job.broadcast({name: copies[name] for name in copies if name not in labels})
            self._params_dirty = True

    def _weights_by_index(self) -> dict[int, list[NDArray]]:
        self._params_dirty = True  # the caller may write to them
        pairs, labels = zip(self._param_names, self._group.param_arrays), self._group.loss_labels
        weights = {self._indices[name]: arrays for name, arrays in pairs if name not in labels}
        # A rank that has missed steps needs the moving statistics too, which have no index.
        return weights | {-1 - place: arrays for place, arrays in enumerate(self._group.aux_arrays)}

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer, with its states, for the parameters that both share."""
        shared_module._require(optimizer=True)
        self._updater, self._indices = shared_module._updater, shared_module._indices
        self._ranks = shared_module._ranks
        self.optimizer_initialized = True

    @repeatable
    def save_optimizer_states(self, fname: Path) -> None:
        """Save the optimizer's arrays, such as momenta, and its counts of steps."""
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
        """Bind again if the arrays have other shapes, or labels come back after a batch without."""
        group = self._group
        label_shapes = group.label_shapes or self._last_label_shapes
        data_pairs = list(zip(group.data_shapes, data))
        label_pairs = list(zip(label_shapes, label or ()))
        is_same = all(tuple(desc.shape) == array.shape for desc, array in data_pairs + label_pairs)
        if not is_same or (label_pairs and not group.label_shapes):
            self._last_label_shapes = label_shapes
            group.reshape(_described(data_pairs), _described(label_pairs) or None)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._require()
        check(self.for_training, "the module was bound with for_training=False")
        self._group.backward(as_list(out_grads))

    def update(self) -> None:
        self._require(optimizer=True)
        group, self._params_dirty = self._group, True
        grads: dict[int, list[NDArray]] = {}
        weights: dict[int, list[NDArray]] = {}
        for name, grad, weight in zip(self._param_names, group.grad_arrays, group.param_arrays):
            if grad[0] is not None:
                index = self._indices[name]
                grads[index], weights[index] = grad, weight
        replicas.sum_over_devices(grads.values())  # into the first device's array
        if self._ranks:

            def summed(index: int) -> NDArray:
                check(index in grads, "the ranks train different parameters in this step")
                return grads[index][0]

            self._ranks.sum_gradients(list(grads), summed)
        replicas.update(self._updater, self._ranks, weights, [grad[0] for grad in grads.values()])

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(eval_metric, labels, pre_sliced)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        check(self.inputs_need_grad, "the module was bound without inputs_need_grad=True")
        return self._group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._group.set_states(states, value)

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
    unfed = [name for name in group.arg_names if name in group.loss_labels and name not in fed]
    check_argument(
        not (unused and unfed), f"the labels are called {unused}, but the symbol reads {unfed}"
    )


def _described(pairs: Iterable[tuple[DataDesc, NDArray]]) -> list[DataDesc]:
    """Each description, with its array's shape."""
    return [DataDesc(desc.name, array.shape, desc.dtype, desc.layout) for desc, array in pairs]


def _resume(updater: opt.Updater, path: Path, indices: Mapping[str, int]) -> None:
    states, saved = load_states(path)
    # MXNet's states go by name if they were saved from several devices.
    states = {indices.get(key, key): state for key, state in states.items()}
    updater.resume(states, vars(saved) if saved else {})
