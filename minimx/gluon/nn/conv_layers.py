"""Convolution and pooling layers. One number for a size stands for each spatial axis."""

from typing import Any, ClassVar

from ...base.attributes import Shape, parse_argument
from ...base.errors import check_argument
from ...ops.primitives.window import Window
from ..block import HybridBlock
from .basic_layers import Weighted

Size = int | Shape


class _Spatial(HybridBlock):
    """A layer whose window slides along `_ndim` axes."""

    _ndim: ClassVar[int]
    _kwargs: dict[str, Any]

    def _each(self, argument: str, size: Size) -> Shape:
        """A size for each spatial axis, from one number or from as many."""
        argument = f"{type(self).__name__}'s {argument}"
        sizes: Shape = parse_argument(argument, Shape, size)
        sizes = sizes if isinstance(size, list | tuple) else sizes * self._ndim
        check_argument(
            len(sizes) == self._ndim, f"{argument} must be one size or {self._ndim}, not {size}"
        )
        return sizes

    def _layout(self, layout: str | None) -> Any:
        spatial = "DHW"[-self._ndim :]
        known = f"NC{spatial}", f"N{spatial}C"
        check_argument(layout in (None, *known), f"layout must be one of {known}, not {layout!r}")
        return layout or known[0]


class _Conv(_Spatial, Weighted):
    """The convolutions of all ranks. `Conv2D` describes the arguments."""

    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        channels, in_channels, groups = (
            parse_argument(f"{type(self).__name__}'s {name}", int, count)
            for name, count in zip(
                ("channels", "in_channels", "groups"), (channels, in_channels, groups)
            )
        )
        self._channels, self._in_channels = channels, in_channels
        kernel, stride = self._each("kernel_size", kernel_size), self._each("strides", strides)
        pad, dilate = self._each("padding", padding), self._each("dilation", dilation)
        window = Window.of(kernel, stride, pad, dilate, self._layout(layout))
        self._kwargs = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad}
        self._kwargs |= {"num_filter": channels, "num_group": groups, "no_bias": not use_bias}
        self._kwargs["layout"] = self._layout(layout)
        divides = groups > 0 and channels % groups == in_channels % groups == 0
        check_argument(divides, f"{in_channels} -> {channels} channels do not make {groups} groups")
        lead, other = (
            (channels, in_channels) if self._op_name == "Convolution" else (in_channels, channels)
        )
        shapes = window.join(lead, other // groups, kernel), (channels,) if use_bias else None
        self._build(shapes, (weight_initializer, bias_initializer), activation)
        self.weight._layout = self._kwargs["layout"]

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        return self._activated(
            getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        )

    def _settings(self) -> str:
        options = "kernel_size={kernel}, stride={stride}, padding={pad}".format(**self._kwargs)
        lead, each = (self.weight.shape[index] for index in (0, self._kwargs["layout"].index("C")))
        inputs = each * self._kwargs["num_group"] if self._op_name == "Convolution" else lead
        return f"{inputs or None} -> {self._channels}, {options}"


class _ConvTranspose(_Conv):
    """The transposed convolutions of all ranks. `Conv2DTranspose` describes the arguments."""

    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            channels, kernel_size, strides, padding, dilation, groups, layout, activation, use_bias,
            weight_initializer, bias_initializer, in_channels, **kwargs,
        )  # fmt: skip
        self._kwargs["adj"] = self.outpad = self._each("output_padding", output_padding)


class Conv1D(_Conv):
    """Convolution along width: (N, in_channels, W) gives (N, channels, W').

    The formula and the arguments are those of `Conv2D`. `layout` is "NCW" or "NWC".
    """

    _ndim = 1


class Conv2D(_Conv):
    """Convolution of images: (N, in_channels, H, W) gives (N, channels, H', W').

        y[n, o, i, j] = activation(bias[o] + sum over c, u, v of weight[o, c, u, v] * x[n, c, p, q])
        p = i * strides[0] + u * dilation[0] - padding[0], and q likewise from j and v
        H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1, and W' likewise

    The weight is (channels, in_channels / groups, *kernel_size), and the bias (channels,).
    Each size is one number for both axes, or a pair for the height and the width.

    Args:
        channels: The number of filters, and so of output channels.
        kernel_size: A filter's size.
        strides: The step from one window to the next.
        padding: How many zeros are added on each side.
        dilation: The step between a filter's taps.
        groups: Into how many separate convolutions the channels are split. With as many as
            `in_channels`, it is depthwise.
        layout: "NCHW", the default, or "NHWC", where the weight has its channels last too.
        activation: A name that `Activation` takes, or None.
        use_bias: Whether there is a bias.
        weight_initializer, bias_initializer: Initializers or their names. None is the network's.
        in_channels: The input's channels. If 0, the first batch settles it.
    """

    _ndim = 2


class Conv3D(_Conv):
    """Convolution of volumes: (N, in_channels, D, H, W) gives (N, channels, D', H', W').

    The formula and the arguments are those of `Conv2D`. `layout` is "NCDHW" or "NDHWC".
    """

    _ndim = 3


class Conv1DTranspose(_ConvTranspose):
    """Transposed convolution: (N, in_channels, W) gives (N, channels, W').

    The sizes and the arguments are those of `Conv2DTranspose`. `layout` is "NCW" or "NWC".
    """

    _ndim = 1


class Conv2DTranspose(_ConvTranspose):
    """Transposed convolution: (N, in_channels, H, W) gives (N, channels, H', W').

    It is the gradient of `Conv2D` with respect to its input, and so enlarges by the stride:

        H' = (H - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding

    The weight is (in_channels, channels / groups, *kernel_size). The other arguments are those
    of `Conv2D`.

    Args:
        padding: How much is cut from each side of the output.
        output_padding: How much is added at the end of each axis, to choose among the sizes
            that a strided convolution maps to H.
    """

    _ndim = 2


class Conv3DTranspose(_ConvTranspose):
    """Transposed convolution: (N, in_channels, D, H, W) gives (N, channels, D', H', W').

    The sizes and the arguments are those of `Conv2DTranspose`. `layout` is "NCDHW" or "NDHWC".
    """

    _ndim = 3


class _Pooling(_Spatial):
    """The pooling layers of all ranks. `MaxPool2D` and `AvgPool2D` describe the arguments."""

    _kind: ClassVar[str]

    def __init__(
        self,
        pool_size: Size = 2,
        strides: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "kernel": self._each("pool_size", pool_size),
            "stride": self._each("strides", pool_size if strides is None else strides),
            "pad": self._each("padding", padding),
            "global_pool": False,
            "pool_type": self._kind,
            "layout": self._layout(layout),
        }
        self._kwargs["pooling_convention"] = "full" if ceil_mode else "valid"
        if self._kind == "avg":
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def _settings(self) -> str:
        return "size={kernel}, stride={stride}, padding={pad}".format(**self._kwargs)


class _LayoutFirst(_Pooling):
    """Half of MXNet's pooling layers take `layout` before `ceil_mode`."""

    def __init__(
        self,
        pool_size: Size = 2,
        strides: Size | None = None,
        padding: Size = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs
        )


class _Global(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, ceil_mode=True, layout=layout, **kwargs)
        self._kwargs["global_pool"] = True
        self._kwargs.pop("count_include_pad", None)

    def _settings(self) -> str:
        return ""


class MaxPool1D(_LayoutFirst):
    """The maximum of each window: (N, C, W) gives (N, C, W').

    The sizes and the arguments are those of `MaxPool2D`. `layout` is "NCW" or "NWC".
    """

    _kind, _ndim = "max", 1


class MaxPool2D(_LayoutFirst):
    """The maximum of each window: (N, C, H, W) gives (N, C, H', W').

        H' = floor((H + 2 * padding - pool_size) / strides) + 1, and W' likewise

    Args:
        pool_size: The window's size: like the next two, one number or a pair.
        strides: The step from one window to the next. By default `pool_size`.
        padding: How far the windows reach beyond each side.
        layout: "NCHW", the default, or "NHWC".
        ceil_mode: Whether H' is rounded up, so that a last, partial window counts.
    """

    _kind, _ndim = "max", 2


class MaxPool3D(_Pooling):
    """The maximum of each window: (N, C, D, H, W) gives (N, C, D', H', W').

    The sizes and the arguments are those of `MaxPool2D`. `layout` is "NCDHW" or "NDHWC".
    """

    _kind, _ndim = "max", 3


class AvgPool1D(_LayoutFirst):
    """The mean of each window: (N, C, W) gives (N, C, W').

    The sizes and the arguments are those of `AvgPool2D`. `layout` is "NCW" or "NWC".
    """

    _kind, _ndim = "avg", 1


class AvgPool2D(_Pooling):
    """The mean of each window: (N, C, H, W) gives (N, C, H', W').

    The sizes and the other arguments are those of `MaxPool2D`.

    Args:
        count_include_pad: Whether the padding counts in a mean, as zeros.
    """

    _kind, _ndim = "avg", 2


class AvgPool3D(_Pooling):
    """The mean of each window: (N, C, D, H, W) gives (N, C, D', H', W').

    The sizes and the arguments are those of `AvgPool2D`. `layout` is "NCDHW" or "NDHWC".
    """

    _kind, _ndim = "avg", 3


class GlobalMaxPool1D(_Global):
    """The maximum of each channel: (N, C, W) gives (N, C, 1).

    Args:
        layout: "NCW", the default, or "NWC".
    """

    _kind, _ndim = "max", 1


class GlobalMaxPool2D(_Global):
    """The maximum of each channel: (N, C, H, W) gives (N, C, 1, 1).

    Args:
        layout: "NCHW", the default, or "NHWC".
    """

    _kind, _ndim = "max", 2


class GlobalMaxPool3D(_Global):
    """The maximum of each channel: (N, C, D, H, W) gives (N, C, 1, 1, 1).

    Args:
        layout: "NCDHW", the default, or "NDHWC".
    """

    _kind, _ndim = "max", 3


class GlobalAvgPool1D(_Global):
    """The mean of each channel: (N, C, W) gives (N, C, 1).

    Args:
        layout: "NCW", the default, or "NWC".
    """

    _kind, _ndim = "avg", 1


class GlobalAvgPool2D(_Global):
    """The mean of each channel: (N, C, H, W) gives (N, C, 1, 1).

    Args:
        layout: "NCHW", the default, or "NHWC".
    """

    _kind, _ndim = "avg", 2


class GlobalAvgPool3D(_Global):
    """The mean of each channel: (N, C, D, H, W) gives (N, C, 1, 1, 1).

    Args:
        layout: "NCDHW", the default, or "NDHWC".
    """

    _kind, _ndim = "avg", 3


class ReflectionPad2D(HybridBlock):
    """Pads with the mirror image, without repeating the edge: "abc" becomes "babcb".

    (N, C, H, W) gives (N, C, H + 2 * padding, W + 2 * padding).

    Args:
        padding: One width for all sides, or eight: (0, 0, 0, 0, top, bottom, left, right).
    """

    def __init__(self, padding: Size = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = padding if isinstance(padding, list | tuple) else (0,) * 4 + (padding,) * 4

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
