"""Train a small U-Net to find the ink of a digit under heavy noise."""

import argparse

import numpy as np
from digits import load_digits

import minimx as mx
from minimx import autograd, gluon
from minimx.gluon import nn


class UNet(nn.HybridBlock):
    """Each level goes down to the next, comes back by a Deconvolution, and joins the two."""

    def __init__(self, channels: int, levels: int) -> None:
        super().__init__()
        self.encode = nn.Conv2D(channels, 3, padding=1, activation="relu")
        self.inner = None
        if levels > 1:
            self.inner = nn.HybridSequential()
            up = nn.Conv2DTranspose(channels, 2, strides=2)
            self.inner.add(nn.MaxPool2D(), UNet(2 * channels, levels - 1), up)
        self.decode = nn.Conv2D(channels, 3, padding=1, activation="relu")

    def hybrid_forward(self, F, x):
        x = self.encode(x)
        return self.decode(x if self.inner is None else F.concat(x, self.inner(x), dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()
    mx.random.seed(0)
    images, _, test_images, _ = load_digits()
    rng = np.random.default_rng(0)

    def noisy(clean: np.ndarray) -> mx.nd.NDArray:
        return mx.nd.array(clean + rng.normal(0, 0.4, clean.shape))

    with mx.Context(args.ctx):
        net = nn.HybridSequential()
        net.add(UNet(8, levels=3), nn.Conv2D(1, 1))
        net.initialize(mx.init.MSRAPrelu())
        net.hybridize()
        trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.005})
        cross_entropy = gluon.loss.SigmoidBCELoss()
        for _ in range(args.steps):
            clean = images[rng.integers(len(images), size=16)]
            with autograd.record():
                loss = cross_entropy(net(noisy(clean)), mx.nd.array(clean > 0.5))
            loss.backward()
            trainer.step(len(clean))
        found, ink = net(noisy(test_images[:200])).asnumpy() > 0, test_images[:200] > 0.5
    print(f"overlap {(found & ink).sum() / (found | ink).sum():.3f}")


if __name__ == "__main__":
    main()
