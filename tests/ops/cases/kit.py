"""The records in the table of operator cases."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from minimx.ops import lookup
from minimx.ops.core.by_name import build


class Draw:
    """An input whose values are random. A plain shape in a Sample means Draw(shape)."""

    def __init__(self, shape, low=-2.0, high=2.0, whole=False):
        self.shape, self.low, self.high, self.whole = shape, low, high, whole

    def make(self, rng):
        if self.whole:
            return rng.integers(self.low, self.high, self.shape, endpoint=True).astype(float)
        # Evenly spread and shuffled: no ties, and no value on a kink at a round number.
        size = int(np.prod(self.shape))
        fractions = (rng.permutation(size) + rng.uniform(0.3, 0.45, size)) / max(size, 1)
        return (self.low + (self.high - self.low) * fractions).reshape(self.shape)


def positive(*shape):
    return Draw(shape, 0.5, 2.0)


def indices(shape, count):
    return Draw(shape, 0, count - 1, whole=True)


class Sample:
    """One call. An input is a shape, a Draw or an array; weights that are left out are inferred.

    wrt: the inputs whose gradients are true derivatives (default: all that are not whole numbers
        or states). Where it is narrowed, `why` says why.
    expect: a NumPy function of the inputs that gives the outputs.
    dtypes: the types to run it in. Finite differences always use float64.
    train: whether to call it in training mode.
    """

    def __init__(
        self,
        title,
        *inputs,
        wrt=None,
        why="",
        expect=None,
        dtypes=("float32",),
        train=True,
        **attrs,
    ):
        assert wrt is None or why, f"{title}: say why some gradients are not checked"
        self.title, self.inputs, self.attrs = title, inputs, attrs
        self.wrt, self.expect, self.dtypes, self.train = wrt, expect, dtypes, train

    def operator(self, name):
        return build(lookup(name), self.attrs)

    def draws(self, name):
        draws = [Draw(item) if isinstance(item, tuple) else item for item in self.inputs]
        op = self.operator(name)
        for missing in (op.input_names() or ())[len(draws) :]:
            shape = op.input_shapes(draws[0].shape)[missing]
            draws.append(positive(*shape) if missing.endswith("var") else Draw(shape, -1, 1))
        return draws

    def arrays(self, name):
        rng = np.random.default_rng(zlib.crc32(f"{name} {self.title}".encode()))
        return [
            d.make(rng) if isinstance(d, Draw) else np.asarray(d, float) for d in self.draws(name)
        ]

    def differentiated(self, name):
        if self.wrt is not None:
            return list(self.wrt)
        op, draws = self.operator(name), self.draws(name)
        names = op.input_names() or [""] * len(draws)
        return [
            at
            for at, (draw, input_name) in enumerate(zip(draws, names))
            if isinstance(draw, Draw) and not draw.whole and input_name not in op.states
        ]


class Error(Sample):
    """A call that must raise MXNetError. Its title is a regular expression for the message."""


@dataclass
class OpCase:
    name: str
    samples: list
    errors: list = field(default_factory=list)


FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = (*FLOATS, "uint8", "int32", "int64")
