"""The source of every random number, and Dropout.

The generator is Philox, which maps a key and a counter to random bits. The key is the seed,
and the counter is the position in the array and the number of draws so far. Both lie in device
memory, so a replayed graph draws afresh, and every device computes the same stream.
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from ..backends import Buffer
from ..base.attributes import Probability, Shape
from ..base.dtypes import DType, float32, float64
from ..ir import Spec, Value, is_training, next_draw
from .alias import method
from .movement import iota
from .pointwise import Function
from .reduction import normalize_axes
from .registry import Operator, composite


def philox(state: Buffer, draw: int) -> "np.random.Philox":
    """The bits of one draw from a random state on the host."""
    seed, draws = map(int, state)
    return np.random.Philox(key=seed, counter=(draws + draw) << 64)


class Uniform(Operator):
    """float32 or float64 values from [0, 1)."""

    spec: Spec
    draw: int

    host_only = True

    def infer(self, state: Spec) -> Spec:
        return self.spec

    def reference(self, xp: Any, state: Buffer) -> Buffer:
        size, bits = self.spec.size, philox(state, self.draw)
        if self.spec.dtype == float64:
            fractions = (bits.random_raw(size) >> np.uint64(11)) * 2.0**-53
        else:
            halves = bits.random_raw((size + 1) // 2).view(np.uint32)[:size]
            fractions = (halves >> np.uint32(8)).astype(float32) * np.float32(2.0**-24)
        return fractions.reshape(self.spec.shape)


def uniform(shape: Iterable[int], dtype: DType = float32) -> Value:
    """Fresh values from [0, 1): in float64 if that is asked for, and otherwise in float32."""
    state, draw = next_draw()
    return Uniform(Spec(tuple(shape), float64 if dtype == float64 else float32), draw)(state)


@method
def advance(state: Value, draws: int) -> Value:
    """The random state after a graph's draws."""
    return state + iota(2) * draws


_masked: Function = Function(
    "mask_scale",
    lambda x, keep, scale: x * (keep * scale),
    "x * (y * z)",
    lambda dy, y, x, keep, scale: _masked(dy, keep, scale),
)


@composite("Dropout", same_shape=True)
def dropout(
    data: Value,
    *,
    p: Probability = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Shape = (),
    cudnn_off: bool | None = False,
) -> Value:
    """Zero each element with probability p, and scale the rest so that the mean stays.

    p: The probability of a zero.
    mode: Whether it acts in training only, or in inference too.
    axes: The axes along which one decision is shared.
    """
    shared = normalize_axes(axes, data.ndim)
    if p == 0 or not (is_training() or mode == "always"):
        return data
    keep = uniform(1 if axis in shared else size for axis, size in enumerate(data.shape)) >= p
    return _masked(data, keep, 1 / (1 - p) if p < 1 else 0)
