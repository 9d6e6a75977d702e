import numpy as np
from scipy import special

from .kit import FLOATS, Draw, Error, OpCase, Sample, positive


def same_in(module, names):
    return {name: getattr(module, name) for name in names.split()}


ANYWHERE = {
    **same_in(np, "negative abs sign square exp expm1 sin cos arctan sinh cosh tanh arcsinh"),
    **same_in(np, "degrees radians cbrt floor ceil trunc round rint logical_not"),
    "_copy": lambda x: x,
    "_CrossDeviceCopy": lambda x: x,
    "fix": np.trunc,
    "erf": special.erf,
    "sigmoid": special.expit,
    "relu": lambda x: x.clip(0),
}
POSITIVE = {
    **same_in(np, "sqrt log log1p log2 log10 reciprocal"),
    "rsqrt": lambda x: x**-0.5,
    "rcbrt": lambda x: 1 / np.cbrt(x),
}
BELOW_ONE = same_in(np, "tan arcsin arccos arctanh") | same_in(special, "erfinv")
HALVES = [-1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5]


def each(functions, title, draw, **options):
    return [OpCase(n, [Sample(title, draw, expect=f, **options)]) for n, f in functions.items()]


CASES = [
    *each(ANYWHERE, "any", (3, 4), dtypes=FLOATS),
    *each(POSITIVE, "positive", positive(3, 4)),
    *each(BELOW_ONE, "below one", Draw((3, 4), -0.9, 0.9)),
    *each(same_in(special, "gamma gammaln"), "both signs", (3, 4)),
    *each(same_in(np, "arccosh"), "above one", Draw((3, 4), 1.2, 3)),
    *each({"round": lambda x: np.array([-2, -1, 0, 1, 2, 3])}, "halves", HALVES),
    *each({"rint": lambda x: np.array([-2, -1, 0, 0, 1, 2])}, "halves", HALVES),
    OpCase("BlockGrad", [Sample("plain", (3,), expect=lambda x: x, wrt=(), why="it is cut")]),
    OpCase(
        "hard_sigmoid",
        [Sample("steep", (3, 4), alpha=0.5, expect=lambda x: (x / 2 + 0.5).clip(0, 1))],
    ),
    OpCase("_identity_with_attr_like_rhs", [Sample("plain", (3,), (3,), expect=lambda x, y: x)]),
    OpCase("amp_cast", [Sample("wider", (3,), dtype="float64", expect=lambda x: x)]),
    OpCase(
        "amp_multicast",
        [Sample("alike", (3,), (2, 2), num_outputs=2, expect=lambda x, y: (x, y))],
        [Error("there are 1 inputs", (3,), num_outputs=2)],
    ),
]
