"""Learning-rate schedules: functions from the number of updates so far to a rate."""

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any

from .base.errors import check_argument

__all__ = [
    "CosineScheduler",
    "FactorScheduler",
    "LRScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
]


class DefaultRate(float):
    """Marks a learning rate as a default, so that one that the user gave elsewhere overrides it."""


_DEFAULT = DefaultRate(0.01)


class LRScheduler:
    """The base of schedules. A subclass defines `__call__(t)`, the rate after t updates.

    Give one to an optimizer as `lr_scheduler`. A linear warm-up has, for t < warmup_steps:

        rate = warmup_begin_lr + (base_lr - warmup_begin_lr) * t / warmup_steps

    Args:
        base_lr: The rate after the warm-up. An optimizer's `learning_rate` replaces it.
        warmup_steps: The number of updates that the warm-up takes.
        warmup_begin_lr: The rate that it starts from.
        warmup_mode: "linear", or "constant" to stay at `warmup_begin_lr`.
    """

    # As in MXNet, `base_lr` holds the current rate. If it is not the one that this schedule last
    # put there, someone has assigned a new rate to start from.
    _own_lr: float | None = None
    _has_warmed_up = _is_default = False

    def __init__(
        self,
        base_lr: float = _DEFAULT,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        check_argument(warmup_steps >= 0, f"warmup_steps is {warmup_steps}, which is negative")
        check_argument(warmup_begin_lr <= base_lr, "warmup_begin_lr must not be above base_lr")
        modes = ("linear", "constant")
        check_argument(warmup_mode in modes, f"warmup_mode must be one of {modes}")
        self.base_lr = self.warmup_final_lr = self._own_lr = float(base_lr)
        self._is_default = isinstance(base_lr, DefaultRate)
        self.warmup_steps, self.warmup_begin_lr = warmup_steps, warmup_begin_lr
        self.warmup_mode = warmup_mode

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_own_lr": state.get("base_lr")} | state)

    @property
    def has_default_rate(self) -> bool:
        """Whether nobody has chosen `base_lr`, so that an optimizer's default may replace it."""
        return self._is_default and self.base_lr == _DEFAULT

    def _follow_base_lr(self) -> None:
        """If `base_lr` was assigned from outside, start the schedule from that rate."""
        if self._own_lr not in (None, self.base_lr):
            self._start_from(self.base_lr)
            self._own_lr = self.base_lr

    def _start_from(self, rate: float) -> None:
        self.warmup_final_lr = rate

    def _set_rate(self, rate: float) -> None:
        self.base_lr = self._own_lr = rate

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate at `num_update`, which is below `warmup_steps`."""
        if not self._has_warmed_up:  # later, a subclass may have lowered `base_lr` itself
            self._follow_base_lr()
            self._has_warmed_up = True
        progress = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + (self.warmup_final_lr - self.warmup_begin_lr) * progress

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError


class FactorScheduler(LRScheduler):
    """Step decay: rate = max(base_lr * factor ** ((t - 1) // step), stop_factor_lr).

    t counts the updates from 1, with those of the warm-up. See `LRScheduler` for the rest.

    Args:
        step: The number of updates between two changes.
        factor: What each change multiplies by, at most 1.
        stop_factor_lr: The rate below which no change goes.
    """

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = _DEFAULT,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        check_argument(step >= 1, f"step must be at least 1, not {step}")
        check_argument(factor <= 1, f"factor must be at most 1, not {factor}")
        self.step, self.factor, self.stop_factor_lr, self.count = step, factor, stop_factor_lr, 0

    def __call__(self, num_update: int) -> float:
        self._follow_base_lr()
        if self.count and num_update <= self.count:  # t went back, so start again
            self.count = 0
            self._set_rate(self.warmup_final_lr)
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while num_update > self.count + self.step:
            self.count += self.step
            self._set_rate(max(self.base_lr * self.factor, self.stop_factor_lr))
            _log_change(num_update, self.base_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Decay at given updates: rate = base_lr * factor ** (the number of milestones below t).

    See `LRScheduler` for the other arguments.

    Args:
        step: The milestones, as increasing numbers of updates.
        factor: What each multiplies by, at most 1.
    """

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = _DEFAULT,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        rises = all(a < b for a, b in itertools.pairwise([0, *step]))
        check_argument(len(step) and rises, f"step must be positive and increasing, not {step}")
        check_argument(factor <= 1, f"factor must be at most 1, not {factor}")
        self.step, self.factor, self.cur_step_ind, self.count = step, factor, 0, 0

    def __call__(self, num_update: int) -> float:
        self._follow_base_lr()
        if self.count and num_update <= self.count:  # t went back, so start again
            self.count = self.cur_step_ind = 0
            self._set_rate(self.warmup_final_lr)
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self.cur_step_ind < len(self.step) and num_update > self.step[self.cur_step_ind]:
            self.count = self.step[self.cur_step_ind]
            self.cur_step_ind += 1
            self._set_rate(self.base_lr * self.factor)
            _log_change(num_update, self.base_lr)
        return self.base_lr


def _log_change(num_update: int, rate: float) -> None:
    logging.info("Update[%d]: Change learning rate to %0.5e", num_update, rate)


class _Annealing(LRScheduler):
    """Falls from `base_lr` to `final_lr` between the warm-up's end and `max_update`."""

    def __init__(self, max_update: int, base_lr: float, final_lr: float, *warmup: Any) -> None:
        super().__init__(base_lr, *warmup)
        check_argument(max_update >= 1, f"max_update must be at least 1, not {max_update}")
        self.base_lr_orig, self.max_update, self.final_lr = base_lr, max_update, final_lr
        self.max_steps = max_update - self.warmup_steps

    def _remaining(self, progress: float) -> float:
        raise NotImplementedError

    def _start_from(self, rate: float) -> None:
        self.warmup_final_lr = self.base_lr_orig = rate

    def __call__(self, num_update: int) -> float:
        self._follow_base_lr()
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        is_over = num_update >= self.max_update
        progress = 1 if is_over else (num_update - self.warmup_steps) / max(self.max_steps, 1)
        share = self._remaining(progress)
        self._set_rate(self.final_lr + (self.base_lr_orig - self.final_lr) * share)
        return self.base_lr


class PolyScheduler(_Annealing):
    """Polynomial decay: rate = final_lr + (base_lr - final_lr) * (1 - p) ** pwr.

    p = (t - warmup_steps) / (max_update - warmup_steps), and stays 1 after `max_update` updates.
    See `LRScheduler` for the other arguments.
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _remaining(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_Annealing):
    """Cosine decay: rate = final_lr + (base_lr - final_lr) * (1 + cos(pi * p)) / 2.

    p = (t - warmup_steps) / (max_update - warmup_steps), and stays 1 after `max_update` updates.
    See `LRScheduler` for the other arguments.
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
