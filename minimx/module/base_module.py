"""Training, scoring and predicting, in terms of the steps that every module has."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .. import kvstore as kv, metric, ndarray as nd
from ..base.errors import check, check_argument
from ..base.lists import as_list
from ..files.access import Path
from ..files.saves import repeatable
from ..initializer import Uniform
from ..io import DataBatch, DataDesc
from ..ndarray import NDArray
from ..symbol.checkpoint import BatchEndParam, Params, read_params, write_params
from .padding import batch_axis, output_axes, without_padding

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)

_as_list = as_list  # scripts that define a module of their own import it


def _parse_data_desc(
    data_names: Any, label_names: Any, data_shapes: Any, label_shapes: Any
) -> tuple[list[DataDesc], list[DataDesc] | None]:
    """The inputs as DataDescs. Scripts that define a module of their own import this.

    `label_names` is not checked: a module for inference is often given labels that it lacks.
    """
    data, labels = (
        [item if isinstance(item, DataDesc) else DataDesc(*item) for item in shapes or ()]
        for shapes in (data_shapes, label_shapes)
    )
    given = [desc.name for desc in data]
    check_argument(
        sorted(given) == sorted(data_names),
        f"the data are called {given}, but the module's data_names are {list(data_names)}",
    )
    return data, labels or None


def _call_each(callbacks: Any, *arguments: Any) -> None:
    for callback in as_list(callbacks):
        callback(*arguments)


class BaseModule:
    """What all modules can do: `fit`, `score` and `predict`, and the steps that these are made of.

    A subclass defines the steps, from `bind` to `output_shapes`. `logger` is what `fit` reports
    to. `binded`, `params_initialized` and `optimizer_initialized` say how far the setup has come.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.for_training = self.inputs_need_grad = False
        self.params_initialized = self.optimizer_initialized = False
        self._symbol: Any = None

    @property
    def symbol(self) -> Any:
        """The symbol that the module runs, or None if it has no single one."""
        return self._symbol

    def _require(self, params: bool = True, optimizer: bool = False) -> None:
        check(self.binded, "call bind first")
        check(self.params_initialized or not params, "call init_params or set_params first")
        check(self.optimizer_initialized or not optimizer, "call init_optimizer first")

    def forward_backward(self, data_batch: DataBatch) -> None:
        """Compute the outputs of a batch in training mode, and then the gradients."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def _evaluated(
        self, data: Any, num_batch: int | None, reset: bool
    ) -> Iterator[tuple[int, Any]]:
        """Each numbered batch, after it has gone forward."""
        self._require()
        if reset:  # a hard one, or the samples that an earlier pass rolled over would count twice
            getattr(data, "hard_reset", data.reset)()
        for number, batch in enumerate(itertools.islice(data, num_batch)):
            self.prepare(batch)
            self.forward(batch, is_train=False)
            yield number, batch

    def _measure(self, eval_metric: metric.EvalMetric, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """Evaluate a metric on an iterator's batches, without the padding of the last one.

        Args:
            eval_data: A DataIter with labels.
            eval_metric: A metric, or what `mx.metric.create` takes.
            num_batch: Stop after this many batches.
            batch_end_callback, score_end_callback: A function or a list of them, called with a
                BatchEndParam after each batch, and at the end.
            reset: Whether to start the iterator again first.
            epoch: The number that the callbacks are told.
            sparse_row_id_fn: Changes nothing; see `prepare`.

        Returns:
            The metric's (name, value) pairs.
        """
        eval_metric = metric.create(eval_metric)
        eval_metric.reset()
        nbatch = -1
        for nbatch, eval_batch in self._evaluated(eval_data, num_batch, reset):
            self._measure(eval_metric, eval_batch)
            _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _call_each(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return list(eval_metric.get_name_value())

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: Any = None,
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """For each batch: its outputs without the padding, its number, and the batch.

        The arguments are those of `score`. Copy the outputs to keep them beyond the next batch.
        """
        for number, batch in self._evaluated(eval_data, num_batch, reset):
            outputs = self.get_outputs()
            if batch.pad:
                axis = batch_axis(self.data_shapes[0])
                axes = (
                    [axis] * len(outputs) if self.symbol is None else output_axes(self.symbol, axis)
                )
                size = batch.data[0].shape[axis]
                outputs = [without_padding(y, size, batch.pad, at) for y, at in zip(outputs, axes)]
            yield list(outputs), number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for all of an iterator's samples, or the first output for one array.

        Args:
            eval_data: A DataIter, or an array that is one batch of data.
            num_batch, reset, sparse_row_id_fn: As in `score`.
            merge_batches: Join the batches along the first axis. Otherwise the result has a list
                of outputs for each batch.
            always_output_list: Give a list also for a module with one output.
        """
        if hasattr(eval_data, "shape"):
            data = eval_data if isinstance(eval_data, NDArray) else nd.array(eval_data)
            self.forward(DataBatch([data]), is_train=False)
            return self.get_outputs()[0].copy()
        batches = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        results = [[output.copy() for output in outputs] for outputs, _, _ in batches]
        if not (merge_batches and results):
            return results
        check(
            all(len({y.shape[1:] for y in parts}) == 1 for parts in zip(*results)),
            "the batches' outputs differ beyond their first axis: pass merge_batches=False",
        )
        joined = [nd.concatenate(parts) for parts in zip(*results, strict=True)]
        return joined if always_output_list or len(joined) > 1 else joined[0]

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Mapping[str, Any] | Iterable[tuple[str, Any]] = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Bind, initialize and train. Each epoch logs its metrics and its time.

        Args:
            train_data, eval_data: DataIters. The second is scored after each epoch.
            eval_metric, validation_metric: The metrics for them; by default the second is the
                first.
            epoch_end_callback: Called with the epoch, the symbol and the two dicts of `get_params`.
            batch_end_callback: Called with a BatchEndParam. Any callback may be a list of them.
            eval_batch_end_callback, eval_end_callback: The callbacks of `score`.
            kvstore, optimizer, optimizer_params: As in `init_optimizer`.
            initializer, arg_params, aux_params, allow_missing, force_init: As in `init_params`.
            force_rebind: As in `bind`.
            begin_epoch, num_epoch: The epochs are `range(begin_epoch, num_epoch)`.
            monitor: A `Monitor`, whose statistics are logged.
            sparse_row_id_fn: Changes nothing; see `prepare`.
        """
        check_argument(num_epoch is not None, "fit needs num_epoch")
        self.bind(
            data_shapes=train_data.provide_data,
            label_shapes=train_data.provide_label,
            for_training=True,
            force_rebind=force_rebind,
        )
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(
            initializer=initializer,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
        )
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        eval_metric, store = metric.create(eval_metric), kv.create(kvstore or "local")
        for epoch in range(begin_epoch, num_epoch or 0):
            started = time.time()
            eval_metric.reset()
            results: list[tuple[str, Any]] = []
            for nbatch, (data_batch, is_last) in enumerate(self._looking_ahead(train_data)):
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._measure(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                if is_last():  # read before a callback can reset it
                    results = eval_metric.get_global_name_value()
                if batch_end_callback is not None:
                    _call_each(
                        batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals())
                    )
            store._barrier()  # here a rank with fewer batches joins the others' remaining steps
            for name, value in results:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.time() - started)
            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)  # so that all devices have the same states
            _call_each(epoch_end_callback, epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                callbacks = eval_batch_end_callback, eval_end_callback
                measure = validation_metric or eval_metric
                for name, value in self.score(eval_data, measure, None, *callbacks, epoch=epoch):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _looking_ahead(self, data: Any) -> Iterator[tuple[Any, Callable[[], bool]]]:
        """Each batch, and a function that fetches the next and says whether there is none.

        Iterators may reuse their arrays, so it is called only once the batch has been used.
        """
        batches = iter(data)
        first = next(batches, None)  # not islice: it calls iter() again, which may start anew
        ahead = [first]
        check(
            first is not None,
            "the training data has no batch; an iterator that was read needs reset()",
        )

        def is_last() -> bool:
            if (batch := next(batches, None)) is not None:
                self.prepare(batch)
                ahead.append(batch)
            return not ahead

        while ahead:
            yield ahead.pop(), is_last

    def set_params(
        self,
        arg_params: Params | None,
        aux_params: Params | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values by name into the parameters and the auxiliary states.

        Args:
            arg_params, aux_params: Dicts of arrays, as `get_params` gives them.
            allow_missing: Leave a parameter that has no value here as it is.
            force_init: Replace values that the module has already.
            allow_extra: Skip names that the symbol lacks. It is needed only with `allow_missing`,
                where a misspelt name would go unseen.
        """
        if allow_missing and not allow_extra and (known := self._variable_names()):
            for given, names in zip((arg_params, aux_params), known):
                extra = [name for name in given or () if name not in names]
                check_argument(
                    not extra, f"the symbol has no {', '.join(extra[:10])}; pass allow_extra=True"
                )
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def _variable_names(self) -> tuple[list[str], list[str]] | None:
        """The arguments and the auxiliary states, if this kind of module knows them."""
        return None

    @repeatable
    def save_params(self, fname: Path) -> None:
        """Write the parameters and the auxiliary states to a `.params` file."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        """Set the parameters and the auxiliary states from a `.params` file."""
        self.set_params(*read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that the module has in `state_names`, arranged as in `get_outputs`."""
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set the inputs in `state_names`: from a list of arrays, or all to one value."""
        check(not states and value is None, "this module has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch that is about to come.

        `sparse_row_id_fn` told a parameter server which rows to send. Here every device has all
        rows, and they are up to date, so it changes nothing.
        """

    # What a subclass defines.

    def _undefined(self) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define this part of a module")

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        """Allocate the arrays for inputs of these shapes.

        Args:
            data_shapes, label_shapes: Lists of DataDescs or of (name, shape) pairs, such as an
                iterator's `provide_data` and `provide_label`. Shapes are those of a whole batch.
            for_training: Whether to allocate the parameters' gradients.
            inputs_need_grad: Whether to compute the data's gradients too.
            force_rebind: Bind although the module is bound. The parameters keep their values.
            shared_module: A module whose parameter arrays, and optimizer, this one uses too.
            grad_req: "write", "add" or "null": one for all arguments, a list, or a dict by name.
        """
        raise self._undefined()

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters and the auxiliary states their first values.

        Args:
            initializer: Fills all parameters if `arg_params` is None, and all auxiliary states if
                `aux_params` is.
            arg_params, aux_params: Values by name.
            allow_missing: Let the initializer fill what these dicts lack, which is else an error.
            force_init: Replace values that the module has already.
            allow_extra: Changes nothing here: values that the symbol has no use for are skipped.
        """
        raise self._undefined()

    def get_params(self) -> tuple[Params, Params]:
        """The parameters and the auxiliary states, as two dicts of arrays on the CPU.

        Auxiliary states are averaged over the devices. A later call overwrites these arrays.
        """
        raise self._undefined()

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Choose how `update` changes the parameters.

        Args:
            kvstore: A store or its type. With "dist_sync", gradients are summed over all ranks.
            optimizer: An Optimizer, or the name of one. For a name, `rescale_grad` is by default
                1 / (batch size * number of ranks).
            optimizer_params: The keywords for an optimizer that is given by name.
            force_init: Replace an optimizer that the module has already.
        """
        raise self._undefined()

    def install_monitor(self, mon: Any) -> None:
        """Let a `Monitor` watch the values inside the forward pass."""
        raise self._undefined()

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs for a DataBatch, which may have other shapes than the last.

        `is_train` is by default the `for_training` of `bind`. A Module also takes a list of
        batches, one for each device, of the bound shapes.
        """
        raise self._undefined()

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. `out_grads` have the outputs' shapes; a loss needs none."""
        raise self._undefined()

    def update(self) -> None:
        """Take an optimizer step with the gradients of the last `backward`."""
        raise self._undefined()

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the last outputs and a list of labels to a metric.

        With `pre_sliced`, `labels` has such a list for each device.
        """
        raise self._undefined()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The last outputs. On one device, the next `forward` overwrites these arrays.

        Without `merge_multi_context`, each output is a list with an array for each device.
        """
        raise self._undefined()

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The data's gradients, arranged as in `get_outputs`. They need `inputs_need_grad`."""
        raise self._undefined()

    @property
    def data_names(self) -> Any:
        """The names of the arguments that a batch's data fill."""
        raise self._undefined()

    @property
    def output_names(self) -> Any:
        """The names of the outputs."""
        raise self._undefined()

    @property
    def data_shapes(self) -> Any:
        """The DataDescs of the data that the module is bound for."""
        raise self._undefined()

    @property
    def label_shapes(self) -> Any:
        """The DataDescs of the labels that the module is bound for, or None."""
        raise self._undefined()

    @property
    def output_shapes(self) -> Any:
        """Each output's name and shape."""
        raise self._undefined()
