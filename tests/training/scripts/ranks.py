"""What each rank does in test_distributed.py: python ranks.py SCENE FOLDER [CONTEXT]."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import minimx as mx
from minimx import autograd, gluon

scene, folder, *device = sys.argv[1:]
store = mx.kv.create("dist_device_sync" if device == ["gpu"] else "dist_sync")
rank, workers = store.rank, store.num_workers
ctx = mx.kv.worker_gpu() if device == ["gpu"] else mx.cpu()
RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.normal(size=(6, 12, 2, 6, 6)), RNG.integers(0, 3, (6, 12))
OPTIONS = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}
results = {}


def network(filters=4):
    mx.random.seed(rank)  # so the ranks start apart
    net = gluon.nn.HybridSequential(prefix="")
    net.add(gluon.nn.Conv2D(filters, 3, activation="tanh", prefix="conv_"))
    net.add(gluon.nn.Dense(3, in_units=16 * filters, prefix="dense_"))
    return net


def batches(short):
    """This rank's share of each batch. If `short`, rank 0 lacks the last two: alone, its third."""
    for number, (x, y) in enumerate(zip(IMAGES, LABELS)):
        part = slice(12 * rank // workers, 12 * (rank + 1) // workers)
        if short and number >= 4 and rank == 0:
            if workers > 1:
                return
            part = slice(4, 12)
        yield mx.nd.array(x[part], ctx), mx.nd.array(y[part], ctx)


class Batches(mx.io.DataIter):
    def __init__(self, short):
        self.short = short
        self.provide_data = [("data", (12 // workers, 2, 6, 6))]
        self.provide_label = [("softmax_label", (12 // workers,))]

    def __iter__(self):
        return (mx.io.DataBatch([x], [y]) for x, y in batches(self.short))

    def reset(self):
        pass


def fit(short=False, filters=4, **options):
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(network(filters)(mx.sym.var("data")), name="softmax"), context=ctx
    )
    module.fit(
        Batches(short),
        num_epoch=2,
        kvstore=store,
        optimizer_params=OPTIONS,
        initializer=mx.init.Xavier(),
        **options,
    )
    return np.concatenate([a.asnumpy().ravel() for _, a in sorted(module.get_params()[0].items())])


def start(filters=4):
    net = network(filters)
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize()
    return net, gluon.Trainer(net.collect_params(), "sgd", OPTIONS, kvstore=store)


def flat(net):
    return np.concatenate([p.data().asnumpy().ravel() for p in net.collect_params().values()])


def train(short=False, filters=4, barrier=True):
    net, trainer = start(filters)
    for _ in range(2):
        for x, y in batches(short):
            with autograd.record():
                loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y)
            loss.backward()
            trainer.step(12)
        if barrier:
            store.barrier()
    return flat(net)


def overflow():
    mx.contrib.amp.init()
    net, trainer = start()
    mx.contrib.amp.init_trainer(trainer)
    seen = []
    for number, (x, _) in enumerate(batches(short=False)):
        factor = 1e6 if (number, rank) == (2, workers - 1) else 1e-3
        with autograd.record():
            loss = net(x).sum() * factor
            with mx.contrib.amp.scale_loss(loss, trainer) as scaled:
                scaled.backward()
        before = flat(net)
        trainer.step(12)
        seen.append([(flat(net) != before).any(), trainer._amp_loss_scaler.loss_scale])
    return np.array(seen, float)


def exchange():
    store.init([3, "b"], [mx.nd.full(2, rank + 5, ctx), mx.nd.zeros(1, ctx, "float16")])
    first, summed, half = mx.nd.zeros(2, ctx), mx.nd.zeros(2, ctx), mx.nd.ones(1, ctx, "float16")
    store.pull(3, first)
    store.push(3, [mx.nd.full(2, rank + 1, ctx)] * 2)
    store.pull(3, summed)
    store.pushpull("b", half)
    return np.array([array[0].asscalar() for array in (first, summed, half)], float)


def failing(fault):
    def after_epoch(epoch, symbol, arguments, states):
        mx.model.save_checkpoint(f"{folder}/model", 0, symbol, arguments, states)

    def after_batch(progress):
        if rank == 1 and (progress.epoch, progress.nbatch) == (1, 2):
            fault()

    fit(epoch_end_callback=after_epoch, batch_end_callback=after_batch)


def one_weight(**options):
    """A weight of 0, and a step whose gradient is minus its batch's size."""
    net = gluon.nn.Dense(1, use_bias=False, in_units=1)
    net.initialize(mx.init.Zero())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1} | options, store)

    def step(size=1, total=1):
        with autograd.record():
            loss = -net(mx.nd.ones((size, 1)))
        loss.backward()
        trainer.step(total)
        return float(net.weight.data())

    return net, trainer, step


def agreement():
    found = {"batch sizes": one_weight()[2](1 + 8 * rank, 2 + 16 * rank)}
    _, _, step = one_weight(lr_scheduler=mx.lr_scheduler.MultiFactorScheduler([1 + rank], 0.5))
    found["schedules"] = [step(), step()][-1]
    net, trainer, step = one_weight(momentum=0.5)
    step()
    trainer.save_states(f"{folder}/{rank}.states")
    store.barrier()
    net, trainer, step = one_weight(momentum=0.5)
    if rank == 1:
        trainer.load_states(f"{folder}/0.states")
    found["states"] = step()
    if rank == 1:
        net.weight.data()[:] = 10
    found["weights"] = step()
    trainer.load_states(f"{folder}/0.states")
    found["draw"] = float(mx.nd.random.uniform())
    net, _, step = one_weight()
    for _ in range(2 + rank):
        step()
    if rank == 0:
        net.save_parameters(f"{folder}/last.params")
    return found


def leave(error):
    raise error


if scene == "agreement":
    results = agreement()
elif scene == "train":
    results = {"module": fit(), "gluon": train(), "exchange": exchange()}
    results |= {"short module": fit(short=True), "short gluon": train(short=True)}
    results["transport"] = getattr(store._job and store._job.world, "_nccl", None) not in (None, {})
    results["overflow"] = overflow()
    train(short=True, barrier=False)  # some ranks end while others still train
else:
    {
        "exception": lambda: failing(lambda: {}["no such key"]),
        "exit": lambda: failing(lambda: sys.exit(3)),
        "SystemExit": lambda: failing(lambda: leave(SystemExit("bad data"))),
        "momentum": lambda: one_weight(momentum=0.5 + rank / 4)[2](),
        "kill": lambda: failing(lambda: os.kill(os.getpid(), signal.SIGKILL)),
        "module shapes": lambda: fit(filters=4 + rank),
        "gluon shapes": lambda: train(filters=4 + rank),
        "lone push": lambda: (store.init(0, mx.nd.ones(1)), rank or store.push(0, mx.nd.ones(1))),
    }[scene]()
np.savez(Path(folder, f"{workers}-{rank}.npz"), **results)
