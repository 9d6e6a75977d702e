"""Checkpoints, and FeedForward, the oldest way to train and predict."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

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


class _Predictor(NamedTuple):
    """A bound module, and what it was made from."""

    module: Module
    key: Any
    params: Params  # held, so that no other array can get one of the ids in the key


class FeedForward:
    """A Module behind an older interface, which takes and returns NumPy arrays.

    Args:
        symbol: The network.
        ctx: A device or a list of them; by default the CPU.
        num_epoch, begin_epoch: `fit` runs the epochs of `range(begin_epoch, num_epoch)`.
        epoch_size: The number of batches in an epoch; by default, all of the data.
        optimizer: An Optimizer, or the name of one.
        initializer: Fills the parameters that have no value.
        numpy_batch_size: The batch size for data that is given as an array.
        arg_params, aux_params: The parameters and auxiliary states by name. `fit` replaces them.
        allow_extra_params: Changes nothing: values that the symbol has no use for are skipped.
        kwargs: The keywords of an optimizer that is given by name, such as `learning_rate`.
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
        self._predictor: _Predictor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictor": None}

    @staticmethod
    def load(prefix: Path, epoch: int, ctx: Any = None, **kwargs: Any) -> FeedForward:
        """A model from the checkpoint of an epoch. The keywords are the constructor's."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        kwargs.setdefault("begin_epoch", epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, **kwargs)

    def save(self, prefix: Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default as the epoch `num_epoch`: see `save_checkpoint`."""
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
        context = self.ctx[0] if isinstance(self.ctx, Sequence) else self.ctx
        versions = {name: (id(array), array.storage.version) for name, array in params.items()}
        key = id(self.symbol), context, names, versions
        if self._predictor is None or self._predictor.key != key:
            module = Module(self.symbol, names, None, context=context)
            module.bind(data.provide_data, for_training=False)
            module.set_params(self.arg_params, self.aux_params or {})
            self._predictor = _Predictor(module, key, params)
        return self._predictor.module

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The output for all samples as a NumPy array, or a list of several outputs.

        Args:
            X: An iterator, or an array of (samples, ...).
            num_batch: Stop after this many batches.
            return_data: Return the outputs, the data and the labels.
            reset: Whether to start the iterator again first.
        """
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
        """The metric's value over the iterator `X`. The arguments are those of `Module.score`."""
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
        """Train on an iterator `X`, or on the arrays `X` and `y`.

        `eval_data` is an iterator or a pair of arrays. The other arguments are those of `Module`
        and of `Module.fit`.
        """
        data = self._iterator(X, y, is_train=True)
        if self.epoch_size is not None:
            data = io.ResizeIter(data, self.epoch_size, reset_internal=False)
        if isinstance(eval_data, list | tuple):
            eval_data = self._iterator(np.asarray(eval_data[0]), eval_data[1], is_train=False)
        data_names = [name for name, _ in data.provide_data]
        label_names = [name for name, _ in data.provide_label]
        module = Module(
            self.symbol, data_names, label_names, logger or logging, self.ctx, work_load_list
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
