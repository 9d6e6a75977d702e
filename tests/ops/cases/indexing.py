import numpy as np

from .kit import NUMBERS, Draw, Error, OpCase, Sample, indices

TIES = Draw((3, 40), 0, 5, whole=True)
PADDED = {"use_sequence_length": True}

CASES = [
    OpCase(
        "take",
        [
            Sample("clip", (2, 3), [-1, 1, 5], axis=1, expect=lambda x, i: x[:, [0, 1, 2]]),
            Sample("wrap", (3, 2), [-1, 4], mode="wrap", expect=lambda x, i: x[[2, 1]]),
            Sample("raise", (3, 2), [-1, 1], mode="raise", expect=lambda x, i: x[[2, 1]]),
            Sample("no indices", (3, 2), indices((0,), 3), mode="raise", expect=lambda x, i: x[:0]),
        ],
    ),
    OpCase("batch_take", [Sample("plain", (2, 3), [2, 0], expect=lambda x, i: x[[0, 1], [2, 0]])]),
    OpCase(
        "pick",
        [Sample("wrap", (2, 3), [[-1], [4]], mode="wrap", expect=lambda x, i: x[[0, 1], [2, 1]])],
        [
            Error(r"index has shape \(3,\), but must have \(2,\)", (2, 3), (3,)),
            Error("not None", (2, 3), (2,), axis=None),
        ],
    ),
    OpCase(
        "one_hot",
        [Sample("one outside", [1, 3], depth=3, expect=lambda i: np.array([[0, 1, 0], [0, 0, 0]]))],
    ),
    OpCase(
        "gather_nd",
        [Sample("negative", (2, 3, 4), [[0, -1], [2, 2]], expect=lambda x, i: x[:, 2])],
        [Error("the first of size 1 to 1", (3,), [[0], [0]])],
    ),
    OpCase(
        "scatter_nd",
        [
            Sample(
                "the last wins",
                (3, 2),
                [[1, 0, 1]],
                shape=(3, 2),
                expect=lambda x, i: np.stack([x[1], x[2], 0 * x[0]]),
            )
        ],
        [Error(r"the indices call for \(1,\)", (3,), [[0]], shape=(4,))],
    ),
    OpCase(
        "where",
        [Sample("rows", [0, 2], (2, 3), (2, 3), expect=lambda c, x, y: np.stack([y[0], x[1]]))],
        [Error(r"condition has shape \(3,\)", (3,), (2, 3), (2, 3))],
    ),
    OpCase(
        "Embedding",
        [
            Sample(
                "plain",
                indices((2, 3), 4),
                input_dim=4,
                output_dim=5,
                expect=lambda i, w: w[i.astype(int)],
                dtypes=("float32", "float16"),
            )
        ],
    ),
    OpCase(
        "SequenceMask",
        [
            Sample(
                "batch first",
                (2, 3),
                [1, 3],
                axis=1,
                value=7,
                **PADDED,
                expect=lambda x, n: np.where([[1, 0, 0], [1, 1, 1]], x, 7),
            )
        ],
        [Error("an axis of steps and one of sequences", (3,))],
    ),
    OpCase(
        "SequenceLast",
        [
            Sample("padded", (3, 2, 4), [1, 3], **PADDED, expect=lambda x, n: x[[0, 2], [0, 1]]),
            Sample("whole", (3, 2), axis=1, expect=lambda x: x[:, -1]),
        ],
    ),
    OpCase(
        "SequenceReverse",
        [
            Sample(
                "padded",
                (3, 2, 4),
                [2, 3],
                **PADDED,
                expect=lambda x, n: x[[[1, 2], [0, 1], [2, 0]], [0, 1]],
            )
        ],
    ),
    OpCase(
        "sort",
        [Sample("down", (4, 3), axis=0, is_ascend=False, expect=lambda x: np.sort(x, 0)[::-1])],
    ),
    OpCase(
        "argsort",
        [
            Sample("ties", TIES, expect=lambda x: x.argsort(kind="stable"), dtypes=NUMBERS),
            Sample("long", (2051, 3), axis=0, expect=lambda x: x.argsort(0, kind="stable")),
            Sample(
                "ties down",
                TIES,
                is_ascend=False,
                expect=lambda x: (-x).argsort(kind="stable"),
                dtypes=NUMBERS,
            ),
        ],
        [Error("uint8 cannot tell 300 positions apart", (300,), dtype="uint8")],
    ),
    OpCase(
        "topk",
        [
            Sample(
                "both",
                (3, 5),
                k=2,
                ret_typ="both",
                dtype="int32",
                expect=lambda x: (-np.sort(-x)[:, :2], (-x).argsort()[:, :2]),
            ),
            Sample(
                "few of many",
                np.arange(16411) * 37 % 1009,
                k=21,
                expect=lambda x: (-x).argsort(kind="stable")[:21],
                dtypes=("float32", "float64"),
            ),
            Sample("mask", (3, 5), axis=None, ret_typ="mask", expect=lambda x: x == x.max()),
        ],
        [Error("k is 4, but the axis has 3", (3,), k=4)],
    ),
]
