"""Pooling rotated regions into bins, and its gradient.

A region decides how many samples it takes, so this runs on the host, a region at a time.
"""

import importlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import float64, int64
from ...base.errors import check
from ...ir import Spec, Value
from ..core.primitive import Primitive

_MOST_SAMPLES = 1 << 24  # of one region


class RotatedBins(Primitive):
    """The mean of bilinear samples in each bin; with `spreads`, from the bins back to the maps.

    A region is (sample, x, y, width, height, degrees). One whose sample is not in the batch gives
    zeros, and any other that is not finite gives NaN.
    """

    maps: Shape
    bins: Shape
    scale: float
    ratio: int  # the samples along each side of a bin; its length rounded up unless positive
    spreads: bool = False

    host_only = True

    def infer(self, x: Spec, rois: Spec) -> Spec:
        return x.with_shape(
            self.maps if self.spreads else (rois.shape[0], self.maps[1], *self.bins)
        )

    def _shares(self, region: Buffer) -> Any:
        """The share of each pixel in each bin, as a sparse matrix."""
        (height, width), angle = self.maps[2:], math.radians(region[5])
        x, y, *sides = region[1:5] * self.scale
        lengths = [max(side, 1) for side in reversed(sides)]
        counts = [self.ratio if self.ratio > 0 else math.ceil(length / bins)
                  for length, bins in zip(lengths, self.bins)]  # fmt: skip
        rows, columns = (count * bins for count, bins in zip(counts, self.bins))
        check(rows * columns <= _MOST_SAMPLES, f"a region needs {rows}x{columns} samples")
        row, column = np.indices((rows, columns)).reshape(2, -1)
        down = ((row + 0.5) / rows - 0.5) * lengths[0]
        right = ((column + 0.5) / columns - 0.5) * lengths[1]
        ys = y + down * math.cos(angle) - right * math.sin(angle)
        xs = x + right * math.cos(angle) + down * math.sin(angle)
        is_inside = (ys >= -1) & (ys <= height) & (xs >= -1) & (xs <= width)
        ys, xs = ys.clip(0, height - 1), xs.clip(0, width - 1)
        owners = row // counts[0] * self.bins[1] + column // counts[1]
        sparse, shape = (
            importlib.import_module("scipy.sparse"),
            (math.prod(self.bins), height * width),
        )
        shares = sparse.csr_array(shape)
        for top, left in itertools.product(*([np.floor(at), np.floor(at) + 1] for at in (ys, xs))):
            weights = (1 - abs(ys - top)) * (1 - abs(xs - left)) / math.prod(counts)
            used = is_inside & (weights > 0)
            pixels = (top * width + left)[used].astype(int64)
            shares += sparse.csr_array((weights[used], (owners[used], pixels)), shape)
        return shares

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        (x, rois), result = inputs, np.zeros(outputs[0].shape)
        for index, region in enumerate(rois.astype(float64)):
            if region[0] <= -1 or region[0] >= self.maps[0]:
                continue
            if not np.isfinite(region).all():
                if not self.spreads:
                    result[index] = np.nan
                continue
            shares, sample = self._shares(region), int(region[0])
            source, target = (index, sample) if self.spreads else (sample, index)
            rows = x[source].reshape(self.maps[1], -1).astype(float64)
            result[target] += (rows @ (shares if self.spreads else shares.T)).reshape(
                result.shape[1:]
            )
        outputs[0][...] = result

    def gradient(self, dy: Value, y: Value, x: Value, rois: Value) -> Value:
        return self.replace(spreads=not self.spreads)(dy, rois)
