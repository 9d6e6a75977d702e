import numpy as np

from .kit import FLOATS, NUMBERS, Draw, Error, OpCase, Sample, positive

# The stem of an operator's names, and NumPy's function.
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "mod": np.mod,
    "power": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "hypot": np.hypot,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "lesser": np.less,
    "lesser_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}
SCALAR_STEMS = {"add": "plus", "sub": "minus"}


def whole(*shape):
    return Draw(shape, 1, 3, whole=True)


def binary_cases(stem, function):
    alike = f"elemwise_{stem}" if stem in ("add", "sub", "mul", "div") else f"_{stem}"
    scalar = SCALAR_STEMS.get(stem, stem)
    exact = None if stem in ("div", "hypot", "sub") else function  # integers truncate and wrap
    yield OpCase(
        alike,
        [Sample("alike", positive(3, 4), positive(3, 4), expect=function)],
        [Error("rhs has shape", (3, 4), (1, 4))],
    )
    yield OpCase(
        f"broadcast_{stem}",
        [
            Sample("both ways", positive(2, 1, 4), positive(3, 1), expect=function),
            Sample("whole numbers", whole(3, 8), whole(8), expect=exact, dtypes=NUMBERS),
        ],
        [Error("do not broadcast", (3, 4), (2, 4))],
    )
    yield OpCase(
        f"_{scalar}_scalar",
        [Sample("right", positive(7), scalar=1.3, expect=lambda x: function(x, 1.3))],
    )
    if stem in ("sub", "div", "mod", "power"):
        yield OpCase(
            f"_r{scalar}_scalar",
            [Sample("left", positive(7), scalar=1.3, expect=lambda x: function(1.3, x))],
        )


def mask(*shape):
    return Draw(shape, 0, 1, whole=True)


def mask_cases(stem, function):
    both = Sample("masks", mask(3, 8), mask(8), expect=function, dtypes=NUMBERS)
    yield OpCase(f"_{stem}", [both], [Error("do not broadcast", (3, 4), (2, 4))])
    one = Sample("true", mask(8), scalar=1, expect=lambda x: function(x, 1), dtypes=NUMBERS)
    yield OpCase(f"_{stem}_scalar", [one])


CASES = [
    *(
        case
        for stem in ("and", "or", "xor")
        for case in mask_cases(stem, BINARY[f"logical_{stem}"])
    ),
    OpCase("_invert", [Sample("mask", mask(3, 4), expect=np.logical_not, dtypes=NUMBERS)]),
    *(case for item in BINARY.items() for case in binary_cases(*item)),
    OpCase("add_n", [Sample("three", (2, 3), (2, 3), (2, 3), expect=lambda *xs: sum(xs))]),
    OpCase("clip", [Sample("both", (4, 5), a_min=-1, a_max=0.5, expect=lambda x: x.clip(-1, 0.5))]),
    OpCase("Cast", [Sample("wider", (4, 4), dtype="float64", expect=lambda x: x, dtypes=FLOATS)]),
]
