"""`foreach`, `while_loop`, `cond` and `boolean_mask`: on arrays, in blocks and in MXNet's files."""

from __future__ import annotations

from typing import Any

from harness.case import Suite
from harness.trial import Trial

suite = Suite("control_flow", tf32=True)
KINDS = ["recur", "count_up", "choose", "nest", "grow", "mask"]
SHAPES = {"x": (4, 2, 3), "s": (2, 3), "w": (3, 3)}


def recur(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    doubled = w * 2

    def step(row: Any, state: Any) -> Any:
        state = F.tanh(F.dot(state, doubled) + row)
        return [state, row], state

    outputs, last = F.contrib.foreach(step, x, s)
    return [*outputs, last]


def count_up(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    def step(i: Any, state: Any) -> Any:
        state = F.tanh(F.dot(state, w) + F.take(x, i).squeeze(axis=0))
        return state * 3, [i + 1, state]

    rows, last = F.contrib.while_loop(lambda i, _: i < 3, step, [F.zeros(1), s], max_iterations=5)
    return [rows.slice_axis(axis=0, begin=0, end=3), last[1]]  # MXNet leaves the rest unwritten


def choose(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    """Both branches read everything: MXNet gives garbage as the gradient of what one does not."""
    branches = lambda: F.dot(s, w) + x.max(axis=0), lambda: F.dot(s * x.sum(axis=0), w)
    return [F.contrib.cond(F.ones(1) * flag, *branches) for flag in (1, 0)]


def nest(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    def step(i: Any, state: Any) -> Any:
        branches = lambda: recur(F, x, state, w)[-1], lambda: F.dot(state * x.sum(axis=0), w)
        return [], [i + 1, F.contrib.cond(i > 0, *branches)]

    return F.contrib.while_loop(lambda i, _: i < 2, step, [F.zeros(1), s], 4)[1][1:]


def grow(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    def step(i: Any, rows: Any) -> Any:
        return [], [i + 1, F.concat(rows, F.dot(rows, w), dim=0)]

    _, (i, rows) = F.contrib.while_loop(lambda i, _: i < 2, step, [F.zeros(1), s], 4)
    return [rows * 2, F.contrib.cond(i > 1, lambda: x * 2, lambda: s * 2)]


def mask(F: Any, x: Any, s: Any, w: Any) -> list[Any]:
    sums = x.sum(axis=(1, 2))
    kept = F.contrib.boolean_mask(x, F.broadcast_greater(sums, sums.mean()))
    return [F.dot(F.broadcast_mul(kept, s.expand_dims(0)), w)]


@suite.case(kind=KINDS, way=["arrays", "block"])
def called(t: Trial, kind: str, way: str) -> None:
    class Net(t.mx.gluon.HybridBlock):
        def hybrid_forward(self, F: Any, *inputs: Any) -> Any:
            return globals()[kind](F, *inputs)

    net, inputs = Net(), [t.nd(t.normal(shape), grad=True) for shape in SHAPES.values()]
    net.hybridize(way == "block")
    with t.ctx, t.mx.autograd.record():
        outputs = net(*inputs)
    t.expect_each("output", outputs)
    if kind != "grow":  # MXNet cannot differentiate it
        t.mx.autograd.backward(outputs, [t.nd(t.normal(y.shape)) for y in outputs])
        t.expect_each("grad", [x.grad for x in inputs])


@suite.case(kind=KINDS, way=["own", "from_mxnet"])
def bound(t: Trial, kind: str, way: str) -> None:
    sym = t.mx.sym
    net = sym.Group(globals()[kind](sym, *map(sym.var, SHAPES)))
    if way == "from_mxnet":
        net = sym.load_json(t.fixture("json", lambda: net.tojson().encode()).decode())
    args, grads = ({n: t.nd(t.normal(shape)) for n, shape in SHAPES.items()} for _ in range(2))
    executor = net.bind(t.ctx, args, grads)
    outputs = executor.forward(is_train=True)
    t.expect_each("output", outputs)
    if kind != "grow":
        executor.backward([t.nd(t.normal(y.shape)) for y in outputs])
        t.expect_each("grad", executor.grad_dict)
