"""Small operators that few networks use."""

import numpy as np

from .kit import Error, OpCase, Sample, indices

INVENTED = {"wrt": (), "why": "the gradient is not the derivative: see the conformance cases"}
STEPS = {"wrt": (), "why": "the result is a step function"}
PATCHES = {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 1)}


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def heads(projection, parts):
    """Of two heads: (part, batch * heads, length, size)."""
    length, batch, _ = projection.shape
    return projection.reshape(length, batch * 2, parts, -1).transpose(2, 1, 0, 3)


def scores(queries, keys):
    return queries @ keys.swapaxes(1, 2) / np.sqrt(keys.shape[2])


def attended(attention, values):
    return (attention @ values).swapaxes(0, 1).reshape(attention.shape[1], len(values) // 2, -1)


def interleaved(z):
    return np.stack([z.real, z.imag], -1).reshape(len(z), -1)


CASES = [
    OpCase("_contrib_div_sqrt_dim", [Sample("plain", (2, 9), expect=lambda x: x / 3)]),
    OpCase(
        "_contrib_interleaved_matmul_selfatt_qk",
        [Sample("plain", (5, 3, 24), heads=2, expect=lambda x: scores(*heads(x, 3)[:2]))],
        [Error("8 features do not split", (5, 3, 8), heads=2)],
    ),
    OpCase(
        "_contrib_interleaved_matmul_selfatt_valatt",
        [
            Sample(
                "plain",
                *((5, 3, 24), (6, 5, 5)),
                heads=2,
                expect=lambda x, attention: attended(attention, heads(x, 3)[2]),
            )
        ],
    ),
    OpCase(
        "_contrib_interleaved_matmul_encdec_qk",
        [
            Sample(
                "plain",
                *((2, 3, 8), (5, 3, 16)),
                heads=2,
                expect=lambda q, x: scores(heads(q, 1)[0], heads(x, 2)[0]),
            )
        ],
    ),
    OpCase(
        "_contrib_interleaved_matmul_encdec_valatt",
        [
            Sample(
                "plain",
                *((5, 3, 16), (6, 2, 5)),
                heads=2,
                expect=lambda x, attention: attended(attention, heads(x, 2)[1]),
            )
        ],
    ),
    OpCase(
        "im2col",
        [
            Sample("maps", (2, 2, 4, 5), **PATCHES),
            Sample(
                "line", (1, 1, 4), kernel=2, expect=lambda x: np.hstack([x[..., :3], x[..., 1:]])
            ),
        ],
        [Error("larger than the input", (1, 1, 2), kernel=3)],
    ),
    OpCase(
        "col2im",
        [Sample("maps", (2, 12, 9), output_size=(4, 5), **PATCHES)],
        [Error(r"must have \(batch, channels \* 2, 3\)", (1, 2, 4), output_size=4, kernel=2)],
    ),
    OpCase(
        "Correlation",
        [
            Sample("products", (2, 3, 4, 5), (2, 3, 4, 5), kernel_size=3, pad_size=2, stride1=2),
            Sample(
                "in place",
                *((1, 3, 2, 4), (1, 3, 2, 4)),
                max_displacement=0,
                is_multiply=False,
                expect=lambda a, b: abs(a - b).mean(1, keepdims=True),
            ),
        ],
        [
            Error("must be odd", (1, 1, 5, 5), (1, 1, 5, 5), kernel_size=2),
            Error("do not fit", (1, 1, 5, 5), (1, 1, 5, 5), max_displacement=3),
        ],
    ),
    OpCase(
        "_ravel_multi_index",
        [
            Sample(
                "open",
                indices((2, 5), 3),
                shape=(-1, 4),
                dtypes=("float32", "uint8", "int64"),
                expect=lambda x: x[0] * 4 + x[1],
            )
        ],
        [Error("calls for 3 rows", (2, 5), shape=(2, 3, 4))],
    ),
    OpCase(
        "_unravel_index",
        [
            Sample(
                "matrix",
                indices((2, 5), 24),
                shape=(2, 3, 4),
                dtypes=("float32", "uint8", "int64"),
                expect=lambda x: np.stack(np.unravel_index(x.astype(int), (2, 3, 4))),
            )
        ],
        [Error("positive size", (2,), shape=(2, 0))],
    ),
    OpCase(
        "_contrib_index_array",
        [Sample("all", (2, 3), expect=lambda x: np.stack(np.indices(x.shape), -1), **STEPS)],
    ),
    OpCase(
        "_histogram",
        [
            Sample(
                "equal bins",
                [-1, 0, 0.5, 1, 1, 2, 3, np.nan],
                bin_cnt=4,
                range=(0, 2),
                expect=lambda x: np.histogram(x, 4, (0, 2)),
            ),
            Sample("edges", (4, 5), [-1, 0, 0.25, 1.5], expect=np.histogram, **STEPS),
        ],
        [Error("range must be two", (3,), bin_cnt=2)],
    ),
    OpCase(
        "_contrib_index_copy",
        [
            Sample(
                "rows", (4, 2), [3, 0, 3], (3, 2), expect=lambda x, i, y: assigned(x, [3, 0, 3], y)
            )
        ],
        [Error("the indices call for", (4, 2), (3,), (2, 2))],
    ),
    OpCase(
        "_scatter_set_nd",
        [
            Sample(
                "elements",
                *((2, 3), (2,), [[0, 1], [2, -3]]),
                shape=(2, 3),
                expect=lambda x, y, i: assigned(x, ([0, 1], [2, 0]), y),
            )
        ],
    ),
    OpCase(
        "_backward_gather_nd",
        [Sample("sum", (2,), [[1, 1]], shape=(2,), expect=lambda x, i: np.array([0, x.sum()]))],
    ),
    OpCase(
        "fill_element_0index",
        [
            Sample(
                "rows",
                (2, 3),
                (2,),
                [2, 0],
                expect=lambda x, y, i: assigned(x, ([0, 1], [2, 0]), y),
            )
        ],
    ),
    OpCase(
        "_slice_assign",
        [
            Sample(
                "backwards",
                *((5, 2), (3, 2)),
                begin=(None,),
                end=(None,),
                step=(-2,),
                expect=lambda x, y: assigned(x, np.s_[::-2], y),
            )
        ],
        [Error("the slice has", (4,), (3,), begin=(0,), end=(2,))],
    ),
    OpCase(
        "_slice_assign_scalar",
        [
            Sample(
                "rows",
                (4, 2),
                scalar=7,
                begin=(1,),
                end=(3,),
                expect=lambda x: assigned(x, [1, 2], 7),
            )
        ],
    ),
    OpCase(
        "_contrib_RROIAlign",
        [
            Sample(
                "turned, outside and absent",
                (2, 3, 6, 7),
                [[1, 3, 2, 5, 3, 30], [0, 0, 5, 9, 2, -100], [2, 3, 3, 2, 2, 0]],
                pooled_size=(2, 3),
                spatial_scale=1,
            )
        ],
        [Error("regions, 6", (1, 1, 4, 4), (1, 5), pooled_size=(2, 2), spatial_scale=1)],
    ),
    OpCase("_contrib_round_ste", [Sample("plain", (3, 4), expect=np.round, **INVENTED)]),
    OpCase("_contrib_sign_ste", [Sample("plain", (3, 4), expect=np.sign, **INVENTED)]),
    OpCase(
        "_contrib_gradientmultiplier",
        [Sample("reversed", (3,), scalar=-0.5, expect=lambda x: x, **INVENTED)],
    ),
    OpCase(
        "_contrib_quadratic",
        [Sample("plain", (3, 4), a=2, b=3, c=4, expect=lambda x: np.polyval([2, 3, 4], x))],
    ),
    OpCase(
        "_contrib_allclose",
        [
            Sample(
                "close",
                [1, np.nan, np.inf],
                [1.05, np.nan, np.inf],
                rtol=0.1,
                expect=lambda *x: np.ones(1),
            ),
            Sample("infinitely far", [1, 2], [1, np.inf], expect=lambda *x: np.zeros(1)),
        ],
    ),
    OpCase(
        "cast_storage",
        [Sample("dense", (2, 3), stype="default", expect=lambda x: x)],
        [Error("two axes", (3,), stype="csr")],
    ),
    OpCase("_contrib_fft", [Sample("odd", (2, 5), expect=lambda x: interleaved(np.fft.fft(x)))]),
    OpCase(
        "_contrib_ifft",
        [Sample("odd", (2, 6), expect=lambda x: 3 * np.fft.ifft(x[:, ::2] + 1j * x[:, 1::2]).real)],
        [Error("does not hold pairs", (2, 5))],
    ),
    OpCase(
        "_contrib_count_sketch",
        [
            Sample(
                "plain",
                *((2, 3), [[1, 0, 1]], [[1, -1, -1]]),
                out_dim=2,
                expect=lambda x, h, s: np.stack([-x[:, 1], x[:, 0] - x[:, 2]], 1),
            )
        ],
    ),
]
