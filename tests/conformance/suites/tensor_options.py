"""The tensor operators and the samplers that the suite `tensor` leaves out."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from harness.case import Suite
from harness.operators import MAIN_MODES, check, check_formula
from harness.trial import Trial

suite = Suite("tensor_options", floor=0.5)


@suite.case(op=["gamma", "gammaln"])
def gamma_of_negatives(t: Trial, op: str) -> None:
    check(t, op, [t.uniform((6,), 0.2, 0.8) - t.whole((6,), 1, 3)])


@suite.case(mode=MAIN_MODES)
def hard_sigmoid(t: Trial, mode: str) -> None:
    check(t, "hard_sigmoid", [t.off_grid((4, 5))], {"alpha": 0.5, "beta": t.pick([0, 1])}, mode)


@suite.case(op=["reshape_like", "broadcast_like", "broadcast_axes", "crop"], mode=MAIN_MODES)
def some_axes(t: Trial, op: str, mode: str) -> None:
    a, b, c = t.shape(3)
    shapes, attrs = {
        "reshape_like": ([(c, a * b), (a, b, 7)], {"lhs_begin": 1, "rhs_end": -1}),
        "broadcast_like": ([(a, 1), (b, 2, c)], {"lhs_axes": (1,), "rhs_axes": (-1,)}),
        "broadcast_axes": ([(1, a)], {"axis": 0, "size": b}),
        "crop": ([(a, b)], {"begin": (1, 0), "end": (a, b - 1)}),
    }[op]
    check(t, op, [t.normal(shape) for shape in shapes], attrs, mode, wrt=[0])


@suite.case(repeat=2, mode=MAIN_MODES)
def diagonals_of_a_batch(t: Trial, mode: str) -> None:
    attrs = {"k": t.integer(-1, 1), **dict(zip(("axis1", "axis2"), t.permutation(3)))}
    check(t, "diag", [t.normal(t.shape(3, 3, 4))], attrs, mode)


@suite.case(cuts=["sections", "one", "two"], mode=MAIN_MODES)
def split_v2(t: Trial, cuts: str, mode: str) -> None:
    given = {"sections": t.integer(2, 3), "one": (t.integer(1, 5),), "two": (1, t.integer(2, 5))}
    axis, data = t.integer(0, 1), t.normal((6, 6))
    check_formula(t, lambda F, x: F.split_v2(x, given[cuts], axis), [data], mode)
    t.expect_each("method", t.nd(data).split_v2(given[cuts], axis=axis))


@suite.case(mode=MAIN_MODES)
def rnn_param_concat(t: Trial, mode: str) -> None:
    parts = [t.normal(t.shape(1)) for _ in range(3)]
    check(t, "_internal._rnn_param_concat", parts, {"dim": 0}, mode)


@suite.case()
def batch_take(t: Trial) -> None:
    check(t, "batch_take", [t.normal((4, 3)), t.whole((4,), -1, 3, "int32")], wrt=())


@suite.case(mode=MAIN_MODES)
def pick_wrapped(t: Trial, mode: str) -> None:
    inputs = [t.normal((5, 3)), t.whole((5,), -4, 6)]
    check(t, "pick", inputs, {"mode": "wrap"}, mode, wrt=[0])


@suite.case(op=["take", "gather_nd"])
def index_out_of_range(t: Trial, op: str) -> None:
    size, attrs = t.integer(2, 5), {"mode": "raise"} if op == "take" else {}
    data = t.nd(t.normal((size, 2)))

    def read(index: int) -> np.ndarray:
        return getattr(t.mx.nd, op)(data, t.nd(np.float32([[index]])), **attrs).asnumpy()

    t.expect("last", read(size - 1))
    t.expect_error(lambda: read(size))


@suite.case(dtype=["float32", "int32"], mode=MAIN_MODES)
def embedding(t: Trial, dtype: str, mode: str) -> None:
    rows, width = t.shape(2)
    inputs = [t.whole(t.shape(2), 0, rows - 1, dtype), t.normal((rows, width))]
    check(t, "Embedding", inputs, {"input_dim": rows, "output_dim": width}, mode, wrt=[1])


@suite.case(
    op=["SequenceMask", "SequenceLast", "SequenceReverse"],
    axis=[0, 1],
    padded=[False, True],
    mode=MAIN_MODES,
    omit={"op": "SequenceReverse", "axis": 1},
)
def sequences(t: Trial, op: str, axis: int, padded: bool, mode: str) -> None:
    shape = t.shape(3)
    attrs = {"axis": axis, "use_sequence_length": padded}
    if op == "SequenceMask":
        attrs["value"] = t.integer(-3, 3)
    lengths = [t.whole((shape[1 - axis],), 1, shape[axis])] if padded else []
    # Without lengths, the backward pass of MXNet's SequenceLast writes outside its arrays.
    wrt = [0] if padded or op != "SequenceLast" else []
    check(t, op, [t.normal(shape), *lengths], attrs, mode, wrt=wrt)


@suite.case(ascend=[False, True])
def ties_keep_their_order(t: Trial, ascend: bool) -> None:
    check(t, "argsort", [t.whole((3, 12), 0, 3)], {"is_ascend": ascend}, wrt=())


@suite.case(result=["value", "indices", "mask"])
def topk_of_all(t: Trial, result: str) -> None:
    attrs = {"axis": None, "k": t.integer(1, 4), "ret_typ": result}
    check(t, "topk", [t.distinct(t.shape(2))], attrs, wrt=())


@suite.case(keepdims=[False, True], mode=MAIN_MODES)
def moments(t: Trial, keepdims: bool, mode: str) -> None:
    attrs = {"axes": tuple(sorted(t.permutation(3)[:2])), "keepdims": keepdims}
    check(t, "moments", [t.normal(t.shape(3))], attrs, mode)


@suite.case(scale=[1e-25, 1e25])
def norm_of_extremes(t: Trial, scale: float) -> None:
    data = t.nd((t.off_grid((7,)) * scale).astype("float32"))
    t.expect("norm", data.norm() / scale)


@suite.case(tf32=True, ta=[False, True], tb=[False, True])
def dot_of_transposed_tensors(t: Trial, ta: bool, tb: bool) -> None:
    k, left, right = t.integer(2, 4), t.shape(2, 2, 3), t.shape(2, 2, 3)
    shapes = [(k, *left) if ta else (*left, k), (*right, k) if tb else (k, *right)]
    check(t, "dot", [t.normal(s) for s in shapes], {"transpose_a": ta, "transpose_b": tb})


@suite.case(tf32=True, op=["linalg.gemm", "linalg_gemm2"], axis=[-2, 0], mode=MAIN_MODES)
def gemm(t: Trial, op: str, axis: int, mode: str) -> None:
    (batch, m, k, n), ta, tb = t.shape(4), t.flag(), t.flag()
    attrs = {"transpose_a": ta, "transpose_b": tb, "alpha": t.real(0.5, 2), "axis": axis}
    matrices = [(k, m) if ta else (m, k), (n, k) if tb else (k, n)]
    if op == "linalg.gemm":
        matrices.append((m, n))
        attrs["beta"] = t.real(0.5, 2)
    shapes = [(batch, r, c) if axis == -2 else (r, batch, c) for r, c in matrices]
    check(t, op, [t.normal(shape) for shape in shapes], attrs, mode)


@suite.case(axis=[None, 0, -1], mode=MAIN_MODES)
def arange_like(t: Trial, axis: int | None, mode: str) -> None:
    attrs = {"start": t.real(-2, 2), "step": t.real(0.5, 2), "axis": axis}
    check(t, "contrib.arange_like", [t.normal(t.shape(2))], attrs, mode, wrt=())


@suite.case(source=["float32", "int32"])
def amp_cast(t: Trial, source: str) -> None:
    """MXNet's CPU build takes no other floats."""
    check(t, "amp_cast", [t.values(t.shape(2), source)], {"dtype": "float32"}, wrt=())


@suite.case()
def identity_like(t: Trial) -> None:
    inputs = [t.normal((2, 3)), t.normal((2, 3))]
    check(t, "_internal._identity_with_attr_like_rhs", inputs, wrt=[0])


@suite.case()
def names_in_files(t: Trial) -> None:
    sym = t.mx.sym
    x = sym.Variable("x")
    with t.mx.name.NameManager():
        symbols = [
            *(sym.flip(x, 0), sym.swapaxes(x), sym.concat(x, x), sym.cumsum(x), sym.moments(x)),
            *(sym.split(x, 1), sym.topk(x, ret_typ="both"), sym.linalg.gemm2(x)),
            *(sym.amp_multicast(x, x, num_outputs=2), sym.SequenceLast(x, None, True)),
            *(sym.random.uniform(), sym.random.normal(x, x), sym.sample_normal()),
            *(sym.random.multinomial(x), sym.random.shuffle(x), sym.random.normal_like(x)),
        ]
    for index, symbol in enumerate(symbols):
        op = json.loads(symbol.tojson(remove_amp_cast=False))["nodes"][-1]["op"]
        t.expect(f"symbol{index}", [op, symbol.list_arguments(), symbol.list_outputs()])


def draw_distribution(t: Trial, kind: str) -> tuple[tuple[float, ...], float, float]:
    """The parameters, the mean and the variance."""
    a, b, p = t.integer(2, 4), t.real(0.5, 1.5), t.real(0.3, 0.7)
    return {
        "uniform": ((b, a), (a + b) / 2, (a - b) ** 2 / 12),
        "normal": ((a, b), a, b * b),
        "exponential": ((b,), b, b * b),
        "gamma": ((a, b), a * b, a * b * b),
        "poisson": ((a,), a, a),
        "negative_binomial": ((a, p), a * (1 - p) / p, a * (1 - p) / p**2),
        "generalized_negative_binomial": ((a, p), a, a + p * a * a),
    }[kind]


def expect_moments(t: Trial, samples: Any, mean: float, variance: float) -> None:
    values, deviation = samples.asnumpy().astype("float64"), math.sqrt(variance)
    t.expect("form", [samples.shape, np.dtype(samples.dtype)])
    t.expect("mean", abs(values.mean() - mean) < 0.05 * deviation)
    t.expect("deviation", abs(values.std() / deviation - 1) < 0.06)


@suite.case(
    kind=[
        "uniform",
        "normal",
        "exponential",
        "gamma",
        "poisson",
        "negative_binomial",
        "generalized_negative_binomial",
    ],
    form=["numbers", "out", "arrays", "symbol"],
)
def distribution(t: Trial, kind: str, form: str) -> None:
    parameters, mean, variance = draw_distribution(t, kind)
    sampler, shape = getattr(t.mx.random, kind), (200, 100)
    t.mx.random.seed(t.integer(0, 99))
    if form == "numbers":
        samples = sampler(*parameters, shape, "float64", t.ctx)
    elif form == "out":
        samples = t.mx.nd.zeros(shape, t.ctx)
        sampler(*parameters, out=samples)
    elif form == "arrays":
        samples = sampler(*(t.mx.nd.full((2, 1), x, t.ctx) for x in parameters), shape)
    else:
        (samples,) = getattr(t.mx.sym.random, kind)(*parameters, shape).eval(t.ctx)
    expect_moments(t, samples, mean, variance)


@suite.case(kind=["uniform", "normal"])
def sample_like(t: Trial, kind: str) -> None:
    parameters, mean, variance = draw_distribution(t, kind)
    like = t.mx.nd.zeros((200, 100), t.ctx, "float64")
    expect_moments(t, getattr(t.mx.nd.random, f"{kind}_like")(like, *parameters), mean, variance)


@suite.case()
def randn(t: Trial) -> None:
    (loc, scale), mean, variance = draw_distribution(t, "normal")
    expect_moments(
        t, t.mx.nd.random.randn(200, 100, loc=loc, scale=scale, ctx=t.ctx), mean, variance
    )


@suite.case(dtype=["int32", "int64"])
def randint(t: Trial, dtype: str) -> None:
    low = t.integer(-9, 9) * (2**40 if dtype == "int64" else 1)
    samples = t.mx.nd.random.randint(low, low + 4, (500,), dtype, t.ctx)
    t.expect("values", np.unique(samples.asnumpy()))


@suite.case()
def negative_scale(t: Trial) -> None:
    t.expect("good", t.mx.nd.random.normal(0, 1, 3, ctx=t.ctx).shape)
    t.expect_error(lambda: t.mx.nd.random.normal(0, -1, 3, ctx=t.ctx).asnumpy())


@suite.case(repeat=2)
def multinomial(t: Trial) -> None:
    chances = t.probabilities((2, t.integer(2, 9)))
    data = t.nd(chances, grad=True)
    with t.mx.autograd.record():
        samples, logarithms = t.mx.nd.random.multinomial(data, 20000, get_prob=True)
    logarithms.backward()
    drawn = samples.asnumpy()
    counts = np.array([np.bincount(row, minlength=chances.shape[1]) for row in drawn])
    expected = np.log(np.take_along_axis(chances, drawn, 1))
    t.expect("form", [drawn.shape, drawn.dtype])
    t.expect("frequencies", np.abs(counts / 20000 - chances).max() < 0.025)
    t.expect("logarithms", np.allclose(logarithms.asnumpy(), expected, atol=1e-4))
    t.expect("gradient", np.allclose(data.grad.asnumpy(), counts / chances, rtol=1e-2))


@suite.case()
def shuffle(t: Trial) -> None:
    rows = t.distinct((40, 2))
    shuffled = t.mx.nd.random.shuffle(t.nd(rows)).asnumpy()
    t.expect("moved", (shuffled != rows).any())
    t.expect("rows", shuffled[shuffled[:, 0].argsort()])
