"""The loss scale of float16 training. It changes on the device, so no step waits for the host."""

import functools
from collections.abc import Sequence
from typing import Any

from ..base.dtypes import float32
from ..base.modes import mode_scope
from ..context import Context
from ..imperative.dispatch import evaluate
from ..ir import Value, write_back
from ..ndarray import NDArray, full
from ..ops.primitives.multi_tensor import AllFinite
from ..ops.primitives.pointwise import clip, divide, where
from .skipping import StateKeeper

_FIRST_SCALE, _MIN_SCALE, _MAX_SCALE = 2.0**16, 2.0**-14, 2.0**24
_STEPS_TO_DOUBLE = 2000


def adapt(scale: Value, good_steps: Value, *grads: Value) -> Value:
    """Whether all gradients are finite. The scale halves if not, and doubles after a long run."""
    is_finite = AllFinite()(*grads)
    count = where(is_finite, good_steps + 1, 0)
    grows = count >= _STEPS_TO_DOUBLE
    write_back(good_steps, where(grows, 0, count))
    factor = where(is_finite, where(grows, 2, 1), 0.5)
    write_back(scale, clip(scale * factor, _MIN_SCALE, _MAX_SCALE))
    return is_finite


def _unscale(scale: Value, *grads: Value) -> tuple[()]:
    for grad in grads:
        write_back(grad, divide(grad, scale, dtype=grad.dtype))
    return ()


def _scale(loss: Value, scale: Value) -> Value:
    return loss * scale


class LossScaler:
    """Dynamic loss scaling, which keeps small float16 gradients from rounding to zero.

    The scale starts at 2 ** 16, halves at each overflow, and doubles after 2,000 steps without one.
    `is_applied` says whether the gradients still hold the scale as a factor.
    """

    def __init__(self) -> None:
        self._values = _FIRST_SCALE, 0.0
        self._state: list[NDArray] = []
        self.is_applied = False

    @functools.cached_property
    def states(self) -> StateKeeper:
        """What undoes the forward pass's writes to running statistics, if a step is skipped."""
        return StateKeeper()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "states"}

    def state(self, context: Context) -> list[NDArray]:
        """The scale and the count of steps since an overflow, on the device that asked first."""
        if not self._state:
            self._state = [full(1, x, context, float32)._viewed_as(()) for x in self._values]
        return self._state

    def scale_on(self, context: Context) -> NDArray:
        """The scale, as an array on a context."""
        return self.state(context)[0].as_in_context(context)

    @property
    def values(self) -> tuple[float, ...]:
        """The state as numbers. Reading it waits for the device."""
        return tuple(float(array.asnumpy()) for array in self._state) or self._values

    @values.setter
    def values(self, values: Sequence[float]) -> None:
        self._values = float(values[0]), float(values[1])
        for array, value in zip(self._state, values):
            array[...] = value

    @property
    def loss_scale(self) -> float:
        """The scale as a number. Reading it waits for the device."""
        return self.values[0]

    def scale(self, loss: NDArray) -> NDArray:
        """The loss times the scale, to call `backward` on."""
        self.is_applied = True
        return evaluate(_scale, [loss, self.scale_on(loss.context)])[0]

    def unscale(self, grads: Sequence[NDArray]) -> None:
        """Divide the gradients by the scale in place, unless that was done already."""
        if self.is_applied:
            for context in {grad.context for grad in grads}:
                with mode_scope(recording=False):
                    here = (grad._stored() for grad in grads if grad.context == context)
                    evaluate(_unscale, [self.scale_on(context), *here])
        self.is_applied = False

    def admits(self, grads: Sequence[NDArray]) -> bool:
        """For optimizers that decide on the host: unscale, adapt, and say whether to step."""
        self.unscale(grads)
        state = self.state(grads[0].context)
        with mode_scope(recording=False):
            moved = (grad._stored().as_in_context(state[0].context) for grad in grads)
            (is_finite,) = evaluate(adapt, [*state, *moved])
        self.states.settle(is_finite)
        return bool(is_finite.asnumpy())
