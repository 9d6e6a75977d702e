"""The matrix product."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import widened
from ...base.errors import check
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .views import method


class MatMul(Primitive):
    """Products over the last two axes. The axes before them are a batch, equal on both sides."""

    transpose_a: bool = False
    transpose_b: bool = False
    exact: bool = False  # never in TF32

    def infer(self, a: Spec, b: Spec) -> Spec:
        fits = a.ndim == b.ndim >= 2 and a.shape[:-2] == b.shape[:-2] and a.dtype == b.dtype
        check(fits, f"cannot multiply {a} by {b}: they must be equal batches of matrices")
        rows, depth = a.shape[-2:][:: -1 if self.transpose_a else 1]
        inner, columns = b.shape[-2:][:: -1 if self.transpose_b else 1]
        check(depth == inner, f"cannot multiply {rows}x{depth} by {inner}x{columns}")
        return a.with_shape((*a.shape[:-2], rows, columns))

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        a, b = (
            (x.swapaxes(-1, -2) if transposed else x).astype(widened(x.dtype), copy=False)
            for x, transposed in zip(inputs, (self.transpose_a, self.transpose_b))
        )
        if not a.size:
            outputs[0][...] = 0
        elif xp is np and a.dtype == outputs[0].dtype:
            np.matmul(a, b, out=outputs[0])
        else:
            outputs[0][...] = xp.matmul(a, b)

    def gradient(self, dy: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
        ta, tb, exact = self.transpose_a, self.transpose_b, self.exact
        d_a = matmul(b, dy, tb, True, exact) if ta else matmul(dy, b, False, not tb, exact)
        d_b = matmul(dy, a, True, ta, exact) if tb else matmul(a, dy, not ta, False, exact)
        return d_a, d_b


@method
def matmul(
    a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False, exact: bool = False
) -> Value:
    return MatMul(transpose_a, transpose_b, exact)(a, b)
