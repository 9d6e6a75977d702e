"""Operators on integers give Python's exact result, wherever that fits the type."""

import math
import operator
import random
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import minimx as mx
from minimx import nd

DTYPES = ["uint8", "int8", "int32", "int64"]


def quotient(a, b):
    return math.trunc(Fraction(a) / Fraction(b)) if b else None


def power(a, b):
    return a**b if 0 <= b < 70 and b == int(b) else None


EXACT = {
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: lambda a, b: Fraction(a) * Fraction(b),
    operator.truediv: quotient,
    operator.mod: lambda a, b: Fraction(a) % Fraction(b) if b else None,
    operator.pow: power,
    nd.maximum: max,
    nd.minimum: min,
    nd.logical_and: lambda a, b: bool(a and b),
    **{
        f: f for f in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    },
}


def integers(rng, dtype, count):
    """Of every magnitude, and the type's ends."""
    info = np.iinfo(dtype)
    drawn = [rng.randint(info.min, info.max) >> rng.randrange(info.bits) for _ in range(count - 2)]
    return rng.sample([*drawn, info.min + 1, info.max], count)


def assert_exact(got, expected, dtype, what):
    info = np.iinfo(dtype)
    assert got.dtype == np.dtype(dtype)
    for value, exact in zip(got.asnumpy().ravel().tolist(), expected, strict=True):
        if exact is not None and info.min <= exact <= info.max and exact == int(exact):
            assert value == exact, what


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", EXACT, ids=lambda function: function.__name__)
def test_arithmetic_and_comparisons(function, dtype, ctx):
    rng, exact = random.Random(0), EXACT[function]
    a, b = integers(rng, dtype, 200), integers(rng, dtype, 200)
    x = nd.array(a, dtype=dtype)
    assert_exact(function(x, nd.array(b, dtype=dtype)), map(exact, a, b), dtype, "arrays")
    numbers = [3, -1, 39, 256, 300, 2**31, 2**53 + 1]
    if function in (operator.lt, operator.ge, operator.eq, operator.ne, nd.logical_and):
        numbers += [0.5, -2.5, 2**63, -1e30, math.inf, math.nan]
    elif dtype != "int64":
        numbers += [0.5, -2.5]
    for number in numbers:
        assert_exact(function(x, number), (exact(n, number) for n in a), dtype, number)
        if function is not operator.pow or number == int(number):
            assert_exact(function(number, x), (exact(number, n) for n in a), dtype, number)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions_products_and_roundings(dtype, ctx):
    rng = random.Random(1)
    rows = [integers(rng, dtype, 40)[:5] for _ in range(60)]
    x, flat = nd.array(rows, dtype=dtype), [n for row in rows for n in row]
    reductions = {"sum": sum, "max": max, "min": min, "prod": math.prod, "nansum": sum}
    reductions["mean"] = lambda row: quotient(sum(row), len(row))
    for name, exact in reductions.items():
        assert_exact(getattr(nd, name)(x, axis=1), map(exact, rows), dtype, name)
    assert_exact(x.norm(ord=1, axis=1), (sum(map(abs, row)) for row in rows), dtype, "norm")
    assert_exact(nd.cumsum(x, axis=1)[:, -1], map(sum, rows), dtype, "cumsum")
    assert_exact(nd.dot(x, nd.ones(5, dtype=dtype)), map(sum, rows), dtype, "dot")
    assert_exact(nd.clip(x, -1, 300), (min(max(n, -1), 300) for n in flat), dtype, "clip")
    for name in ("floor", "ceil", "round", "rint", "fix", "trunc"):
        assert_exact(getattr(nd, name)(x), flat, dtype, name)
    assert_exact(x.square(), (n * n for n in flat), dtype, "square")
    assert_exact(x.sort(axis=None), sorted(flat), dtype, "sort")


def test_a_graph_keeps_its_numbers_exact(ctx):
    big, x = 2**53 + 1, mx.sym.var("x")
    graph = mx.sym.load_json(mx.sym.Group([x + big, x * 0 > -0.5, x + big == big]).tojson())
    results = graph.eval(ctx, x=nd.zeros(1, dtype="int64"))
    assert [int(y) for y in results] == [big, 1, 1]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "bfloat16"])
@pytest.mark.parametrize(
    "search", [lambda x: x.argmax(1), lambda x: (1 - x).argmin(), nd.argmax_channel]
)
def test_a_position_is_exact_or_refused(search, dtype, ctx):
    assert int(search(nd.array([np.arange(5000) == 101], dtype=dtype))) == 101
    with pytest.raises(mx.MXNetError, match=f"position that {dtype} cannot hold"):
        search(nd.array([np.arange(5000) == 4099], dtype=dtype)).asnumpy()


@pytest.mark.parametrize("name", ["max", "sum", "mean", "prod", "argmax"])
def test_a_reduction_does_not_widen_all_its_input(name):
    x = nd.ones((2000, 2000), dtype="uint8")
    tracemalloc.start()
    getattr(x, name)()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_gradient_passes_through_integers(hybridized, ctx):
    def quantized(F, x):
        return F.clip(x.astype("int32").reshape((2, 1)), 0, 1).astype("float32") * 2

    block, x = mx.gluon.nn.HybridLambda(quantized), nd.array([1.5, 2.5])
    block.hybridize(hybridized)
    x.attach_grad()
    with mx.autograd.record():
        y = block(x)
    y.backward()
    assert x.grad.asnumpy().tolist() == [2, 0]
