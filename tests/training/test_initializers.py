"""Initializers, and the layouts of the weights that they fill."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon


def in_gluon(layer, initializer):
    layer.initialize(initializer)
    return layer.weight.data().asnumpy()


def in_a_module(layer, initializer):
    module = mx.mod.Module(layer(mx.sym.var("data")), label_names=None)
    module.bind([("data", (1, 16, 16, 16))])
    module.init_params(initializer)
    return module.get_params()[0][layer.weight.name].asnumpy()


def in_a_symbol_block(layer, initializer):
    block = gluon.SymbolBlock(layer(mx.sym.var("data")), mx.sym.var("data"))
    block.initialize(initializer)
    block(mx.nd.ones((1, 16, 16, 16)))
    return block.params[layer.weight.name].data().asnumpy()


@pytest.mark.parametrize("weight_of", [in_gluon, in_a_module, in_a_symbol_block])
@pytest.mark.parametrize("kind", [gluon.nn.Conv2D, gluon.nn.Conv2DTranspose])
def test_a_weight_starts_alike_in_either_layout(kind, weight_of):
    def weights(initializer):
        layers = (kind(32, 4, in_channels=16, layout=layout) for layout in ("NCHW", "NHWC"))
        return [weight_of(layer, initializer) for layer in layers]

    for initializer in mx.init.Xavier(), mx.init.MSRAPrelu("in"), mx.init.Orthogonal():
        first, last = weights(initializer)
        assert last.std() == pytest.approx(first.std(), rel=0.05)
    first, last = weights(mx.init.Bilinear())
    np.testing.assert_array_equal(np.moveaxis(last, -1, 1), first)


def test_bilinear_filters_have_the_kernels_axes():
    tent = np.array([0.25, 0.75, 0.75, 0.25])
    line = in_gluon(gluon.nn.Conv1DTranspose(2, 4, in_channels=1), mx.init.Bilinear())
    np.testing.assert_allclose(line, [[tent, tent]])
    cube = in_gluon(gluon.nn.Conv3DTranspose(1, 4, in_channels=1), mx.init.Bilinear())
    np.testing.assert_allclose(cube[0, 0], np.einsum("i,j,k", tent, tent, tent))
