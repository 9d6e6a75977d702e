"""Sums and maxima over regions of feature maps."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import int64, widened
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .taps import ScatterTaps, index_type

_MOST_AT_ONCE = 1 << 22  # elements that a search for maxima gathers in one step


def _crops(samples: Buffer, rows: Buffer, columns: Buffer) -> Iterator[tuple[Any, ...]]:
    """Each region's number, its index into the maps, and the weights of what that selects."""
    spans = []
    for weights in rows, columns:
        used = (weights != 0).any(1)
        starts, ends = used.argmax(1), (used.shape[1] - used[:, ::-1].argmax(1)) * used.any(1)
        spans.append(map(slice, starts.tolist(), ends.tolist()))
    for index, (sample, y, x) in enumerate(zip(samples.tolist(), *spans)):
        if y.stop and x.stop:
            yield index, (sample, y, x), rows[index, :, y], columns[index, :, x]


def _weigh(xp: Any, rows: Buffer, columns: Buffer, x: Buffer, is_finite: bool) -> Buffer:
    """Combine the first two axes of x by these weights."""
    if is_finite:
        return columns @ xp.tensordot(rows, x, 1)
    # Zero times NaN or infinity is NaN, so each sum may read only what has a weight in it.
    for weights in rows, columns:
        x = xp.stack([xp.tensordot(line[line != 0], x[line != 0], 1) for line in weights], 1)
    return x


class RegionSum(Primitive):
    """Weighted sums of channel-last maps, of shape (regions, bin rows, bin columns, channels).

    Takes the maps, each region's sample, and (regions, bins, pixels) weights for each axis.
    As one product this would cost every region the whole map, so each is cropped first.
    """

    def infer(self, maps: Spec, samples: Spec, rows: Spec, columns: Spec) -> Spec:
        return maps.with_shape((*rows.shape[:2], columns.shape[1], maps.shape[3]))

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        outputs[0][...] = 0
        maps, is_finite = inputs[0], xp.isfinite(inputs[0]).all((1, 2, 3)).tolist()
        for position, index, rows, columns in _crops(*inputs[1:]):
            outputs[0][position] = _weigh(xp, rows, columns, maps[index], is_finite[index[0]])

    def gradient(self, dy: Value, y: Value, maps: Value, *regions: Value) -> Value:
        return RegionSumGrad(maps.shape)(dy, *regions)


class RegionSumGrad(Primitive):
    shape: Shape

    def infer(self, dy: Spec, *regions: Spec) -> Spec:
        return dy.with_shape(self.shape)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        outputs[0][...] = 0
        dy, is_finite = inputs[0], xp.isfinite(inputs[0]).all((1, 2, 3)).tolist()
        for position, index, rows, columns in _crops(*inputs[1:]):
            outputs[0][index] += _weigh(xp, rows.T, columns.T, dy[position], is_finite[position])

    def gradient(self, d: Value, d_maps: Value, dy: Value, *regions: Value) -> Value:
        return RegionSum()(d, *regions)


class RegionMax(Primitive):
    """ROIPooling of channel-first maps, and the flat index of each bin's first maximum. NaN wins.

    An empty bin's index is -1.
    """

    bins: Shape
    scale: float

    def infer(self, maps: Spec, rois: Spec) -> tuple[Spec, Spec]:
        shape = rois.shape[0], maps.shape[1], *self.bins
        return maps.with_shape(shape), Spec(shape, index_type(maps.size))

    def _spans(self, xp: Any, rois: Buffer, axis: int, size: int) -> tuple[Buffer, Buffer]:
        """The first pixel and the length of each bin along an axis, as (regions, bins)."""
        edges = rois[:, 2 - axis :: 2, None] * self.scale
        whole = xp.trunc(edges)
        start, end = (whole + xp.trunc(2 * (edges - whole))).swapaxes(0, 1)  # halves go outward
        step = xp.maximum(end - start + 1, 1) / self.bins[axis]
        borders = xp.arange(self.bins[axis] + 1, dtype=rois.dtype) * step
        low, high = start + xp.floor(borders[:, :-1]), start + xp.ceil(borders[:, 1:])
        is_sound = low < high  # not so where an edge has overflowed
        low, high = (xp.where(is_sound, x, 0).clip(0, size).astype(int64) for x in (low, high))
        return low, high - low

    def reference(self, xp: Any, maps: Buffer, rois: Buffer) -> tuple[Buffer, Buffer]:
        batch, channels, height, width = maps.shape
        is_absent, is_finite = (rois[:, 0] <= -1) | (rois[:, 0] >= batch), xp.isfinite(rois).all(1)
        exists = is_finite & ~is_absent
        rois = xp.where(exists[:, None], rois, 0)
        top, heights = (x[..., None] for x in self._spans(xp, rois, 0, height))
        left, widths = (x[:, None] for x in self._spans(xp, rois, 1, width))
        firsts = ((rois[:, 0, None, None].astype(int64) * height + top) * width + left).ravel()
        is_filled = (heights > 0) & (widths > 0) & exists[:, None, None]
        sizes = ((heights * (width + 1) + widths) * is_filled).ravel()
        table = maps.transpose(0, 2, 3, 1).reshape(-1, channels).astype(widened(maps.dtype))
        maxima = xp.zeros((len(firsts), channels), table.dtype)
        winners = xp.full(maxima.shape, -1, index_type(maps.size))
        plane = height * width
        for size in xp.unique(sizes[sizes > 0]).tolist():  # bins of one size are searched together
            rows, columns = divmod(size, width + 1)
            offsets = (xp.arange(rows)[:, None] * width + xp.arange(columns)).ravel()
            bins = xp.flatnonzero(sizes == size)
            step = max(_MOST_AT_ONCE // (offsets.size * channels), 1)
            for start in range(0, len(bins), step):
                first = firsts[part := bins[start : start + step], None]
                found = table[first + offsets]
                planes = first // plane * channels + xp.arange(channels)
                maxima[part] = found.max(1)
                winners[part] = planes * plane + first % plane + offsets[found.argmax(1)]
        maxima, winners = (x.reshape(len(rois), *self.bins, channels) for x in (maxima, winners))
        maxima[~(is_finite | is_absent)] = math.nan
        return maxima.transpose(0, 3, 1, 2), winners.transpose(0, 3, 1, 2)

    def gradient(self, d: Sequence[Value], y: Sequence[Value], maps: Value, rois: Value) -> Value:
        dy, winners = d[0].astype(widened(maps.dtype)), y[1]
        sums = ScatterTaps(maps.size)(dy.reshape((1, -1, 1)), winners.reshape((1, -1)))
        return sums.reshape(maps.shape).astype(maps.dtype)
