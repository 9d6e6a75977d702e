"""MXNet's names lead where scripts expect."""

from concurrent.futures import ThreadPoolExecutor

import pytest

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


def test_names_and_keywords_that_mxnet_also_has():
    assert mx.error.MXNetError is mx.MXNetError
    assert mx.use_np(mx.is_np_array)() and mx.use_np_array(func=mx.is_np_array)()
    x = mx.sym.var("x")
    assert mx.sym.pow(exp=x, base=2).eval(x=mx.nd.array([3]))[0].asscalar() == 8
    assert mx.sym.Group([x, x], create_fn=mx.np._Symbol).is_numpy
    assert mx.nd.CachedOp(x.as_np_ndarray()).is_np_sym and not mx.nd.CachedOp(x).is_np_sym


def test_every_registered_operator_tells_its_arguments():
    built_in = set(mx.operator.get_all_registered_operators()) - set(mx.operator._props)
    assert {"_foreach", "_contrib_boolean_mask", "relu"} <= built_in
    found = {name: mx.operator.get_operator_arguments(name).names for name in built_in}
    assert found["_contrib_boolean_mask"] == ["data", "index", "axis"]


def test_amp_lists_each_operator_once():
    amp = mx.contrib.amp
    lists = amp.list_lp16_ops, amp.list_fp32_ops, amp.list_lp16_fp32_ops, amp.list_widest_type_cast
    narrow, wide, either, widest = (each("float16") for each in lists)
    assert "relu" in either and {"Concat", "broadcast_add"} <= set(widest)
    assert len({*narrow, *wide, *either, *widest}) == len(narrow + wide + either + widest)


@pytest.mark.parametrize(
    "use",
    [
        "mx.error.InternalError",
        "mx.contrib.amp.list_loss_output_functions",
        "mx.test_utils.download_model",
        "mx.nd._internal._cvimresize",
        "mx.sym.reset_arrays",
        "mx.metric.PearsonCorrelation().update_cov",
        "mx.gluon.data.DataLoader([1], 1).refresh",
        "mx.io.ImageRecordInt8Iter",
        "mx.executor_manager.DataParallelExecutorManager",
        "mx.onnx.get_operator_support",
        "mx.sym.var('x').simple_bind(mx.cpu(), x=(1,)).get_optimized_symbol",
        "mx.sym.var('x').gradient",
        "mx.sym.var('x').optimize_for",
        "mx.operator.CustomOpProp().infer_storage_type",
    ],
)
def test_what_is_left_out_says_so_by_name(use):
    with pytest.raises(mx.MXNetError, match=f"does not support.*{use.rpartition('.')[2]}"):
        eval(use)("argument")
