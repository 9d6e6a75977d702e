"""Sums and maxima over regions of feature maps."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import int64
from ...ir import Spec, Value
from ..core.primitive import Primitive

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


class RegionArgMax(Primitive):
    """For (pixels, channels) maps, the pixel of each channel's first maximum in each bin.

    A bin is given by its first pixel, its height and its width. NaN wins.
    """

    pitch: int  # the pixels in a row of a map

    def infer(self, maps: Spec, firsts: Spec, heights: Spec, widths: Spec) -> Spec:
        return Spec((*firsts.shape, maps.shape[1]), int64)

    def reference(
        self, xp: Any, maps: Buffer, firsts: Buffer, heights: Buffer, widths: Buffer
    ) -> Buffer:
        winners = xp.empty((len(firsts), maps.shape[1]), int64)
        sizes = heights * (self.pitch + 1) + widths
        for size in xp.unique(sizes).tolist():  # bins of one size are searched together
            height, width = (max(n, 1) for n in divmod(size, self.pitch + 1))
            offsets = (xp.arange(height)[:, None] * self.pitch + xp.arange(width)).ravel()
            bins = xp.flatnonzero(sizes == size)
            step = max(_MOST_AT_ONCE // (offsets.size * maps.shape[1]), 1)
            for start in range(0, len(bins), step):
                first = firsts[part := bins[start : start + step], None]
                winners[part] = first + offsets[maps[first + offsets].argmax(1)]
        return winners
