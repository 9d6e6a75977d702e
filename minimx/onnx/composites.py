"""The composites that have rules of their own.

Their primitives would hide an operator that ONNX has, or hold something that is right for one
size only. A rule takes the builder, the operator, its traced graph and its operands.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.dtypes import float32, int64, widened
from ..ir import Graph, trace
from ..ops.core.by_name import apply
from ..ops.primitives.pooling import Pool
from ..ops.primitives.suppression import Suppress
from .builder import Builder, Tensor
from .detection import roi_align, suppress
from .rules import pool, translate

SLICES = "slice", "_npi_slice"
_FAR = 2**62


def _batch_norm(b: Builder, op: Any, graph: Graph, *operands: Tensor) -> list[Tensor]:
    x, gamma, *others = operands
    ndim = x.spec.ndim
    if op.output_mean_var or op.channel_axis(ndim) != 1 or x.dtype != gamma.dtype:
        return translate(b, graph, operands)
    gamma = gamma.like(np.ones(gamma.spec.shape)) if op.fix_gamma else gamma
    numbers = {"epsilon": float(op.eps), "momentum": float(op.momentum)}
    return [b.BatchNormalization(x, gamma, *others, **numbers)]


def _pooling(b: Builder, op: Any, graph: Graph, x: Tensor) -> list[Tensor]:
    convention = "valid" if op.global_pool else op.pooling_convention
    return translate(b, graph, [x], {Pool: functools.partial(pool, convention=convention)})


def slice_key(op: Any) -> list[slice]:
    return list(map(slice, op.begin, op.end, op.step or [None] * len(op.begin)))


def _slice(b: Builder, op: Any, graph: Graph, x: Tensor) -> list[Tensor]:
    """With its bounds as they were written, which ONNX clips to each input as Python does."""
    if not (op.begin and graph.outputs[0].size):
        return translate(b, graph, [x])
    bounds = []
    for part in slice_key(op):
        step = part.step or 1
        first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
        start = first if part.start is None else part.start
        bounds.append((start, last if part.stop is None else part.stop, step))
    starts, stops, steps = zip(*bounds)
    return [b.Slice(x, starts, stops, range(len(bounds)), steps)]


def _slice_like(b: Builder, op: Any, graph: Graph, x: Tensor, like: Tensor) -> list[Tensor]:
    axes = [axis % x.spec.ndim for axis in op.axes or range(x.spec.ndim)]
    return [b.Slice(x, [0] * len(axes), b.Gather(b.Shape(like), axes), axes)]


def _crop(b: Builder, op: Any, graph: Graph, x: Tensor, like: Tensor | None = None) -> list[Tensor]:
    def sides(images: Tensor) -> Tensor:
        return b.Gather(b.Shape(images), [2, 3]).known_as(int64)

    wanted = b.constant(op.h_w) if like is None else sides(like)
    corner = (sides(x) - wanted) / 2 if op.center_crop else b.constant(op.offset)
    return [b.Slice(x, corner, corner + wanted, [2, 3])]


def _suppressing(b: Builder, op: Any, graph: Graph, *operands: Tensor) -> list[Tensor]:
    """Traced with no limit on the boxes, since it is for each input to say whether that cuts."""
    limit = "topk" if op.name == "_contrib_box_nms" else "nms_topk"
    if (most := getattr(op, limit)) <= 0:
        return translate(b, graph, operands)
    unlimited = op.replace(**{limit: -1})
    graph = trace(lambda *values: apply(unlimited, values), [x.spec for x in operands])
    return translate(b, graph, operands, {Suppress: functools.partial(suppress, most=most)})


def _roi_align(b: Builder, op: Any, graph: Graph, *operands: Tensor) -> list[Tensor]:
    wide = (x.astype(widened(x.dtype)) for x in operands)
    return [roi_align(b, *wide, **op.parameters()).astype(operands[0].dtype)]


def _multibox_prior(b: Builder, op: Any, graph: Graph, x: Tensor) -> list[Tensor]:
    dtype, sizes = widened(x.dtype), [b.size(x, axis) for axis in (2, 3)]
    height, width = (size.astype(dtype) for size in sizes)
    steps = op.steps if min(op.steps) > 0 else (1 / height, 1 / width)
    rows, columns = (
        (b.positions(size).astype(dtype) + offset) * step
        for size, offset, step in zip(sizes, op.offsets, steps)
    )
    # The axes are (rows, columns, anchors of a pixel, corners).
    along_x, along_y = np.array([[1, 0, 1, 0], [0, 1, 0, 1]])
    centers = b.Unsqueeze(rows, [1, 2, 3]) * along_y + b.Unsqueeze(columns, [1, 2]) * along_x
    kinds = [(size, op.ratios[0]) for size in op.sizes]
    kinds += [(op.sizes[0], ratio) for ratio in op.ratios[1:]]
    sides = np.array([(size * math.sqrt(r), size / math.sqrt(r)) for size, r in kinds])
    reach = np.hstack([-sides, sides]) / 2
    corners = centers + (height / width * (reach * along_x) + reach * along_y)
    corners = b.Clip(corners, corners.like(0), corners.like(1)) if op.clip else corners
    return [b.Reshape(corners, [1, -1, 4]).astype(x.dtype)]


def _weighed(b: Builder, x: Tensor, axis: int, indices: Tensor, weights: Tensor) -> Tensor:
    """Sums along an axis of maps, by (taps, points) tables. A tap of no weight reads no NaN."""
    weights = b.Unsqueeze(weights, [2]) if axis == 2 else weights
    taps = b.where(weights > 0, b.Gather(x, indices, axis=axis), 0)
    return b.ReduceSum(taps * weights, [axis], keepdims=0)


def _interpolated(b: Builder, x: Tensor, axis: int, new: Tensor, keeps_corners: bool) -> Tensor:
    """Positions are fractions of integers, so that one on a pixel reads no neighbour."""
    old, pixels = b.size(x, axis), b.positions(new)
    if keeps_corners:
        numerators, denominator = pixels * (old - 1), b.Max(new - 1, [1])
    else:
        numerators, denominator = b.where(new > 1, (2 * pixels + 1) * old - new, 0), 2 * new
    numerators = b.Min(b.Max(numerators, [0]), (old - 1) * denominator)
    indices = b.Min(numerators / denominator + [[0], [1]], old - 1)
    shares = b.Abs(denominator * [[1], [0]] - b.Mod(numerators, denominator))
    return _weighed(b, x, axis, indices, shares.astype(x.dtype) / denominator.astype(x.dtype))


def _new_size(b: Builder, op: Any, operands: Sequence[Tensor], axis: int) -> Tensor:
    old = b.size(operands[-1], axis)
    given, scale = (op.height, op.scale_height) if axis == 2 else (op.width, op.scale_width)

    def scaled(size: Tensor) -> Tensor:
        product: Tensor = size.astype(float32) * scale
        return product.astype(int64)

    if op.mode == "like":
        return old
    if op.mode == "size":
        return b.constant([given]) if scale is None else scaled(old)
    parity = b.Mod(old, [2])
    if op.mode == "odd_scale":
        return scaled(old - parity) + parity
    change = 1 - parity if "odd" in op.mode else parity
    return old + change if op.mode.endswith("up") else old - change


def _resize(b: Builder, op: Any, graph: Graph, *operands: Tensor) -> list[Tensor]:
    y = operands[0].astype(widened(operands[0].dtype))
    for axis in 3, 2:
        y = _interpolated(b, y, axis, _new_size(b, op, operands, axis), op.align_corners)
    return [y.astype(operands[0].dtype)]


def _adaptive_pooling(b: Builder, op: Any, graph: Graph, x: Tensor) -> list[Tensor]:
    y = x.astype(widened(x.dtype))
    for axis, new in zip((2, 3), graph.outputs[0].shape[2:]):
        if new == 1:
            y = b.ReduceMean(y, axes=[axis])
            continue
        old, windows = b.size(y, axis), np.arange(new)
        starts, ends = old * windows / new, (old * (windows + 1) + (new - 1)) / new
        indices = starts + b.Unsqueeze(b.positions(old / new + 2), [1])
        weights = b.where(indices < ends, 1 / (ends - starts).astype(y.dtype), 0)
        y = _weighed(b, y, axis, b.Min(indices, old - 1), weights)
    return [y.astype(x.dtype)]


RULES: dict[str, Callable[..., list[Tensor]]] = {
    "BatchNorm": _batch_norm,
    "Crop": _crop,
    "Pooling": _pooling,
    "slice_like": _slice_like,
    "_contrib_AdaptiveAvgPooling2D": _adaptive_pooling,
    "_contrib_BilinearResize2D": _resize,
    "_contrib_MultiBoxDetection": _suppressing,
    "_contrib_MultiBoxPrior": _multibox_prior,
    "_contrib_ROIAlign": _roi_align,
    "_contrib_SyncBatchNorm": _batch_norm,
    "_contrib_box_nms": _suppressing,
    **dict.fromkeys(SLICES, _slice),
}
