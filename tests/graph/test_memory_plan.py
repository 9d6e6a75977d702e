"""The memory plan reuses buffers, and never two that are live."""

import itertools
import math

import networkx
import numpy as np
import pytest

import minimx as mx
from minimx.execution.memory import plan_memory


def test_a_chain_reuses_its_buffers(ctx):
    net = mx.sym.var("x")
    for _ in range(50):
        net = mx.sym.tanh(mx.sym.FullyConnected(net, num_hidden=64))
    frame = net.simple_bind(ctx, "null", x=(64, 64))._frames()["forward"]
    scratch = max(step.plan.workspace_bytes for step in frame.program.steps if step.plan)
    assert frame.arena_bytes <= 2 * 64 * 64 * 4 + math.ceil(scratch / 256) * 256


@pytest.mark.parametrize("seed", range(20))
def test_the_memory_plan_never_overlaps_two_live_values(seed):
    rng, values = np.random.default_rng(seed), [mx.sym.var("x")]
    for _ in range(25):
        a, b = (values[rng.integers(len(values))] for _ in "ab")
        wide = mx.sym.concat(a, b, dim=1).reshape((-1, 2, 40))
        values.append([a * b, mx.sym.tanh(a), wide.sum(axis=1), a + 1][rng.integers(4)])
    executor = mx.sym.Group(values[-3:]).simple_bind(mx.cpu(), x=(3, 40))
    for frame in executor._frames().values():
        program = frame.program
        offsets = {value: start for value, (start, _) in plan_memory(program).blocks.items()}
        # Liveness again, from nothing but the edges: a value lives while it or a view is read.
        views = networkx.DiGraph()
        made, read = {}, {}
        for number, step in enumerate(program.steps):
            views.add_nodes_from(step.node.outputs)
            if step.plan:
                made |= dict.fromkeys(step.node.outputs, number)
                read |= dict.fromkeys(step.operands, number)
            else:
                views.add_edges_from(zip(step.operands, step.node.outputs))
        last = {
            v: max(read.get(u, 0) for u in {v, *networkx.descendants(views, v)}) for v in offsets
        }
        for a, b in itertools.combinations(sorted(offsets, key=made.get), 2):
            apart = (
                offsets[a] + a.spec.nbytes <= offsets[b] or offsets[b] + b.spec.nbytes <= offsets[a]
            )
            in_place = (
                last[a] == made[b] and offsets[a] == offsets[b] and a.spec.nbytes == b.spec.nbytes
            )
            assert apart or last[a] < made[b] or in_place
