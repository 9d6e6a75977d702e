"""Further layers."""

from typing import Any, ClassVar

from ...base.attributes import Shape, parse_argument
from ...base.errors import check_argument
from ...base.faces import in_nd
from ...ndarray import concat
from ..nn import BatchNorm, Embedding, HybridBlock, HybridSequential, Sequential

__all__ = [
    "Concurrent", "HybridConcurrent", "Identity", "PixelShuffle1D", "PixelShuffle2D",
    "PixelShuffle3D", "SparseEmbedding", "SyncBatchNorm",
]  # fmt: skip


class Concurrent(Sequential):
    """Gives its input to each block, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = parse_argument("axis", int, axis)

    def _emptied(self) -> Any:
        return Concurrent(self.axis, self._prefix)

    @in_nd
    def forward(self, *args: Any) -> Any:
        return concat(*(block(*args) for block in self), dim=self.axis)


class HybridConcurrent(HybridSequential):
    """Gives its input to each block, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = parse_argument("axis", int, axis)

    def _emptied(self) -> Any:
        return HybridConcurrent(self.axis, self._prefix)

    def hybrid_forward(self, F: Any, *args: Any) -> Any:
        return F.concat(*[block(*args) for block in self], dim=self.axis)


class SparseEmbedding(Embedding):
    """`Embedding` with `sparse_grad`, whose weight also has `row_sparse_data`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, True, **kwargs)
        self.weight._stype = "row_sparse"


class Identity(HybridBlock):
    """Gives its input as it is, as for a shortcut among the branches of a `HybridConcurrent`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` along axis 1, by the statistics of the whole batch.

    The batch may be split among the contexts of this process and the ranks of a distributed job.
    Run a pass on all contexts before reading the results of any.

    Args:
        in_channels: The size of axis 1, or 0 to infer it.
        num_devices: How many of this process's contexts share a batch. By default, all that the
            parameters are on.
        *args, **kwargs: Those of `BatchNorm` after `axis`.
    """

    _num_devices: int | None = None

    def __init__(
        self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any
    ) -> None:
        kwargs["in_channels"] = in_channels
        super().__init__(1, *args, **kwargs)
        del self._kwargs["axis"]
        self._kwargs["key"] = self.prefix
        self._num_devices = num_devices

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        counts = filter(None, (self._num_devices, self.gamma._context_count))
        options = self._kwargs | {"ndev": min(counts, default=1)}
        return F.contrib.SyncBatchNorm(
            x, gamma, beta, running_mean, running_var, name="fwd", **options
        )


class _PixelShuffle(HybridBlock):
    _ndim: ClassVar[int]

    def __init__(self, factor: int | Shape) -> None:
        super().__init__()
        self._factors = (
            tuple(factor) if isinstance(factor, list | tuple) else (factor,) * self._ndim
        )
        check_argument(len(self._factors) == self._ndim, f"give {self._ndim} factors, not {factor}")

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # From the last axis back, a factor leaves the channels and follows its own axis.
        for axis, factor in reversed(list(enumerate(self._factors))):
            x = F.reshape(x, (0, -4, -1, factor, -2))
            spatial = list(range(3, self._ndim + 3))
            x = F.transpose(x, (0, 1, *spatial[: axis + 1], 2, *spatial[axis + 1 :]))
            x = F.reshape(x, (0, 0, *[0] * axis, -3, -2))
        return x

    def _settings(self) -> str:
        return str(self._factors)


class PixelShuffle1D(_PixelShuffle):
    """From (N, C * f, W) to (N, C, W * f)."""

    _ndim = 1


class PixelShuffle2D(_PixelShuffle):
    """From (N, C * f1 * f2, H, W) to (N, C, H * f1, W * f2)."""

    _ndim = 2


class PixelShuffle3D(_PixelShuffle):
    """From (N, C * f1 * f2 * f3, D, H, W) to (N, C, D * f1, H * f2, W * f3)."""

    _ndim = 3
