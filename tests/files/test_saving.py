"""Writing arrays and records: nothing is lost."""

import os
import tracemalloc

import pytest

import minimx as mx
from minimx import nd
from minimx.ndarray.serial import restore_array
from minimx.optimizer.states import read_states


def test_arrays_can_be_saved_to_a_pipe():
    source, sink = os.pipe()
    with open(source, "rb") as reader:
        with open(sink, "wb"):
            nd.save(f"/dev/fd/{sink}", [nd.ones(3)])
        assert nd.load_frombuffer(reader.read())[0].sum() == 3


def test_a_memo_index_in_states_allocates_nothing():
    tracemalloc.start()
    try:
        assert read_states(b"\x80\x04}r" + (1 << 25).to_bytes(4, "little") + b".") == ({}, None)
        with pytest.raises(mx.MXNetError, match="not optimizer states"):
            read_states(b"\x80\x05\x96" + (1 << 28).to_bytes(8, "little") + b".")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("target", [mx.lr_scheduler.FactorScheduler, restore_array])
def test_states_cannot_change_a_class_or_a_function(target):
    named = f"c{target.__module__}\n{target.__name__}\n".encode()
    with pytest.raises(mx.MXNetError, match="not their own"):
        read_states(b"\x80\x02" + named + b"N}X\x06\0\0\0markerK\x01s\x86b.")
    assert not hasattr(target, "marker")


def test_a_saved_model_loads_where_its_children_have_other_keys(tmp_path):
    def build(*layers):
        net = mx.gluon.nn.HybridSequential()
        for layer in layers:
            net.register_child(layer, layer.name)
        return net

    saved, loaded = (build(mx.gluon.nn.Dense(3), mx.gluon.nn.Dense(2)) for _ in range(2))
    saved.initialize()
    saved.hybridize()
    wanted = saved(nd.ones((1, 4))).asnumpy()
    saved.save(tmp_path / "net")
    loaded.load(tmp_path / "net")
    assert (loaded(nd.ones((1, 4))).asnumpy() == wanted).all()
    assert mx.explain(loaded).rows
    with pytest.raises(mx.MXNetError, match="has no flatten1"):
        build(mx.gluon.nn.Flatten()).load(tmp_path / "net")
