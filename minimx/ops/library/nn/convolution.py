"""Convolution and Deconvolution."""

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import check_float
from ....base.errors import check
from ....ir import REQUIRED, Value
from ...core.registry import Composite, operator
from ...primitives.conv import BiasAdd, Conv, ConvDataGrad, Geometry, Tuning
from ...primitives.window import Layout, Window, per_axis


class _Filtering(Composite):
    """What Convolution and Deconvolution share.

    data: Has shape (batch, channels, *sizes), unless `layout` puts the channels last.
    bias: Has shape (num_filter,). It is left out with `no_bias`.
    num_filter: The number of output channels.
    num_group: Channels are split into this many groups, each with filters of its own.
    workspace: The most scratch memory that a kernel may use, in megabytes.
    cudnn_tune: "fastest" times cuDNN's engines and takes the best, whatever its scratch memory;
        "limited_workspace" times those within `workspace`. Otherwise cuDNN's guess is taken.
    """

    kernel: Shape
    stride: Shape = ()
    dilate: Shape = ()
    pad: Shape = ()
    num_filter: Positive = REQUIRED
    num_group: Positive = 1
    workspace: NonNegative = 1024
    no_bias: bool = False
    cudnn_tune: Tuning | None = None
    cudnn_off: bool = False
    layout: Layout | None = None

    def input_names(self) -> tuple[str, ...]:
        return ("data", "weight") if self.no_bias else ("data", "weight", "bias")

    @property
    def window(self) -> Window:
        return Window.of(self.kernel, self.stride, self.pad, self.dilate, self.layout)

    def _channels(self, data: Shape) -> int:
        channels, groups = self.window.split_data(data)[1], self.num_group
        check(
            channels % groups == 0, f"{channels} input channels do not split into {groups} groups"
        )
        filters = self.num_filter
        check(filters % groups == 0, f"{filters} filters do not split into {groups} groups")
        return channels

    def _geometry(self, window: Window, x: Shape, weight: Value, y: Shape) -> Geometry:
        check_float(weight.dtype)
        hints = self.workspace << 20, self.cudnn_off, self.cudnn_tune
        return Geometry(window, self.num_group, x, weight.shape, y, *hints)

    def _biased(self, y: Value, bias: Value | None) -> Value:
        return y if bias is None else BiasAdd(self.window.channel_axis, self.cudnn_off)(y, bias)


@operator("Convolution", "Convolution_v1")
class Convolution(_Filtering):
    """Cross-correlate the data with `num_filter` filters, along one to three spatial axes.

    With one spatial axis and one group, where the data is zero outside its bounds:

        y[n, f, i] = bias[f] + sum over c and k of
                     weight[f, c, k] * data[n, c, i * stride + k * dilate - pad]

    The result has shape (batch, num_filter, *sizes), or the channels last if the data's are.
    Along each spatial axis:

        output size = floor((size + 2 * pad - dilate * (kernel - 1) - 1) / stride) + 1

    weight: Has shape (num_filter, channels / num_group, *kernel), with the channels last if
        the data's are.
    """

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        fan_in = self._channels(data) // self.num_group
        weight = self.window.join(self.num_filter, fan_in, self.kernel)
        return {"weight": weight, "bias": (self.num_filter,)}

    def lower(self, data: Value, weight: Value, bias: Value | None = None) -> Value:
        window = self.window
        batch, _, sizes = window.split(data.shape)
        y = window.join(batch, self.num_filter, window.slide(sizes))
        return self._biased(Conv(self._geometry(window, data.shape, weight, y))(data, weight), bias)


@operator("Deconvolution")
class Deconvolution(_Filtering):
    """The transpose of a convolution, which enlarges by the stride.

    Each input element adds its filters to the result. With one spatial axis and one group:

        y[n, f, i * stride + k * dilate - pad] += weight[c, f, k] * data[n, c, i]

    The result has shape (batch, num_filter, *sizes), or the channels last if the data's are.
    Along each spatial axis:

        output size = (size - 1) * stride - 2 * pad + dilate * (kernel - 1) + 1 + adj

    weight: Has shape (channels, num_filter / num_group, *kernel), with the second axis last if
        the data's channels are.
    pad: How much is cut from both ends of each spatial axis of the output; 0 if empty.
    adj: How much longer the output is at the end of each axis; less than the stride.
    target_shape: The output's spatial sizes. If given, it decides `pad` and `adj`.
    """

    workspace: NonNegative = 512
    no_bias: bool = True
    adj: Shape = ()
    target_shape: Shape = ()

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        fan_out = self.num_filter // self.num_group
        weight = self.window.join(self._channels(data), fan_out, self.kernel)
        return {"weight": weight, "bias": (self.num_filter,)}

    def lower(self, data: Value, weight: Value, bias: Value | None = None) -> Value:
        window = self.window
        batch, _, sizes = window.split(data.shape)
        full = tuple(s * (n - 1) + r for n, s, r in zip(sizes, window.stride, window.reach))
        if any(self.target_shape):
            target = per_axis("target_shape", self.target_shape, window.ndim, 1)
            excess = [f - t for f, t in zip(full, target)]
            check(min(excess) >= 0, f"target_shape {target} is larger than the most, {full}")
            window = window._replace(pad=tuple((n + 1) // 2 for n in excess))
        else:
            adj = per_axis("adj", self.adj, window.ndim, 0)
            fits = all(a < s for a, s in zip(adj, window.stride))
            check(fits, f"adj {adj} must be less than stride {window.stride}")
            target = tuple(f - 2 * p + a for f, p, a in zip(full, window.pad, adj))
            check(min(target) > 0, f"pad {window.pad} leaves nothing of an output of {full}")
        x = window.join(batch, self.num_filter, target)
        geometry = self._geometry(window, x, weight, data.shape)
        return self._biased(ConvDataGrad(geometry)(data, weight), bias)
