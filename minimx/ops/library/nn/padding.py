"""Adding borders to maps, and cutting them off."""

from typing import Literal

from ....base.attributes import Shape
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.gather import take
from ...primitives.movement import concatenate, full, iota, pad_zeros, replaced, slice_along
from ...primitives.views import with_gradient

PadMode = Literal["constant", "edge", "reflect"]


def _with_borders(
    x: Value, axis: int, before: int, after: int, mode: PadMode, fill: float
) -> Value:
    size = x.shape[axis]
    if mode == "constant":
        head, tail = (
            full(x.spec.with_shape(replaced(x.shape, axis, n)), fill) for n in (before, after)
        )
        return concatenate([part for part in (head, x, tail) if part.shape[axis]], axis)
    check(size, f"axis {axis} of {x.shape} has no edge to repeat")
    places = iota(before + size + after) - before  # `take` clips them to the edges
    if mode == "reflect":
        width = max(before, after)
        check(width < size, f"a reflection of {width} needs more than the {size} along axis {axis}")
        places = size - 1 - abs(size - 1 - abs(places))

    def placed(border: Value, at_end: bool) -> Value:
        """A border's gradient, moved to the elements of x that the border copies."""
        if mode == "edge":
            source, margin = border.sum(axis, keepdims=True), 0
        else:
            source, margin = slice_along(border, axis, slice(None, None, -1)), 1
        widths = (margin, size - margin - source.shape[axis])[:: -1 if at_end else 1]
        return pad_zeros(
            source, [(widths[0], widths[1]) if a == axis else (0, 0) for a in range(x.ndim)]
        )

    def folded(dy: Value, y: Value, x: Value) -> Value:
        """The gradient, from slices: these fuse, and `take`'s scatter would not."""
        spans = slice(before), slice(before, before + size), slice(before + size, None)
        head, middle, tail = (slice_along(dy, axis, span) for span in spans)
        borders = [placed(head, False)] if before else []
        return sum([*borders, placed(tail, True)] if after else borders, middle)

    return with_gradient(take(x, places, axis), [x], folded)


@composite("Pad", "pad")
def pad(data: Value, *, mode: PadMode, pad_width: Shape, constant_value: float = 0.0) -> Value:
    """Add a border along any of the axes.

    For example, `pad_width=(0, 0, 0, 0, 1, 1, 2, 2)` turns (N, C, H, W) into (N, C, H + 2, W + 4).

    mode: The border is a constant, repeats the edge, or mirrors what lies inside the edge.
    pad_width: The widths before and after the first axis, then the second, and so on. A negative
        one cuts instead.
    constant_value: The constant.
    """
    fits = len(pad_width) == 2 * data.ndim
    check(fits, f"pad_width {pad_width} must have two widths for each axis of {data.shape}")
    widths = list(zip(pad_width[::2], pad_width[1::2]))
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    y = data
    if mode == "constant" and constant_value == 0:
        y = pad_zeros(data, added)
    else:
        for axis, (before, after) in enumerate(added):
            if before or after:
                y = _with_borders(y, axis, before, after, mode, constant_value)
    kept = [
        slice(-min(before, 0), n + min(after, 0)) for n, (before, after) in zip(y.shape, widths)
    ]
    fits = all(part.start <= part.stop for part in kept)
    check(fits, f"pad_width {pad_width} cuts more than there is of {data.shape}")
    return y[tuple(kept)]


@composite("Crop", counts_inputs=True, any_dtype=("arg1",))
def crop(
    *data: Value, offset: Shape = (0, 0), h_w: Shape = (0, 0), center_crop: bool = False
) -> Value:
    """Cut a rectangle out of NCHW images.

    data: The images, and optionally others whose height and width the result is to have.
    offset: The rectangle's first row and column.
    h_w: Its height and width, if there is only one input.
    center_crop: Whether it lies in the middle, whatever `offset` is.
    """
    check(len(data) <= 2, f"it takes one or two inputs, not {len(data)}")
    for each in data:
        check(each.ndim == 4, f"it takes NCHW images, not shape {each.shape}")
    sizes, wanted = data[0].shape[2:], data[1].shape[2:] if len(data) == 2 else h_w
    check(len(wanted) == 2 and min(wanted) > 0, f"h_w must be two positive sizes, not {wanted}")
    check(len(offset) == 2, f"offset must be a row and a column, not {offset}")
    spare = [size - n for size, n in zip(sizes, wanted)]
    top, left = corner = tuple(n // 2 for n in spare) if center_crop else offset
    fits = all(0 <= start <= most for start, most in zip(corner, spare))
    check(fits, f"a rectangle of {wanted} at {corner} does not lie within {sizes}")
    return data[0][..., top : top + wanted[0], left : left + wanted[1]]
