"""Trains an embedding on each rank's share of the batches, and saves what came of it."""

import sys

import numpy as np

import minimx as mx
from minimx import gluon, nd

store = mx.kv.create("dist_sync")
rank, size = store.rank, store.num_workers
mx.random.seed(rank)
net = gluon.nn.HybridSequential()
net.add(gluon.nn.Embedding(20, 3, sparse_grad=True), gluon.nn.Dense(1, in_units=3))
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, store)
for step, batch in enumerate(np.random.RandomState(0).randint(0, 20, (4, 4))):
    if step == 3 and rank:  # its data has run out
        break
    with mx.autograd.record():
        loss = (net(nd.array(batch if step == 3 else batch[rank::size])) - 1).square()
    loss.backward()
    trainer.step(4)
store.barrier()

pulled = nd.zeros((4, 1), stype="row_sparse")
store.init("rows", pulled)
store.push("rows", nd.sparse.row_sparse_array(([[1], [1]], [rank, 3])))
store.row_sparse_pull("rows", pulled, row_ids=nd.array([1, 3]))
np.savez(f"{sys.argv[1]}/{size}-{rank}", net[0].weight.data().asnumpy(), pulled.asnumpy())
