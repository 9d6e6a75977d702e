"""What the recorded cases leave out about arrays, autograd and symbols."""

import json

import networkx
import numpy as np
import pytest

import minimx as mx


def test_numpy_reads_an_array(ctx):
    x = mx.nd.arange(6).reshape(2, 3)
    assert np.asarray(x, "int64").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert np.array([x, x]).shape == (2, 2, 3)


def test_memory_is_shared_with_numpy():
    source = np.zeros(3, "float32")
    x = mx.nd.from_dlpack(source)
    again = mx.nd.from_dlpack(x.to_dlpack_for_write())
    again += 2
    assert source.tolist() == np.from_dlpack(x).tolist() == [2, 2, 2]


def test_memory_is_shared_with_pytorch(ctx):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(3, device={"cpu": "cpu", "gpu": "cuda"}[ctx.device_type])
    x = mx.nd.from_dlpack(tensor)
    x += 1
    torch.from_dlpack(x).mul_(3)
    assert (x.context, x.asnumpy().tolist(), tensor.tolist()) == (ctx, [3, 3, 3], [3, 3, 3])


@pytest.mark.gpu
def test_memory_is_shared_with_cupy():
    import cupy

    source = cupy.zeros(3, "float32")
    x = mx.nd.from_dlpack(mx.nd.from_dlpack(source).to_dlpack_for_write())
    x += 1
    cupy.from_dlpack(x)[0] = 5
    assert x.asnumpy().tolist() == source.tolist() == [5, 1, 1]


def test_a_shared_array_is_copied_when_it_is_saved_for_backward():
    source, w = np.array([1, 2], "float32"), mx.nd.ones(2)
    w.attach_grad()
    with mx.autograd.record():
        y = mx.nd.from_numpy(source) * w
    source[:] = 9
    y.backward()
    assert w.grad.asnumpy().tolist() == [1, 2]


def test_a_write_through_a_view_stops_backward(ctx):
    x, w = mx.nd.ones((2, 2)), mx.nd.ones((2, 2))
    w.attach_grad()
    with mx.autograd.record():
        y = x * w
    x[1][0] = 5
    with pytest.raises(mx.MXNetError, match="changed in place"):
        y.backward()


def test_an_assignment_is_differentiated(ctx):
    w, target = mx.nd.array([1, 2]), mx.nd.zeros((3, 2))
    w.attach_grad()
    with mx.autograd.record():
        target[1:] = w * w
    target.backward()
    assert w.grad.asnumpy().tolist() == [4, 8]


def test_an_index_out_of_range_is_refused(ctx):
    with pytest.raises(IndexError):
        mx.nd.ones((2, 2))[mx.nd.array([0, 2])]


def test_split_v2_is_saved_as_mxnet_spells_it():
    symbol = mx.sym.split_v2(mx.sym.var("x"), (1, 4))
    assert json.loads(symbol.tojson())["nodes"][1]["op"] == "_split_v2"
    assert [len(part) for part in symbol.eval(x=mx.nd.ones(6))] == [1, 3, 2]
    assert [len(part) for part in mx.nd.ones(6).split_v2(2)] == [3, 3]


def test_a_symbol_as_a_networkx_graph():
    x = mx.sym.var("x")
    graph = mx.sym.relu(mx.sym.elemwise_add(x, x, name="sum"), name="act").to_networkx()
    names = [graph.nodes[node]["name"] for node in networkx.topological_sort(graph)]
    assert (names, graph.number_of_edges(0, 1)) == (["x", "sum", "act"], 2)


def test_one_error_lists_every_missing_operator():
    nodes = [{"op": op, "name": op, "inputs": []} for op in ("_sg_mkldnn_conv", "cast_storage")]
    with pytest.raises(mx.MXNetError, match=r"does not have: _sg_mkldnn_conv.*cast_storage"):
        mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[0, 0]]}))


def test_a_new_shape_on_every_call_keeps_the_parameters_and_few_executors(ctx):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=2, name="c")
    net = mx.sym.SoftmaxOutput(net, multi_output=True, name="prob")
    module = mx.mod.Module(net, label_names=None, context=ctx)
    module.bind([("data", (1, 1, 5, 5))], for_training=False)
    with pytest.raises(
        mx.MXNetError, match=r"c_bias is given with shape \(3,\), but must have \(2,\)"
    ):
        module.set_params({"c_weight": mx.nd.zeros((2, 1, 3, 3)), "c_bias": mx.nd.ones(3)}, {})
    module.set_params({"c_bias": mx.nd.log(mx.nd.array([1, 3]))}, {}, allow_missing=True)
    for size in range(3, 30):
        output = module.predict(np.ones((1, 1, size, 40 - size)))
        assert output.shape == (1, 2, size - 2, 38 - size)
        np.testing.assert_allclose(output.asnumpy()[0, 1], 0.75, rtol=1e-5)
    assert len(module._exec_group._by_shapes) <= 4


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite"])
def test_special_values_are_found(name, dtype, ctx):
    values = np.array([np.inf, -np.inf, np.nan, 0, 65504], dtype)
    found = getattr(mx.nd.contrib, name)(mx.nd.array(values, dtype=dtype)).asnumpy()
    assert found.dtype == dtype and found.tolist() == getattr(np, name)(values).tolist()


@pytest.mark.parametrize("axes", [(3, 0), (0, -4), ([0, 0], [0, 1]), ([0, 1], [1, -2])])
def test_moveaxis_refuses_bad_axes(axes):
    with pytest.raises(ValueError, match=r"out of range|twice"):
        mx.nd.moveaxis(mx.nd.ones((1, 2, 3)), *axes)


def test_a_script_may_mark_a_gradient_as_stale():
    x = mx.nd.ones(2)
    x.attach_grad()
    assert not x._fresh_grad
    with mx.autograd.record():
        (x + 1).backward()
    assert x._fresh_grad
    x._fresh_grad = False
    assert not x._fresh_grad


def test_a_symbol_file_says_how_its_shapes_are_read():
    with mx.np_shape():
        text = mx.sym.var("w", shape=(4, 0)).tojson()
        assert mx.sym.load_json(text).infer_shape()[0] == [(4, 0)]
    assert json.loads(text)["attrs"]["is_np_shape"] == ["int", 1]


@pytest.mark.parametrize(
    ("layer", "declared", "output", "expected"),
    [
        (lambda a: a.split(num_outputs=3)[1], (0, 15, 0), (3, 5, 2), (3, 15, 2)),
        (lambda a: mx.sym.concat(a, mx.sym.var("b", shape=(0, 5))), (0, 9), (2, 0), (2, 9)),
        (
            lambda a: mx.sym.Convolution(a, kernel=(3, 3), num_filter=4),
            (0, 2, 0, 0),
            (5, 4, 8, 6),
            (5, 2, 10, 8),
        ),
        # Either operand may be the one of size one, and either part may be the longer.
        (lambda a: mx.sym.broadcast_add(a, mx.sym.var("b", shape=(0, 3))), (0, 3), (5, 3), (0, 3)),
        (lambda a: mx.sym.concat(a, mx.sym.var("b", shape=(2, 0))), (2, 0), (2, 900), (2, 0)),
    ],
)
def test_an_output_decides_unknown_sizes(layer, declared, output, expected):
    total = layer(mx.sym.var("a", shape=declared)) + mx.sym.var("c", shape=output)
    assert total.infer_shape_partial()[0][0] == expected
