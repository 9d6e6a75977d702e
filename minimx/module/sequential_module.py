"""SequentialModule: modules in a chain."""

from __future__ import annotations

import copy
import logging
from typing import Any

from ..base.errors import check, check_argument
from ..io import DataBatch, DataDesc
from ..symbol.checkpoint import Params
from .base_module import BaseModule


class SequentialModule(BaseModule):
    """Modules in a chain: each one's outputs are the next one's data. `add` appends one.

    No two may have a parameter of the same name. `logger` is what `fit` reports to.
    """

    META_TAKE_LABELS, META_AUTO_WIRING = "take_labels", "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._labelled: list[BaseModule] = []
        self._wired: list[BaseModule] = []

    def add(
        self, module: BaseModule, take_labels: bool = False, auto_wiring: bool = False
    ) -> SequentialModule:
        """Append a module, and return the chain, which must then be bound again.

        Args:
            take_labels: Give the module the batch's labels, and measure its outputs in metrics.
            auto_wiring: Match its data to the previous outputs by position, not by name.
        """
        self._modules.append(module)
        if take_labels:
            self._labelled.append(module)
        if auto_wiring:
            self._wired.append(module)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._labelled[0].label_shapes if self._labelled else None

    @property
    def output_shapes(self) -> Any:
        return self._modules[-1].output_shapes

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: None = None,
        grad_req: Any = "write",
    ) -> None:
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return
        check(self._modules, "add a module first")
        check(shared_module is None, "a SequentialModule cannot share another's parameters")
        for module in self._modules:
            if module in self._wired:
                pairs = zip(module.data_names, data_shapes, strict=True)
                data_shapes = [DataDesc(name, shape) for name, (_, shape) in pairs]
            passes_gradient_on = for_training and module is not self._modules[0]
            module.bind(
                data_shapes=data_shapes,
                label_shapes=label_shapes if module in self._labelled else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad or passes_gradient_on,
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self._require(params=False)
        seen: set[str] = set()
        for module in self._modules:
            module.init_params(*args, **kwargs)
            names = {name for params in module.get_params() for name in params}
            check_argument(seen.isdisjoint(names), f"two modules have {', '.join(seen & names)}")
            seen |= names
        self.params_initialized = True

    def _variable_names(self) -> tuple[list[str], list[str]] | None:
        parts = [module._variable_names() for module in self._modules]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        return [n for names, _ in known for n in names], [n for _, names in known for n in names]

    def get_params(self) -> tuple[Params, Params]:
        self._require()
        arg_params: Params = {}
        aux_params: Params = {}
        for arguments, states in (module.get_params() for module in self._modules):
            arg_params |= arguments
            aux_params |= states
        return arg_params, aux_params

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        for module in self._modules:
            module.init_optimizer(*args, **kwargs)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        batch = copy.copy(data_batch)
        for module in self._modules:
            module.forward(batch, is_train=is_train)
            batch.data = module.get_outputs()

    def backward(self, out_grads: Any = None) -> None:
        for module in reversed(self._modules):
            module.backward(out_grads=out_grads)
            if module is not self._modules[0]:
                out_grads = module.get_input_grads()

    def update(self) -> None:
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return self._modules[-1].get_outputs(merge_multi_context=merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return self._modules[0].get_input_grads(merge_multi_context=merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for module in self._labelled:
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._modules:
            module.install_monitor(mon)
