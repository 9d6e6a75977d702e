"""Products, linalg, statistics, series and editing, against NumPy and finite differences."""

import numpy as np
import pytest

import minimx as mx

pytestmark = pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")


class Shape(tuple):
    """Stands for a random array."""


def S(*sizes):
    return Shape(sizes)


def spd(xp, a):
    return a @ xp.swapaxes(a, -1, -2) + xp.eye(a.shape[-1], dtype="float64")


def rebuilt(xp, a):
    """The signs of singular vectors are free, but cancel in this."""
    u, s, v = xp.linalg.svd(a, **({"full_matrices": False} if xp is np else {}))
    return (u * xp.expand_dims(s * s, -2)) @ v


def eigen(xp, a):
    values, vectors = xp.linalg.eig(spd(xp, a) @ spd(xp, a * a))
    if xp is np:  # whose newer versions always give complex numbers
        values, vectors = values.real, vectors.real
    return (vectors * vectors) @ xp.log(values)


def plane_cross(xp, a, b):
    """NumPy has dropped the cross product of 2-vectors, which MXNet has."""
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0] if xp is np else xp.cross(a, b)


# A function's name or a function of the module, and its arguments.
CASES = [
    ("dot", S(3, 4), S(4, 5)),
    ("dot", S(2, 3, 4), S(5, 4, 1)),
    ("dot", S(), S(2, 3)),
    ("dot", S(3, 0), S(0, 2)),
    ("matmul", S(2, 1, 3, 4), S(5, 4, 2)),
    ("matmul", S(4), S(2, 4, 3)),
    ("matmul", S(2, 3, 1), S(1)),
    ("tensordot", S(2, 3, 4), S(4, 5, 2), ([0, -1], [2, 0])),
    ("tensordot", S(2, 3), S(4), 0),
    ("inner", S(2, 3), S(4, 3)),
    ("inner", 2, S(3)),
    ("outer", S(2, 2), S(3)),
    ("vdot", S(2, 3), S(3, 2)),
    ("kron", S(2, 3), S(2, 1, 2)),
    ("cross", S(4, 3), S(3)),
    (plane_cross, S(4, 2), S(4, 2)),
    ("cross", S(3, 4), S(4, 3), 0, 1, 0),
    ("trace", S(3, 2, 4), -1, 2, 0),
    ("trace", S(3, 3), 5),
    ("einsum", "iji,jk->ki", S(3, 2, 3), S(2, 4)),
    ("einsum", "b...c,cA,Ab", S(2, 5, 3), S(3, 4), S(4, 2)),
    ("einsum", "ij,ij,j->i", S(1, 4), S(3, 4), S(1)),
    ("einsum", "bhqd,bhkd->bhqk", S(2, 2, 3, 4), S(2, 2, 5, 4)),
    (lambda xp, a: xp.linalg.cholesky(spd(xp, a)), S(2, 3, 3)),
    (lambda xp, a: xp.linalg.eigvalsh(spd(xp, a), "U"), S(3, 3)),
    (lambda xp, a: xp.linalg.eigh(spd(xp, a))[1] ** 2, S(3, 3)),
    (eigen, S(3, 3)),
    (rebuilt, S(2, 3, 5)),
    (rebuilt, S(4, 2)),
    ("linalg.inv", S(2, 3, 3)),
    ("linalg.det", S(3, 3)),
    ("linalg.slogdet", S(2, 3, 3)),
    ("linalg.qr", S(2, 4)),
    ("linalg.solve", S(2, 3, 3), S(1, 3, 2)),
    ("linalg.solve", S(3, 3), S(3)),
    ("linalg.tensorinv", S(6, 2, 3), 1),
    ("linalg.tensorsolve", S(2, 6, 3), S(6), (0, 2)),
    ("linalg.pinv", S(2, 4, 3)),
    ("linalg.pinv", S(2, 4)),
    (lambda xp, a, b: xp.linalg.lstsq(a, b)[:2], S(5, 2), S(5, 3)),
    ("linalg.matrix_power", S(3, 3), -5),
    (lambda xp, *chain: xp.linalg.multi_dot(chain), S(3), S(3, 4), S(4, 2)),
    ("linalg.cond", S(3, 4)),
    ("linalg.cond", S(3, 3), 1),
    ("linalg.norm", S(2, 3, 4)),
    *(("linalg.norm", S(2, 3), order, 1) for order in (None, 0, 1, 3, -1.5, np.inf, -np.inf)),
    *(("linalg.norm", S(3, 2, 4), it, (2, 0), True) for it in ("fro", "nuc", 1, -1, 2, -2, np.inf)),
    ("var", S(2, 3, 4), (0, 2), None, None, 1),
    ("std", S(2, 3)),
    ("average", S(2, 3), 1, S(3), True),
    ("average", S(2, 3), None, None, True),
    ("quantile", S(3, 4, 2), [0, 0.3, 1], (0, 2)),
    ("percentile", S(7), 35),
    ("median", S(3, 4), 1),
    ("cov", S(5, 2), S(5), False),
    ("corrcoef", S(3, 5)),
    ("cumsum", S(2, 3)),
    ("diff", S(3, 5), 2),
    ("ediff1d", S(2, 3), S(2), 7),
    ("polyval", S(4), S(2, 3)),
    (lambda xp, x, y: xp.interp(x, [-1, 0, 0.5, 1], y, right=3), S(12), S(4)),
    *(("pad", S(1, 3), ((2, 0), (7, 4)), it) for it in ("edge", "reflect", "symmetric", "wrap")),
    ("pad", S(2, 3), 1, "maximum"),
    (lambda xp, a: xp.pad(a, (1, 2), constant_values=4), S(2, 3)),
    ("insert", S(3, 2), 1, S(3), 1),
    ("insert", S(3, 2), [3, -1, 3, 0], S(4, 1), 0),
    ("insert", S(3, 2), slice(None, None, -2), 5),
    ("delete", S(3, 4), [-1, 1], 1),
    ("delete", S(3, 4), slice(1, None, 3)),
    ("append", S(2, 3), S(4)),
    ("resize", S(2, 3), (4, 4)),
]


def apply(xp, function, arguments, arrays):
    arrays = iter(arrays)
    given = [next(arrays) if isinstance(it, Shape) else it for it in arguments]
    if callable(function):
        results = function(xp, *given)
    else:
        module, _, name = function.rpartition(".")
        results = getattr(getattr(xp, module) if module else xp, name)(*given)
    return list(results) if isinstance(results, list | tuple) else [results]


@pytest.mark.parametrize("case", CASES, ids=lambda case: getattr(case[0], "__name__", case[0]))
def test_values_and_gradients_are_numpys(case, ctx):
    function, *arguments = case
    random = np.random.default_rng(0)
    data = [random.normal(size=it) for it in arguments if isinstance(it, Shape)]
    expected = apply(np, function, arguments, data)
    weights = [random.normal(size=np.shape(it)) for it in expected]
    with ctx:
        arrays = [mx.np.array(it) for it in data]
        for array in arrays:
            array.attach_grad()
        with mx.autograd.record():
            results = apply(mx.np, function, arguments, arrays)
        mx.autograd.backward(results, [mx.np.array(it) for it in weights])
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.asnumpy(), wanted, 1e-8, 1e-10, strict=True)

    direction = [random.normal(size=it.shape) for it in data]

    def moved(step):
        outputs = apply(np, function, arguments, [x + step * d for x, d in zip(data, direction)])
        return sum(np.sum(y * w) for y, w in zip(outputs, weights))

    slope = sum(np.sum(x.grad.asnumpy() * d) for x, d in zip(arrays, direction))
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5, abs=1e-6)


# Symbols cannot hold lists as data.
SYMBOLIC = [it for it in CASES if isinstance(it[0], str) and list not in map(type, it)]


@pytest.mark.parametrize("case", SYMBOLIC, ids=lambda case: case[0])
def test_symbols_are_saved_with_their_shapes_and_types(case):
    function, *arguments = case
    shapes = {f"x{n}": tuple(it) for n, it in enumerate(arguments) if isinstance(it, Shape)}
    data = [np.random.default_rng(0).normal(size=shape) for shape in shapes.values()]
    expected = apply(np, function, arguments, data)
    variables = [mx.sym.var(name).as_np_ndarray() for name in shapes]
    heads = [it.as_nd_ndarray() for it in apply(mx.sym.np, function, arguments, variables)]
    with mx.np_shape():
        loaded = mx.sym.load_json(mx.sym.Group(heads).tojson())
        assert loaded.infer_shape(**shapes)[1] == [np.shape(it) for it in expected]
    assert set(loaded.infer_type(**dict.fromkeys(shapes, "float64"))[1]) == {np.float64}


def test_integers_stay_exact(ctx):
    big = mx.np.array([2**53 + 1, 1], "int64", ctx)
    assert mx.np.dot(big, mx.np.ones(2, "int64", ctx=ctx)).item() == 2**53 + 2
    assert mx.np.cumsum(big > 0).tolist() == [1, 2]
    assert mx.np.dot(big > 0, big > 1).item() is True
    assert mx.np.var(mx.np.array([0, 255], "uint8", ctx)).item() == 127.5**2


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_with_ties_and_nan(method, ctx):
    data, q = np.array([[4, 1, 3, 2, 9], [2, np.nan, 7, 1, 5]]), [0, 0.125, 0.375, 0.5, 1]
    for name in ("quantile", "nanquantile"):
        found = getattr(mx.np, name)(mx.np.array(data, ctx=ctx), q, 1, interpolation=method)
        np.testing.assert_allclose(found.asnumpy(), getattr(np, name)(data, q, 1, method=method))


def test_counts(ctx):
    x = mx.np.array([3, 0, 3, 1], "int32", ctx)
    assert mx.np.bincount(x, minlength=5).tolist() == [1, 1, 0, 2, 0]
    assert mx.np.bincount(x, x / 2).tolist() == [0, 0.5, 0, 3]
    assert [it.tolist() for it in mx.np.histogram(x, 2)] == [[2, 2], [0, 1.5, 3]]
    assert mx.np.histogram(x, [0, 2, 6], density=True)[0].tolist() == [0.25, 0.125]
    assert mx.np.delete(x, x).tolist() == [3]
    assert mx.np.linalg.matrix_rank(mx.np.outer(x, x)).item() == 1


@pytest.mark.parametrize("name", ["hanning", "hamming", "blackman"])
def test_windows(name, ctx):
    for length in (0, 1, 6):
        found = getattr(mx.np, name)(length, ctx=ctx).asnumpy()
        np.testing.assert_allclose(found, getattr(np, name)(length), atol=1e-7)


def test_gradients_at_degenerate_points(ctx):
    for function, x, expected in [
        (mx.np.linalg.norm, np.zeros(3), np.zeros(3)),
        (mx.np.linalg.pinv, np.eye(2), -np.ones((2, 2))),
        (lambda a: mx.np.linalg.norm(a, "nuc"), np.eye(2), np.eye(2)),
    ]:
        x = mx.np.array(x, ctx=ctx)
        x.attach_grad()
        with mx.autograd.record():
            y = function(x)
        y.backward()
        np.testing.assert_allclose(x.grad.asnumpy(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("dot", (S(2, 1), S(3, 2)), "do not match"),
        ("matmul", (S(2, 2, 3), S(4, 3, 2)), "2 stands against 4"),
        ("einsum", ("ij->k", S(2, 2)), "no operand has"),
        ("einsum", ("i", S(2, 2)), "does not name 2 axes"),
        ("linalg.solve", (S(2, 2), S(2)), "singular"),
        ("linalg.norm", (S(2, 2), 3), "no norm of order 3"),
        (lambda xp: xp.linalg.eigvals(xp.array([[0, 1], [-1, 0]])), (), "complex"),
        ("quantile", (S(3), 1.5), "from 0 to 1"),
        ("insert", (S(3), 4, 0), "out of range"),
        ("delete", (S(3), 3), "out of range"),
        ("delete", (S(2), [True, False]), "not a mask"),
        ("pad", (S(3), -1), "not negative"),
    ],
)
def test_bad_input_is_named(function, arguments, message, ctx):
    with ctx, pytest.raises(mx.MXNetError, match=message):
        arrays = [mx.np.ones(tuple(it)) for it in arguments if isinstance(it, Shape)]
        apply(mx.np, function, arguments, arrays)[0].asnumpy()
