"""Batch normalization."""

import math
from collections.abc import Sequence

import numpy as np

from ..base.attributes import Positive, Shape
from ..base.dtypes import DType, check_float, float32, float64, widened
from ..base.errors import check
from ..ir import Value, is_training, latest, write_back
from .alias import stop_gradient, with_gradient
from .movement import full, normalize_axis, replaced, zeros
from .pointwise import Function, add, relu, rsqrt, square
from .reduction import mean, reduce
from .registry import REQUIRED, Compound, Operator, operator

# Each of these is one pass over the data. All subtract the mean first: E[x^2] - E[x]^2 cancels.
squared_deviation = Function(
    "squared_deviation",
    lambda x, centre: np.square(x - centre),
    "(x - y) * (x - y)",
    lambda dy, y, x, centre: (centred(x, centre, 2 * dy), centred(x, centre, -2 * dy)),
)
centred: Function = Function(
    "centre_scale",
    lambda x, centre, scale: (x - centre) * scale,
    "(x - y) * z",
    lambda dy, y, x, centre, scale: (dy * scale, -dy * scale, centred(x, centre, dy)),
)
normalize = Function(
    "normalize",
    lambda x, centre, scale, shift: (x - centre) * scale + shift,
    "(x - y) * z + u",
    lambda dy, y, x, centre, scale, shift: (dy * scale, -dy * scale, centred(x, centre, dy), dy),
)
_normalize_gradient = Function(
    "normalize_gradient",
    lambda x, centre, slope, shift, dy, scale: (x - centre) * slope + shift + dy * scale,
    "(x - y) * z + u + v * w",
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


class _BatchNormalizing(Operator):
    """What the kinds of batch normalization share.

    moving_mean: The mean that inference uses; an auxiliary state.
    moving_var: The variance that inference uses; an auxiliary state.
    momentum: The share of the moving statistics that each batch leaves as it is.
    fix_gamma: Whether gamma counts as one, and gets a gradient of zero.
    use_global_stats: Whether training uses the moving statistics too, and leaves them alone.
    """

    eps: float = 1e-3
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False

    states = ("moving_mean", "moving_var")
    initializers = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}

    def channel_axis(self, ndim: int) -> int:
        return normalize_axis(1, ndim)

    def finish(self, y: Value, variance: Value, inverse: Value) -> tuple[Value, Value]:
        """The first output and the third, in which the kinds differ."""
        return y, inverse

    def learns(self) -> bool:
        return is_training() and not self.use_global_stats

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "var") if self.output_mean_var else ("output",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        return dict.fromkeys(("gamma", "beta", *self.states), (data[self.channel_axis(len(data))],))

    def input_dtype(self, name: str, shared: DType) -> DType:
        return shared if name == "data" else widened(shared)

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        return [shared, widened(shared), widened(shared)][: len(self.output_names())]

    def lower(
        self, data: Value, gamma: Value, beta: Value, moving_mean: Value, moving_var: Value
    ) -> Sequence[Value]:
        check_float(data.dtype)
        op = BatchNormalize(self.channel_axis(data.ndim), self.eps)
        gamma = full(gamma.spec, 1) if self.fix_gamma else gamma
        states = moving_mean, moving_var
        if self.learns() and data.size > 0:
            y, centre, variance = op.outputs(data, gamma, beta)
            for state, seen in zip(states, (centre, variance)):
                write_back(state, latest(state) * self.momentum + seen * (1 - self.momentum))
        else:
            centre, variance = (stop_gradient(latest(state)) for state in states)
            scale = rsqrt(variance + self.eps) * gamma
            y = normalize(data, *op.spread(data, centre, scale, beta), dtype=data.dtype)
        y, third = self.finish(y, variance, rsqrt(variance + self.eps))
        return (y, centre, third)[: len(self.output_names())]


@operator("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm")
class BatchNorm(_BatchNormalizing):
    """Normalize each channel, then scale it by gamma and shift it by beta.

    In training the batch's statistics are used, and the moving ones are updated. For 16-bit
    data the other inputs are float32.

    output_mean_var: Whether to return the mean and the inverse standard deviation as well.
    axis: The axis of the channels.
    min_calib_range: A note for quantizing tools, which has no effect on floats.
    max_calib_range: Likewise.
    """

    axis: int = 1
    cudnn_off: bool = False
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def channel_axis(self, ndim: int) -> int:
        return normalize_axis(self.axis, ndim)


@operator("_contrib_BatchNormWithReLU")
class BatchNormWithReLU(BatchNorm):
    """BatchNorm, then ReLU."""

    def finish(self, y: Value, variance: Value, inverse: Value) -> tuple[Value, Value]:
        return relu(y), inverse


@operator("_contrib_SyncBatchNorm")
class SyncBatchNorm(_BatchNormalizing):
    """BatchNorm along axis 1, for networks that were written to share statistics among devices.

    output_mean_var: Whether to return the mean and the variance as well.
    ndev: The number of devices. The batch's statistics can only be taken on one.
    key: A name for the layer, by which devices would find each other.
    """

    ndev: Positive = 1
    key: str = REQUIRED

    def learns(self) -> bool:
        learns = super().learns()
        check(
            self.ndev == 1 or not learns,
            f"ndev is {self.ndev}, but minimx cannot share statistics among devices; "
            "train with ndev=1, or use BatchNorm",
        )
        return learns

    def finish(self, y: Value, variance: Value, inverse: Value) -> tuple[Value, Value]:
        return y, variance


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
    dx = _normalize_gradient(x, centre, slope, shift, dy, scale, dtype=x.dtype)
    return dx, d_gamma, d_beta
