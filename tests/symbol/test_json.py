"""Composing, saving and loading symbols."""

import json

import networkx
import numpy as np
import pytest

import minimx as mx


def test_composing_leaves_the_given_symbol_its_name():
    given = mx.sym.relu(mx.sym.var("y"), name="own")
    mx.sym.var("x")(x=given, name="new")
    assert given.name == "own"


def test_a_multicast_with_too_few_inputs_is_not_saved():
    symbol = mx.sym.amp_multicast(mx.sym.var("a"), mx.sym.var("b"), num_outputs=3)
    with pytest.raises(mx.MXNetError, match="more outputs than inputs"):
        symbol.tojson()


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
    nodes = [
        {"op": op, "name": op, "inputs": []} for op in ("_sg_mkldnn_conv", "_contrib_hawkesll")
    ]
    with pytest.raises(mx.MXNetError, match=r"does not have: _contrib_hawkesll.*_sg_mkldnn_conv"):
        mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[0, 0]]}))


def test_a_symbol_file_says_how_its_shapes_are_read():
    with mx.np_shape():
        text = mx.sym.var("w", shape=(4, 0)).tojson()
        assert mx.sym.load_json(text).infer_shape()[0] == [(4, 0)]
    assert json.loads(text)["attrs"]["is_np_shape"] == ["int", 1]


def test_unknown_sizes_stay_unknown_under_np_shape():
    weight, bias = mx.sym.var("w", shape=(2, 0)), mx.sym.var("b", shape=())
    net = mx.sym.FullyConnected(mx.sym.var("x"), weight, bias, num_hidden=2) + mx.sym.zeros((0, 2))
    text = net.tojson()
    with mx.util.np_shape(True):
        assert mx.sym.load_json(text).infer_shape(x=(4, 3))[:2] == (
            [(4, 3), (2, 3), (2,)],
            [(4, 2)],
        )
        empty = mx.sym.var("x", shape=(0, 3)).tojson()
        assert mx.sym.load_json(empty).infer_shape()[1] == [(0, 3)]


def test_attributes_that_are_objects_are_saved_as_text():
    init = mx.init.Constant(3)
    x = mx.sym.var("x", attr={"__mood__": 7}, __init__=init)
    net = mx.sym.relu(x, name="y", attr={"__init__": init, "lr_mult": np.float32(0.5)})
    attributes = mx.sym.load_json(net.tojson()).attr_dict()
    assert attributes["x"] == {"__mood__": "7", "__init__": init.dumps()}
    assert (attributes["y"]["__init__"], attributes["y"]["lr_mult"]) == (init.dumps(), "0.5")
