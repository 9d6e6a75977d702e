"""Normalization layers. Each learns gamma if it has `scale`, and beta if it has `center`."""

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
    """Normalizes each channel: by the batch in training, and by running statistics otherwise."""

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
        """Its parameters stay in float32 for 16-bit data."""
        super().cast(widened(as_dtype(dtype)))

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(BatchNorm):
    """BatchNorm, and then ReLU."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **params: Any) -> Any:
        return F.relu(super().hybrid_forward(F, x, *args, **params))


class InstanceNorm(_Norm):
    """Normalizes each channel of each sample."""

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
    """Normalizes along one axis."""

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
    """Normalizes each group of channels of each sample. Gamma and beta have a value a group."""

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
