"""The functions on elements, axes and positions, against NumPy and finite differences."""

import numpy as np
import pytest

import minimx as mx
from minimx.backends import nvrtc

from support.calling import watching_choices

NAN, INF = np.nan, np.inf
EDGES = np.array([NAN, INF, -INF, 0, -0.0, 0.5, 1.5, 2.5, -2.5, 7])
HOLES = np.array([[1, NAN, 3], [NAN, -1, -2]])
WHOLE = np.array([[-7, 0, 12], [25, 35, -1]], "int32")
HUGE = np.array([2**62 + 1, -(2**62) - 3, 5])
MASK = np.array([[True, False, True], [False, False, True]])
ROWS = np.array([2, 0, -1, 2])


class Random(tuple):
    """Stands for an array of this shape, with elements between 0.1 and 0.9."""


def R(*sizes):
    return Random(sizes)


SMOOTH = """positive negative abs fabs square reciprocal sqrt cbrt exp exp2 expm1 log log1p log2
log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh degrees radians"""
STEPS = "sign floor ceil trunc fix logical_not isnan isinf isposinf isneginf isfinite signbit"
REAL = """add subtract multiply divide floor_divide mod fmod power float_power maximum minimum fmax
fmin hypot arctan2 copysign logaddexp heaviside"""
COMPARISONS = (
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"
)
INTEGRAL = (
    "add subtract multiply floor_divide mod fmod maximum gcd lcm bitwise_and bitwise_or bitwise_xor"
)
REDUCTIONS = "sum prod mean max min ptp nansum nanprod nanmax nanmin any all count_nonzero"

# A function's name, and its arguments.
CASES = [
    *[(name, R(2, 3)) for name in SMOOTH.split()],
    *[(name, x) for name in STEPS.split() for x in (EDGES, HUGE)],
    *[(n, *x) for n in REAL.split() for x in ((R(2, 1), R(3)), (R(3), 0.3), (0.7, R()))],
    *[(name, EDGES[:, None], EDGES) for name in ("fmax", "logaddexp", "heaviside", "isclose")],
    *[(n, *x) for n in COMPARISONS.split() for x in ((WHOLE, WHOLE[:1]), (0.5, WHOLE), (MASK, 1))],
    *[(n, *x) for n in INTEGRAL.split() for x in ((WHOLE, WHOLE[::-1]), (-3, WHOLE))],
    *[(name, HUGE, 3) for name in ("floor_divide", "mod", "add", "bitwise_and")],
    *[(name, MASK, MASK[::-1]) for name in ("add", "multiply", "maximum", "bitwise_xor")],
    *[(name, R(2, 3, 2), axis) for name in REDUCTIONS.split() for axis in (None, (0, -1), ())],
    *[(name, HOLES, 1) for name in ("nansum", "nanmax", "nanargmax", "nanargmin", "max", "argmin")],
    *[(name, MASK, 0) for name in ("sum", "max", "any", "all", "argmax", "sort")],
    ("sum", np.full(5, 100, "int8")),
    ("sum", R(0, 3), 0),
    ("less", np.array([2**24 + 1], "int32"), np.array([2**24], "float32")),
    ("equal", np.array([44], "uint8"), 300),
    ("arccosh", np.array([1.5, 3])),
    ("ldexp", R(2, 3), WHOLE),
    ("invert", WHOLE),
    ("invert", MASK),
    ("around", EDGES),
    ("rint", EDGES),
    ("around", np.array([1.234, 15.0, 25.0]), -1),
    ("around", WHOLE, -1),
    ("clip", R(5), 0.3, 0.6),
    ("clip", R(5), None, R(2, 1)),
    ("nan_to_num", EDGES),
    ("modf", EDGES),
    ("divmod", WHOLE, 4),
    ("where", MASK, R(3), R(2, 1)),
    ("where", R(2, 3), HUGE, 1),
    ("where", MASK, 0.5, R(3)),
    ("copy", R(2)),
    ("reshape", R(2, 3), (-1, 2)),
    ("reshape", R(2, 3), (3, 2), "F"),
    ("ravel", R(2, 0)),
    ("transpose", R(2, 3, 4), (-1, 0, 1)),
    ("swapaxes", R(2, 3, 4), 0, -1),
    ("moveaxis", R(2, 3, 4), (0, 1), (-1, 0)),
    ("rollaxis", R(2, 3, 4), 0, 2),
    ("squeeze", R(1, 3, 1), -1),
    ("expand_dims", R(3), (0, -1)),
    ("broadcast_to", R(3, 1), (2, 3, 2)),
    ("tile", R(2, 1), (2, 0, 3)),
    ("tile", R(), 3),
    ("repeat", R(2, 3), 2),
    ("repeat", R(2, 3), (2, 0, 1), 1),
    ("flip", R(2, 3)),
    ("fliplr", R(2, 3)),
    ("roll", R(2, 3), -8),
    ("roll", R(2, 3), 1, (0, 1, 1)),
    *[("rot90", R(2, 3, 2), k, (2, 1)) for k in range(-1, 3)],
    *[(f"atleast_{n}d", R(*shape)) for n in (1, 2, 3) for shape in ((), (2,), (2, 3))],
    *[(name, [R(2), R(2)]) for name in ("stack", "vstack", "hstack", "dstack", "column_stack")],
    ("concatenate", [R(2, 3), R(2, 0), MASK], -1),
    ("concatenate", [R(2, 3), R()], None),
    ("split", R(6), (1, 4, 9)),
    ("array_split", R(2, 5), 3, 1),
    ("hsplit", R(4), 2),
    ("dsplit", R(1, 2, 4), (3,)),
    ("take", R(2, 3), ROWS, 1),
    ("take", R(2, 3), WHOLE.clip(-6, 5)),
    ("take_along_axis", R(3, 4), ROWS[None], 0),
    ("select", [MASK, ~MASK[::-1]], [R(3), R(2, 1)], 4),
    *[("diag", x, k) for x in (R(2), R(2, 4)) for k in (-3, 0, 1)],
    ("diagflat", R(2, 1), -1),
    ("diagonal", R(3, 2, 4), 1, 2, 0),
    ("tril", R(2, 3, 4), -1),
    ("triu", R(3), 1),
    ("full_like", WHOLE, 3),
    ("sort", R(3, 4), 0),
    ("sort", HUGE, None),
    ("argsort", HOLES),
    ("searchsorted", np.sort(EDGES), EDGES),
    ("searchsorted", np.sort(EDGES), EDGES, "right"),
    ("isin", EDGES, EDGES[:6]),
    ("unique", WHOLE % 3, True, False, True),
    ("unique", R(4)),
    ("argwhere", MASK),
    ("compress", MASK[0], R(2, 3), 1),
    ("setxor1d", WHOLE, WHOLE + 10),
    ("intersect1d", WHOLE, WHOLE + 10),
]

# These need their operands' shapes or elements, so they take no symbols.
EAGER_CASES = [
    ("nonzero", MASK),
    ("where", WHOLE),
    ("unravel_index", abs(WHOLE), (4, 3, 3)),
    ("diag_indices_from", MASK[:, :2]),
    ("triu_indices_from", MASK, 1),
    ("broadcast_arrays", R(2, 1), R(3)),
    ("meshgrid", R(2), R(3), R(1)),
    ("ix_", ROWS, MASK[0]),
    ("choose", WHOLE % 2, [R(3), R(2, 1)]),
    ("lexsort", [WHOLE[0], WHOLE[1] % 5]),
    ("digitize", EDGES[1:], np.array([2.5, 0.5, 0])),
    ("trim_zeros", np.array([0, 0, 1, 0, 2, 0])),
]


def mapped(function, kind, item):
    if isinstance(item, kind):
        return function(item)
    return [mapped(function, kind, x) for x in item] if isinstance(item, list) else item


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


class Case:
    def __init__(self, name, *arguments):
        self.name, self.arrays, self.varied = name, [], []
        self.arguments = mapped(self._add, Random | np.ndarray, list(arguments))

    def _add(self, given):
        if isinstance(given, Random):
            self.varied.append(len(self.arrays))
            given = np.random.uniform(0.1, 0.9, given)
        self.arrays.append(np.array(given))
        return slice(len(self.arrays) - 1)

    def __call__(self, xp, arrays):
        arguments = mapped(lambda place: arrays[place.stop], slice, self.arguments)
        with np.errstate(all="ignore"):
            return as_list(getattr(xp, self.name)(*arguments))

    def check(self, results):
        for found, wanted in zip(results, self(np, self.arrays), strict=True):
            assert type(found) is mx.np.ndarray
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-9, atol=1e-12)
            else:
                np.testing.assert_array_equal(found.asnumpy(), wanted)


@pytest.mark.parametrize("case", CASES + EAGER_CASES, ids=lambda case: case[0])
def test_values_types_and_gradients(ctx, case):
    case = Case(*case)
    arrays = [mx.np.array(x) for x in case.arrays]
    for place in case.varied:
        arrays[place].attach_grad()
    with mx.autograd.record():
        results = case(mx.np, arrays)
    case.check(results)
    if not case.varied or results[0].dtype.kind != "f":
        return
    weights = [np.random.uniform(size=y.shape) for y in results]
    mx.autograd.backward(results, [mx.np.array(w) for w in weights])
    for place in case.varied:
        step, moved = np.random.uniform(-1e-6, 1e-6, arrays[place].shape), list(case.arrays)
        totals = []
        for sign in (1, -1):
            moved[place] = case.arrays[place] + sign * step
            totals.append(sum((y * w).sum() for y, w in zip(case(np, moved), weights)))
        change = (arrays[place].grad.asnumpy() * step).sum()
        assert change == pytest.approx((totals[0] - totals[1]) / 2, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("case", {case[0]: case for case in CASES}.values(), ids=lambda c: c[0])
def test_symbols_survive_json(ctx, case):
    case = Case(*case)
    given = {f"x{n}": mx.np.array(x).as_nd_ndarray() for n, x in enumerate(case.arrays)}
    outputs = case(mx.sym.np, [mx.sym.var(name).as_np_ndarray() for name in given])
    with mx.np_shape():
        loaded = mx.sym.load_json(mx.sym.Group([y.as_nd_ndarray() for y in outputs]).tojson())
        results = loaded.eval(**given)
        _, dtypes, _ = loaded.infer_type(**{name: x.dtype for name, x in given.items()})
    case.check([y.as_np_ndarray() for y in results])
    assert dtypes == [y.dtype for y in results]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("zeros", [(2, 0)]),
        ("ones", [()]),
        ("full", [(2, 3), [1, 2, 3]]),
        ("arange", [5, 0, -2]),
        ("arange", [3, 1]),
        ("linspace", [-3, 0, 5, False]),
        ("logspace", [0, 2, 3]),
        ("eye", [2, 3, 1]),
        ("identity", [2]),
        ("tri", [3, 2]),
        ("indices", [(2, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_creation(ctx, name, arguments, dtype):
    found, wanted = (getattr(xp, name)(*arguments, dtype=dtype) for xp in (mx.np, np))
    np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-12, strict=True)


def test_fractions_of_integers_are_float32(ctx):
    x = mx.np.array([1, 4], "int32")
    for found, wanted in ((x / 8, [0.125, 0.5]), (x * 2.5, [2.5, 10]), (mx.np.sqrt(x), [1, 2])):
        assert (found.dtype, found.tolist()) == (np.float32, wanted)
    assert (x.mean().dtype, x.mean().item()) == (np.float32, 2.5)
    assert (x + x.astype("float16")).dtype == np.float16


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: mx.np.sin(x, where=False), NotImplementedError, "'where'"),
        (lambda x: mx.np.sum(x, where=x), mx.MXNetError, "'where'"),
        (lambda x: mx.np.zeros(2, order="F"), NotImplementedError, "order"),
        (lambda x: mx.np.tile([1], 2), TypeError, "not list"),
        (lambda x: x & x, mx.MXNetError, "integers or booleans"),
        (lambda x: mx.np.split(x, 2), ValueError, "2 equal parts"),
        (lambda x: mx.np.take(x, [3]).item(), IndexError, "out of range"),
        (lambda x: mx.np.nanargmax(x * NAN).item(), mx.MXNetError, "only NaN"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(mx.np.ones(3))


def test_an_integer_base_does_not_truncate_the_gradient(ctx):
    exponent = mx.np.array([2.0])
    exponent.attach_grad()
    with mx.autograd.record():
        y = mx.np.array([2], "int8") ** exponent
    y.backward()
    assert exponent.grad.item() == pytest.approx(4 * np.log(2))


def test_nvrtc_compiles_the_functions_that_are_written_in_cuda():
    pytest.importorskip("cupy", reason="needs the cu12 or cu13 extra")
    with watching_choices() as seen:
        x, n = mx.np.ones(11), mx.np.ones(11, "int8")
        mx.np.rint(x)
        for name in ("arctan2", "copysign", "fmod"):
            getattr(mx.np, name)(x, x)
        for name in ("gcd", "bitwise_and", "bitwise_or", "bitwise_xor"):
            getattr(mx.np, name)(n, n)
    before = set(nvrtc.known_kernels())
    for op, call, _ in seen:
        mx.ops.core.kernels.choose(op, call._replace(device="gpu"))
    assert all(kernel.compile("sm_90") for kernel in set(nvrtc.known_kernels()) - before)


def test_a_number_that_the_dtype_cannot_hold_widens_it(ctx):
    pixel = mx.np.array([200], "uint8")
    assert [(pixel * 300).item(), (pixel * -1).item(), (pixel // 3).dtype] == [60000, -200, "uint8"]


def test_integers_are_clipped_to_fractions_and_rounded_to_any_unit(ctx):
    x = mx.np.array([0, 1, 7], "int32")
    assert mx.np.clip(x, 0.5, 2.5).tolist() == [0.5, 1, 2.5]
    assert mx.np.clip(x, 1, INF).dtype == np.int32
    assert mx.np.around(x, -19).tolist() == [0, 0, 0]


def test_nan_to_num_is_finite_in_bfloat16(ctx):
    x = mx.np.array([INF, -INF]).astype("bfloat16")
    largest = (2 - 2**-7) * 2.0**127
    assert mx.np.nan_to_num(x).astype("float32").tolist() == [largest, -largest]


def test_arguments_that_would_be_misread_are_refused():
    with pytest.raises(TypeError, match=r"sum takes each of axis, .* once"):
        mx.np.sum(mx.np.ones((2, 3)), 0, axis=1)
    with pytest.raises(ValueError, match="takes a vector"):
        mx.np.trim_zeros(mx.np.ones((2, 3)))
