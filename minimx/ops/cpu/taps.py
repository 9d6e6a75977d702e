"""Taps as one of SciPy's sparse matrices, with a row for each point."""

from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float32, float64
from ..core.kernels import Call, Plan, implement, require
from ..primitives.taps import GatherTaps, ScatterTaps


def _matrix(indices: Buffer, weights: Buffer, size: int) -> Any:
    from scipy.sparse import csr_array

    is_used = (weights != 0) & (indices >= 0) & (indices < size)
    starts = np.concatenate([[0], is_used.sum(0).cumsum()])
    entries = weights.T[is_used.T], indices.T[is_used.T], starts
    return csr_array(entries, (indices.shape[1], size))


def sparse_taps(op: GatherTaps | ScatterTaps, call: Call) -> Plan:
    require(len(call.inputs) == 3, "it takes weights")
    require(call.inputs[0].shape[0] == 1, "it takes no outer axis")
    require(call.inputs[0].dtype in (float32, float64), "it takes float32 and float64")

    def gather(table: Buffer, indices: Buffer, weights: Buffer, out: Buffer) -> None:
        out[0] = _matrix(indices, weights, table.shape[1]) @ table[0]
        # Such a weight shows even where its tap is outside, and so not in the matrix.
        is_outside = (indices < 0) | (indices >= table.shape[1])
        out[0, (is_outside & ~np.isfinite(weights)).any(0)] = np.nan

    def scatter(values: Buffer, indices: Buffer, weights: Buffer, out: Buffer) -> None:
        out[0] = _matrix(indices, weights, out.shape[1]).T @ values[0]

    return Plan(gather if isinstance(op, GatherTaps) else scatter)


for _kind in (GatherTaps, ScatterTaps):
    implement(_kind, "cpu", sparse_taps)
