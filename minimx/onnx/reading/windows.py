"""Convolutions and poolings. ONNX pads each side on its own, where MXNet pads both alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base.dtypes import is_float
from ...symbol import Symbol
from .formulas import Number, formula, is_open
from .operands import Node, Operand, call, fixed, reads, require
from .shapes import padded

_PADDINGS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"


class _Window(NamedTuple):
    kernel: Sequence[int]
    stride: Sequence[int]
    dilate: Sequence[int]

    @staticmethod
    def of(kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> "_Window":
        return _Window(kernel, strides or [1] * len(kernel), dilations or [1] * len(kernel))

    @property
    def reach(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilate)]

    def sides(self, x: Operand, auto_pad: str, pads: Sequence[int]) -> list[list[Number]]:
        """The padding before each axis, and that after it."""
        require("auto_pad", auto_pad, *_PADDINGS)
        ndim = len(self.kernel)
        if not auto_pad.startswith("SAME"):
            return [list(side or [0] * ndim) for side in (pads[:ndim], pads[ndim:])]
        totals = [
            reach - 1 if stride == 1 else formula("max", reach - 1 - (size - 1) % stride, 0)
            for size, stride, reach in zip(x.sizes[2:], self.stride, self.reach)
        ]
        return _halves(totals, auto_pad)


def _halves(totals: Sequence[Number], auto_pad: str) -> list[list[Number]]:
    halves = [[n // 2 for n in totals], [n - n // 2 for n in totals]]
    return halves if auto_pad == "SAME_UPPER" else halves[::-1]


def _padded(x: Any, before: Sequence[Number], after: Sequence[Number], value: float = 0) -> Symbol:
    return padded(x, [0, 0, *before], [0, 0, *after], value)


@reads("Conv")
def convolution(
    node: Node,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Symbol:
    (filters,) = fixed(w.sizes[0], "filters")
    window = _Window.of(kernel_shape or fixed(w.sizes[2:], "kernel"), strides, dilations)
    sides = window.sides(x, auto_pad, pads)
    shared = [0 if any(map(is_open, pair)) else min(pair) for pair in zip(*sides)]
    before, after = ([n - m for n, m in zip(side, shared)] for side in sides)
    y = _padded(x, before, after)
    options = {"num_filter": filters, "num_group": group, "pad": shared, "no_bias": not bias}
    return call("Convolution", y, w, *filter(None, [bias]), **window._asdict(), **options)


@reads("ConvTranspose")
def deconvolution(
    node: Node,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Symbol:
    (filters,) = fixed(w.sizes[1], "filters")
    window = _Window.of(kernel_shape or fixed(w.sizes[2:], "kernel"), strides, dilations)
    extras = output_padding or [0] * len(window.kernel)
    totals = [extra + r - s for extra, r, s in zip(extras, window.reach, window.stride)]
    if output_shape:
        axes = zip(totals, x.sizes[2:], window.stride, output_shape[-len(totals) :])
        totals = [total + size * stride - wanted for total, size, stride, wanted in axes]
    if output_shape or auto_pad.startswith("SAME"):
        before, after = _halves([formula("max", total, 0) for total in totals], auto_pad)
        extras = [extra - formula("min", total, 0) for extra, total in zip(extras, totals)]
    else:
        before, after = window.sides(x, auto_pad, pads)
    after = [n - extra for n, extra in zip(after, extras)]
    options: dict[str, Any] = {
        "num_filter": filters * group,
        "num_group": group,
        **window._asdict(),
    }
    adj = [n - m for n, m in zip(before, after)]
    if all(not is_open(n) and 0 <= n < stride for n, stride in zip(adj, window.stride)):
        options |= {"pad": before, "adj": adj, "no_bias": not bias}
        return call("Deconvolution", x, w, *filter(None, [bias]), **options)
    whole = call("Deconvolution", x, w, **options)
    y = _padded(whole, [-n for n in before], [-n for n in after])
    if bias is None:
        return y
    return call("broadcast_add", y, call("Reshape", bias, shape=[-1] + [1] * len(adj)))


def _pooling(
    window: _Window, sides: Sequence[Sequence[Number]], ceil_mode: int
) -> tuple[list[Number], dict[str, Any] | None]:
    """The padding after each axis that gives the same windows when sizes are rounded down.

    And the attributes with which MXNet's operator has these windows, if there are any.
    """
    require("dilations", list(window.dilate), [1] * len(window.kernel))
    before, after = map(list, sides)
    if ceil_mode:  # The last window may hang over the padding, but not start in it.
        axes = zip(after, window.stride, window.kernel)
        after = [formula("min", n + stride - 1, k - 1) for n, stride, k in axes]
    rounded_up = [n + stride - 1 for n, stride in zip(before, window.stride)]
    if after not in (before, rounded_up):
        return after, None
    convention = "valid" if after == before else "full"
    return after, {"pad": before, "pooling_convention": convention}


@reads("MaxPool")
def max_pool(
    node: Node,
    x: Operand,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: int = 0,
    strides: Sequence[int] = (),
) -> Symbol:
    """`storage_order` is for the output of indices, which is not read."""
    window = _Window.of(kernel_shape, strides, dilations)
    sides = window.sides(x, auto_pad, pads)
    after, options = _pooling(window, sides, ceil_mode)
    least = -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
    y = x if options else _padded(x, sides[0], after, least)
    return call("Pooling", y, kernel=window.kernel, stride=window.stride, **options or {})


@reads("AveragePool")
def average_pool(
    node: Node,
    x: Operand,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Symbol:
    window = _Window.of(kernel_shape, strides, dilations)
    before, counted = sides = window.sides(x, auto_pad, pads)
    after, options = _pooling(window, sides, ceil_mode)

    def pool(y: Operand | Symbol, **more: Any) -> Symbol:
        return call(
            "Pooling", y, kernel=window.kernel, stride=window.stride, pool_type="avg", **more
        )

    if options and (before == counted or not count_include_pad):
        return pool(x, count_include_pad=bool(count_include_pad), **options)
    y = pool(_padded(x, before, after))
    if count_include_pad and after == counted:
        return y
    # The same pooling of ones gives the share of each window that counts.
    ones = call("ones_like", call("slice", x, begin=(0, 0), end=(1, 1)))
    if count_include_pad:
        ones = _padded(ones, before, counted, 1)
        before, after = [0] * len(before), [n - m for n, m in zip(after, counted)]
    return call("broadcast_div", y, pool(_padded(ones, before, after)))


@reads("GlobalAveragePool")
def global_average_pool(node: Node, x: Operand) -> Symbol:
    return call("Pooling", x, global_pool=True, pool_type="avg")


@reads("GlobalMaxPool")
def global_max_pool(node: Node, x: Operand) -> Symbol:
    return call("Pooling", x, global_pool=True, pool_type="max")
