"""MXNet's names lead where scripts expect."""

from concurrent.futures import ThreadPoolExecutor

import minimx as mx


def test_use_np_shape_keeps_a_class_a_class():
    @mx.util.use_np_shape
    class Asking:
        def ask(self):
            return mx.is_np_shape()

    assert isinstance(Asking(), Asking) and Asking().ask() and not mx.is_np_shape()


def test_older_names_lead_to_the_current_ones():
    assert mx.contrib.amp.amp.init is mx.contrib.amp.init
    with mx.cpu(1):
        assert mx.Context.default_ctx == mx.cpu(1)


def test_a_class_tells_its_current_scope_in_each_thread():
    with mx.AttrScope(group="a"), mx.name.Prefix("p_") as prefix:
        assert mx.AttrScope.current.get({"own": 1}) == {"group": "a", "own": "1"}
        assert mx.name.NameManager.current is prefix
        with ThreadPoolExecutor(1) as other:
            assert other.submit(lambda: mx.AttrScope.current.get(None)).result() == {}


def test_assigning_the_current_scope_holds_until_the_block_ends():
    with mx.cpu(1), mx.name.NameManager():
        mx.Context.default_ctx = mx.cpu(2)
        mx.name.NameManager.current = mx.name.Prefix("p_")
        assert mx.nd.ones(1).context == mx.cpu(2)
        assert mx.sym.relu(mx.sym.var("x")).name == "p_relu0"
    assert mx.Context.default_ctx == mx.current_context() != mx.cpu(2)
