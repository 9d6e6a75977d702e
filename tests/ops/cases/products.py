import numpy as np

from .kit import Error, OpCase, Sample

CASES = [
    OpCase(
        "dot",
        [
            Sample("ranks", (2, 3, 4), (4, 5), expect=np.dot),
            Sample(
                "transposed",
                (4, 2, 3),
                (5, 4),
                transpose_a=True,
                transpose_b=True,
                expect=lambda a, b: np.einsum("kij,lk->ijl", a, b),
            ),
            Sample("empty", (2, 0), (0, 3), expect=np.dot),
        ],
        [Error("cannot multiply 2x3 by 4x5", (2, 3), (4, 5))],
    ),
    OpCase(
        "batch_dot",
        [Sample("plain", (2, 3, 4), (2, 4, 5), expect=np.matmul)],
        [Error("3 or more axes", (2, 3), (3, 2))],
    ),
    OpCase(
        "_linalg_gemm2",
        [
            Sample(
                "rows first",
                (2, 3, 4),
                (4, 3, 5),
                axis=0,
                alpha=2,
                expect=lambda a, b: 2 * np.einsum("ibk,kbj->ibj", a, b),
            )
        ],
    ),
    OpCase(
        "_linalg_gemm",
        [
            Sample(
                "plain",
                (2, 3),
                (4, 3),
                (2, 4),
                transpose_b=True,
                beta=3,
                expect=lambda a, b, c: a @ b.T + 3 * c,
            )
        ],
        [Error(r"C has shape \(1, 4\)", (2, 3), (3, 4), (1, 4))],
    ),
]
