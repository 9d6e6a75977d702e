"""Drawing classes without replacement, as a sampled softmax does."""

from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import int64
from ...ir import Spec
from ..core.primitive import Primitive
from .random import philox


class UniqueZipfian(Primitive):
    """Rows of distinct classes from a log-uniform distribution, and the draws that each took."""

    classes: int
    shape: Shape
    draw: int

    host_only = True

    def infer(self, state: Spec) -> tuple[Spec, Spec]:
        return Spec(self.shape, int64), Spec(self.shape[:1], int64)

    def reference(self, xp: Any, state: Buffer) -> tuple[Buffer, Buffer]:
        generator, count = np.random.Generator(philox(state, self.draw)), self.shape[1]
        rows, tries = np.zeros(self.shape, int64), np.zeros(self.shape[:1], int64)
        for index in range(len(rows) if count else 0):
            drawn = firsts = np.zeros(0, int64)
            while len(firsts) < count:
                more = np.rint(self.classes ** generator.random(max(count, len(drawn)))) - 1
                drawn = np.concatenate([drawn, more.astype(int64)])
                firsts = np.sort(np.unique(drawn, return_index=True)[1])[:count]
            rows[index], tries[index] = drawn[firsts], firsts[-1] + 1
        return rows, tries
