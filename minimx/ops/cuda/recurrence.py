"""A recurrence on the GPU: for each step, one matrix product and one fused cell.

The products read copies in the workspace, in which each gate is padded with zeros, since cuBLAS
has only slow kernels for rows that are not aligned.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...backends import Buffer
from ...backends.cublas import Gemm, Matrix
from ...base.dtypes import DType, float64, int64, uint8, widened
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.recurrence import GATES, Recurrence, RecurrenceGrad
from .launch import THREADS, aligned, blocks, kernel, multiprocessors, require_int32, struct
from .reduction import reduction_plan

_PADDING = 32  # padded sizes, and the depths of a product's parts, are multiples of this
_TILE = 64  # the side of the piece of a small product that one multiprocessor computes
_LEAST_DEPTH = 128  # a thinner part saves less than adding it costs
_NULL = 0


def _address(array: Buffer, step: int = 0) -> int:
    """Where `array[step]` begins. A view would take the host as long as a launch."""
    return int(array.data.ptr + step * (array.nbytes // len(array)))


def _launcher(
    name: str, template: tuple[DType | int | str, ...], threads: int, *last: Any
) -> Callable[..., None]:
    """A function of the kernel's first arguments, in which an int is an address."""
    function, grid = kernel("recurrence.cu", name, *template), blocks(threads)

    def launch(*first: Any) -> None:
        arguments = [np.uint64(x) if isinstance(x, int) else x for x in first]
        function.launch(grid, THREADS, (*arguments, *last))

    return launch


def _copier(source: Spec, target: Spec) -> Callable[..., None]:
    """For stacks of matrices: cuts or pads each, and zeroes the rows that are not `running`."""
    count, *before = source.shape
    _, *after = target.shape
    sizes = struct([count, *map(min, before, after), *before, *after])
    launch = _launcher("copy_padded", (source.dtype, target.dtype), target.size, sizes)
    return lambda x, y, running=_NULL: launch(x, y, running)


def _split_count(call: Call, rows: int, columns: int, depth: int) -> int:
    """A step's product has too few tiles to fill a GPU, so it is split along its depth too."""
    tiles = blocks(rows, _TILE) * blocks(columns, _TILE)
    most = max(min(multiprocessors(call) // tiles, depth // _LEAST_DEPTH), 1)
    return max(n for n in range(1, most + 1) if depth % (n * _PADDING) == 0)


class _Layout:
    """The sizes of one call, and what its two directions share."""

    def __init__(
        self, op: Recurrence | RecurrenceGrad, call: Call, i2h: Spec, state: Spec, weight: Spec
    ) -> None:
        require_int32(call)
        self.call, self.dtype, self.wide = call, weight.dtype, widened(weight.dtype)
        self.steps, self.batch, rows = i2h.shape
        self.gates = GATES[op.cell]
        self.size, self.width, self.columns = rows // self.gates, weight.shape[1], state.shape[-1]
        self.padded_size, self.padded_width = (
            blocks(n, _PADDING) * _PADDING for n in (self.size, self.width)
        )
        self.padded_gates = self.gates * self.padded_size
        self.sizes = struct(
            [self.batch, self.size, self.width, self.columns, self.padded_size, self.padded_width]
        )
        self.memory_range = struct(op.memory_range or (-math.inf, math.inf), float64)

    def weights(self, dtype: DType) -> tuple[Spec, Spec]:
        """The weight as it is given, and padded in this type."""
        padded = Spec((self.gates, self.padded_size, self.padded_width), dtype)
        return Spec((self.gates, self.size, self.width), self.dtype), padded

    def projections(self, dtype: DType) -> tuple[Spec, Spec]:
        padded = Spec((1, self.padded_width, self.padded_size), dtype)
        return Spec((1, self.width, self.size), self.dtype), padded

    def product(
        self, sizes: tuple[int, int, int], transposed: str = "", parts: int = 1
    ) -> Callable[[int, int, int], None]:
        """a @ b, either of which may be `transposed`. It leaves `parts` wide matrices to add."""
        rows, columns, depth = sizes
        part = depth // parts
        a = Matrix(rows, part * rows, True) if transposed == "a" else Matrix(depth, part)
        b = Matrix(depth, part, True) if transposed == "b" else Matrix(columns, part * columns)
        matrices, tf32 = (a, b, Matrix(columns, rows * columns)), self.call.options.tf32
        return Gemm((parts, rows, columns, part), matrices, self.dtype, self.wide, tf32)

    def step_product(
        self, columns: int, depth: int, transposed: str = ""
    ) -> tuple[Callable[[int, int, int], None], Spec]:
        """One step's product, and its parts, which the kernel that reads them adds."""
        parts = _split_count(self.call, self.batch, columns, depth)
        multiply = self.product((self.batch, columns, depth), transposed, parts)
        return multiply, Spec((parts, self.batch, columns), self.wide)


def _count(parts: Spec) -> np.int32:
    return np.int32(parts.shape[0])


def _plan(
    run: Callable[..., None], scratch: Mapping[str, Spec], *in_place: tuple[int, int]
) -> Plan:
    """`run` gets these arrays of the workspace, as attributes, and then the buffers."""
    largest = max(spec.size for spec in scratch.values())
    require(largest < 2**31, "it takes fewer than 2**31 elements with their padding")
    *starts, size = itertools.accumulate((aligned(s.nbytes) for s in scratch.values()), initial=0)

    def carve_and_run(*buffers: Buffer) -> None:
        arrays = {
            name: buffers[-1][start : start + spec.nbytes].view(spec.dtype).reshape(spec.shape)
            for start, (name, spec) in zip(starts, scratch.items())
        }
        run(SimpleNamespace(**arrays), *buffers[:-1])

    return Plan(carve_and_run, size, capturable=True, in_place=frozenset(in_place))


def cuda_recurrence(op: Recurrence, call: Call) -> Plan:
    i2h, first, _, weight, _, *projection = call.inputs
    s, projects = _Layout(op, call, i2h, first, weight), bool(projection)
    state, hidden = first.with_shape((1, *first.shape)), Spec((1, s.batch, s.padded_width), s.dtype)
    copy_state, pad_hidden = _copier(state, state), _copier(state, hidden)
    pad_weight = _copier(*s.weights(s.dtype))
    multiply, h2h = s.step_product(s.padded_gates, s.padded_width, "b")
    units = s.batch * s.padded_size
    constants = _count(h2h), s.sizes, s.memory_range
    cell = _launcher("cell_forward", (s.dtype, op.cell, projects), units, *constants)
    scratch = {"weight": s.weights(s.dtype)[1], "hidden": hidden, "h2h": h2h}
    if projects:
        pad_projection = _copier(*s.projections(s.dtype))
        project, projected = s.step_product(s.padded_width, s.padded_size, "b")
        store = _launcher("store_projected", (s.dtype,), hidden.size, _count(projected), s.sizes)
        scratch |= {
            "projection": s.projections(s.dtype)[1],
            "unprojected": Spec((units,), s.dtype),
            "projected": projected,
        }

    def run(w: Any, *buffers: Buffer) -> None:
        i2h, first, running, weight, bias, *projection, states = buffers
        copy_state(first, states)
        pad_hidden(first, w.hidden)
        pad_weight(weight, w.weight)
        if projects:
            pad_projection(projection[0], w.projection)
        for step in range(s.steps):
            advance = _address(running, step), _address(states, step), _address(states, step + 1)
            multiply(*map(_address, (w.hidden, w.weight, w.h2h)))
            cell(
                _address(i2h, step), w.h2h, bias, *advance, w.unprojected if projects else w.hidden
            )
            if projects:
                project(*map(_address, (w.unprojected, w.projection, w.projected)))
                store(w.projected, *advance, w.hidden)

    return _plan(run, scratch)


def cuda_recurrence_grad(op: RecurrenceGrad, call: Call) -> Plan:
    """Only the state's gradient goes step by step. The gates are computed again in one product
    before that loop, and each parameter's gradient in one after it.
    """
    _, states, i2h, _, weight, _, *projection = call.inputs
    s, projects = _Layout(op, call, i2h, states, weight), bool(projection)
    rows = s.steps * s.batch
    hidden = Spec((1, rows, s.padded_width), s.dtype)
    pad_hidden = _copier(states.with_shape((1, rows, s.columns)), hidden)
    pad_weight = _copier(*s.weights(s.dtype))
    recompute = s.product((rows, s.padded_gates, s.padded_width), "b")
    multiply, passed = s.step_product(s.padded_width, s.padded_gates)
    finish = _launcher("first_state_grad", (s.wide,), s.batch * s.columns, s.sizes)
    weight_grad = s.product((s.padded_gates, s.padded_width, rows), "a")
    unpad_weight = _copier(*reversed(s.weights(s.wide)))
    gates = Spec((s.steps, s.batch, s.padded_gates), s.dtype)
    bias_grad = reduction_plan("sum", gates, (0, 1), s.wide)
    padded_bias = Spec((1, s.gates, s.padded_size), s.wide)
    unpad_bias = _copier(padded_bias, Spec((1, s.gates, s.size), s.wide))
    scratch = {
        "weight": s.weights(s.dtype)[1],
        "hidden": hidden,
        "h2h": Spec(gates.shape, s.wide),
        "passed": passed,
        "d_weight": s.weights(s.wide)[1],
        "d_bias": padded_bias,
    }
    if s.dtype != s.wide:  # otherwise it overwrites h2h
        scratch["d_h2h"] = gates
    if bias_grad.workspace_bytes:
        scratch["sums"] = Spec((bias_grad.workspace_bytes,), uint8)
    parts = np.int32(0)
    if projects:
        pad_projection = _copier(*s.projections(s.dtype))
        load = _launcher("load_projected_grad", (s.dtype,), s.batch * s.padded_width, s.sizes)
        unproject, d_unprojected = s.step_product(s.padded_size, s.padded_width)
        projection_grad = s.product((s.padded_width, s.padded_size, rows), "a")
        unpad_projection = _copier(*reversed(s.projections(s.wide)))
        parts = _count(d_unprojected)
        scratch |= {
            "projection": s.projections(s.dtype)[1],
            "unprojected": Spec((s.steps, s.batch, s.padded_size), s.dtype),
            "d_unprojected": d_unprojected,
            "d_projected": Spec((s.steps, s.batch, s.padded_width), s.dtype),
            "d_projection": s.projections(s.wide)[1],
        }
    constants = parts, s.sizes, s.memory_range
    template = s.dtype, op.cell, projects
    cell = _launcher("cell_backward", template, s.batch * s.padded_size, *constants)

    def run(w: Any, *buffers: Buffer) -> None:
        dy, states, i2h, running, weight, bias, *projection = buffers[: len(call.inputs)]
        d_i2h, d_first, d_weight, d_bias, *d_projection = buffers[len(call.inputs) :]
        d_h2h = getattr(w, "d_h2h", w.h2h)

        def state_grad(step: int) -> Buffer:
            """StateGrad in recurrence.cu. Until the end, `d_first` is its carry."""
            reader = _address(running, step) if step < s.steps else _NULL
            addresses = _address(dy, step), _address(d_first), _address(w.passed), reader
            return struct([*addresses, passed.shape[0]], int64)

        pad_hidden(states, w.hidden, running)
        pad_weight(weight, w.weight)
        if projects:
            pad_projection(projection[0], w.projection)
        recompute(*map(_address, (w.hidden, w.weight, w.h2h)))
        for step in reversed(range(s.steps)):
            d_after, projected = state_grad(step + 1), (_NULL, _NULL)
            x, h, runs, before, d_x, d_h = (
                _address(array, step) for array in (i2h, w.h2h, running, states, d_i2h, d_h2h)
            )
            if projects:
                d_projected = _address(w.d_projected, step)
                load(d_after, runs, d_projected)
                unproject(d_projected, _address(w.projection), _address(w.d_unprojected))
                projected = _address(w.d_unprojected), _address(w.unprojected, step)
            cell(d_after, x, h, bias, runs, before, d_x, d_h, *projected)
            multiply(d_h, _address(w.weight), _address(w.passed))
        finish(state_grad(0))
        weight_grad(*map(_address, (d_h2h, w.hidden, w.d_weight)))
        unpad_weight(w.d_weight, d_weight)
        bias_grad.run(d_h2h, w.d_bias, *([w.sums] if bias_grad.workspace_bytes else []))
        unpad_bias(w.d_bias, d_bias)
        if projects:
            projection_grad(*map(_address, (w.d_projected, w.unprojected, w.d_projection)))
            unpad_projection(w.d_projection, d_projection[0])

    return _plan(run, scratch, (0, 2))


implement(Recurrence, "gpu", cuda_recurrence)
implement(RecurrenceGrad, "gpu", cuda_recurrence_grad)
