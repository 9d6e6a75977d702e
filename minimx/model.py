"""Checkpoints, and FeedForward, the oldest way to train and predict."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import io, metric
from .base.errors import check, check_argument
from .files.access import Path
from .module import Module
from .module.base_module import DEFAULT_INITIALIZER
from .module.padding import batch_axis, without_padding
from .symbol import Symbol
from .symbol.checkpoint import BatchEndParam, Params, load_checkpoint, load_params, save_checkpoint

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class FeedForward:
    """A Module behind an older interface, which takes and returns NumPy arrays.

    Further keywords go to the optimizer. `epoch_size` is a number of batches. Parameters that the
    symbol has no use for are passed over, with or without `allow_extra_params`.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol, self.ctx = symbol, ctx
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.initializer, self.kwargs = optimizer, initializer, kwargs
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params
        self.arg_params, self.aux_params = arg_params, aux_params
        self._predictor: tuple[Module, list[Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictor": None}

    @staticmethod
    def load(prefix: Path, epoch: int, ctx: Any = None, **kwargs: Any) -> FeedForward:
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        kwargs.setdefault("begin_epoch", epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, **kwargs)

    def save(self, prefix: Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        epoch = self.num_epoch if epoch is None else epoch
        check_argument(epoch is not None, "give the epoch to save as")
        params = self.arg_params or {}, self.aux_params or {}
        save_checkpoint(prefix, epoch or 0, self.symbol, *params, remove_amp_cast)

    @staticmethod
    def create(
        symbol: Symbol, X: Any, y: Any = None, ctx: Any = None, **kwargs: Any
    ) -> FeedForward:
        """A trained model. It takes the keywords of the constructor and those of `fit`."""
        for_fit = FeedForward.fit.__annotations__.keys() & kwargs.keys()
        model = FeedForward(symbol, ctx, **{k: v for k, v in kwargs.items() if k not in for_fit})
        model.fit(X, y, **{name: kwargs[name] for name in for_fit})
        return model

    def _iterator(self, X: Any, y: Any, is_train: bool) -> Any:
        if not hasattr(X, "shape"):
            return X
        check_argument(y is not None or not is_train, "training on an array needs y")
        y = np.zeros(len(X)) if y is None else np.asarray(y)
        y = y.ravel() if y.ndim == 2 and y.shape[1] == 1 else y
        size, last = min(len(X), self.numpy_batch_size), "roll_over" if is_train else "pad"
        return io.NDArrayIter(X, y, size, shuffle=is_train, last_batch_handle=last)

    def _ready_to_predict(self, data: Any) -> Module:
        """The module, with the current parameters. It follows each batch's shape by itself."""
        check(self.arg_params is not None, "the model has no parameters: fit or load it first")
        params = (self.arg_params or {}) | (self.aux_params or {})
        names = [name for name, _ in data.provide_data]
        state = [
            names,
            self.symbol.list_outputs(),
            *((id(a), a.storage.version) for a in params.values()),
        ]
        if self._predictor is None or self._predictor[1] != state:
            context = self.ctx[0] if isinstance(self.ctx, Sequence) else self.ctx
            module = Module(self.symbol, names, None, context=context)
            module.bind(data.provide_data, for_training=False)
            module.set_params(self.arg_params, self.aux_params or {})
            self._predictor = module, state
        return self._predictor[0]

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The output, or a list of several. With `return_data`, the data and labels follow."""
        data = self._iterator(X, None, is_train=False)
        columns: list[list[Any]] = [[], [], []]
        axis = batch_axis(data.provide_data[0])
        for outputs, _, batch in self._ready_to_predict(data).iter_predict(data, num_batch, reset):
            given = (batch.data, batch.label) if return_data else ()
            size, pad = batch.data[0].shape[axis], batch.pad or 0
            unpadded = ([without_padding(a, size, pad, axis) for a in arrays] for arrays in given)
            for column, arrays in zip(columns, (outputs, *unpadded)):
                column.append([array.asnumpy() for array in arrays])
        joined = [[np.concatenate(parts) for parts in zip(*column)] for column in columns]
        results = tuple(arrays[0] if len(arrays) == 1 else arrays for arrays in joined)
        return results if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The metric's value over an iterator's batches."""
        measure = metric.create(eval_metric)
        self._ready_to_predict(X).score(X, measure, num_batch, batch_end_callback, reset=reset)
        return measure.get()[1]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train on an iterator, or on arrays. `eval_data` is an iterator or a pair of arrays."""
        data = self._iterator(X, y, is_train=True)
        if self.epoch_size is not None:
            data = io.ResizeIter(data, self.epoch_size, reset_internal=False)
        if isinstance(eval_data, list | tuple):
            eval_data = self._iterator(np.asarray(eval_data[0]), eval_data[1], is_train=False)
        names = ([name for name, _ in inputs] for inputs in (data.provide_data, data.provide_label))
        module = Module(
            self.symbol, next(names), next(names), logger or logging, self.ctx, work_load_list
        )
        module.fit(
            data,
            eval_data,
            eval_metric,
            epoch_end_callback,
            batch_end_callback,
            kvstore,
            self.optimizer,
            self.kwargs,
            eval_end_callback,
            eval_batch_end_callback,
            self.initializer,
            self.arg_params,
            self.aux_params,
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )
        self.arg_params, self.aux_params = module.get_params()
