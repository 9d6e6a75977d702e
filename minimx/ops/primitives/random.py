"""The source of every random number, and the samplers that run on the host."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, float32, float64, int64
from ...base.errors import check_argument
from ...ir import NUMBER, Spec, Value, next_draw
from ..core.primitive import Primitive
from .movement import iota
from .views import Alias, method


def philox(state: Buffer, draw: int) -> "np.random.Philox":
    """The bits of one draw from a random state on the host."""
    seed, draws = map(int, state)
    return np.random.Philox(key=seed, counter=(draws + draw) << 64)


class Uniform(Primitive):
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


class Domain(NamedTuple):
    """The numbers that a parameter may be. `admits` takes a number, or a Value of many."""

    words: str
    admits: Callable[[Any], Any]


ANY = Domain("finite", lambda x: abs(x) < math.inf)
POSITIVE = Domain("positive", lambda x: (x > 0) & (x < math.inf))
NON_NEGATIVE = Domain("at least 0", lambda x: (x >= 0) & (x < math.inf))
CHANCE = Domain("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))


class Checked(Alias):
    """A number that is only known when the call runs, and is checked then."""

    what: str
    domain: Domain

    def infer(self, number: Spec) -> Spec:
        return NUMBER

    def resolve(self, *operands: Buffer) -> Buffer:
        (number,) = operands
        fits = self.domain.admits(number)
        check_argument(fits, f"{self.what} must be {self.domain.words}, not {number}")
        return number


class HostSample(Primitive):
    """A sample for each parameter, from a distribution that takes a varying number of tries.

    A parameter that is out of range gives NaN.
    """

    kind: Literal["standard_gamma", "poisson"]
    draw: int

    host_only = True

    def infer(self, state: Spec, parameters: Spec) -> Spec:
        return parameters

    def reference(self, xp: Any, state: Buffer, parameters: Buffer) -> Buffer:
        sampler = getattr(np.random.Generator(philox(state, self.draw)), self.kind)
        is_valid = (parameters >= 0) & (parameters < 2.0**62)  # NumPy counts events in int64
        return np.where(is_valid, sampler(np.where(is_valid, parameters, 0)), np.nan)


class Multinomial(Primitive):
    """How often each outcome comes up in some trials. The last takes the chance that is left."""

    shape: Shape  # of the experiments
    draw: int

    host_only = True

    def infer(self, state: Spec, trials: Spec, chances: Spec) -> Spec:
        return Spec(self.shape + chances.shape, int64)

    def reference(self, xp: Any, state: Buffer, trials: Buffer, chances: Buffer) -> Buffer:
        generator = np.random.Generator(philox(state, self.draw))
        return generator.multinomial(int(trials), chances, self.shape)
