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

_as_list = as_list


def _parse_data_desc(
    data_names: Any, label_names: Any, data_shapes: Any, label_shapes: Any
) -> tuple[list[DataDesc], list[DataDesc] | None]:
    """The inputs as DataDescs. Scripts that define a module of their own import this."""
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
    """Subclasses define the methods and properties at the end; the loops here follow from them."""

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.for_training = self.inputs_need_grad = False
        self.params_initialized = self.optimizer_initialized = False
        self._symbol: Any = None

    @property
    def symbol(self) -> Any:
        return self._symbol

    def _require(self, params: bool = True, optimizer: bool = False) -> None:
        check(self.binded, "call bind first")
        check(self.params_initialized or not params, "call init_params or set_params first")
        check(self.optimizer_initialized or not optimizer, "call init_optimizer first")

    def forward_backward(self, data_batch: DataBatch) -> None:
        self.forward(data_batch, is_train=True)
        self.backward()

    def _evaluated(
        self, data: Any, num_batch: int | None, reset: bool
    ) -> Iterator[tuple[int, Any]]:
        """Each numbered batch, after it has gone forward."""
        self._require()
        if reset:  # what an earlier pass rolled over would be counted twice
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
        """The metric's (name, value) pairs. A last batch's padding is left out."""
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
        """For each batch: its outputs without the padding, its number, and the batch."""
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
        """The outputs for an iterator's batches, joined unless told not to; or for one array."""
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
        """Bind, initialize and train, from `begin_epoch` up to `num_epoch`.

        A batch-end callback gets a BatchEndParam. An epoch-end callback gets the epoch, the
        symbol, the arguments and the auxiliary states.
        """
        check_argument(num_epoch is not None, "fit needs num_epoch")
        shapes = {"data_shapes": train_data.provide_data, "label_shapes": train_data.provide_label}
        self.bind(**shapes, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        given = {"arg_params": arg_params, "aux_params": aux_params, "allow_missing": allow_missing}
        self.init_params(initializer=initializer, **given, force_init=force_init)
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
            store._barrier()  # a rank with fewer batches stands in here, and then catches up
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
        """Take these values. With `allow_missing`, a parameter that has none stays as it is.

        A misspelt name would then go unseen, so one that the symbol lacks needs `allow_extra`.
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
        write_params(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        self.set_params(*read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        check(not states and value is None, "this module has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch that is about to come.

        `sparse_row_id_fn` told a parameter server which rows to send. Here every device has all
        rows, and they are up to date, so it changes nothing.
        """

    def _undefined(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define this part of a module")

    bind: Any = _undefined
    init_params: Any = _undefined
    get_params: Any = _undefined
    init_optimizer: Any = _undefined
    install_monitor: Any = _undefined
    forward: Any = _undefined
    backward: Any = _undefined
    update: Any = _undefined
    update_metric: Any = _undefined
    get_outputs: Any = _undefined
    get_input_grads: Any = _undefined
    data_names: Any = property(_undefined)
    output_names: Any = property(_undefined)
    data_shapes: Any = property(_undefined)
    label_shapes: Any = property(_undefined)
    output_shapes: Any = property(_undefined)
