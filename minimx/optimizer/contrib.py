"""`mx.optimizer.contrib`: optimizers that MXNet kept apart from its stable ones."""

from typing import Any

from ..base.attributes import Shape
from ..base.errors import check
from ..ndarray import NDArray
from ..ops.library.updates.formulas import group_adagrad_step
from .formula import TracedOptimizer
from .optimizer import registry

__all__ = ["GroupAdaGrad"]


@registry.register
class GroupAdaGrad(TracedOptimizer):
    """AdaGrad with one rate for each row, as for embeddings. See `Optimizer` for the notation.

        h += the mean of g ** 2 over each row
        w -= lr * g / sqrt(h + eps)

    It has no weight decay. A `row_sparse` gradient updates only the rows that it has.
    """

    step = staticmethod(group_adagrad_step)
    _states = 1
    _is_pointwise = False
    _is_lazy = True

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _state_shape(self, weight: NDArray) -> Shape:
        return weight.shape[:1] + (1,) * (weight.ndim - 1)

    def _get_wd(self, index: Any) -> float:
        check(not super()._get_wd(index), "GroupAdaGrad has no weight decay, so wd must be 0")
        return 0.0

    def _numbers(self, count: int) -> dict[str, float]:
        return {"epsilon": self.float_stable_eps}
