"""Ways to run a Sample of the operator table, forward and backward."""

import contextlib
from unittest import mock

import numpy as np

import minimx as mx
from minimx.base.dtypes import as_dtype, is_float

from cases import CASES

SAMPLES = [(case.name, sample) for case in CASES for sample in case.samples]
TYPED_SAMPLES = [(name, sample, dtype) for name, sample in SAMPLES for dtype in sample.dtypes]
TOLERANCES = {"float16": 1e-2, "bfloat16": 6e-2, "float32": 1e-4, "float64": 1e-9}


def label(value):
    return getattr(value, "title", None) if not isinstance(value, str) else value


def inputs_of(name, sample, dtype):
    """The sample's inputs, each in the dtype that the operator wants beside `dtype`."""
    op, arrays = sample.operator(name), sample.arrays(name)
    names = op.input_names() or [""] * len(arrays)
    dtypes = [
        "float32"
        if n in op.any_dtype and dtype != "float64"
        else op.input_dtype(n, as_dtype(dtype))
        for n in names
    ]
    return [array.astype(as_dtype(wanted)) for array, wanted in zip(arrays, dtypes)]


def listed(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def seeds_for(outputs):
    rng = np.random.default_rng(1)
    return [mx.nd.array(rng.uniform(-1, 1, y.shape), y.context, y.dtype) for y in outputs]


def forward(name, sample, arrays):
    mx.random.seed(1)
    with mx.autograd.train_mode() if sample.train else mx.autograd.predict_mode():
        return listed(getattr(mx.nd._internal, name)(*arrays, **sample.attrs))


def eager(name, sample, values):
    """The outputs, the gradients of the float inputs, and the inputs afterwards."""
    arrays = [mx.nd.array(x, dtype=x.dtype) for x in values]
    floats = [array for array in arrays if is_float(array.spec.dtype)]
    op = sample.operator(name)
    for array, input_name in zip(arrays, op.input_names() or [""] * len(arrays)):
        array.attach_grad("null" if input_name in op.states else "write")
    with mx.autograd.record():
        outputs = forward(name, sample, arrays)
    if floats:
        mx.autograd.backward(outputs, seeds_for(outputs))
    return [a.asnumpy() for a in (*outputs, *(array.grad for array in floats), *arrays)]


def compiled(name, sample, values, runs=3):
    """What `eager` gives, from the last of several runs of an executor: on a GPU, a replay."""
    named = {f"x{at}": mx.nd.array(x, dtype=x.dtype) for at, x in enumerate(values)}
    symbol = getattr(mx.sym._internal, name)(*map(mx.sym.var, named), **sample.attrs)
    symbol = mx.sym.load_json(symbol.tojson(remove_amp_cast=False))
    grads = {
        n: mx.nd.zeros(a.shape, dtype=a.dtype) for n, a in named.items() if is_float(a.spec.dtype)
    }
    executor = symbol.bind(mx.current_context(), named, grads, "write", named)
    for _ in range(runs):
        for array, value in zip(named.values(), values):
            array[...] = value
        mx.random.seed(1)
        outputs = executor.forward(is_train=sample.train)
        executor.backward(seeds_for(outputs))
    return [a.asnumpy() for a in (*outputs, *grads.values(), *named.values())]


def assert_close(got, want, dtype):
    assert len(got) == len(want)
    for at, (a, b) in enumerate(zip(got, want)):
        assert a.shape == np.shape(b), f"result {at}"
        a, b = a.astype(float), np.asarray(b).astype(float)
        tolerance = max(TOLERANCES.get(dtype, 0), TOLERANCES.get(got[at].dtype.name, 0))
        scale = np.abs(b[np.isfinite(b)]).max(initial=0.1)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, err_msg=f"result {at}")


@contextlib.contextmanager
def watching_choices():
    """Collects (operator, call, the kernel's name) for all that is planned inside."""
    seen, ask = [], mx.ops.core.kernels._ask

    def asking(op, call):
        choice = ask(op, call)
        if op.is_pure:
            seen.append((op, call, choice.kernel))
        return choice

    mx.base.cache.clear_caches()
    with mock.patch.object(mx.ops.core.kernels, "_ask", asking):
        yield seen
