"""The operators that make arrays, or move their elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...base.dtypes import int64
from ...base.errors import check
from ...symbol import Symbol
from .formulas import Number, formula, is_open
from .operands import (
    Array,
    Known,
    Node,
    Operand,
    axes_of,
    call,
    fixed,
    numbers,
    reads,
    require,
    single,
)

_ENDLESS = 2**31 - 1  # exporters write this or more for a slice that has no end


def _shaped(symbol: Symbol, node: Node, sizes: Sequence[Number]) -> Operand:
    """ONNX infers nothing from a shape in which one size is open."""
    return Operand(symbol, node.dtype, tuple(None if is_open(n) or n < 0 else n for n in sizes))


def reshaped(x: Operand, sizes: Sequence[Number]) -> Symbol:
    """In MXNet's codes where they suffice. Keeping the first size lets a fixed batch change."""
    if 0 in sizes:
        return call("_np_reshape", x, newshape=sizes)
    old = x.sizes if x.shape else []
    codes = [
        0 if n in old[axis : axis + 1] and (is_open(n) or not axis) else n
        for axis, n in enumerate(sizes)
    ]
    if sum(is_open(n) or n == -1 for n in codes) == 1:
        codes = [-1 if is_open(n) else n for n in codes]
    return call("Reshape", x, shape=codes or [1])


@reads("Constant")
def constant(
    node: Node,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Known:
    given = value, value_float, value_floats, value_int, value_ints
    return Known(np.asarray(next(it for it in given if it is not None), node.dtype))


@reads("Shape")
def shape(node: Node, x: Operand, *, start: int = 0, end: int | None = None) -> Known:
    return Known(np.array(x.sizes[start:end], object), int64)


@reads("Size")
def size(node: Node, x: Operand) -> Known:
    return Known(np.array(math.prod(x.sizes), object), int64)


@reads("ConstantOfShape")
def full(node: Node, shape: Operand, *, value: Array | None = None) -> Operand:
    sizes, number = numbers(shape, "shape"), 0 if value is None else value.item() + 0
    check(0 not in sizes, f"the shape {sizes} is empty")
    return _shaped(call("_full", shape=sizes or [1], value=number, dtype=node.dtype), node, sizes)


@reads("Range")
def steps(node: Node, start: Operand, limit: Operand, delta: Operand) -> Symbol:
    first, stop, step = (numbers(x, "bounds")[0] for x in (start, limit, delta))
    return call("_arange", start=first, stop=stop, step=step, dtype=node.dtype)


@reads("Reshape")
def reshape(node: Node, x: Operand, shape: Operand, *, allowzero: int = 0) -> Operand:
    sizes = numbers(shape, "shape")
    if not allowzero:
        sizes = [x.sizes[axis] if n == 0 else n for axis, n in enumerate(sizes)]
    is_inferred = isinstance(shape, Known) and not shape.is_open
    y = reshaped(x, sizes)
    return Operand(y, x.dtype, node.shapes[0]) if is_inferred else _shaped(y, node, sizes)


@reads("Flatten")
def flatten(node: Node, x: Operand, *, axis: int = 1) -> Symbol:
    if axis == 1:
        return call("Flatten", x)
    return reshaped(x, [math.prod(x.sizes[:axis]), math.prod(x.sizes[axis:])])


@reads("Squeeze")
def squeeze(node: Node, x: Operand, axes: Any = None) -> Symbol:
    if not (chosen := axes_of(axes, x.ndim)):
        check(not any(map(is_open, x.sizes)), "it must name its axes, as some sizes are open")
        chosen = [axis for axis, n in enumerate(x.sizes) if n == 1]
    return call("squeeze", x, axis=chosen) if chosen else x.symbol


@reads("Unsqueeze")
def unsqueeze(node: Node, x: Operand, axes: Any) -> Symbol:
    y, ndim = x.symbol, x.ndim + len(fixed(axes, "axes"))
    for axis in sorted(axes_of(axes, ndim))[0 if x.ndim else 1 :]:
        y = call("expand_dims", y, axis=axis)
    return y


@reads("Transpose")
def transpose(node: Node, x: Operand, *, perm: Sequence[int] = ()) -> Symbol:
    return call("transpose", x, axes=perm)


@reads("Concat")
def concat(node: Node, *parts: Operand, axis: int) -> Symbol:
    return call("Concat", *parts, dim=axis)


def slice_key(
    x: Operand, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> list[slice]:
    firsts, lasts = numbers(starts, "starts"), numbers(ends, "ends")
    chosen, strides = axes_of(axes, x.ndim) or range(len(firsts)), numbers(steps, "steps")
    key = [slice(None)] * x.ndim
    for axis, first, last, step in zip(chosen, firsts, lasts, strides or [1] * len(firsts)):
        is_endless = not (is_open(last) or is_open(step)) and last * step >= _ENDLESS * abs(step)
        key[axis] = slice(first, None if is_endless else last, step)
    return key


def sliced(x: Operand | Symbol, key: Sequence[slice]) -> Symbol:
    begin, end, step = zip(*((part.start, part.stop, part.step) for part in key))
    return call("slice", x, begin=begin, end=end, step=step)


@reads("Slice")
def slice_ranges(
    node: Node, x: Operand, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Operand:
    key = slice_key(x, starts, ends, axes, steps)
    inferred = node.shapes[0] or [None] * x.ndim
    sizes = zip(key, x.shape or (), inferred)
    shape = tuple(old if part == slice(None) else new for part, old, new in sizes)
    return Operand(sliced(x, key), x.dtype, shape)


@reads("Split")
def split(
    node: Node, x: Operand, split: Any = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Operand]:
    (axis,), count = axes_of(axis, x.ndim), len(node.shapes)
    if not (lengths := numbers(split, "split")):
        length = (x.sizes[axis] + count - 1) // count
        lengths = [length] * (count - 1) + [x.sizes[axis] - length * (count - 1)]
    spans = itertools.pairwise([0, *itertools.accumulate(lengths)])
    parts = (sliced(x, [*[slice(None)] * axis, slice(*span)]) for span in spans)
    before, after = x.sizes[:axis], x.sizes[axis + 1 :]
    return [_shaped(y, node, [*before, n, *after]) for y, n in zip(parts, lengths)]


@reads("Expand")
def expand(node: Node, x: Operand, shape: Operand) -> Operand:
    wanted = numbers(shape, "shape")
    ndim = max(x.ndim, len(wanted))
    olds, news = ([1] * (ndim - len(sizes)) + sizes for sizes in (x.sizes, wanted))
    sizes = [
        new
        if old == 1
        else formula("where", formula("equal", old, 1), new, old)
        if new != 1
        else old
        for old, new in zip(olds, news)
    ]
    return _shaped(call("_npi_broadcast_to", x, shape=sizes or [1]), node, sizes)


@reads("Tile")
def tile(node: Node, x: Operand, repeats: Operand) -> Operand:
    counts = numbers(repeats, "repeats")
    sizes = [size * count for size, count in zip(x.sizes, counts)]
    return _shaped(call("tile", x, reps=counts), node, sizes)


def padded(
    x: Operand | Symbol,
    before: Sequence[Number],
    after: Sequence[Number],
    value: float = 0,
    mode: str = "constant",
) -> Symbol:
    """The widths are for each axis, and negative ones cut."""
    widths = [width for pair in zip(before, after) for width in pair]
    if all(width == 0 for width in widths):
        return x.symbol if isinstance(x, Operand) else x
    return call("Pad", x, mode=mode, pad_width=widths, constant_value=value)


@reads("Pad")
def pad(
    node: Node,
    x: Operand,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
) -> Operand:
    require("mode", mode, "constant", "edge", "reflect")
    widths, chosen = numbers(pads, "pads"), axes_of(axes, x.ndim) or range(x.ndim)
    before, after = (
        [dict(zip(chosen, side)).get(axis, 0) for axis in range(x.ndim)]
        for side in (widths, widths[len(chosen) :])
    )
    (number,) = numbers(value, "value") or [0]
    sizes = [sum(parts) for parts in zip(x.sizes, before, after)]
    return _shaped(padded(x, before, after, number + 0, mode), node, sizes)


@reads("Gather")
def gather(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Symbol:
    if (index := single(indices)) is None or indices.ndim > 1 or is_open(index):
        y = call("take", x, indices, axis=axis, mode="wrap")
    else:
        y = call("slice_axis", x, axis=axis, begin=index, end=index + 1 or None)
    return y if indices.ndim else call("squeeze", y, axis=axis)


@reads("GatherElements")
def gather_elements(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Symbol:
    others = [other for other in range(x.ndim) if other != axis % x.ndim]
    fitted = call("slice_like", x, indices, axes=others) if others else x
    return call("_npi_take_along_axis", fitted, indices, axis=axis)


def _coordinates(indices: Operand) -> Symbol:
    """As rows, one for each axis that is indexed."""
    return call("transpose", call("Reshape", indices, shape=[-1, indices.sizes[-1]]))


@reads("GatherND")
def gather_nd(node: Node, x: Operand, indices: Operand, *, batch_dims: int = 0) -> Symbol:
    require("batch_dims", batch_dims, 0)
    (depth,) = fixed(indices.sizes[-1], "number of coordinates")
    shape = indices.sizes[:-1] + x.sizes[depth:]
    return call("_np_reshape", call("gather_nd", x, _coordinates(indices)), newshape=shape or [1])


@reads("ScatterND")
def scatter_nd(
    node: Node, x: Operand, indices: Operand, updates: Operand, *, reduction: str = "none"
) -> Symbol:
    require("reduction", reduction, "none")
    (depth,) = fixed(indices.sizes[-1], "number of coordinates")
    rows = call("Reshape", updates, shape=[-1, *x.sizes[depth:]])
    return call("_scatter_set_nd", x, rows, _coordinates(indices), shape=x.sizes)


@reads("DepthToSpace")
def depth_to_space(node: Node, x: Operand, *, blocksize: int, mode: str = "DCR") -> Symbol:
    require("mode", mode, "DCR", "CRD")
    y = x.symbol
    if mode == "CRD":
        y = call("Reshape", y, shape=(0, -4, -1, blocksize**2, 0, 0))
        y = call("Reshape", call("SwapAxis", y, dim1=1, dim2=2), shape=(0, -3, 0, 0))
    return call("depth_to_space", y, block_size=blocksize)


@reads("SpaceToDepth")
def space_to_depth(node: Node, x: Operand, *, blocksize: int) -> Symbol:
    return call("space_to_depth", x, block_size=blocksize)
