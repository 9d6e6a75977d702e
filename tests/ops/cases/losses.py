import numpy as np

from .kit import FLOATS, Draw, Error, OpCase, Sample, indices
from .layers import IS_LOSS, softmax


def cross_entropy(x, label):
    return -np.log(softmax(x, 1)[range(len(x)), label.astype(int)]).sum(keepdims=True)


CASES = [
    *(
        OpCase(
            f"{kind}RegressionOutput",
            [
                Sample("plain", (4, 3), grad_scale=2, expect=expect, dtypes=FLOATS, **IS_LOSS),
                Sample("one number each", (4, 1), (4,), **IS_LOSS),
                Sample("empty batch", (0, 3), **IS_LOSS),
            ],
            [Error("label has shape", (4, 3), (4,))],
        )
        for kind, expect in {
            "Linear": lambda x, _: x,
            "Logistic": lambda x, _: 1 / (1 + np.exp(-x)),
            "MAE": lambda x, _: x,
        }.items()
    ),
    OpCase(
        "SVMOutput",
        [
            Sample("squared", (4, 3), indices((4,), 3), expect=lambda x, _: x,
                   dtypes=FLOATS, **IS_LOSS),
            Sample("linear", (4, 3), indices((4,), 3), use_linear=True, **IS_LOSS),
        ],
        [Error("data needs a batch axis and a class axis", (4,), (4,))],
    ),
    OpCase(
        "softmax_cross_entropy",
        [
            Sample("plain", (4, 5), indices((4,), 5), dtypes=FLOATS,
                   expect=cross_entropy),
        ],
    ),
    OpCase(
        "MakeLoss",
        [
            Sample(kind, shape, normalization=kind, expect=lambda x: x, dtypes=FLOATS, **IS_LOSS)
            for kind, shape in {"null": (3,), "batch": (0, 3), "valid": (4, 3)}.items()
        ],
    ),
    OpCase("make_loss", [Sample("plain", (4, 3), expect=lambda x: x, **IS_LOSS)]),
    OpCase(
        "smooth_l1",
        [Sample("plain", (4, 6), scalar=2, dtypes=FLOATS,
                expect=lambda x: np.where(abs(x) < 0.25, 2 * x * x, abs(x) - 0.125))],
        [Error("scalar must not be zero", (3,), scalar=0)],
    ),
    OpCase(
        "IdentityAttachKLSparseReg",
        [Sample("plain", Draw((4, 3), 0, 1), Draw((3,), 0.2, 0.8), expect=lambda x, _: x,
                **IS_LOSS)],
    ),
]  # fmt: skip
