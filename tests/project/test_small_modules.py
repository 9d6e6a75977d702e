"""mx.registry, mx.log, and what libraries expect of initializers, loaders and module paths."""

import json
import subprocess
import sys

import numpy as np
import pytest

import minimx as mx


def test_a_library_registers_and_creates_its_own_classes():
    class Shape:
        def __init__(self, sides=0):
            self.sides = sides

    register, alias, create = (
        getattr(mx.registry, f"get_{name}_func")(Shape, "shape")
        for name in ("register", "alias", "create")
    )
    polygon = register(alias("ring")(type("Polygon", (Shape,), {})))
    assert mx.registry.get_registry(Shape) == {"polygon": polygon, "ring": polygon}
    made = create("Ring", 3), create(shape="polygon", sides=3), create('["ring", {"sides": 3}]')
    assert [(type(each), each.sides) for each in made] == [(polygon, 3)] * 3
    with pytest.warns(UserWarning, match="'ring' was"):
        register(Shape, "ring")
    assert mx.registry.get_registry(mx.init.Initializer)["xavier"] is mx.init.Xavier


def test_a_logger_is_set_up_once(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger(str(tmp_path), tmp_path / "log", level=mx.log.INFO)
    logger.info("once")
    logger.handlers.pop().close()
    assert (tmp_path / "log").read_text() == "once\n"


def test_initializers_are_equal_by_their_settings():
    init = mx.init
    assert (
        len({init.Xavier(), init.Xavier(), init.Xavier(magnitude=1), init.Zero(), init.One()}) == 4
    )
    assert init.Constant(mx.nd.ones(2)) == init.Constant(np.ones(2)) != init.Constant(np.arange(2))


@pytest.mark.parametrize("workers", [0, 1])
def test_pinned_batches_say_so(workers, ctx):
    data = mx.gluon.data.ArrayDataset(np.arange(4.0), np.arange(4))
    with mx.cpu():  # where a loader without workers makes its batches
        batches = list(mx.gluon.data.DataLoader(data, 2, num_workers=workers, pin_memory=True))
    assert {array.context for batch in batches for array in batch} == {mx.cpu_pinned()}
    assert [x.as_in_context(ctx).asnumpy().tolist() for x, _ in batches] == [[0, 1], [2, 3]]


def test_the_profile_has_the_levels_of_counters():
    mx.profiler.set_state("run")
    mx.profiler.Domain("queues").new_counter("waiting", 4).decrement(2)
    mx.profiler.set_state("stop")
    row = json.loads(mx.profiler.dumps(True, "json"))["Memory"]["queues"]["waiting"]
    assert (row["Min"], row["Max"], row["Count"]) == (2, 4, 2)


def test_mxnets_module_paths_import():
    script = """
import minimx; minimx.alias()
from mxnet.gluon.model_zoo.vision.alexnet import AlexNet
from mxnet.gluon.model_zoo.vision.resnet import BasicBlockV1
from mxnet.gluon.contrib.data.sampler import IntervalSampler
from mxnet.gluon.contrib.cnn.conv_layers import DeformableConvolution
from mxnet.ndarray.utils import zeros
from mxnet.contrib.ndarray import box_nms
from mxnet.contrib.amp.amp import convert_model
from mxnet.kvstore.base import KVStoreBase
import mxnet.log, mxnet as mx
assert isinstance(mx.gluon.model_zoo.vision.alexnet(), AlexNet) and mx.contrib.ndarray.box_nms
"""
    subprocess.run([sys.executable, "-c", script], check=True)
