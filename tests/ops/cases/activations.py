import math

import numpy as np

from .kit import FLOATS, Error, OpCase, Sample
from .layers import softmax

erf = np.vectorize(math.erf)
LENGTHS = np.array([2, 5, 0])


def masked_softmax(x, lengths):
    powers = np.exp(x) * (np.arange(x.shape[1]) < lengths[:, None])
    return powers / powers.sum(1, keepdims=True).clip(1e-30)


CASES = [
    OpCase(
        "LeakyReLU",
        [
            *(
                Sample(kind, (3, 8), act_type=kind, slope=0.3, expect=expect, dtypes=FLOATS)
                for kind, expect in {
                    "leaky": lambda x: np.maximum(x, 0.3 * x),
                    "elu": lambda x: np.where(x > 0, x, 0.3 * np.expm1(x)),
                    "selu": lambda x: np.where(x > 0, 1.0507009874 * x, 1.7580993408 * np.expm1(x)),
                    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
                }.items()
            ),
            Sample("prelu", (2, 3, 4), act_type="prelu", dtypes=FLOATS,
                   expect=lambda x, g: np.where(x > 0, x, x * g[:, None])),
            Sample("prelu, one slope", (2, 3, 4), (1,), act_type="prelu"),
            Sample("prelu, empty batch", (0, 3, 4), act_type="prelu"),
            Sample("rrelu", (5, 6), act_type="rrelu", dtypes=FLOATS),
            Sample("rrelu in inference", (5, 6), act_type="rrelu", lower_bound=0.2, upper_bound=0.6,
                   train=False, expect=lambda x: (np.maximum(x, 0.4 * x), np.full_like(x, 0.4))),
        ],
        [Error("gamma has shape", (2, 3, 4), (4,), act_type="prelu")],
    ),
    OpCase(
        "softmax",
        [
            Sample("last axis", (3, 7), expect=lambda x: softmax(x, -1), dtypes=FLOATS),
            Sample("warm", (2, 4, 3), axis=1, temperature=2.5, dtypes=FLOATS,
                   expect=lambda x: softmax(x / 2.5, 1)),
            Sample("wider result", (3, 7), dtype="float64", dtypes=("float16", "float32")),
            Sample("lengths", (3, 5), LENGTHS, use_length=True,
                   expect=masked_softmax, dtypes=FLOATS),
            Sample("empty batch", (0, 4)),
        ],
        [
            Error("axis 2 is out of range", (3, 4), axis=2),
            Error("length has shape", (3, 4), (4,), use_length=True),
            Error("temperature must not be zero", (3, 4), temperature=0),
        ],
    ),
    OpCase(
        "log_softmax",
        [Sample("rows", (4, 3), axis=0, expect=lambda x: np.log(softmax(x, 0)), dtypes=FLOATS)],
        [Error("only softmax takes use_length", (3, 4), use_length=True)],
    ),
    OpCase("softmin", [Sample("plain", (4, 3), expect=lambda x: softmax(-x, 1))]),
    OpCase(
        "SoftmaxActivation",
        [
            Sample("instance", (2, 3, 4), expect=lambda x: softmax(x, (1, 2))),
            Sample("channel", (2, 3, 4), mode="channel", expect=lambda x: softmax(x, 1)),
            Sample("empty batch", (0, 3, 4)),
        ],
    ),
]  # fmt: skip
