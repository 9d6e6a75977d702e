"""A ReLU's result as a bit mask, which is all that its gradient needs.

An element takes two bits, since NaN must show: 0 for zero, 1 if it is positive, 2 for NaN.
"""

import math
from typing import Any

from ...backends import Buffer
from ...base.dtypes import float32, uint8, widened
from ...codegen.scalar import Scalar, cast, constant, equal, isnan, select
from ...ir import Spec
from ..core.primitive import Primitive

PER_BYTE = 4


class PackSigns(Primitive):
    def infer(self, y: Spec) -> Spec:
        assert y.size % PER_BYTE == 0
        return Spec((y.size // PER_BYTE,), uint8)

    def reference(self, xp: Any, y: Buffer) -> Buffer:
        wide = y.astype(widened(y.dtype)).reshape(-1, PER_BYTE)
        return (((wide > 0) + 2 * xp.isnan(wide)) << 2 * xp.arange(PER_BYTE)).sum(1)

    @staticmethod
    def formula(y: Scalar) -> Scalar:
        return select(isnan(y), 2, cast(y > 0, uint8))


class UnpackSigns(Primitive):
    """Gives 0, 1 or NaN."""

    spec: Spec

    def infer(self, packed: Spec) -> Spec:
        return self.spec

    def reference(self, xp: Any, packed: Buffer) -> Buffer:
        codes = packed[:, None] >> 2 * xp.arange(PER_BYTE) & 3
        return xp.asarray([0, 1, math.nan])[codes].reshape(self.spec.shape)

    @staticmethod
    def formula(code: Scalar) -> Scalar:
        sign = select(equal(code, 0), 0, constant(1, float32))
        return select(code > 1, math.nan, sign)
