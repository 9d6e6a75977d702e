"""Normalization layers: y = (x - mean) / sqrt(variance + epsilon) * gamma + beta.

They differ in the axes over which the mean and the variance are taken. All keep the shape.
"""

from typing import Any

from ...base.dtypes import as_dtype, widened
from ..block import HybridBlock


class _Norm(HybridBlock):
    _kwargs: dict[str, Any]
    gamma: Any

    def _add(self, name: str, size: int, init: Any, is_learnt: bool) -> None:
        # Not differentiable, so that `setattr("grad_req", ...)` on all parameters skips it.
        options: dict[str, Any] = {"differentiable": is_learnt, "allow_deferred_init": True}
        options["grad_req"] = "write" if is_learnt else "null"
        setattr(self, name, self.params.get(name, shape=(size,), init=init, **options))

    def _settings(self) -> str:
        options = "".join(f"{name}={value!r}, " for name, value in self._kwargs.items())
        return f"{options}in_channels={self.gamma.shape[0] or None}"


class BatchNorm(_Norm):
    """Normalizes each channel over the batch and all other axes (Ioffe and Szegedy, 2015).

        y = (x - mean) / sqrt(variance + epsilon) * gamma + beta
        running_mean = momentum * running_mean + (1 - momentum) * mean, and running_var likewise

    Training uses the batch's statistics, and updates the running ones. Inference uses the running
    ones. The output has the input's shape, and each of the four parameters is (in_channels,).

    Args:
        axis: The channels' axis: 1 for NCHW, and -1 for NHWC.
        momentum: The share of the running statistics that a batch leaves.
        epsilon: Keeps the divisor above zero.
        center: Whether beta is learnt.
        scale: Whether gamma is learnt. Otherwise it is 1.
        use_global_stats: Whether training too uses the running statistics, and leaves them alone.
        beta_initializer, gamma_initializer: Initializers, or their names.
        running_mean_initializer, running_variance_initializer: Likewise.
        in_channels: The number of channels. If 0, the first batch settles it.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"axis": axis, "eps": epsilon, "momentum": momentum}
        self._kwargs |= {"fix_gamma": not scale, "use_global_stats": use_global_stats}
        self.in_channels = in_channels
        for name, init, is_learnt in (
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ):
            self._add(name, in_channels, init, is_learnt)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters to `dtype`; for 16-bit data they stay in float32."""
        super().cast(widened(as_dtype(dtype)))

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(BatchNorm):
    """max(BatchNorm(x), 0), with the arguments of `BatchNorm`."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **params: Any) -> Any:
        return F.relu(super().hybrid_forward(F, x, *args, **params))


class InstanceNorm(_Norm):
    """Normalizes each channel of each sample over its spatial axes (Ulyanov et al., 2016).

        y = (x - mean) / sqrt(variance + epsilon) * gamma + beta

    (N, C, ...) keeps its shape; gamma and beta are (C,). There are no running statistics.
    The arguments are as in `BatchNorm`, but by default gamma is not learnt.
    """

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis}
        self._add("gamma", in_channels, gamma_initializer, scale)
        self._add("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        axis = self._kwargs["axis"]
        x = x if axis == 1 else x.swapaxes(1, axis)
        y = F.InstanceNorm(x, gamma, beta, name="fwd", eps=self._kwargs["eps"])
        return y if axis == 1 else y.swapaxes(1, axis)


class LayerNorm(_Norm):
    """Normalizes along one axis, for each place in the others (Ba et al., 2016).

        y = (x - mean) / sqrt(variance + epsilon) * gamma + beta

    The output has the input's shape. Gamma and beta are (in_channels,).

    Args:
        axis: The axis over which the mean and the variance are taken.
        epsilon: Keeps the divisor above zero.
        center, scale: Whether beta and gamma are learnt.
        beta_initializer, gamma_initializer: Initializers, or their names.
        in_channels: The size of that axis. If 0, the first batch settles it.
    """

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "axis": axis}
        self._add("gamma", in_channels, gamma_initializer, scale)
        self._add("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, **self._kwargs)


class GroupNorm(_Norm):
    """Normalizes each group of channels of each sample, with its pixels (Wu and He, 2018).

        y = (x - mean) / sqrt(variance + epsilon) * gamma + beta

    (N, C, ...) keeps its shape. As in MXNet 1.9, gamma and beta are (num_groups,): one value for
    each group, and not for each channel. The other arguments are as in `LayerNorm`.

    Args:
        num_groups: The number of groups, which must divide C.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups}
        self._add("gamma", num_groups, gamma_initializer, scale)
        self._add("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, **self._kwargs)
