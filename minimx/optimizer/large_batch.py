"""Forms of SGD for large batches, which adapt the learning rate to each layer or warm it up."""

import functools
from collections.abc import Sequence
from typing import Any

from ..base.errors import check_argument
from ..base.faces import in_nd
from ..base.modes import mode_scope
from ..ir import Value
from ..ndarray import NDArray
from ..ops.library.updates.formulas import lars_trust, norm, sgd_step
from ..ops.primitives.pointwise import clip, sqrt, where
from .formula import with_numbers
from .optimizer import registry
from .rules import SGD

_WARMUP_POWERS = {"linear": 1, "power2": 2, "sqrt": 0.5}


@registry.register
class LARS(SGD):
    """`SGD` whose step for each layer is in proportion to its weight's norm (You et al., 2017).

        trust = eta * norm(w) / (rescale_grad * norm(gradient) + wd * norm(w) + eps)
        m = momentum * m - lr * trust * (g + wd * w)
        w += m

    The trust is 1 if either norm is 0, and for names in `param_idx2name` that end in "gamma",
    "beta" or "bias". Of the names there, only those that end in "_weight" decay.

    Args:
        eta: The length of a step at a rate of 1, as a share of the weight's norm.
        eps: Keeps the divisor above zero.
        momentum_correction: Whether the momentum is scaled with each change of the learning rate.
    """

    _is_pointwise = False
    _decaying = ("_weight",)

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **kwargs)
        self.eta, self.eps, self.momentum_correction = eta, eps, momentum_correction

    @functools.cached_property
    def _last_rates(self) -> dict[Any, float]:
        return {}

    def _count_step(self, index: Any) -> dict[str, float]:
        numbers, rate = super()._count_step(index), self.learning_rate
        if self.momentum_correction and (last := self._last_rates.get(index)):
            numbers["momentum"] *= rate / last
        self._last_rates[index] = rate
        is_plain = self.idx2name.get(index, "").endswith(("gamma", "beta", "bias"))
        return numbers | {"eta": self.eta, "eps": self.eps, "is_plain": is_plain}

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, mom: Value | None = None) -> Sequence[Value]:
        trust = where(hyper.is_plain, 1, lars_trust(hyper, norm(weight), norm(grad)))
        return sgd_step(with_numbers(hyper, lr=hyper.lr * trust), weight, grad, mom)


@registry.register
class LBSGD(SGD):
    """`SGD` on the mean of `batch_scale` gradients, whose rate warms up to `batch_scale` times lr.

        rate = lr * (1 + (batch_scale - 1) * progress ** power), with progress from 0 to 1

    Args:
        warmup_strategy: The power: 1 for "linear", 2 for "power2" and 0.5 for "sqrt". With "lars"
            the rate is lr * norm(w) / norm(gradient) instead, with that ratio from 0.01 to 100.
        warmup_epochs, updates_per_epoch: The warm-up lasts for their product of gradients.
        batch_scale: How many gradients are accumulated for a step.
        begin_epoch: The epoch that training starts from.
        num_epochs: The length of training, which changes no step.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        known = *_WARMUP_POWERS, "lars"
        check_argument(
            warmup_strategy in known, f"warmup_strategy {warmup_strategy!r} is not one of {known}"
        )
        check_argument(batch_scale >= 1, f"batch_scale must be at least 1, not {batch_scale}")
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates, self.num_epochs = begin_epoch * updates_per_epoch, num_epochs

    @functools.cached_property
    def _pending(self) -> dict[Any, NDArray]:
        """The sums of the gradients that no step has used yet."""
        return {}

    def _gradients_seen(self, index: Any) -> int:
        begin = self.begin_num_update
        return self.init_updates + self._index_update_count.get(index, begin) - begin

    def _count_step(self, index: Any) -> dict[str, float]:
        numbers, length = super()._count_step(index), self.warmup_epochs * self.updates_per_epoch
        if power := _WARMUP_POWERS.get(self.warmup_strategy):
            progress = min(self._gradients_seen(index) / max(length, 1), 1)
            numbers["lr"] *= 1 + (self.batch_scale - 1) * progress**power
        return numbers | {"adapts": power is None}

    @in_nd
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        with mode_scope(recording=False):
            mean = grad / self.batch_scale
            if index in self._pending:
                mean += self._pending.pop(index).as_in_context(grad.context)
        if (self._gradients_seen(index) + 1) % self.batch_scale:
            self._pending[index] = mean
            self._update_count(index)
        else:
            super().update(index, weight, mean, state)

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, mom: Value | None = None) -> Sequence[Value]:
        size = (weight * weight).sum()
        ratio = sqrt(size / ((grad * grad).sum() + hyper.wd * size + 1e-18))
        trust = where(hyper.adapts, clip(ratio, 0.01, 100), 1)
        return sgd_step(with_numbers(hyper, lr=hyper.lr * trust), weight, grad, mom)
