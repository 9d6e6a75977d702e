"""The distributions themselves are checked in the conformance suite `tensor_more`."""

import numpy as np

from .kit import FLOATS, Draw, Error, OpCase, Sample, positive

CUT = {"wrt": (), "why": "no gradient flows into the parameters of a distribution"}
DISTRIBUTIONS = {
    "uniform": {"low": -1, "high": 3},
    "normal": {"loc": 1, "scale": 2},
    "exponential": {"lam": 2},
    "gamma": {"alpha": 0.5, "beta": 2},
    "poisson": {"lam": 4},
    "negative_binomial": {"k": 3, "p": 0.4},
    "generalized_negative_binomial": {"mu": 2, "alpha": 0.3},
}


def forms(name, numbers):
    arrays = [Draw((3,), 0.2, 0.9)] * len(numbers)
    return [
        OpCase(f"_random_{name}", [Sample("numbers", shape=(2, 3), **numbers)]),
        OpCase(f"_random_{name}_like", [Sample("like", (2, 3), dtypes=FLOATS, **numbers)]),
        OpCase(f"_sample_{name}", [Sample("arrays", *arrays, shape=(2,), **CUT)]),
    ]


CASES = [
    *(case for name, numbers in DISTRIBUTIONS.items() for case in forms(name, numbers)),
    OpCase("_random_uniform", [], [Error("must be floats, not int32", shape=(2,), dtype="int32")]),
    OpCase(
        "_random_randint",
        [Sample("one choice", low=-3, high=-2, shape=(4,), expect=lambda: np.full(4, -3))],
        [Error("int32 or int64, not float32", low=0, high=2, dtype="float32")],
    ),
    OpCase(
        "_sample_multinomial",
        [
            Sample(
                "certain", np.eye(5), shape=2, expect=lambda p: np.arange(5).repeat(2).reshape(5, 2)
            ),
            Sample("with logarithms", positive(2, 3), shape=(4,), get_prob=True),
        ],
    ),
    OpCase("_shuffle", [Sample("rows", (5, 2))]),
]
