import numpy as np

from .kit import Error, OpCase, Sample

CASES = [
    OpCase(
        "slice",
        [
            Sample(
                "steps",
                (4, 5, 2),
                begin=(1, None),
                end=(9, 0),
                step=(2, -1),
                expect=lambda x: x[1::2, :0:-1],
            )
        ],
        [Error("must have one length", (4, 5), begin=(0, 0), end=(1,))],
    ),
    OpCase(
        "slice_axis",
        [Sample("negative", (2, 5), axis=-1, begin=-3, end=None, expect=lambda x: x[:, 2:])],
        [Error("no range from 1 to 6", (2, 5), axis=1, begin=1, end=6)],
    ),
    OpCase(
        "slice_like",
        [Sample("one axis", (4, 5), (2, 3), axes=(-1,), expect=lambda x, y: x[:, :3])],
        [Error("along axis 0", (2, 5), (3, 3))],
    ),
    OpCase(
        "diag",
        [
            Sample("vector", (3,), k=-2, expect=lambda x: np.diag(x, -2)),
            Sample("batch", (4, 2, 3), k=1, axis1=2, axis2=0, expect=lambda x: x.diagonal(1, 2, 0)),
        ],
        [Error("2x3 matrix has no diagonal 3", (2, 3), k=3)],
    ),
    OpCase(
        "Concat",
        [
            Sample("channels", (2, 1, 3), (2, 4, 3), expect=lambda *x: np.concatenate(x, 1)),
            Sample("an empty part", (2, 0), (2, 4), expect=lambda x, y: y),
        ],
        [Error("cannot join", (2, 1), (3, 1))],
    ),
    OpCase(
        "_rnn_param_concat",
        [Sample("flat", (2,), (3,), dim=0, expect=lambda *x: np.concatenate(x))],
    ),
    OpCase(
        "stack",
        [Sample("last", (2, 3), (2, 3), axis=-1, expect=lambda *x: np.stack(x, -1))],
        [Error(r"cannot stack \(2,\) and \(3,\)", (2,), (3,))],
    ),
    OpCase(
        "SliceChannel",
        [Sample("squeezed", (4, 2), num_outputs=2, squeeze_axis=True, expect=lambda x: list(x.T))],
        [Error("axis of 5 does not split into 2", (2, 5), num_outputs=2)],
    ),
    OpCase(
        "_split_v2",
        [Sample("starts", (2, 5), indices=(0, 2), expect=lambda x: np.split(x, [2], 1))],
    ),
]
