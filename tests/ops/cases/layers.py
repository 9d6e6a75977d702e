import numpy as np

from .kit import FLOATS, Error, OpCase, Sample, indices, positive

IS_LOSS = {"wrt": (), "why": "a loss layer's gradient is not that of its output"}
IS_STEP = {"wrt": (), "why": "an optimizer's step is not differentiated"}


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


CASES = [
    OpCase(
        "FullyConnected",
        [
            Sample(
                "flattened",
                (3, 2, 4),
                num_hidden=5,
                dtypes=FLOATS,
                expect=lambda x, w, b: x.reshape(3, 8) @ w.T + b,
            ),
            Sample(
                "last axis",
                (3, 2, 4),
                num_hidden=3,
                flatten=False,
                no_bias=True,
                expect=lambda x, w: x @ w.T,
            ),
            Sample("empty batch", (0, 4), num_hidden=3),
        ],
        [Error("num_hidden must be given", (3, 4), (2, 4), (2,))],
    ),
    OpCase(
        "BatchNorm",
        [
            Sample("training", (4, 3, 5, 2), fix_gamma=False, dtypes=FLOATS),
            Sample("fixed gamma, channel-last", (6, 5, 3), axis=-1),
            Sample("statistics", (7, 3), fix_gamma=False, output_mean_var=True),
            Sample(
                "inference",
                (4, 3, 5),
                fix_gamma=False,
                eps=0.1,
                train=False,
                expect=lambda x, g, b, m, v: (
                    ((x.T.swapaxes(1, 2) - m) / np.sqrt(v + 0.1) * g + b).swapaxes(1, 2).T
                ),
            ),
            Sample("empty batch", (0, 3, 2)),
        ],
        [Error("gamma has shape", (2, 3), (4,), (3,), (3,), (3,))],
    ),
    OpCase(
        "Activation",
        [
            Sample(kind, (3, 8), act_type=kind, expect=expect, dtypes=FLOATS)
            for kind, expect in {
                "relu": lambda x: x.clip(0),
                "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
                "tanh": np.tanh,
                "softrelu": lambda x: np.log1p(np.exp(x)),
                "softsign": lambda x: x / (1 + abs(x)),
            }.items()
        ],
    ),
    OpCase("softsign", [Sample("plain", (3, 4))]),
    OpCase(
        "Dropout",
        [
            Sample("training", (9, 7), p=0.3, dtypes=FLOATS),
            Sample("shared", (4, 3, 5), axes=(1,)),
            Sample("inference", (4, 3), train=False, expect=lambda x: x),
        ],
        [Error("p must be float .from 0 to 1", (3,), p=1.5)],
    ),
    OpCase(
        "SoftmaxOutput",
        [
            Sample(
                "flat",
                (4, 40),
                indices((4,), 40),
                expect=lambda x, _: softmax(x, 1),
                dtypes=FLOATS,
                **IS_LOSS,
            ),
            Sample(
                "pixels",
                (2, 3, 4, 2),
                indices((2, 4, 2), 3),
                multi_output=True,
                use_ignore=True,
                ignore_label=0,
                normalization="valid",
                expect=lambda x, _: softmax(x, 1),
                **IS_LOSS,
            ),
        ],
        [Error("label has shape", (4, 3), (5,))],
    ),
    OpCase(
        "sgd_update",
        [
            Sample(
                "clipped",
                (5,),
                (5,),
                lr=0.1,
                wd=0.5,
                clip_gradient=1,
                expect=lambda w, g: w - 0.1 * (g.clip(-1, 1) + 0.5 * w),
                **IS_STEP,
            )
        ],
    ),
    OpCase(
        "sgd_mom_update",
        [
            Sample(
                "plain",
                (5,),
                (5,),
                (5,),
                lr=0.1,
                momentum=0.9,
                expect=lambda w, g, m: w + 0.9 * m - 0.1 * g,
                **IS_STEP,
            )
        ],
    ),
    OpCase("adam_update", [Sample("plain", (5,), (5,), (5,), positive(5), lr=0.1, **IS_STEP)]),
]
