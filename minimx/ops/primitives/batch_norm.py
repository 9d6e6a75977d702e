"""Batch normalization as one node each way, and the moments that it is made of."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...base.attributes import Shape
from ...base.dtypes import float32, float64, widened
from ...codegen.scalar import fma
from ...ir import Spec, Value
from ..core.primitive import Compound
from .movement import full, replaced, stack, zeros
from .pointwise import Function, add, builtin, maximum, relu, rsqrt, square
from .reduction import mean, reduce
from .views import with_gradient

# Each of these is one pass over the data. All subtract the mean first: E[x^2] - E[x]^2 cancels.
squared_deviation = builtin(
    "squared_deviation",
    lambda x, centre: np.square(x - centre),
    lambda x, centre: (x - centre) * (x - centre),
    lambda dy, y, x, centre: (centred(x, centre, 2 * dy), centred(x, centre, -2 * dy)),
)
centred: Function = builtin(
    "centre_scale",
    lambda x, centre, scale: (x - centre) * scale,
    lambda x, centre, scale: (x - centre) * scale,
    lambda dy, y, x, centre, scale: (dy * scale, -dy * scale, centred(x, centre, dy)),
)
normalize = builtin(
    "normalize",
    lambda x, centre, scale, shift: (x - centre) * scale + shift,
    lambda x, centre, scale, shift: fma(x - centre, scale, shift),
    lambda dy, y, x, centre, scale, shift: (dy * scale, -dy * scale, centred(x, centre, dy), dy),
)
normalize_gradient = builtin(
    "normalize_gradient",
    lambda x, centre, slope, shift, dy, scale: (x - centre) * slope + shift + dy * scale,
    lambda x, centre, slope, shift, dy, scale: fma(dy, scale, fma(x - centre, slope, shift)),
    lambda d, y, x, centre, slope, shift, dy, scale: (
        (d * slope, -d * slope, centred(x, centre, d), d, d * scale, d * dy)
    ),
)


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean and the biased variance, in at least float32. The reduced axes stay."""
    centre = mean(x, axes, keepdims=True, dtype=widened(x.dtype))
    return centre, mean(squared_deviation(x, centre), axes, keepdims=True)


def standardize(x: Value, gamma: Value, beta: Value, centre: Value, inverse: Value) -> Value:
    """Normalize `x` by its own mean and inverse deviation. All but `x` have one shape."""
    y = normalize(x, centre, inverse * gamma, beta, dtype=x.dtype)
    return with_gradient(y, (x, gamma, beta, centre, inverse), _training_gradient)


def column_sums(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The sums of x and of its squares, in twice its precision: one pass gives both moments."""
    wide = x.astype(float32 if x.dtype.itemsize == 2 else float64)
    return wide.sum(axes, keepdims=True), square(wide).sum(axes, keepdims=True)


class _AlongChannels(Compound):
    axis: int
    eps: float

    def spread(self, x: Value, *vectors: Value) -> list[Value]:
        """Values for each channel, in the shape in which they broadcast against x."""
        shape = replaced((1,) * x.ndim, self.axis, x.shape[self.axis])
        return [vector.reshape(shape) for vector in vectors]

    def other_axes(self, x: Value) -> Shape:
        return replaced(range(x.ndim), self.axis)


class BatchNormalize(_AlongChannels):
    """Normalize by the batch's own statistics. It gives y, the mean and the biased variance."""

    def definition(self, x: Value, gamma: Value, beta: Value) -> Sequence[Value]:
        return self._by(x, gamma, beta, *moments(x, self.other_axes(x)))

    def by_sums(self, x: Value, gamma: Value, beta: Value, *sums: Value) -> Sequence[Value]:
        """The same, given the `column_sums` of x."""
        centre, squares = (total / (x.size // gamma.size) for total in self.spread(x, *sums))
        variance = relu(squares - square(centre))
        return self._by(x, gamma, beta, centre.astype(gamma.dtype), variance.astype(gamma.dtype))

    def by_all_shards(
        self, all_reduce: Callable[[Value], Value], x: Value, gamma: Value, beta: Value
    ) -> Sequence[Value]:
        """The same, where x is one shard of the batch. The shards may differ in size.

        Each sends its count and its sums, in float64, where E[x^2] - E[x]^2 keeps enough digits.
        """
        axes, vector = self.other_axes(x), Spec(gamma.shape, float64)
        count = math.prod(x.shape[axis] for axis in axes)
        if count:
            centre, variance = (part.astype(float64).reshape((-1,)) for part in moments(x, axes))
            sums = centre * count, (variance + square(centre)) * count
        else:  # zeros, but functions of x: the others wait for this device's gradient too
            sums = (x.astype(float64).sum(axes),) * 2
        totals = all_reduce(stack([*sums, full(vector, count)]))
        counted = maximum(totals[2], 1)
        centre = totals[0] / counted
        variance = relu(totals[1] / counted - square(centre))
        centre, variance = centre.astype(gamma.dtype), variance.astype(gamma.dtype)
        scale = rsqrt(variance + self.eps) * gamma
        return normalize(x, *self.spread(x, centre, scale, beta), dtype=x.dtype), centre, variance

    def _by(
        self, x: Value, gamma: Value, beta: Value, centre: Value, variance: Value
    ) -> Sequence[Value]:
        gamma, beta = self.spread(x, gamma, beta)
        y = standardize(x, gamma, beta, centre, rsqrt(variance + self.eps))
        return y, centre.reshape((-1,)), variance.reshape((-1,))

    def gradient(
        self, d: Sequence[Value | None], outputs: Sequence[Value], x: Value, gamma: Value, _: Value
    ) -> Sequence[Value]:
        dy = zeros(x.spec) if d[0] is None else d[0]
        dx, *rest = BatchNormalizeGrad(self.axis, self.eps).outputs(dy, x, gamma, *outputs[1:])
        count, (centre,) = x.size // gamma.size, self.spread(x, outputs[1])
        if d[1] is not None:
            dx = add(dx, *self.spread(x, d[1] / count), dtype=x.dtype)
        if d[2] is not None:
            dx = add(dx, centred(x, centre, *self.spread(x, d[2] * (2 / count))), dtype=x.dtype)
        return dx, *rest


class BatchNormalizeGrad(_AlongChannels):
    """The gradients of x, gamma and beta."""

    def definition(self, dy: Value, x: Value, *vectors: Value) -> Sequence[Value]:
        gamma, centre, variance = self.spread(x, *vectors)
        dx, *rest = _training_gradient(dy, x, x, gamma, gamma, centre, rsqrt(variance + self.eps))
        return dx, *(part.reshape((-1,)) for part in rest)


def _training_gradient(
    dy: Value, y: Value, x: Value, gamma: Value, beta: Value, centre: Value, inverse: Value
) -> tuple[Value, Value, Value]:
    """The closed form, which takes half the passes of differentiating the statistics."""
    axes = [axis for axis, size in enumerate(centre.shape) if size == 1]
    count = math.prod(x.shape[axis] for axis in axes)
    d_beta = reduce("sum", dy, axes, True, beta.dtype)
    d_gamma = centred(x, centre, dy).sum(axes, keepdims=True) * inverse
    scale = gamma * inverse
    share = scale / -count
    slope, shift = share * inverse * d_gamma, share * d_beta
    dx = normalize_gradient(x, centre, slope, shift, dy, scale, dtype=x.dtype)
    return dx, d_gamma, d_beta
