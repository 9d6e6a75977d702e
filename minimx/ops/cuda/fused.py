"""The kernel of a Fused node: its part of the source is generated, and fused.cuh has the rest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import cuda_kernel
from ...base.dtypes import float64, int64, is_float, widened
from ...ir import NUMBER, Node, Spec, Value
from ..core.kernels import Call, Plan, implement, require
from ..primitives.fused import Fused, Stages
from ..primitives.movement import Slice
from ..primitives.pointwise import Pointwise, number_as
from .launch import THREADS, blocks, c_type, multiprocessors, source, struct, vector_width
from .scalar import statement, type_of
from .strided import Access, broadcast, dense, merge_axes, sliced

_IN_FLIGHT, _DEEPEST = 8, 4  # the loads that a thread's registers hold, and the most rows of them
_WIDEST_TILE = 32
_SUMMING_BLOCKS = 2  # for each multiprocessor: enough to fill it, and few enough to add up quickly


class _Body(Stages):
    """With the place of each operand among the kernel's, and how it is loaded."""

    def __init__(self, op: Fused) -> None:
        super().__init__(op)
        graph = op.body
        self.operands = *graph.inputs, *graph.outputs
        self.slots = {value: index for index, value in enumerate(graph.inputs)}
        self.out_slots = {v: index for index, v in enumerate(graph.outputs, len(graph.inputs))}
        # What the early stage loads: an input as it is, or a slice of one.
        self.loads: dict[Value, tuple[Value, Access]] = {}
        read = [node.inputs[0] for node in self.sums]
        for node in self.before_sums:
            if isinstance(node.op, Slice):
                (x,) = node.inputs
                self.loads[node.outputs[0]] = x, sliced(x.spec, node.op.ranges)
            else:
                read += node.inputs
        for x in read:
            if x in self.slots and x.spec != NUMBER:
                self.loads[x] = (
                    x,
                    self.access(x.spec.with_shape([x.size]) if self.is_flat else x.spec),
                )
        self.integers = self._numbers_among_integers(graph.nodes)

    def access(self, spec: Spec) -> Access:
        access = broadcast(spec, len(self.shape))
        assert access is not None
        return access

    def _numbers_among_integers(self, nodes: Sequence[Node]) -> set[Value]:
        """These are passed as integers, since a double cannot hold them all."""
        met: dict[bool, set[Value]] = {False: set(), True: set()}
        for node in nodes:
            op, specs = node.op, [value.spec for value in node.inputs]
            dtype = op.working_dtype(specs) if isinstance(op, Pointwise) else node.outputs[0].dtype
            met[is_float(dtype)].update(value for value in node.inputs if value.spec == NUMBER)
        require(met[False].isdisjoint(met[True]), "a number meets both floats and integers")
        return met[False]

    def in_place(self) -> frozenset[tuple[int, int]]:
        """An output may overwrite an input of which each thread reads just what it writes."""
        count, loaded = len(self.slots), [array for array, _ in self.loads.values()]
        read_late = {value for node in self.after_sums for value in node.inputs}
        whole = [x for x in self.loads if x in self.slots and loaded.count(x) == 1]
        pairs = [(y, x) for y in self.stored for x in whole if x not in read_late]
        pairs += [(y, x) for y in self.results for x in self.slots if x not in loaded]
        return frozenset(
            (self.out_slots[y] - count, self.slots[x])
            for y, x in pairs
            if x.spec != NUMBER and (x.size, x.dtype) == (y.size, y.dtype)
        )


def _statements(nodes: Sequence[Node], names: dict[Value, str]) -> str:
    lines = []
    for node in (node for node in nodes if node.outputs[0] not in names):
        name = names[node.outputs[0]] = f"v{len(names)}"
        lines.append(statement(node, name, [names[value] for value in node.inputs]))
    return "\n    ".join(lines)


def _text(
    body: _Body, forms: Sequence[tuple[bool, bool]], leads: int, width: int, depth: int
) -> str:
    """`forms` says of each load whether it varies down the rows, and along the columns."""
    members = (
        f"{'i64' if value in body.integers else type_of(value)}"
        f"{'*' * (value.spec != NUMBER)} a{index};"
        for index, value in enumerate(body.operands)
    )
    numbers = {v: f"o.a{index}" for v, index in body.slots.items() if v.spec == NUMBER}
    names, packs, loads = dict(numbers), ["", ""], ["", ""]
    for index, ((value, (array, _)), (by_row, by_column)) in enumerate(
        zip(body.loads.items(), forms)
    ):
        pack = f"Vector<{type_of(value)}, {width if by_column else 1}>"
        place = f"o.a{body.slots[array]} + start[{index}]" + f" + row * steps[{index}]" * by_row
        packs[by_row] += f"{pack} p{index}; "
        loads[by_row] += f"p{index} = *(const {pack}*)({place}); "
        names[value] = f"{'loaded' if by_row else 'steady'}.p{index}.at[{'k' if by_column else 0}]"
    before_sums = _statements(body.before_sums, names)
    outputs = list(enumerate(body.stored, len(body.loads)))
    stores = (
        f"*(decltype(out{index})*)(o.a{body.out_slots[v]} + start[{index}] + row * steps[{index}])"
        f" = out{index};"
        for index, v in outputs
    )
    adds = (
        f"totals[{s}][k] += convert<Total>({names[n.inputs[0]]});" for s, n in enumerate(body.sums)
    )
    late_names = {
        v: f"o.a{index}[{'i' if v.size > 1 else 0}]" for v, index in body.slots.items()
    } | numbers
    for s, node in enumerate(body.sums):
        late_names[node.outputs[0]] = f"convert<{type_of(node.outputs[0])}>(sums[{s}])"
    after_sums = _statements(body.after_sums, late_names)
    return f"""
constexpr int LEADS = {leads}, ARRAYS = {len(body.loads) + len(outputs)}, SUMS = {len(body.sums)};
constexpr int WIDTH = {width}, DEPTH = {depth};
using Total = {c_type(_total_dtype(body))};
struct Operands {{ {" ".join(members)} }};
struct Steady {{
  {packs[0]}
  __device__ void load(const Operands& o, const i64* start) {{ {loads[0]} }}
}};
struct Row {{
  {packs[1]}
  __device__ void load(const Operands& o, const i64* start, const i64* steps, int row) {{
    {loads[1]}
  }}
}};
__device__ __forceinline__ void compute(const Operands& o, const Steady& steady, const Row& loaded,
    const i64* start, const i64* steps, int row, Total (*totals)[WIDTH]) {{
  {" ".join(f"Vector<{type_of(value)}, WIDTH> out{index};" for index, value in outputs)}
  #pragma unroll
  for (int k = 0; k < WIDTH; ++k) {{
    {before_sums}
    {" ".join(f"out{index}.at[k] = {names[value]};" for index, value in outputs)}
    {" ".join(adds)}
  }}
  {" ".join(stores)}
}}
__device__ __forceinline__ void finish(const Operands& o, i64 i, const Total* sums) {{
    {after_sums}
    {" ".join(f"o.a{body.out_slots[v]}[i] = {late_names[v]};" for v in body.results)}
}}
"""


def _total_dtype(body: _Body) -> np.dtype[np.generic]:
    dtypes = [widened(node.inputs[0].dtype) for node in body.sums]
    return max(dtypes, key=lambda dtype: dtype.itemsize, default=float64)


def cuda_fused(op: Fused, call: Call) -> Plan:
    body = _Body(op)
    arrays = [access for _, access in body.loads.values()]
    arrays += [dense(value.spec.with_shape(body.shape)) for value in body.stored]
    results = [body.access(node.outputs[0].spec) for node in body.sums[:1]]
    sizes, strides = merge_axes(body.shape, arrays + results)
    while len(sizes) < 3:
        sizes, strides = [1, *sizes], [[0] * len(strides[0]), *strides]
    *leads, rows, columns = sizes
    folds = 1  # the sums may run along the last of the lead axes too
    if body.sums:
        require(not strides[-2][-1], "an operand is repeated along only some of the kept axes")
        folds = math.prod(size for size, steps in zip(leads, strides) if not steps[-1])
        strides = [steps[:-1] for steps in strides]
    require(set(strides[-1]) <= {0, 1}, "an operand's elements are not adjacent")
    require(rows < 2**30, "it takes fewer than 2**30 rows")
    require(rows * columns >= THREADS or math.prod(leads) <= 4096, "most threads would idle")

    along = [index for index, step in enumerate(strides[-1]) if step]
    streamed = [index for index in along if strides[-2][index] or rows == 1]
    counts = [columns, 8, *(arrays[index].offset for index in along)]
    counts += [steps[index] for steps in strides[:-1] for index in along]
    width = vector_width(
        max((arrays[index].dtype.itemsize for index in streamed), default=4), counts
    )
    columns //= width
    depth = min(
        max(_IN_FLIGHT // max(sum(index < len(body.loads) for index in streamed), 1), 1), _DEEPEST
    )
    widest = _WIDEST_TILE if body.sums else max(THREADS // blocks(rows, depth), _WIDEST_TILE)
    tile = blocks(columns, blocks(columns, widest))
    tiles, lanes = blocks(columns, tile), THREADS // tile
    splits, strips = blocks(rows, lanes * depth), math.prod(leads) * tiles
    if body.sums:
        splits = (
            1
            if splits <= 4
            else max(min(splits, _SUMMING_BLOCKS * multiprocessors(call) // strips), 1)
        )
    count, parts = math.prod(leads) // folds * columns * width, folds * splits
    members = [rows, columns, tile, lanes, tiles, splits, folds, count, *leads]
    members += [array.offset for array in arrays] + [n for steps in strides[:-1] for n in steps]
    layout = struct(members + [step * width for step in strides[-1]], int64)

    forms = [(bool(down), bool(across)) for down, across in zip(*strides[-2:])]
    text = source("common.cuh") + _text(body, forms, len(leads), width, depth) + source("fused.cuh")
    main, finish = (
        cuda_kernel(text, f"{name}<Total>", exact=True) for name in ("fused", "fused_finish")
    )
    is_split = bool(body.sums) and parts > 1

    def word(value: Value, buffer: Buffer) -> Any:
        if value.spec != NUMBER:
            return buffer.data.ptr
        return (
            number_as(buffer, int64) if value in body.integers else np.float64(buffer).view(int64)
        )

    def run(*buffers: Buffer) -> None:
        operands, partials = struct(list(map(word, body.operands, buffers)), int64), buffers[-1]
        main.launch(strips * splits, THREADS, (operands, partials, layout))
        if is_split:
            arguments = operands, partials, np.int64(count), np.int32(parts)
            finish.launch(blocks(count, 8), THREADS, arguments)

    workspace = is_split * len(body.sums) * parts * count * _total_dtype(body).itemsize
    return Plan(run, workspace, capturable=True, in_place=body.in_place())


implement(Fused, "gpu", cuda_fused)
