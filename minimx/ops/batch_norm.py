"""Batch normalization."""

import math
from collections.abc import Sequence

import numpy as np

from ..base.attributes import Positive, Shape
from ..base.dtypes import DType, is_float, widened
from ..base.errors import check
from ..ir import Spec, Value, is_training, latest, write_back
from .alias import stop_gradient, with_gradient
from .movement import full, normalize_axis, replaced
from .pointwise import Function, relu, rsqrt
from .reduction import mean, reduce
from .registry import REQUIRED, Operator, operator

# Each of these is one pass over the data. All subtract the mean first: E[x^2] - E[x]^2 cancels.
squared_deviation = Function(
    "squared_deviation",
    lambda x, centre: np.square(x - centre),
    "(x - y) * (x - y)",
    lambda dy, y, x, centre: (_centred(x, centre, 2 * dy), _centred(x, centre, -2 * dy)),
)
_centred: Function = Function(
    "centre_scale",
    lambda x, centre, scale: (x - centre) * scale,
    "(x - y) * z",
    lambda dy, y, x, centre, scale: (dy * scale, -dy * scale, _centred(x, centre, dy)),
)
normalize = Function(
    "normalize",
    lambda x, centre, scale, shift: (x - centre) * scale + shift,
    "(x - y) * z + u",
    lambda dy, y, x, centre, scale, shift: (dy * scale, -dy * scale, _centred(x, centre, dy), dy),
)
_normalize_gradient = Function(
    "normalize_gradient",
    lambda x, centre, slope, shift, dy, scale: (x - centre) * slope + shift + dy * scale,
    "(x - y) * z + u + v * w",
    lambda d, y, x, centre, slope, shift, dy, scale: (
        (d * slope, -d * slope, _centred(x, centre, d), d, d * scale, d * dy)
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
        check(is_float(data.dtype), f"it takes floats, not {data.dtype}")
        axis = self.channel_axis(data.ndim)
        spread = replaced((1,) * data.ndim, axis, data.shape[axis])
        gamma = full(Spec(spread, gamma.dtype), 1) if self.fix_gamma else gamma.reshape(spread)
        states = moving_mean, moving_var
        from_batch = self.learns() and data.size > 0
        if from_batch:
            centre, variance = moments(data, replaced(range(data.ndim), axis))
            for state, seen in zip(states, (centre, variance)):
                fresh = seen.reshape(state.shape) * (1 - self.momentum)
                write_back(state, latest(state) * self.momentum + fresh)
        else:
            centre, variance = (stop_gradient(latest(state)).reshape(spread) for state in states)
        inverse, beta = rsqrt(variance + self.eps), beta.reshape(spread)
        if from_batch:
            y = standardize(data, gamma, beta, centre, inverse)
        else:
            y = normalize(data, centre, inverse * gamma, beta, dtype=data.dtype)
        y, third = self.finish(y, variance, inverse)
        return (y, centre.reshape((-1,)), third.reshape((-1,)))[: len(self.output_names())]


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
    d_gamma = _centred(x, centre, dy).sum(axes, keepdims=True) * inverse
    scale = gamma * inverse
    share = scale / -count
    slope, shift = share * inverse * d_gamma, share * d_beta
    dx = _normalize_gradient(x, centre, slope, shift, dy, scale, dtype=x.dtype)
    return dx, d_gamma, d_beta
