"""Recurrent cells whose gates are convolutions (Shi et al., 2015)."""

from typing import Any

from ....base.attributes import Shape
from ....base.errors import check_argument
from ....ops.primitives.window import Window
from ...nn.conv_layers import Size, _Spatial
from ...rnn.rnn_cell import GRUCell, LSTMCell, RNNCell, _GatedCell


class _ConvCell(_Spatial, _GatedCell):
    """The convolutional cells of all ranks. `Conv2DRNNCell` describes the arguments."""

    def __init__(
        self,
        input_shape: Shape,
        hidden_channels: int,
        i2h_kernel: Size,
        h2h_kernel: Size,
        i2h_pad: Size = 0,
        i2h_dilate: Size = 1,
        h2h_dilate: Size = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: Any = None,
        *,
        i2h_stride: Size = 1,
    ) -> None:
        self._conv_layout = layout = self._layout(conv_layout)
        kernel, dilate = self._each("h2h_kernel", h2h_kernel), self._each("h2h_dilate", h2h_dilate)
        check_argument(all(size % 2 for size in kernel), f"h2h_kernel must be odd, not {kernel}")
        same = tuple(d * (size // 2) for size, d in zip(kernel, dilate))
        given = {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate}
        sizes = {name: self._each(f"i2h_{name}", size) for name, size in given.items()}
        window = Window.of(**sizes, layout=layout)
        self._windows = {"i2h": window, "h2h": Window.of(kernel, (), same, dilate, layout)}
        _, channels, extent = window.split((1, *input_shape))
        self._channel_axis = window.channel_axis
        # A size of 0 is unknown, and stays so.
        slid = window.slide(tuple(size or reach for size, reach in zip(extent, window.reach)))
        self._extent = [size and places for size, places in zip(extent, slid)]
        super().__init__(
            hidden_channels,
            i2h_weight_initializer=i2h_weight_initializer,
            h2h_weight_initializer=h2h_weight_initializer,
            i2h_bias_initializer=i2h_bias_initializer,
            h2h_bias_initializer=h2h_bias_initializer,
            input_size=channels,
            prefix=prefix,
            params=params,
        )
        self._activation = activation
        for side in self._windows:
            self._reg_params[f"{side}_weight"]._layout = layout

    def _alias(self) -> str:
        return f"conv_{super()._alias()}"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = self._windows["h2h"].join(batch_size, self._hidden_size, self._extent)
        return [{"shape": shape, "__layout__": self._conv_layout}] * self._states

    def _weight_shape(self, side: str, rows: int, channels: int) -> Shape:
        return self._windows[side].join(rows, channels, self._windows[side].kernel)

    def _layer(self, F: Any, side: str, x: Any, weight: Any, bias: Any) -> Any:
        kernel, stride, pad, dilate, _ = self._windows[side]
        return F.Convolution(
            x, weight, bias, kernel=kernel, stride=stride, pad=pad, dilate=dilate,
            num_filter=self._gates * self._hidden_size, layout=self._conv_layout,
            name=self._named(side),
        )  # fmt: skip


class Conv1DRNNCell(_ConvCell, RNNCell):
    """`RNNCell` with 1-D convolutions in the place of its matrix products.

    A step takes (N, C, W), and gives (N, hidden_channels, W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 1


class Conv2DRNNCell(_ConvCell, RNNCell):
    """`RNNCell` with 2-D convolutions: h' = activation(conv(x) + conv(h)), each with its bias.

    A step takes (N, C, H, W), and gives (N, hidden_channels, H', W'), where H' and W' are the
    sizes after the input's convolution. The state has that shape too.

    Args:
        input_shape: That of one sample at one step, such as (C, H, W). C may be 0, for unknown.
        hidden_channels: The channels of the state and the output.
        i2h_kernel, i2h_pad, i2h_dilate, i2h_stride: The input's convolution, as in `Conv2D`.
        h2h_kernel, h2h_dilate: The state's. It is padded to keep the size, so its kernel is odd.
        i2h_weight_initializer, h2h_weight_initializer: For the two weights.
        i2h_bias_initializer, h2h_bias_initializer: For the two biases.
        conv_layout: "NCHW", the default, or "NHWC". `input_shape` follows it.
        activation: A name that `Activation` takes, or a function such as a block.
    """

    _ndim = 2


class Conv3DRNNCell(_ConvCell, RNNCell):
    """`RNNCell` with 3-D convolutions in the place of its matrix products.

    A step takes (N, C, D, H, W), and gives (N, hidden_channels, D', H', W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 3


class Conv1DLSTMCell(_ConvCell, LSTMCell):
    """`LSTMCell` with 1-D convolutions in the place of its matrix products.

    A step takes (N, C, W), and gives (N, hidden_channels, W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 1


class Conv2DLSTMCell(_ConvCell, LSTMCell):
    """`LSTMCell` with 2-D convolutions in the place of its matrix products.

    A step takes (N, C, H, W), and gives (N, hidden_channels, H', W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 2


class Conv3DLSTMCell(_ConvCell, LSTMCell):
    """`LSTMCell` with 3-D convolutions in the place of its matrix products.

    A step takes (N, C, D, H, W), and gives (N, hidden_channels, D', H', W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 3


class Conv1DGRUCell(_ConvCell, GRUCell):
    """`GRUCell` with 1-D convolutions in the place of its matrix products.

    A step takes (N, C, W), and gives (N, hidden_channels, W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 1


class Conv2DGRUCell(_ConvCell, GRUCell):
    """`GRUCell` with 2-D convolutions in the place of its matrix products.

    A step takes (N, C, H, W), and gives (N, hidden_channels, H', W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 2


class Conv3DGRUCell(_ConvCell, GRUCell):
    """`GRUCell` with 3-D convolutions in the place of its matrix products.

    A step takes (N, C, D, H, W), and gives (N, hidden_channels, D', H', W').
    The arguments are those of `Conv2DRNNCell`.
    """

    _ndim = 3
