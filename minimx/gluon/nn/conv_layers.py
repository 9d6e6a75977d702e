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
    """`channels` filters in `groups` groups. If `in_channels` is 0, the first batch settles it."""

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
    """`output_padding` lengthens the output at the end of each axis."""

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
    """Convolution along one axis."""

    _ndim = 1


class Conv2D(_Conv):
    """Convolution along two axes."""

    _ndim = 2


class Conv3D(_Conv):
    """Convolution along three axes."""

    _ndim = 3


class Conv1DTranspose(_ConvTranspose):
    """Transposed convolution along one axis."""

    _ndim = 1


class Conv2DTranspose(_ConvTranspose):
    """Transposed convolution along two axes."""

    _ndim = 2


class Conv3DTranspose(_ConvTranspose):
    """Transposed convolution along three axes."""

    _ndim = 3


class _Pooling(_Spatial):
    """`strides` is by default the window's size. `ceil_mode` rounds the output's size up."""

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
    """The maximum of each 1-D window."""

    _kind, _ndim = "max", 1


class MaxPool2D(_LayoutFirst):
    """The maximum of each 2-D window."""

    _kind, _ndim = "max", 2


class MaxPool3D(_Pooling):
    """The maximum of each 3-D window."""

    _kind, _ndim = "max", 3


class AvgPool1D(_LayoutFirst):
    """The mean of each 1-D window."""

    _kind, _ndim = "avg", 1


class AvgPool2D(_Pooling):
    """The mean of each 2-D window."""

    _kind, _ndim = "avg", 2


class AvgPool3D(_Pooling):
    """The mean of each 3-D window."""

    _kind, _ndim = "avg", 3


class GlobalMaxPool1D(_Global):
    """The maximum of each 1-D map."""

    _kind, _ndim = "max", 1


class GlobalMaxPool2D(_Global):
    """The maximum of each 2-D map."""

    _kind, _ndim = "max", 2


class GlobalMaxPool3D(_Global):
    """The maximum of each 3-D map."""

    _kind, _ndim = "max", 3


class GlobalAvgPool1D(_Global):
    """The mean of each 1-D map."""

    _kind, _ndim = "avg", 1


class GlobalAvgPool2D(_Global):
    """The mean of each 2-D map."""

    _kind, _ndim = "avg", 2


class GlobalAvgPool3D(_Global):
    """The mean of each 3-D map."""

    _kind, _ndim = "avg", 3


class ReflectionPad2D(HybridBlock):
    """Pads NCHW maps with their mirror image: by one width, or by the eight of `mx.nd.pad`."""

    def __init__(self, padding: Size = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = padding if isinstance(padding, list | tuple) else (0,) * 4 + (padding,) * 4

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
