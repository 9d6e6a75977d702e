import colorsys

import numpy as np

from .kit import FLOATS, Draw, Error, OpCase, Sample

PICTURE = Draw((5, 7, 3), 0, 255, whole=True)
PIXELS = ("uint8", "float32")
NO_DERIVATIVE = {"wrt": (), "why": "its gradient is defined to be zero"}


def grey(x):
    return x @ [[0.299], [0.587], [0.114]]


def turn_hue(pixel, turns):
    hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
    return colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value)


def fixed(kind, factor, expect):
    bounds = {"min_factor": factor, "max_factor": factor}
    return OpCase(
        f"_image_random_{kind}",
        [
            Sample("fixed", PICTURE, expect=expect, **bounds),
            Sample("random", PICTURE, min_factor=0.5, max_factor=1.5, dtypes=PIXELS),
        ],
        [Error("1 or 3 channels, not 2", (4, 4, 2), **bounds)],
    )


CASES = [
    OpCase(
        "_contrib_BilinearResize2D",
        [
            Sample("corners", (2, 3, 3, 4), height=2, width=2, dtypes=FLOATS,
                   expect=lambda x: x[..., ::2, ::3]),
            Sample("edges", (1, 2, 4, 3), scale_height=0.5, width=3, align_corners=False,
                   expect=lambda x: (x[:, :, ::2] + x[:, :, 1::2]) / 2),
            Sample("like", (1, 2, 4, 3), (1, 1, 6, 7), mode="like"),
            Sample("wide", (1, 2, 1, 199), height=2, width=100,
                   expect=lambda x: x[..., ::2].repeat(2, 2)),
            Sample("empty batch", (0, 2, 4, 3), height=5, width=5),
        ],
        [
            Error("needs scale_height", (1, 1, 4, 4), mode="odd_scale"),
            Error(r"size \(0, 1\) must be positive", (1, 1, 4, 4), scale_height=0.1),
        ],
    ),
    OpCase(
        "_contrib_AdaptiveAvgPooling2D",
        [
            Sample("global", (2, 3, 4, 5), expect=lambda x: x.mean((2, 3), keepdims=True)),
            Sample("overlapping", (2, 1, 5, 7), output_size=(3, 2), dtypes=FLOATS),
        ],
        [Error("data must have shape", (3, 4, 5))],
    ),
    OpCase(
        "_image_to_tensor",
        [Sample("image", PICTURE, dtypes=PIXELS, expect=lambda x: x.transpose(2, 0, 1) / 255)],
        [Error("an image or a batch", (3, 4))],
    ),
    OpCase(
        "_image_normalize",
        [
            Sample("batch", (2, 3, 4, 5), mean=(1, 2, 3), std=4, dtypes=FLOATS,
                   expect=lambda x: (x - [[[1]], [[2]], [[3]]]) / 4),
            Sample("defaults", (3, 4, 5), expect=lambda x: x),
        ],
        [Error("does not fit 3 channels", (3, 4, 5), std=(1, 2))],
    ),
    OpCase(
        "_image_crop",
        [Sample("image", (5, 7, 3), x=1, y=2, width=4, height=3, expect=lambda x: x[2:, 1:5])],
        [Error("within an image of 7x5", (5, 7, 3), x=4, y=0, width=4, height=1)],
    ),
    OpCase(
        "_image_resize",
        [
            Sample("nearest", PICTURE, size=10, keep_ratio=True, interp=0, dtypes=PIXELS,
                   expect=lambda x: x.repeat(2, 0).repeat(2, 1)),
            Sample("five channels", (2, 4, 6, 5), size=(3, 2), interp=3, **NO_DERIVATIVE,
                   expect=lambda x: x.reshape(2, 2, 2, 3, 2, 5).mean((2, 4))),
        ],
        [Error("1 or 2 positive sizes", (4, 4, 3)), Error("interp must", (4, 4, 3), interp=9)],
    ),
    OpCase("_image_flip_left_right", [Sample("odd", (5, 7, 3), expect=lambda x: x[:, ::-1])]),
    OpCase("_image_flip_top_bottom", [Sample("odd", (5, 7, 3), expect=lambda x: x[::-1])]),
    OpCase("_image_random_flip_left_right", [Sample("image", PICTURE, dtypes=PIXELS)]),
    OpCase("_image_random_flip_top_bottom", [Sample("floats", (5, 7, 3))]),
    fixed("brightness", 0.7, lambda x: 0.7 * x),
    fixed("contrast", 0.7, lambda x: 0.7 * x + 0.3 * grey(x).mean()),
    fixed("saturation", 0.7, lambda x: 0.7 * x + 0.3 * grey(x)),
    fixed("hue", 1.8, lambda x: np.apply_along_axis(turn_hue, 2, x, 1.8)),
    OpCase(
        "_image_random_color_jitter",
        [
            Sample("all", PICTURE, brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1,
                   dtypes=PIXELS),
            Sample("none", PICTURE, brightness=0, contrast=0, saturation=0, hue=0,
                   expect=lambda x: x),
        ],
    ),
    OpCase(
        "_image_adjust_lighting",
        [
            Sample("colour", (4, 5, 3), alpha=(0.1, -0.2, 0.3)),
            Sample("grey", (4, 5, 1), alpha=(1, 1, 1), expect=lambda x: x),
        ],
        [Error("must have 3 values", (4, 5, 3), alpha=(1,))],
    ),
    OpCase("_image_random_lighting", [Sample("image", PICTURE, dtypes=PIXELS)]),
]  # fmt: skip
