import math

import numpy as np

from .kit import NUMBERS, Draw, Error, OpCase, Sample


def erased(
    data,
    anchor,
    shape,
    layout="NCHW",
    axis_names="HW",
    fill_value=0,
    normalized_anchor=False,
    normalized_shape=False,
    centered_anchor=False,
):
    """The definition, a number at a time."""
    result = data.copy()
    fill = np.reshape(fill_value, [-1 if letter == "C" else 1 for letter in layout[1:]])
    filled = np.broadcast_to(fill, data.shape[1:])

    def span(start, size, length):
        start = np.float32(start) * np.float32(length if normalized_anchor else 1)
        size = np.float32(size) * np.float32(length if normalized_shape else 1)
        start = start - size / np.float32(2) if centered_anchor else start
        ends = float(start), float(start + size)
        if any(map(math.isnan, ends)):
            return slice(0)
        return slice(*(int(min(max(end, 0), length)) for end in ends))

    for sample, anchors, shapes in zip(result, anchor, shape, strict=True):
        for starts, sizes in zip(anchors, shapes, strict=True):
            box = [slice(None)] * sample.ndim
            for letter, start, size in zip(axis_names, starts, sizes, strict=True):
                axis = layout.index(letter) - 1
                with np.errstate(all="ignore"):
                    box[axis] = span(start, size, sample.shape[axis])
            sample[tuple(box)] = filled[tuple(box)]
    return result


def sample(title, data, anchor, shape, dtypes=("float32",), **attrs):
    def expect(*arrays):
        return erased(*arrays, **attrs)

    return Sample(title, data, anchor, shape, expect=expect, dtypes=dtypes, **attrs)


ANCHOR = np.array([[[1, 2], [2, 3]], [[-2, 4], [0, 0]]])
SHAPE = np.array([[[2, 3], [9, 2]], [[4, 9], [0, 0]]])

CASES = [
    OpCase(
        "erase",
        [
            sample("overlapping and clipped", (2, 3, 5, 7), ANCHOR, SHAPE),
            sample("a fill for each channel", Draw((2, 5, 7, 3), 0, 9, whole=True), ANCHOR, SHAPE,
                   NUMBERS, layout="NHWC", fill_value=(11, 12, 13)),
            sample("fractions about a centre", (2, 5, 2, 7), ANCHOR / 4, SHAPE / 8, layout="NHCW",
                   axis_names="WH", fill_value=(1, -1), normalized_anchor=True,
                   normalized_shape=True, centered_anchor=True),
            sample("one axis", (2, 9), ANCHOR[..., :1], SHAPE[..., :1], layout="NW",
                   axis_names="W"),
        ],
        [
            Error("anchor has 2 samples, but data has 3", (3, 1, 5, 7), ANCHOR, SHAPE),
            Error("2 regions a sample, but shape has 1", (2, 1, 5, 7), ANCHOR, SHAPE[:, :1]),
            Error(r"shape must be an array of .*, not \(2, 4\)", (2, 1, 5, 7), ANCHOR, (2, 4)),
            Error("is not in layout 'NCHW'", (2, 5, 7), ANCHOR, SHAPE),
            Error("axis 'D' is not among", (2, 1, 5, 7), ANCHOR, SHAPE, axis_names="DW"),
            Error(r"per channel \(3\), not 2", (2, 3, 5, 7), ANCHOR, SHAPE, fill_value=(1, 2)),
        ],
    ),
    OpCase(
        "_erase_regions",
        [Sample("plain", values=(1, 2), sizes=(2, 1, 1), expect=lambda: np.array([[[1]], [[2]]]))],
        [Error("cannot reshape", values=(1, 2, 3), sizes=(2, 1, 1))],
    ),
]  # fmt: skip
