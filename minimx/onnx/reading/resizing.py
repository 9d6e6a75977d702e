"""Resize, in all its ways to place and to weigh pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...base.dtypes import float64
from ...base.errors import check
from ...symbol import Symbol
from .formulas import Number, formula, is_open
from .operands import Node, Operand, axes_of, call, numbers, reads, require

_COORDINATES = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
_ROUNDINGS: dict[str, Callable[[Symbol], Symbol]] = {
    "floor": lambda place: call("floor", place),
    "ceil": lambda place: call("ceil", place),
    "round_prefer_floor": lambda place: call("ceil", place - 0.5),
    "round_prefer_ceil": lambda place: call("floor", place + 0.5),
}


class _Axis(NamedTuple):
    position: int
    old: Number
    new: Number
    scale: Number | None  # if the file gives one; rounding may keep it from being new / old

    @property
    def is_whole(self) -> bool:
        return self.scale is not None and not is_open(self.scale) and self.scale % 1 == 0

    def places(self, coordinates: str) -> Symbol:
        """Where in the input each new pixel lies. Dividing last keeps whole ones exact."""
        above, below = (self.old, self.new) if self.scale is None else (1, self.scale)
        shift = 0.5 if coordinates.endswith("half_pixel") else 0
        if coordinates == "align_corners":
            above, below = self.old - 1, formula("max", self.new - 1, 1)
        pixels = call("_arange", start=0, stop=self.new, dtype=float64) + shift
        places = (
            call("_div_scalar", call("_mul_scalar", pixels, scalar=above), scalar=below) - shift
        )
        if coordinates == "pytorch_half_pixel":
            return call("_mul_scalar", places, scalar=formula("min", self.new - 1, 1))
        return places


def _weights(mode: str, rest: Symbol, a: float) -> dict[int, Symbol]:
    """Those of the pixels around a place, by their distance from the pixel before it."""
    if mode == "linear":
        return {0: 1 - rest, 1: rest}

    def near(d: Symbol) -> Symbol:
        return (d * (a + 2) - (a + 3)) * d * d + 1

    def far(d: Symbol) -> Symbol:
        return (((d - 5) * d + 8) * d - 4) * a

    return {-1: far(1 + rest), 0: near(rest), 1: near(1 - rest), 2: far(2 - rest)}


def _interpolated(y: Symbol, x: Operand, axis: int, places: Symbol, mode: str, a: float) -> Symbol:
    before, terms = call("floor", places), []
    for distance, weight in _weights(mode, places - before, a).items():
        spread = call("Reshape", weight, shape=[-1] + [1] * (x.ndim - 1 - axis))
        taps = call("take", y, before + distance, axis=axis)
        terms.append(call("broadcast_mul", taps, call("Cast", spread, dtype=x.dtype)))
    return call("add_n", *terms)


def _as_layer(x: Operand, axes: Sequence[_Axis], mode: str, coordinates: str) -> Symbol | None:
    """One of MXNet's operators for images, if it computes the same."""
    if x.ndim != 4 or [axis.position for axis in axes] != [2, 3]:
        return None
    rows, columns = axes
    if (
        (mode, coordinates) == ("floor", "asymmetric")
        and rows.is_whole
        and rows.scale == columns.scale
    ):
        return call("UpSampling", x, scale=int(rows.scale or 1), sample_type="nearest")
    if mode != "linear" or coordinates == "asymmetric":
        return None
    for axis in axes:
        may_be_single = axis.scale is None and (is_open(axis.new) or axis.new == 1)
        if coordinates == "half_pixel" and may_be_single:  # MXNet would read the first pixel
            return None
        if coordinates != "align_corners" and axis.scale is not None and not axis.is_whole:
            return None
    options = {"height": rows.new, "width": columns.new}
    return call(
        "_contrib_BilinearResize2D", x, align_corners=coordinates == "align_corners", **options
    )


def _changed_axes(x: Operand, axes: Any, scales: Any, sizes: Any) -> list[_Axis]:
    factors, lengths, olds = numbers(scales, "scales"), numbers(sizes, "sizes"), x.sizes
    chosen = axes_of(axes, x.ndim) or range(x.ndim)
    check(len(factors or lengths) == len(chosen), f"it needs {len(chosen)} scales or sizes")
    if lengths:
        found = [_Axis(axis, olds[axis], new, None) for axis, new in zip(chosen, lengths)]
    else:
        news = (formula("floor", formula("float32", olds[n] * f)) for n, f in zip(chosen, factors))
        found = [_Axis(n, olds[n], new, f) for n, new, f in zip(chosen, news, factors)]
    return sorted(
        axis for axis in found if axis.scale != 1 and (axis.scale or axis.old != axis.new)
    )


@reads("Resize", "Upsample")
def resize(
    node: Node,
    x: Operand,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Operand:
    """`roi` and `extrapolation_value` are for the coordinates "tf_crop_and_resize" only."""
    coordinates = coordinate_transformation_mode
    if node.opset < 11:
        scales, coordinates, nearest_mode = roi or scales, "asymmetric", "floor"
    require("mode", mode, "nearest", "linear", "cubic")
    require("coordinate_transformation_mode", coordinates, *_COORDINATES)
    require("nearest_mode", nearest_mode, *_ROUNDINGS)
    require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    require("antialias", antialias, 0)
    if mode == "cubic":
        require("exclude_outside", exclude_outside, 0)
    changed = _changed_axes(x, axes, scales, sizes)
    y = _as_layer(x, changed, nearest_mode if mode == "nearest" else mode, coordinates)
    if y is None:
        y = x.symbol
        for axis in changed:
            places = axis.places(coordinates)
            if mode == "nearest":
                y = call("take", y, _ROUNDINGS[nearest_mode](places), axis=axis.position)
            else:
                y = _interpolated(y, x, axis.position, places, mode, cubic_coeff_a)
    news = {axis.position: None if is_open(axis.new) else axis.new for axis in changed}
    return Operand(y, x.dtype, tuple(news.get(n, size) for n, size in enumerate(x.shape or ())))
