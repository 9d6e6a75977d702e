import numpy as np

from .kit import FLOATS, OpCase, Sample, positive

ANYWHERE = {
    "_copy": lambda x: x,
    "negative": np.negative,
    "abs": np.abs,
    "square": np.square,
    "exp": np.exp,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: x.clip(0),
}
POSITIVE = {"sqrt": np.sqrt, "log": np.log}

CASES = [
    *(OpCase(n, [Sample("any", (3, 4), expect=f, dtypes=FLOATS)]) for n, f in ANYWHERE.items()),
    *(OpCase(n, [Sample("positive", positive(3, 4), expect=f)]) for n, f in POSITIVE.items()),
    OpCase("BlockGrad", [Sample("plain", (3,), expect=lambda x: x, wrt=(), why="it is cut")]),
]
