"""MXNet's Pooling operator."""

from collections.abc import Sequence
from typing import Literal

from ....base.attributes import Positive, Shape
from ....base.dtypes import float64, is_float, widened
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.pointwise import equal, where
from ...primitives.pooling import Kind, Pool
from ...primitives.views import with_gradient
from ...primitives.window import Layout, Window


@composite("Pooling", "Pooling_v1")
def pooling(
    data: Value,
    *,
    kernel: Shape = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
    p_value: Positive | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Value:
    """Summarize each window of each channel in one number. NaN wins in a maximum.

    The result has the data's batch and channels. Along each of the one to three spatial axes:

        output size = floor((size + 2 * pad - kernel) / stride) + 1

    Note that the stride is 1 by default, not the kernel's size. Padding never wins in a maximum,
    and counts as zero otherwise.

    data: Has shape (batch, channels, *sizes), unless `layout` puts the channels last.
    pool_type: The maximum, the mean, the sum, or for "lp" sum(x ** p_value) ** (1 / p_value).
    global_pool: Whether the window is the whole map, whatever `kernel`, `stride` and `pad` are.
        Each spatial axis then has size one in the result.
    pooling_convention: "valid" rounds the output's size down and "full" rounds it up. "same"
        makes it the input's divided by the stride, rounded up.
    p_value: The power for "lp".
    count_include_pad: Whether an average counts the padding. None means that it does.
    """
    if global_pool:
        kernel = data.shape[1:-1] if layout and layout.endswith("C") else data.shape[2:]
        stride = pad = ()
    if not any(pad):
        pad = ()  # MXNet takes zeros for more axes than there are
    window = Window.of(kernel, stride, pad, (), layout)
    batch, channels, sizes = window.split_data(data.shape)
    if pooling_convention == "same" and not global_pool:
        check(not any(pad), f"the convention 'same' takes no pad, but it is {pad}")
        places = tuple(-(-n // s) for n, s in zip(sizes, window.stride))
    else:
        places = window.slide(sizes, round_up=pooling_convention == "full")

    def pool(kind: Kind, x: Value) -> Value:
        shape = window.join(batch, channels, places)
        if global_pool and kind != "max":
            axes = _spatial_axes(window)
            return x.sum(axes, keepdims=True) if kind == "sum" else x.mean(axes, keepdims=True)
        return Pool(window, kind, x.shape, shape)(x)

    if pool_type == "lp":
        check(p_value, "pool_type 'lp' needs p_value")
        x = data.astype(widened(data.dtype) if is_float(data.dtype) else float64)
        return _root(pool("sum", x ** (p_value or 1)), p_value or 1).astype(data.dtype)
    return pool(
        "avg_inside" if pool_type == "avg" and count_include_pad is False else pool_type, data
    )


def _spatial_axes(window: Window) -> Sequence[int]:
    return [axis for axis in range(1, window.ndim + 2) if axis != window.channel_axis]


def _root(total: Value, degree: int) -> Value:
    """The real root, whose gradient at zero is zero."""
    if degree == 1:
        return total
    size = abs(total) ** (1 / degree)
    return with_gradient(
        where(total < 0, -size, size),
        [total],
        lambda dy, y, total: where(equal(total, 0), 0, dy * y / (degree * total)),
    )
