"""Changing the length of an axis by a sparse matrix of weights.

Only the weights that are not zero take part. A dense product would take quadratic memory, and its
zeros would turn one NaN or infinity into a whole line of NaN.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ...backends import Buffer
from ...ir import Op, Value
from ..core.primitive import Substitute
from .movement import constant
from .taps import gather_taps, index_type
from .views import with_gradient

# Linear interpolation that keeps the "corners" or the "edges" in place, or the "mean" of windows.
Method: TypeAlias = Literal["corners", "edges", "mean"]


class Entries(NamedTuple):
    """The weights of a matrix that are not zero, by rows."""

    rows: Buffer
    columns: Buffer
    weights: Buffer

    def places_in_rows(self) -> Buffer:
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)


def _linear(old: int, new: int, keeps_corners: bool) -> Entries:
    """Positions are fractions of integers, so that one on a pixel reads no neighbour."""
    pixels = np.arange(new)
    if keeps_corners or new == 1:
        numerators, denominator = pixels * (old - 1), max(new - 1, 1)
    else:
        numerators, denominator = (2 * pixels + 1) * old - new, 2 * new
    before, rest = np.divmod(numerators.clip(0, (old - 1) * denominator), denominator)
    shares = np.stack([denominator - rest, rest], 1)
    rows, sides = np.nonzero(shares)
    return Entries(rows, before[rows] + sides, shares[rows, sides] / denominator)


def _means(old: int, new: int) -> Entries:
    windows = np.arange(new)
    starts, ends = windows * old // new, -(-(windows + 1) * old // new)
    counts = ends - starts
    rows, places = np.nonzero(np.arange(counts.max()) < counts[:, None])
    return Entries(rows, starts[rows] + places, 1 / counts[rows])


class Resample(Op):
    """From `old` to `new` elements along an axis; if `transposed`, the gradient of that."""

    axis: int
    old: int
    new: int
    method: Method
    transposed: bool = False

    def entries(self) -> Entries:
        if self.method == "mean":
            entries = _means(self.old, self.new)
        else:
            entries = _linear(self.old, self.new, self.method == "corners")
        if not self.transposed:
            return entries
        order = np.argsort(entries.columns, kind="stable")
        return Entries(entries.columns[order], entries.rows[order], entries.weights[order])

    def outputs(self, *inputs: Value) -> tuple[Value, ...]:
        (x,), backward = inputs, self.replace(transposed=not self.transposed)
        # As a Substitute it may have kernels, while ONNX gets the definition.
        y = Substitute(self, 1, False)(self._definition(x), x)
        return (with_gradient(y, [x], lambda dy, y, x: backward(dy)),)

    def _definition(self, x: Value) -> Value:
        """Each output has as many taps as the longest row. Those too many have no weight."""
        entries = self.entries()
        places = entries.places_in_rows()
        shape = places.max() + 1, self.old if self.transposed else self.new
        columns, weights = np.zeros(shape, index_type(x.shape[self.axis])), np.zeros(shape)
        columns[places, entries.rows] = entries.columns
        weights[places, entries.rows] = entries.weights
        taps = constant(columns, columns.dtype), constant(weights, x.dtype)
        return gather_taps(x, *taps, self.axis)
