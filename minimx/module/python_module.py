"""Modules that are written in Python, to stand in a SequentialModule beside symbolic ones."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from .. import ndarray as nd
from ..base.errors import check, check_precondition
from ..base.lists import as_list
from ..io import DataBatch
from ..metric import EvalMetric
from ..ndarray import NDArray
from ..symbol.checkpoint import Params
from .base_module import BaseModule, _parse_data_desc


class PythonModule(BaseModule):
    """A module written in Python. It has no parameters, unless a subclass adds them.

    Subclasses define `_compute_output_shapes`, `forward`, `backward`, `get_outputs` and
    `get_input_grads`.

    Args:
        data_names, label_names, output_names: Lists of names; `label_names` may be None.
        logger: What `fit` reports to.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = as_list(data_names), as_list(output_names)
        self._label_names = None if label_names is None else as_list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    data_names = property(lambda self: self._data_names)
    output_names = property(lambda self: self._output_names)
    data_shapes = property(lambda self: self._data_shapes)
    label_shapes = property(lambda self: self._label_shapes)
    output_shapes = property(lambda self: self._output_shapes)

    def _compute_output_shapes(self) -> Any:
        """Each output's name and shape, from `_data_shapes` and `_label_shapes`."""
        raise self._undefined()

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BaseModule | None = None,
        grad_req: str = "write",
    ) -> None:
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return
        check_precondition(grad_req == "write", "a PythonModule can only write its gradients")
        shapes = _parse_data_desc(self._data_names, None, data_shapes, label_shapes)
        self._data_shapes, self._label_shapes = shapes
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._output_shapes, self.binded = self._compute_output_shapes(), True

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_params(
        self,
        initializer: Any = None,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = None,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """Do nothing, since there are no parameters."""

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Add the last outputs and the labels to a metric, if the module was bound with labels."""
        if self._label_shapes is not None:
            check(not pre_sliced, "a PythonModule takes its labels whole")
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """A loss whose output is its input, the scores, and whose gradient comes from a function.

    Args:
        name: The output is called `name + "_output"`.
        data_names, label_names: One name each.
        logger: What `fit` reports to.
        grad_func: `grad_func(scores, labels)` gives the gradient in the shape of the scores, as a
            NumPy array or an NDArray.
    """

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        counts = len(self._data_names), len(as_list(label_names))
        check_precondition(counts == (1, 1), "a loss takes one array of scores and one of labels")
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: Any = None) -> None:
        check_precondition(out_grads is None, "a loss takes no head gradients")
        check_precondition(self.for_training, "the module was bound with for_training=False")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """A subclass may set `_scores_grad` here, in the place of a `grad_func`."""
        if self._grad_func is None:
            raise NotImplementedError("a PythonLossModule needs a grad_func to go backward")
        grad = self._grad_func(self._scores, self._labels)
        self._scores_grad = nd.array(grad, self._scores.context, self._scores.dtype)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
