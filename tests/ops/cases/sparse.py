"""The operators for sparse arrays, on dense ones."""

import numpy as np

from .kit import Error, OpCase, Sample

INDICES = "indices have no gradient"

CASES = [
    OpCase(
        "_contrib_SparseEmbedding",
        [
            Sample(
                "repeated",
                *([2, 0, 2], (4, 3)),
                input_dim=4,
                output_dim=3,
                wrt=(1,),
                why=INDICES,
                expect=lambda _, table: table[[2, 0, 2]],
            )
        ],
    ),
    OpCase(
        "_sparse_retain",
        [
            Sample(
                "two rows",
                (3, 2),
                [2, 0],
                wrt=(0,),
                why=INDICES,
                expect=lambda x, _: x * [[1], [0], [1]],
            )
        ],
    ),
    OpCase("_square_sum", [Sample("rows", (3, 2), axis=1, expect=lambda x: (x * x).sum(1))]),
    OpCase(
        "_contrib_getnnz",
        [
            Sample(
                "rows",
                [[1, 0], [2, 3]],
                axis=1,
                wrt=(),
                why="it counts",
                expect=lambda x: np.array([1, 2]),
            )
        ],
    ),
    OpCase("_scatter_plus_scalar", [Sample("plain", (2, 3), scalar=2, expect=lambda x: x + 2)]),
    OpCase("_scatter_minus_scalar", [Sample("plain", (2, 3), scalar=2, expect=lambda x: x - 2)]),
    OpCase(
        "_scatter_elemwise_div",
        [Sample("plain", (3,), [1, 2, 4], expect=np.divide)],
        [Error("must have", (2, 3), (3,))],
    ),
]
