import numpy as np

from .kit import FLOATS, NUMBERS, Draw, Error, OpCase, Sample

WIDTHS = ((0, 0), (0, 1), (2, 0), (1, 3))
FLAT_WIDTHS = sum(WIDTHS, ())
NEAREST = {"sample_type": "nearest", "scale": 2}
BILINEAR = {"sample_type": "bilinear"}


def repeated(x, factor):
    return x.repeat(factor, 2).repeat(factor, 3)


CASES = [
    OpCase(
        "Pad",
        [
            *(
                Sample(mode, Draw((1, 2, 3, 4), 0, 50), mode=mode, pad_width=FLAT_WIDTHS,
                       expect=lambda x, mode=mode: np.pad(x, WIDTHS, mode), dtypes=NUMBERS)
                for mode in ("constant", "edge", "reflect")
            ),
            Sample("filled", (1, 2, 3, 4), mode="constant", pad_width=FLAT_WIDTHS,
                   constant_value=1.5, expect=lambda x: np.pad(x, WIDTHS, constant_values=1.5)),
            Sample("cut", (4, 3), mode="edge", pad_width=(-1, -2, 1, 0),
                   expect=lambda x: x[1:2, [0, 0, 1, 2]]),
            Sample("empty batch", (0, 2, 3, 4), mode="reflect", pad_width=FLAT_WIDTHS),
        ],
        [
            Error("must have two widths for each axis", (2, 3), mode="edge", pad_width=(1, 1)),
            Error("a reflection of 3 needs more", (3,), mode="reflect", pad_width=(3, 0)),
            Error("cuts more than there is", (3,), mode="constant", pad_width=(-2, -2)),
        ],
    ),
    OpCase(
        "Crop",
        [
            Sample("offset", (2, 2, 5, 6), h_w=(2, 3), offset=(1, 3), dtypes=FLOATS,
                   expect=lambda x: x[..., 1:3, 3:]),
            Sample("centred, like another", (2, 2, 5, 6), (1, 3, 2, 4), center_crop=True,
                   expect=lambda x, _: x[..., 1:3, 1:5]),
            Sample("empty batch", (0, 2, 5, 6), h_w=(2, 3)),
        ],
        [
            Error("does not lie within", (1, 1, 4, 4), h_w=(2, 2), offset=(3, 0)),
            Error("h_w must be two positive sizes", (1, 1, 4, 4)),
        ],
    ),
    OpCase(
        "UpSampling",
        [
            Sample("nearest", (2, 3, 2, 4), expect=lambda x: repeated(x, 2), dtypes=FLOATS,
                   **NEAREST),
            Sample("joined", (1, 2, 4, 2), (1, 3, 2, 1), **NEAREST,
                   expect=lambda a, b: np.concatenate([repeated(a, 2), repeated(b, 4)], 1)),
            Sample("added", (1, 2, 4, 2), (1, 2, 2, 1), multi_input_mode="sum", **NEAREST,
                   expect=lambda a, b: repeated(a, 2) + repeated(b, 4)),
            Sample("bilinear", (2, 3, 2, 4), scale=2, num_filter=3, **BILINEAR),
            Sample("bilinear, odd", (1, 2, 3, 2), scale=3, **BILINEAR),
            Sample("empty batch", (0, 3, 2, 4), **NEAREST),
        ],
        [
            Error("no whole factor", (1, 1, 2, 2), (1, 1, 3, 3), **NEAREST),
            Error("num_filter is 5", (1, 2, 3, 3), (2, 1, 4, 4), scale=2, num_filter=5, **BILINEAR),
        ],
    ),
]  # fmt: skip
