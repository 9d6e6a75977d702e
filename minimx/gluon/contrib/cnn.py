"""Deformable convolutions, with the plain convolution that predicts their offsets."""

import math
from typing import Any

from ...base.errors import check_argument
from ..nn import Activation
from ..nn.conv_layers import Size, _Spatial

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class DeformableConvolution(_Spatial):
    """A 2-D convolution whose taps are moved by learnt offsets (Dai et al., 2017).

        y(p) = activation(bias + sum over taps k of weight[k] * x(p + k + offset(p, k)))

    A plain convolution of x predicts the offsets, and x is read between pixels bilinearly.
    The shapes and the other arguments are those of `Conv2D`, in the layout "NCHW".

    Args:
        num_deformable_group: How many groups of input channels have offsets of their own.
        offset_weight_initializer, offset_bias_initializer, offset_use_bias: For the convolution
            that predicts the offsets. By default they start at zero.
        op_name, adj: Taken for MXNet's sake. Only their defaults are valid.
    """

    _ndim, _op_name, _values_per_tap = 2, "DeformableConvolution", 2

    def __init__(
        self,
        channels: int,
        kernel_size: Size = 1,
        strides: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        check_argument(layout == "NCHW", f"{self._op_name} takes only NCHW, not {layout}")
        check_argument(op_name in (None, self._op_name), f"op_name can only be {self._op_name}")
        check_argument(not adj, "adj is for transposed convolutions")
        divides = groups > 0 and channels % groups == in_channels % groups == 0
        check_argument(divides, f"{in_channels} -> {channels} channels do not make {groups} groups")
        kernel = self._each("kernel_size", kernel_size)
        self._channels, self._deformable_groups = channels, num_deformable_group
        self._taps = math.prod(kernel) * num_deformable_group
        self._kwargs = {
            "kernel": kernel, "stride": self._each("strides", strides),
            "pad": self._each("padding", padding), "dilate": self._each("dilation", dilation),
            "num_group": groups, "layout": layout,
        }  # fmt: skip

        def add(name: str, filters: int, has_bias: bool, *initializers: Any) -> None:
            shapes = (filters, in_channels // groups, *kernel), (filters,) if has_bias else None
            for part, shape, init in zip((f"{name}_weight", f"{name}_bias"), shapes, initializers):
                options = {"shape": shape, "init": init, "allow_deferred_init": True}
                setattr(self, part, shape and self.params.get(part, **options))

        offsets = self._values_per_tap * self._taps
        add("offset", offsets, offset_use_bias, offset_weight_initializer, offset_bias_initializer)
        add("deformable_conv", channels, use_bias, weight_initializer, bias_initializer)
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "deformable_conv"

    def _settings(self) -> str:
        window = "kernel_size={kernel}, stride={stride}, padding={pad}".format(**self._kwargs)
        return f"{self._channels}, {window}"

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        """The operator's inputs between the data and the weight."""
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        predicted = F.Convolution(
            x, offset_weight, offset_bias, num_filter=self._values_per_tap * self._taps,
            no_bias=offset_bias is None, **self._kwargs,
        )  # fmt: skip
        y = getattr(F.contrib, self._op_name)(
            x, *self._deformation(F, predicted), deformable_conv_weight, deformable_conv_bias,
            num_filter=self._channels, num_deformable_group=self._deformable_groups,
            no_bias=deformable_conv_bias is None, name="fwd", **self._kwargs,
        )  # fmt: skip
        return y if self.act is None else self.act(y)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A `DeformableConvolution` that also scales each tap (Zhu et al., 2019).

    The factor is 2 * sigmoid(m), where m is predicted along with the offsets, so it starts at 1.
    """

    _op_name, _values_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        logits = F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)
        return [offsets, 2 * F.sigmoid(logits)]
