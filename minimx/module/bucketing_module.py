"""BucketingModule: a symbol for each length of input, all with the same parameters."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from .. import name as naming
from ..base.errors import check_argument
from ..files.access import Path
from ..io import DataBatch
from ..symbol import Symbol
from ..symbol.checkpoint import Params, epoch_path, load_params, save_checkpoint
from .base_module import BaseModule
from .module import Module


def _of_current(name: str) -> Any:
    """An attribute or method that is the current bucket's."""
    doc = getattr(BaseModule, name).__doc__ if hasattr(BaseModule, name) else None
    return property(lambda self: getattr(self._curr_module, name), doc=doc)


class BucketingModule(BaseModule):
    """A Module for each length of sequence, or bucket, all with the same parameters.

    Each batch names its bucket in `bucket_key`, and has `provide_data` and `provide_label`.

    Args:
        sym_gen: `sym_gen(key)` gives a bucket's symbol, data names and label names.
        default_bucket_key: The bucket that is bound first, usually the longest. It must have all
            parameters.
        logger, context, options, named_options: The remaining arguments of `Module`.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], tuple[Symbol, Sequence[str], Sequence[str] | None]],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: Any = None,
        *options: Any,
        **named_options: Any,
    ) -> None:
        super().__init__(logger)
        check_argument(default_bucket_key is not None, "give a default_bucket_key")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._options = (logger, context, *options), named_options
        self._default = self._curr_module = self._make(default_bucket_key)
        self._buckets = {default_bucket_key: self._default}
        self._curr_bucket_key, self._monitor = default_bucket_key, None

    def _make(self, key: Hashable) -> Module:
        with naming.NameManager():  # so that every bucket's automatic names are the same
            symbol, data_names, label_names = self._sym_gen(key)
        return Module(symbol, data_names, label_names, *self._options[0], **self._options[1])

    symbol, data_names, output_names = map(_of_current, ("symbol", "data_names", "output_names"))
    data_shapes, label_shapes = _of_current("data_shapes"), _of_current("label_shapes")
    output_shapes, backward = _of_current("output_shapes"), _of_current("backward")
    update, update_metric = _of_current("update"), _of_current("update_metric")
    get_outputs, get_input_grads = _of_current("get_outputs"), _of_current("get_input_grads")
    get_states, set_states = _of_current("get_states"), _of_current("set_states")
    _frames, _fixed_param_names = _of_current("_frames"), _of_current("_fixed_param_names")

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BucketingModule | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Bind the default bucket, as `BaseModule.bind` does. Others are bound when first used."""
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return
        if self.params_initialized:
            self.get_params()
        shared = shared_module._default if shared_module else None
        modes = for_training, inputs_need_grad
        self._default.bind(data_shapes, label_shapes, *modes, True, shared, grad_req)
        self._buckets = {self._default_bucket_key: self._default}
        self._curr_module, self._curr_bucket_key = self._default, self._default_bucket_key
        self.for_training, self.inputs_need_grad = modes
        self.binded, self.params_initialized = True, self._default.params_initialized

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None
    ) -> None:
        """Make a bucket the current one. If it is new, bind it for these shapes."""
        self._require()
        if bucket_key not in self._buckets:
            module = self._make(bucket_key)
            extra = ", ".join(sorted(set(module._param_names) - set(self._default._param_names)))
            check_argument(not extra, f"the default bucket lacks the parameters {extra}")
            modes = self.for_training, self.inputs_need_grad
            requests = self._default._grad_req
            if isinstance(requests, Mapping):  # it may name what only the default bucket has
                own = module.symbol.list_arguments()
                requests = {name: requests[name] for name in own if name in requests}
            module.bind(data_shapes, label_shapes, *modes, False, self._default, requests)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_params(*args, **kwargs)
        self.params_initialized = True

    def set_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.set_params(*args, **kwargs)
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_optimizer(*args, **kwargs)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def install_monitor(self, mon: Any) -> None:
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)

    def save_checkpoint(self, prefix: Path, epoch: int, remove_amp_cast: bool = False) -> None:
        """Save the default bucket's symbol and the parameters, as `Module.save_checkpoint` does."""
        save_checkpoint(prefix, epoch, self._default.symbol, *self.get_params(), remove_amp_cast)

    @staticmethod
    def load(
        prefix: Path, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None, **kwargs: Any
    ) -> BucketingModule:
        """A module with a checkpoint's parameters. It still needs `bind`.

        `sym_gen` and the arguments after it are the constructor's.
        """
        check_argument(sym_gen, f"{epoch_path(prefix, epoch)} has only parameters: give sym_gen")
        params = load_params(prefix, epoch)
        return BucketingModule.load_dict(None, sym_gen, default_bucket_key, *params, **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Symbol] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """A module with the parameters in `arg_params` and `aux_params`. It still needs `bind`.

        `sym_dict` has symbols by bucket key, which replace those of `sym_gen`. The other arguments
        are the constructor's.
        """
        check_argument(sym_gen and arg_params is not None, "give sym_gen and arg_params")

        def generate(key: Any) -> Any:
            symbol, *names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), *names

        module = BucketingModule(generate if sym_dict else sym_gen, default_bucket_key, **kwargs)
        module._preload_params(arg_params, aux_params or {})
        return module

    def _preload_params(self, arg_params: Params | None, aux_params: Params) -> None:
        """Keep values for `bind` to copy to the devices."""
        self._default._arg_params, self._default._aux_params = arg_params, aux_params
        self.params_initialized = self._default.params_initialized = True
