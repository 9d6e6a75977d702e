"""Trains with Gluon, prints each step's loss, and exports the network. It runs on MXNet too."""

import sys

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn

rng = np.random.RandomState(0)
labels = rng.randint(0, 5, 800)
images = (rng.randn(5, 3, 12, 12)[labels] * 0.3 + rng.randn(800, 3, 12, 12)).astype("float32")

net = nn.HybridSequential()
net.add(nn.Conv2D(8, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
net.add(nn.MaxPool2D(), nn.Conv2DTranspose(4, 2, 2), nn.LeakyReLU(0.1), nn.Dense(5))
net.initialize()
net.hybridize()
net(mx.nd.array(images[:16]))
for parameter in net.collect_params(".*weight").values():
    parameter.set_data(mx.nd.array(rng.randn(*parameter.shape) * 0.1))

trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003, "wd": 1e-3})
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
for x, y in gluon.data.DataLoader(gluon.data.ArrayDataset(images, labels), 16):
    with autograd.record():
        loss = cross_entropy(net(x), y)
    loss.backward()
    trainer.step(16)
    print(loss.mean().asscalar())
if sys.argv[1:]:
    net.export(sys.argv[1], 1)
