import numpy as np

from .kit import FLOATS, Draw, Error, OpCase, Sample, positive

WIDE = ("float32", "float64")
BATCH = (2, 3, 3)


def T(a):
    return a.swapaxes(-1, -2)


class Dominant(Draw):
    """Matrices with a heavy diagonal: well conditioned, and positive definite by either half."""

    def make(self, rng):
        return super().make(rng) / 4 + np.diag(2.0 + np.arange(self.shape[-1]))


class Symmetric(Dominant):
    def make(self, rng):
        a = super().make(rng)
        return (a + T(a)) / 2


def of_symmetric(title, shape, **options):
    why = "one triangle is read, but the gradient is symmetric: see test_linalg.py"
    return Sample(title, Symmetric(shape), wrt=(), why=why, dtypes=WIDE, **options)


def triangular_samples(applied):
    def sample(transpose, rightside, lower):
        def expect(a, b):
            part = np.tril(a) if lower else np.triu(a)
            part = applied(T(part) if transpose else part)
            return 1.5 * (b @ part if rightside else part @ b)

        flags = {"transpose": transpose, "rightside": rightside, "lower": lower}
        shape = (2, 4, 3) if rightside else (2, 3, 4)
        return Sample(str(flags), Dominant(BATCH), shape, alpha=1.5, expect=expect, **flags)

    # The conformance cases have all eight.
    return [sample(False, False, True), sample(True, False, False), sample(False, True, False)]


def eigen(a):
    values, columns = np.linalg.eigh(a)
    rows = T(columns)
    return rows * np.sign(np.take_along_axis(rows, abs(rows).argmax(-1)[..., None], -1)), values


CASES = [
    OpCase(
        "_linalg_potrf",
        [
            of_symmetric("batch", BATCH, expect=np.linalg.cholesky),
            of_symmetric("upper", (4, 4), lower=False, expect=lambda a: np.linalg.cholesky(a).T),
            of_symmetric("empty", (0, 3, 3)),
        ],
        [Error("not square", (2, 3)), Error("2 or more axes", (3,))],
    ),
    OpCase(
        "_linalg_potri",
        [
            Sample(
                "batch", Dominant(BATCH), expect=lambda a: np.linalg.inv(np.tril(a) @ T(np.tril(a)))
            ),
            Sample(
                "upper",
                Dominant((3, 3)),
                lower=False,
                expect=lambda a: np.linalg.inv(np.triu(a).T @ np.triu(a)),
            ),
        ],
    ),
    OpCase("_linalg_trmm", triangular_samples(lambda a: a), [Error("not square", (2, 3), (3, 3))]),
    OpCase(
        "_linalg_trsm",
        [
            *triangular_samples(np.linalg.inv),
            Sample("one", Dominant((5, 5)), (5, 1), dtypes=FLOATS),
        ],
        [Error("do not fit", (3, 3), (2, 3))],
    ),
    OpCase(
        "_linalg_syrk",
        [
            Sample("rows", (2, 3, 4), alpha=2, expect=lambda a: 2 * a @ T(a)),
            Sample("columns", (3, 4), transpose=True, expect=lambda a: a.T @ a),
        ],
    ),
    OpCase(
        "_linalg_gelqf",
        [
            Sample("batch", (2, 3, 5), expect=lambda a: [T(x) for x in np.linalg.qr(T(a))]),
            Sample("wide", (2, 4), dtypes=WIDE),
        ],
        [Error("3 vectors of length 2", (3, 2))],
    ),
    OpCase(
        "_linalg_syevd",
        [of_symmetric("batch", BATCH, expect=eigen), of_symmetric("one", (4, 4), expect=eigen)],
    ),
    OpCase(
        "_linalg_inverse",
        [
            Sample("batch", Dominant(BATCH), expect=np.linalg.inv, dtypes=FLOATS),
            Sample("one", Dominant((4, 4)), expect=np.linalg.inv),
        ],
    ),
    OpCase("_linalg_det", [Sample("batch", (4, 3, 3), expect=np.linalg.det)]),
    OpCase(
        "_linalg_slogdet",
        [Sample("batch", (4, 3, 3), expect=np.linalg.slogdet), Sample("one", Dominant((3, 3)))],
    ),
    OpCase(
        "_linalg_sumlogdiag",
        [Sample("batch", positive(*BATCH), expect=lambda a: np.log(a).trace(0, 1, 2))],
    ),
    OpCase(
        "_linalg_extractdiag",
        [Sample("below", BATCH, offset=-1, expect=lambda a: a.diagonal(-1, 1, 2))],
    ),
    OpCase(
        "_linalg_makediag",
        [Sample("above", (2, 3), offset=1, expect=lambda a: np.stack([np.diag(x, 1) for x in a]))],
    ),
    OpCase(
        "_linalg_extracttrian",
        [
            Sample("lower", BATCH, expect=lambda a: a[:, *np.tril_indices(3)]),
            Sample("above", (4, 4), offset=1, expect=lambda a: a.T[np.tril_indices(4, -1)]),
        ],
        [Error("no diagonal 3", (3, 3), offset=3)],
    ),
    OpCase(
        "_linalg_maketrian",
        [
            Sample(
                "upper", (3,), lower=False, expect=lambda a: np.array([[a[0], a[1]], [0, a[2]]])
            ),
            Sample("below", (2, 6), offset=-1),
        ],
        [Error("4 elements do not fill", (4,))],
    ),
    OpCase(
        "khatri_rao",
        [
            Sample(
                "three",
                (2, 3),
                (4, 3),
                (2, 3),
                expect=lambda *x: np.einsum("ic,jc,kc->ijkc", *x).reshape(-1, 3),
            )
        ],
        [Error("equally many columns", (2, 3), (3, 2))],
    ),
]
