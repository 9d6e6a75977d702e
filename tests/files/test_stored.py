"""Files that a release wrote open in every later one.

`python tests/files/test_stored.py tests/stored/VERSION` writes a release's files. Keep old ones.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import minimx as mx

RELEASES = sorted((Path(__file__).parents[1] / "stored").iterdir())
DATA, LABELS = np.arange(12, dtype="float32").reshape(4, 3) / 10, np.array([0, 1, 1, 0])


def module_steps(module):
    module.fit(mx.io.NDArrayIter(DATA, LABELS, 2), optimizer="adam", num_epoch=1)
    return module.get_params()[0]["fc_weight"]


def dense():
    net = mx.gluon.nn.Dense(2, in_units=3, prefix="fc_")
    net.initialize()
    return net, mx.gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})


def gluon_step(net, trainer):
    with mx.autograd.record():
        loss = net(mx.nd.array(DATA)) ** 2
    loss.backward()
    trainer.step(4)
    return net.weight.data()


def write(folder):
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))
    module_steps(module)
    module.save_checkpoint(f"{folder}/module", 1, save_optimizer_states=True)
    net, trainer = dense()
    gluon_step(net, trainer)
    net.save_parameters(f"{folder}/gluon.params")
    trainer.save_states(f"{folder}/gluon.states")
    later = {"module": module_steps(module), "gluon": gluon_step(net, trainer)}
    np.savez(f"{folder}/next_weights.npz", **{name: w.asnumpy() for name, w in later.items()})


@pytest.mark.filterwarnings("ignore:the parameters have values already")
@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_training_resumes_from_the_files_of(folder):
    module = mx.mod.Module.load(f"{folder}/module", 1, load_optimizer_states=True)
    net, trainer = dense()
    net.load_parameters(f"{folder}/gluon.params")
    trainer.load_states(f"{folder}/gluon.states")
    with np.load(folder / "next_weights.npz") as expected:
        np.testing.assert_allclose(module_steps(module).asnumpy(), expected["module"], 1e-5)
        np.testing.assert_allclose(gluon_step(net, trainer).asnumpy(), expected["gluon"], 1e-5)


if __name__ == "__main__":
    write(sys.argv[1])
