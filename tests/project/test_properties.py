"""Properties, on inputs that Hypothesis draws.

They are seeded and quick. With MINIMX_FUZZ=N each tries N new examples.
"""

import contextlib
import io
import itertools
import json
import os
import signal
import warnings

import numpy as np
from hypothesis import HealthCheck, given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import minimx as mx
from minimx.execution.memory import plan_memory
from minimx.execution.program import Program

from support.calling import SAMPLES
from support.random_graphs import RandomNetwork

FUZZ = int(os.environ.get("MINIMX_FUZZ", 0))


def examples(count):
    quirks = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=FUZZ or count, derandomize=not FUZZ, **quirks)


# Each keeps the shape (3, 4, 5).
STEPS = [
    lambda F, a, b: a + b,
    lambda F, a, b: a * F.tanh(b),
    lambda F, a, b: F.relu(a - 0.3) - b / 2,
    lambda F, a, b: F.broadcast_sub(a, F.mean(b, axis=(0, 1), keepdims=True)),
    lambda F, a, b: F.broadcast_mul(F.softmax(a, axis=1), F.sum(b, axis=2, keepdims=True)),
    lambda F, a, b: F.concat(a, b, dim=1).slice_axis(axis=1, begin=2, end=6),
    lambda F, a, b: F.transpose(a).reshape((3, 4, 5)),
    lambda F, a, b: F.batch_dot(F.batch_dot(F.sin(a), b, transpose_b=True), F.cos(a)) / 8,
    lambda F, a, b: F.where(a > 0.1, F.BlockGrad(a), F.clip(b, -1, 1)),
    lambda F, a, b: F.identity(a),
]
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=14
)


def build(F, program, x, y):
    values = [x, y]
    for step, first, second in program:
        values.append(step(F, values[-1 - first % len(values)], values[-1 - second % len(values)]))
    return [values[-1] + x * y, values[len(values) // 2] * 1]


@examples(40)
@given(programs)
def test_random_graphs_agree_eager_and_compiled(ctx, program):
    rng = np.random.default_rng(0)
    inputs = [mx.nd.array(rng.normal(size=(3, 4, 5)), dtype="float64") for _ in "xy"]
    block, found = mx.gluon.nn.HybridLambda(lambda F, x, y: build(F, program, x, y)), []
    for hybridized in (False, True, True, True):
        block.hybridize(hybridized, clear=False)
        for array in inputs:
            array.attach_grad()
        with mx.autograd.record():
            outputs = block(*inputs)
        mx.autograd.backward(outputs)
        found.append([array.asnumpy() for array in (*outputs, *(x.grad for x in inputs))])
    np.testing.assert_allclose(found[1:], [found[0]] * 3, rtol=1e-9, atol=1e-9)


def assert_no_live_values_overlap(program):
    """Replays the plan on byte ranges: each read must find what its value's step wrote."""
    blocks, holders = plan_memory(program).blocks, {}

    def write(key):
        start, end = blocks[key]
        for other in [o for o in holders if blocks[o][0] < end and start < blocks[o][1]]:
            del holders[other]
        holders[key] = None

    for first in (0, program.constant_steps):  # a second run skips the prelude
        for step in (step for step in program.steps[first:] if step.plan):
            owners = [program.owners[value] for value in step.operands]
            assert all(owner in holders for owner in owners if owner in blocks)
            written = [key for key in (*step.node.outputs, step.node) if key in blocks]
            for key in written:
                write(key)
            assert all(key in holders for key in written)
            for at, owner in enumerate(owners):
                if owner in blocks and owner not in holders:
                    (heir,) = (key for key in written if blocks[key] == blocks[owner])
                    assert (heir.index, at) in step.plan.in_place


@examples(25)
@given(st.one_of(programs, st.integers(0, 2**32)), st.booleans())
def test_the_memory_plan_never_overlaps_two_live_values(recipe, overlaps):
    if isinstance(recipe, int):
        network = RandomNetwork(recipe, depth=6)
        symbol, shapes = network.symbol, {"data": network.shape}
    else:
        symbol = mx.sym.Group(build(mx.sym, recipe, mx.sym.var("x"), mx.sym.var("y")))
        shapes = dict.fromkeys("xy", (3, 4, 5))
    for request in ("write", "null"):
        for frame in symbol.simple_bind(mx.cpu(), request, **shapes)._frames().values():
            old = frame.program
            assert_no_live_values_overlap(Program(old.graph, old.target, old.constants, overlaps))


DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]
some_array = arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(max_dims=4, max_side=3))
some_name = st.text(min_size=1, max_size=8)


@examples(40)
@given(st.dictionaries(some_name, some_array, min_size=1, max_size=4))
def test_arrays_round_trip(tmp_path, named):
    mx.nd.save(tmp_path / "a", {name: mx.nd.array(a, dtype=a.dtype) for name, a in named.items()})
    loaded = {name: array.asnumpy() for name, array in mx.nd.load(tmp_path / "a").items()}
    assert [(n, a.dtype, a.shape, a.tobytes()) for n, a in loaded.items()] == [
        (n, a.dtype, a.shape, a.tobytes()) for n, a in named.items()
    ]


@examples(30)
@given(programs, some_name, st.text(max_size=8))
def test_symbols_round_trip(program, name, note):
    x = mx.sym.var(f"x{name}", attr={"__note__": note})
    symbol = mx.sym.Group(build(mx.sym, program, x, mx.sym.var("y")))
    loaded = mx.sym.load_json(symbol.tojson())
    assert loaded.tojson() == symbol.tojson()
    assert (loaded.list_arguments(), loaded.attr_dict()) == (
        symbol.list_arguments(),
        symbol.attr_dict(),
    )


MAGIC = (0xCED7230A).to_bytes(4, "little")  # a record that holds it is written in parts
some_record = st.lists(st.one_of(st.binary(max_size=9), st.just(MAGIC)), max_size=5).map(b"".join)


def write_records(folder, records):
    file = mx.recordio.MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w")
    for key, record in enumerate(records):
        file.write_idx(key, record)
    file.close()


@examples(40)
@given(
    st.lists(some_record, min_size=1, max_size=5),
    st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=3),
)
def test_records_round_trip(tmp_path, records, label):
    write_records(tmp_path, records)
    file = mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r")
    assert list(iter(file.read, None)) == records
    assert [file.read_idx(key) for key in reversed(file.keys)] == records[::-1]
    header, content = mx.recordio.unpack(mx.recordio.pack((0, label, 7, 9), records[0]))
    assert (header.label.tolist(), header.id, header.id2, content) == (label, 7, 9, records[0])


def stepped_updater(name):
    update = mx.optimizer.get_updater(mx.optimizer.create(name))
    update([0, 1], [mx.nd.ones(2), mx.nd.ones((2, 3))], [mx.nd.ones(2), mx.nd.ones((2, 3))])
    return update


@examples(15)
@given(st.sampled_from(sorted(mx.optimizer.Optimizer.opt_registry.keys() - {"halving", "plain"})))
def test_optimizer_states_round_trip(name):
    first, second, found = stepped_updater(name), mx.optimizer.get_updater(mx.optimizer.SGD()), []
    second.set_states(first.get_states(dump_optimizer=True))
    for update in (first, second):
        mx.random.seed(0)
        update(0, mx.nd.ones(2), weight := mx.nd.ones(2))
        found.append(weight.asnumpy())
    np.testing.assert_equal(*found)


EDGES = [b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0" * 8, b"\0\0\0\x80", MAGIC, b"\1\0\0\0\0\1\0\0"]
edits = st.lists(
    st.tuples(
        st.integers(0, 2000),
        st.integers(0, 8),
        st.one_of(st.binary(max_size=8), st.sampled_from(EDGES)),
        st.booleans(),
    ),
    min_size=1,
    max_size=4,
)


def mutated(content, changes):
    for place, length, filling, keeps_length in changes:
        start = place % (len(content) + 1)
        content = (
            content[:start]
            + filling
            + content[start + (len(filling) if keeps_length else length) :]
        )
    return content


@contextlib.contextmanager
def a_result_or_a_clear_error():
    def give_up(*_):
        raise TimeoutError("neither came")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 10)
    try:
        with warnings.catch_warnings(), contextlib.suppress(mx.MXNetError):
            warnings.simplefilter("ignore")
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@examples(300)
@given(edits)
def test_mutated_params(tmp_path, changes):
    if not (path := tmp_path / "whole").exists():
        mx.nd.save(path, {"arg:a": mx.nd.ones((2, 3)), "aux:b": mx.nd.ones(2, dtype="int8")})
    (tmp_path / "mutated").write_bytes(mutated(path.read_bytes(), changes))
    with a_result_or_a_clear_error():
        assert len(mx.nd.load(tmp_path / "mutated")) >= 0


@examples(200)
@given(edits, st.booleans())
def test_mutated_records(tmp_path, changes, in_index):
    write_records(
        tmp_path, [mx.recordio.pack((0, label, 1, 0), MAGIC * 2 + b"abc") for label in (1, [1, 2])]
    )
    path = tmp_path / ("a.idx" if in_index else "a.rec")
    path.write_bytes(mutated(path.read_bytes(), changes))
    with a_result_or_a_clear_error():
        file = mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r")
        for record in itertools.chain(map(file.read_idx, file.keys), iter(file.read, None)):
            assert isinstance(mx.recordio.unpack(record)[1], bytes)


@examples(100)
@given(edits)
def test_mutated_optimizer_states(changes):
    content = mutated(stepped_updater("adam").get_states(dump_optimizer=True), changes)
    with a_result_or_a_clear_error(), contextlib.redirect_stderr(io.StringIO()):
        mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(content)


numbers = st.one_of(st.integers(-5, 9), st.sampled_from([2**31, -(2**63), 10**30, 1e308, 0.5]))
attribute_text = st.one_of(
    numbers.map(str),
    st.lists(st.one_of(numbers, st.none()), max_size=5).map(lambda items: str(tuple(items))),
    st.sampled_from(
        ["", "None", "True", "nan", "inf", "[]", "(", "((1,),)", "3L", "float16", "max"]
    ),
    st.text("()[], -+.0129eLN_", max_size=8),
    st.text(max_size=4),
)
json_value = st.recursive(
    st.one_of(st.none(), st.booleans(), numbers, attribute_text),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3), st.dictionaries(some_name, inner, max_size=2)
    ),
    max_leaves=4,
)
NETWORK = RandomNetwork(3, depth=4)


def use(symbol):
    symbol.list_arguments(), symbol.list_outputs(), symbol.tojson()
    if "data" in symbol.list_arguments():
        symbol.infer_shape_partial(data=NETWORK.shape)


@examples(200)
@given(st.data())
def test_mutated_json(data):
    tree = json.loads(NETWORK.symbol.tojson())
    for _ in range(data.draw(st.integers(1, 3))):
        parent, key = None, None
        while parent is None or (
            isinstance(parent[key], list | dict) and parent[key] and data.draw(st.integers(0, 5))
        ):
            parent = tree if parent is None else parent[key]
            key = data.draw(
                st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent)))
            )
        if data.draw(st.booleans()):
            parent[key] = data.draw(json_value)
        else:
            del parent[key]
    with a_result_or_a_clear_error():
        use(mx.sym.load_json(json.dumps(tree)))


@examples(100)
@given(edits)
def test_mutated_json_bytes(tmp_path, changes):
    (tmp_path / "a.json").write_bytes(mutated(NETWORK.symbol.tojson().encode(), changes))
    with a_result_or_a_clear_error():
        use(mx.sym.load(tmp_path / "a.json"))


WITH_PARAMETERS = [(n, s) for n, s in SAMPLES if mx.ops.lookup(n).defaults and n != "Custom"]


@examples(400)
@given(st.sampled_from(WITH_PARAMETERS), st.data())
def test_mutated_attributes(case, data):
    name, sample = case
    parameters = st.sampled_from(list(mx.ops.lookup(name).defaults))
    attributes = sample.attrs | data.draw(
        st.dictionaries(parameters, attribute_text, min_size=1, max_size=2)
    )
    shapes = {f"x{at}": array.shape for at, array in enumerate(sample.arrays(name))}
    with a_result_or_a_clear_error():
        symbol = getattr(mx.sym._internal, name)(*map(mx.sym.var, shapes), **attributes)
        mx.sym.load_json(symbol.tojson()).infer_shape_partial(**shapes)
