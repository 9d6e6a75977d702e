import numpy as np

from .kit import NUMBERS, Draw, Error, OpCase, Sample

CASES = [
    OpCase(
        "Reshape",
        [
            Sample(
                "codes", (2, 6, 4), shape=(0, -4, 2, -1, -2), expect=lambda x: x.reshape(2, 2, 3, 4)
            ),
            Sample("oldest", (2, 6), target_shape=(0, 4), expect=lambda x: x.reshape(3, 4)),
        ],
        [Error(r"cannot reshape \(2, 3\) into \(4, 2\)", (2, 3), shape=(4, 2))],
    ),
    OpCase("Flatten", [Sample("plain", (2, 3, 4), expect=lambda x: x.reshape(2, 12))]),
    OpCase(
        "transpose",
        [
            Sample("given", (2, 3, 4), axes=(1, 2, 0), expect=lambda x: x.transpose(1, 2, 0)),
            Sample(
                "reversed", Draw((4, 5), 0, 9, whole=True), expect=lambda x: x.T, dtypes=NUMBERS
            ),
        ],
        [Error("each of 2 axes once", (2, 3), axes=(0, 0))],
    ),
    OpCase("_zeros", [Sample("plain", shape=(2, 3), expect=lambda: np.zeros((2, 3)))]),
    OpCase("_ones", [Sample("int", shape=(5,), dtype="int32", expect=lambda: np.ones(5))]),
    OpCase("_full", [Sample("plain", shape=(2,), value=1.5, expect=lambda: np.full(2, 1.5))]),
    OpCase("zeros_like", [Sample("plain", (2, 3), expect=np.zeros_like)]),
    OpCase(
        "ones_like",
        [
            Sample("plain", (2, 3), expect=np.ones_like),
            Sample("typed", (2, 3), dtype="int64", expect=np.ones_like),
        ],
    ),
    OpCase("shape_array", [Sample("plain", (2, 3), expect=lambda x: np.array([2, 3]))]),
    OpCase("size_array", [Sample("plain", (2, 3), expect=lambda x: np.array([6]))]),
    OpCase(
        "_arange",
        [
            Sample(
                "repeated",
                start=1,
                stop=2.2,
                step=0.5,
                repeat=2,
                expect=lambda: np.repeat([1, 1.5, 2], 2),
            )
        ],
        [Error("do not lead from 3.0 to 1.0", start=3, stop=1)],
    ),
    OpCase(
        "_contrib_arange_like",
        [Sample("axis", (2, 3), axis=1, start=2, expect=lambda x: np.arange(2, 5))],
    ),
    OpCase(
        "_linspace", [Sample("plain", start=1, stop=2, num=4, expect=lambda: np.linspace(1, 2, 4))]
    ),
    OpCase("_eye", [Sample("wide", N=2, M=4, k=1, expect=lambda: np.eye(2, 4, 1))]),
    OpCase("SwapAxis", [Sample("plain", (2, 3, 4), dim1=-1, expect=lambda x: x.swapaxes(0, 2))]),
    OpCase("expand_dims", [Sample("last", (2, 3), axis=-1, expect=lambda x: x[..., None])]),
    OpCase(
        "squeeze",
        [Sample("all", (1, 3, 1), expect=np.squeeze)],
        [Error("only axes of size one", (2, 1), axis=0)],
    ),
    OpCase(
        "reshape_like",
        [
            Sample(
                "ranges",
                (6, 2),
                (5, 2, 3),
                lhs_end=1,
                rhs_begin=-2,
                expect=lambda x, y: x.reshape(2, 3, 2),
            )
        ],
        [Error("no axes from 3", (6,), (6,), lhs_begin=3)],
    ),
    OpCase("reverse", [Sample("two", (2, 3, 4), axis=(0, -1), expect=lambda x: x[::-1, :, ::-1])]),
    OpCase(
        "depth_to_space",
        [Sample("one pixel", (2, 4, 1, 1), block_size=2, expect=lambda x: x.reshape(2, 1, 2, 2))],
        [Error("3 channels do not split", (1, 3, 2, 2), block_size=2)],
    ),
    OpCase(
        "space_to_depth",
        [Sample("one block", (2, 1, 2, 2), block_size=2, expect=lambda x: x.reshape(2, 4, 1, 1))],
        [Error("3x2 pixels do not split", (1, 1, 3, 2), block_size=2)],
    ),
    OpCase(
        "tile",
        [
            Sample("more axes", (2, 3), reps=(2, 1, 3), expect=lambda x: np.tile(x, (2, 1, 3))),
            Sample("empty", (0, 3), reps=(2,), expect=lambda x: np.tile(x, 2)),
        ],
        [Error("must be positive", (2, 3), reps=(1, 0))],
    ),
    OpCase("repeat", [Sample("axis", (2, 3), repeats=2, axis=0, expect=lambda x: x.repeat(2, 0))]),
    OpCase(
        "broadcast_to",
        [Sample("kept", (2, 1), shape=(0, 3), expect=lambda x: x.repeat(3, 1))],
        [Error("the ranks differ", (2,), shape=(2, 2))],
    ),
    OpCase(
        "broadcast_axis", [Sample("last", (2, 1), axis=-1, size=3, expect=lambda x: x.repeat(3, 1))]
    ),
    OpCase("broadcast_like", [Sample("plain", (2, 1), (2, 3), expect=lambda x, y: x.repeat(3, 1))]),
]
