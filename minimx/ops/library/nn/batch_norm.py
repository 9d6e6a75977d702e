"""BatchNorm and its variants, with their moving statistics."""

from collections.abc import Sequence

from ....backends.mpi import is_launched
from ....base.attributes import Positive, Shape
from ....base.dtypes import DType, check_float, widened
from ....ir import REQUIRED, Value, is_training, latest, write_back
from ...core.registry import Composite, operator
from ...primitives.batch_norm import BatchNormalize, normalize
from ...primitives.collective import AllReduce
from ...primitives.movement import full, normalize_axis
from ...primitives.pointwise import relu, rsqrt
from ...primitives.views import stop_gradient


class _BatchNormalizing(Composite):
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

    def learns(self, data: Value) -> bool:
        return is_training() and not self.use_global_stats and data.size > 0

    def by_batch(self, op: BatchNormalize, *inputs: Value) -> Sequence[Value]:
        """The normalized data, and the mean and the variance of its batch."""
        return op.outputs(*inputs)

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
        if self.learns(data):
            y, centre, variance = self.by_batch(op, data, gamma, beta)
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
    """BatchNorm along axis 1, by the statistics of a batch that is split among devices.

    Those are `ndev` contexts of this process, on each rank of a distributed job.

    output_mean_var: Whether to return the mean and the variance as well.
    ndev: The number of this process's contexts that share the batch.
    key: A name for the layer, by which the devices find each other.
    """

    ndev: Positive = 1
    key: str = REQUIRED

    @property
    def _is_shared(self) -> bool:
        return self.ndev > 1 or is_launched()

    def learns(self, data: Value) -> bool:
        """A device with no samples takes part too."""
        if self._is_shared:
            return is_training() and not self.use_global_stats
        return super().learns(data)

    def by_batch(self, op: BatchNormalize, *inputs: Value) -> Sequence[Value]:
        if not self._is_shared:
            return op.outputs(*inputs)
        return op.by_all_shards(AllReduce(f"SyncBatchNorm {self.key!r}", self.ndev), *inputs)

    def finish(self, y: Value, variance: Value, inverse: Value) -> tuple[Value, Value]:
        return y, variance
