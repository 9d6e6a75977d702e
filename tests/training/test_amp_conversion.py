"""Converting one model to mixed precision leaves its results nearly as they were."""

import pickle

import numpy as np
import pytest

import minimx as mx
from minimx.contrib import amp
from minimx.gluon import nn


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.conv, self.norm = nn.Conv2D(2, 3, padding=1, prefix="conv_"), nn.BatchNorm()
        self.dense = nn.Dense(3, prefix="dense_")

    def hybrid_forward(self, F, x):
        return F.softmax(self.dense(self.norm(self.conv(x)).relu() + x))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("narrow", [False, True])
def test_a_converted_block_agrees_and_can_be_saved(dtype, narrow, ctx, tmp_path):
    net, x = Residual(), mx.nd.random.normal(shape=(2, 2, 4, 4), ctx=ctx)
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize()
    expected = net(x).asnumpy()
    converted = amp.convert_hybrid_block(net, dtype, ctx=ctx, cast_optional_params=narrow)
    result = converted(x).asnumpy()
    assert result.dtype == np.float32 and 0 < abs(result - expected).max() < 0.03
    stored = {name: param.data().asnumpy().dtype.name for name, param in converted.params.items()}
    assert {name for name in stored if stored[name] == dtype} == {
        name for name in stored if narrow and "batchnorm" not in name
    }
    files = converted.export(tmp_path / "m", remove_amp_cast=False)
    loaded = nn.SymbolBlock.imports(files[0], "data", files[1], ctx)
    np.testing.assert_array_equal(loaded(x).asnumpy(), result)
    np.testing.assert_array_equal(net(x).asnumpy(), expected)


def test_the_lists_and_exclusions_choose_the_types():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc").exp()

    def dtypes(**options):
        inner = amp.convert_symbol(net, **options).get_internals()
        found = dict(zip(inner.list_outputs(), inner.infer_type(data="float32")[1]))
        return [np.dtype(found[name]).itemsize for name in ("fc_output", *net.list_outputs())]

    assert dtypes() == [2, 4] and dtypes(excluded_sym_names=["fc"]) == [4, 4]
    assert dtypes(target_dtype_ops=["exp"]) == [4, 2]
    with pytest.raises(AssertionError, match="exp cannot be in both"):
        dtypes(target_dtype_ops=["exp"], fp32_ops=["exp"])


@pytest.mark.parametrize("make", [mx.rnn.LSTMCell, mx.rnn.FusedRNNCell])
def test_a_converted_bucketing_module_has_every_bucket(make, ctx):
    def sym_gen(length):
        return make(4).unroll(length, mx.sym.var("data"), merge_outputs=True)[0], ["data"], None

    module = mx.mod.BucketingModule(sym_gen, 3, context=ctx)
    module.bind([("data", (2, 3, 4))], for_training=False)
    module.init_params(mx.init.Xavier())
    converted = amp.convert_bucketing_module(module, cast_optional_params=True)
    converted.bind([("data", (2, 3, 4))], for_training=False)
    batch = mx.io.DataBatch([mx.nd.ones((2, 2, 4))], None, 0, None, 2, [("data", (2, 2, 4))])
    for each in (module, converted):
        each.forward(batch)
    expected, result = (each.get_outputs()[0].asnumpy() for each in (module, converted))
    assert 0 < abs(result - expected).max() < 0.01


def test_a_pickled_symbol_keeps_its_casts():
    converted = amp.convert_symbol(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2))
    text = pickle.loads(pickle.dumps(converted)).tojson(remove_amp_cast=False)
    assert "amp_cast" in text and text == converted.tojson(remove_amp_cast=False)
