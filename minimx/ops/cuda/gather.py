"""Adding at computed positions on the GPU, and checking them."""

from typing import Any

import numpy as np

from ...backends import Buffer, get_device
from ...base.dtypes import int64, is_float
from ...base.errors import OutOfRangeError
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.gather import InRange, ScatterAdd
from ..primitives.reduction import accumulator
from ..primitives.sort import ArgSort
from .launch import THREADS, aligned, blocks, kernel, struct
from .loops import filler, traced_plan
from .sort import merge_sort


def _sizes(op: ScatterAdd, call: Call) -> Buffer:
    """`Sizes` in gather.cu."""
    (updates, indices), (table,) = call.inputs, call.outputs
    inner = table.with_shape(table.shape[op.axis + 1 :]).size
    return struct([updates.size, op.size, indices.size, inner], int64)


def atomic_scatter_add(op: ScatterAdd, call: Call) -> Plan:
    """Narrow types are summed in a wide table, which is then cast."""
    (out,) = call.outputs
    is_exact = not is_float(out.dtype)
    require(is_exact or not call.options.deterministic, "atomic sums come in no fixed order")
    table = Spec(out.shape, accumulator(out.dtype))
    add = kernel("gather.cu", "scatter_add", out.dtype, "u64" if is_exact else table.dtype)
    clear, grid, sizes = filler(table, call), blocks(call.inputs[0].size), _sizes(op, call)
    cast = traced_plan(lambda x: x.astype(out.dtype), [table], call) if table != out else None

    def run(updates: Buffer, indices: Buffer, *results: Buffer) -> None:
        clear(0, results[-1])
        add.launch(grid, THREADS, (updates, indices, results[-1], sizes))
        if cast:
            cast.run(results[-1], results[0])

    return Plan(run, table.nbytes if cast else 0, capturable=True)


def sorted_scatter_add(op: ScatterAdd, call: Call) -> Plan:
    """Sort the indices and add in that order, which gives the same bits in every run."""
    (out,), order = call.outputs, Spec((call.inputs[1].size,), int64)
    require(is_float(out.dtype), "it takes floats")
    sort = merge_sort(
        ArgSort(0, False, order.size), call._replace(inputs=(order,), outputs=(order,))
    )
    add = kernel("gather.cu", "scatter_in_order", out.dtype)
    clear, grid, sizes = filler(out, call), blocks(call.inputs[0].size), _sizes(op, call)
    order_bytes = aligned(order.nbytes)

    def run(updates: Buffer, indices: Buffer, table: Buffer, workspace: Buffer) -> None:
        sort.run(indices, workspace, workspace[order_bytes:])
        clear(0, table)
        add.launch(grid, THREADS, (updates, indices, workspace, table, sizes))

    return Plan(run, order_bytes + sort.workspace_bytes, capturable=True)


def cuda_in_range(op: InRange, call: Call) -> Plan:
    function, total = kernel("gather.cu", "in_range"), call.outputs[0].size

    def run(*buffers: Buffer) -> None:
        device: Any = get_device(call.device, call.device_id)
        message = f"an index is out of range for size {op.size}"
        report, code = device.deferred_error(message, OutOfRangeError)
        numbers = np.int64(total), np.int64(op.size), np.uint64(report), np.int32(code)
        function.launch(blocks(total), THREADS, (*buffers, *numbers))

    return Plan(run, capturable=True)


def put_rows(table: Buffer, rows: Buffer, values: Buffer) -> None:
    """`table[rows] = values`, in a fraction of CuPy's host time. Being in place, it is no node."""
    inner = table.size // len(table)
    sizes = np.int64(len(rows) * inner), np.int64(inner)
    function = kernel("gather.cu", "put_rows", table.dtype)
    function.launch(blocks(len(rows) * inner), THREADS, (table, rows, values, *sizes))


implement(ScatterAdd, "gpu", atomic_scatter_add, sorted_scatter_add)
implement(InRange, "gpu", cuda_in_range)
