"""Trains with Module, prints each step's loss, and saves a checkpoint. It runs on MXNet too."""

import sys

import mxnet as mx
import numpy as np

rng = np.random.RandomState(0)
labels = rng.randint(0, 5, 800)
images = rng.randn(5, 3, 12, 12)[labels] * 0.3 + rng.randn(800, 3, 12, 12)

net = mx.sym.Variable("data")
net = mx.sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=8, no_bias=True)
net = skip = mx.sym.Activation(mx.sym.BatchNorm(net, fix_gamma=False), act_type="relu")
net = mx.sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=8, num_group=8) + skip
net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="max")
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=5), name="softmax")

shapes = dict(zip(net.list_arguments(), net.infer_shape(data=(16, 3, 12, 12))[0]))
weights = {n: mx.nd.array(rng.randn(*s) * 0.1) for n, s in shapes.items() if "weight" in n}


def report(batch):
    print(batch.eval_metric.get()[1])
    batch.eval_metric.reset()


module = mx.mod.Module(net)
schedule = mx.lr_scheduler.FactorScheduler(20, 0.5, base_lr=0.02)
module.fit(
    mx.io.NDArrayIter(images, labels, 16),
    eval_metric="ce",
    num_epoch=1,
    arg_params=weights,
    allow_missing=True,
    optimizer_params={"learning_rate": 0.02, "momentum": 0.9, "wd": 1e-3, "lr_scheduler": schedule},
    batch_end_callback=report,
    epoch_end_callback=mx.callback.do_checkpoint(sys.argv[1]) if sys.argv[1:] else None,
)
