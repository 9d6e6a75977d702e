import numpy as np

from .kit import FLOATS, NUMBERS, Draw, Error, OpCase, Sample


def reduction(name):
    function = getattr(np, name)
    near_one = Draw((3, 4, 2, 5), 0.8, 1.2)
    samples = [
        Sample("all", near_one, expect=lambda x: function(x).reshape(1)),
        Sample("apart", near_one, axis=(0, 2), keepdims=True,
               expect=lambda x: function(x, (0, 2), keepdims=True)),
        Sample("excluded", near_one, axis=1, exclude=True, expect=lambda x: function(x, (0, 2, 3))),
    ]  # fmt: skip
    if name in ("sum", "max"):
        samples += [
            Sample("types", Draw((5, 16), 0, 9, whole=True), axis=axis, dtypes=NUMBERS,
                   expect=lambda x, axis=axis: function(x, axis))
            for axis in (0, 1)
        ] + [
            Sample("long rows", (3, 2, 40004), axis=(0, 2), expect=lambda x: function(x, (0, 2))),
            Sample("long columns", (2, 9001, 12), axis=1, expect=lambda x: function(x, 1)),
        ]  # fmt: skip
    return OpCase(name, samples, [Error("axis 2 is out of range", (2, 3), axis=2)])


def position(name):
    function = getattr(np, name)
    ties = Draw((3, 70, 2), 0, 5, whole=True)
    return OpCase(
        name,
        [
            Sample("ties", ties, axis=1, expect=lambda x: function(x, 1), dtypes=FLOATS),
            Sample("flat", (3, 4), expect=lambda x: function(x).reshape(1)),
        ],
    )


CASES = [
    *map(reduction, ("sum", "mean", "max", "min", "prod", "nansum", "nanprod")),
    *map(position, ("argmax", "argmin")),
    OpCase("argmax_channel", [Sample("plain", (2, 3, 4), expect=lambda x: x.argmax(1))]),
    OpCase(
        "norm",
        [
            Sample(
                "rows", (3, 4), axis=1, expect=lambda x: np.linalg.norm(x, axis=1), dtypes=FLOATS
            ),
            Sample(
                "magnitudes",
                (3, 4),
                ord=1,
                out_dtype="float64",
                expect=lambda x: abs(x).sum()[None],
            ),
            Sample("huge", [3e30, 4e30], expect=lambda x: np.array([5e30])),
            Sample("zero", [0, 0], expect=lambda x: np.zeros(1)),
            Sample("empty", (2, 0), axis=1, expect=lambda x: np.zeros(2)),
        ],
        [Error("ord must be one of 1, 2", (3,), ord=3)],
    ),
    OpCase("moments", [Sample("rows", (3, 4), axes=1, expect=lambda x: (x.mean(1), x.var(1)))]),
    OpCase(
        "cumsum",
        [
            Sample("flat", (3, 4), expect=np.cumsum),
            Sample(
                "longer than a block of threads",
                Draw((2, 300, 2), -3, 4, whole=True),
                axis=1,
                expect=lambda x: x.cumsum(1),
            ),
            Sample(
                "types",
                Draw((3, 4), 0, 9, whole=True),
                axis=0,
                expect=lambda x: x.cumsum(0),
                dtypes=NUMBERS,
            ),
        ],
    ),
]
