"""Resampling as a product with one of SciPy's sparse matrices."""

import math

import numpy as np

from ...backends import Buffer
from ..core.kernels import Call, Plan, implement
from ..primitives.resampling import Resample

_CHUNK = 1 << 17  # elements
_MOST_DENSE = 1 << 13  # the elements of a matrix that BLAS multiplies faster, zeros and all


def sparse_resample(op: Resample, call: Call) -> Plan:
    from scipy.sparse import csr_array

    (source,), (result,) = call.inputs, call.outputs
    old, new = source.shape[op.axis], result.shape[op.axis]
    inner = math.prod(source.shape[op.axis + 1 :])
    rows, columns, weights = op.entries()
    matrix = csr_array((weights.astype(source.dtype), (rows, columns)), (new, old))
    dense = matrix.toarray() if old * new <= _MOST_DENSE else None
    step = max(_CHUNK // (max(old, new) * inner), 1)

    def run(x: Buffer, out: Buffer) -> None:
        x, out = x.reshape(-1, old, inner), out.reshape(-1, new, inner)
        if dense is None or not np.isfinite(x).all():
            # The product wants the axis first. It is moved there in chunks that stay in the cache.
            for start in range(0, len(x), step):
                lines = x[start : start + step].swapaxes(0, 1).reshape(old, -1)
                out[start : start + step] = (matrix @ lines).reshape(new, -1, inner).swapaxes(0, 1)
        elif inner == 1:
            np.matmul(x[..., 0], dense.T, out=out[..., 0])
        else:
            np.matmul(dense, x, out=out)

    return Plan(run)


implement(Resample, "cpu", sparse_resample)
