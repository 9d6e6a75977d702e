"""Adding at computed positions on the GPU."""

from collections.abc import Sequence

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float32, float64
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, reference_on_host, require
from ..primitives.gather import ScatterAdd
from ..primitives.movement import replaced
from .launch import THREADS, blocks, kernel
from .loops import filler


def _gather_sizes(table: Spec, indices: Spec, axis: int) -> Sequence[np.int64]:
    inner = table.with_shape(table.shape[axis + 1 :]).size
    total = table.with_shape(replaced(table.shape, axis, indices.size)).size
    return [np.int64(n) for n in (total, table.shape[axis], indices.size, inner)]


def atomic_scatter_add(op: ScatterAdd, call: Call) -> Plan:
    (out,) = call.outputs
    require(not call.options.deterministic, "atomic sums come in no fixed order")
    require(out.dtype in (float32, float64), "it takes float32 and float64")
    sizes = _gather_sizes(out, call.inputs[1], op.axis)
    clear, add = filler(out, call), kernel("gather.cu", "scatter_add", out.dtype)

    def run(*buffers: Buffer) -> None:
        clear(0, buffers[-1])
        add.launch(blocks(int(sizes[0])), THREADS, (*buffers, *sizes))

    return Plan(run, capturable=True)


def scatter_add_on_host(op: ScatterAdd, call: Call) -> Plan:
    require(call.options.deterministic, "only MXNET_ENFORCE_DETERMINISM asks for it")
    return reference_on_host(op, call)


implement(ScatterAdd, "gpu", atomic_scatter_add, scatter_add_on_host)
