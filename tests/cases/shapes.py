import numpy as np

from .kit import NUMBERS, Draw, Error, OpCase, Sample

CASES = [
    OpCase(
        "Reshape",
        [
            Sample("codes", (2, 6, 4), shape=(0, -4, 2, -1, -2), expect=lambda x: x.reshape(2, 2, 3, 4)),
            Sample("oldest", (2, 6), target_shape=(0, 4), expect=lambda x: x.reshape(3, 4)),
        ],
        [Error(r"cannot reshape \(2, 3\) into \(4, 2\)", (2, 3), shape=(4, 2))],
    ),
    OpCase("Flatten", [Sample("plain", (2, 3, 4), expect=lambda x: x.reshape(2, 12))]),
    OpCase(
        "transpose",
        [
            Sample("given", (2, 3, 4), axes=(1, 2, 0), expect=lambda x: x.transpose(1, 2, 0)),
            Sample("reversed", Draw((4, 5), 0, 9, whole=True), expect=lambda x: x.T, dtypes=NUMBERS),
        ],
        [Error("each of 2 axes once", (2, 3), axes=(0, 0))],
    ),
    OpCase("_zeros", [Sample("plain", shape=(2, 3), expect=lambda: np.zeros((2, 3)))]),
    OpCase("_ones", [Sample("int", shape=(5,), dtype="int32", expect=lambda: np.ones(5))]),
    OpCase("_full", [Sample("plain", shape=(2,), value=1.5, expect=lambda: np.full(2, 1.5))]),
]  # fmt: skip
