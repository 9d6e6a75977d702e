"""Uses each of the private names as its library does."""

import multiprocessing
import os
import pickle
import tempfile

import mxnet as mx
from mxnet.base import NDArrayHandle  # noqa: F401
from mxnet.contrib.amp import amp
from mxnet.gluon.block import _flatten
from mxnet.gluon.data.dataloader import ForkingPickler, _as_in_context, _MultiWorkerIter
from mxnet.gluon.utils import _get_repo_file_url, _get_repo_url
from mxnet.metric import ndarray


def make_batch(samples, batchify_fn):
    return bytes(ForkingPickler.dumps(batchify_fn(samples), pickle.HIGHEST_PROTOCOL))


def loaders():
    with multiprocessing.pool.ThreadPool(2) as pool:
        sampler = [[1, 2], [3], [4]]
        options = {"worker_fn": make_batch, "prefetch": 2, "pin_memory": True}
        batches = list(_MultiWorkerIter(pool, ndarray.array, sampler, **options))
    assert [batch.asnumpy().tolist() for batch in batches] == sampler
    assert batches[0].context == mx.cpu_pinned()
    text, (moved,) = _as_in_context(("text", batches[:1]), mx.cpu(1))
    assert (text, moved.context) == ("text", mx.cpu(1))


def parameters():
    first, second = (mx.gluon.Parameter("weight", shape=2) for _ in range(2))
    first.initialize("ones", [mx.cpu(0), mx.cpu(1)])
    second._data, second._grad = first._data, first._grad
    with mx.autograd.record():
        (3 * second._check_and_get(second._data, mx.cpu(1))).backward()
    assert [grad.sum().asscalar() for grad in first.list_grad()] == [0, 6]
    trainer = mx.gluon.Trainer([second], "sgd", {"learning_rate": 1})
    trainer.step(1, ignore_stale_grad=True)
    assert first.data(mx.cpu(0)).asnumpy().tolist() == [-2, -2]
    assert trainer._kv_initialized and not trainer._params_to_init
    assert second._grad_stype == "default"


class Nested(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, x, pair):
        assert isinstance(x, mx.gluon.tensor_types)
        return [x + pair[0], x + pair[1]], -x


def formats():
    net, x = Nested(), mx.nd.ones(1)
    inputs = [x, [x * 2, x * 3]]
    net.hybridize()
    net(*inputs)
    assert net._in_format == _flatten(inputs, "input")[1] == [0, [0, 0]]
    assert net._out_format == [[0, 0], 0]
    with tempfile.TemporaryDirectory() as folder:
        symbol, _ = net.export(f"{folder}/net")
        block = mx.gluon.SymbolBlock.imports(symbol, ["data0", "data1", "data2"])
    block._in_format, block._out_format = net._in_format, net._out_format
    (a, b), c = block(*inputs)
    assert [y.asscalar() for y in (a, b, c)] == [3, 4, -1]


def settings():
    os.environ["MXNET_GLUON_REPO"] = "file:///mirror"
    assert _get_repo_file_url("a/b", "c") == f"{_get_repo_url()}a/b/c" == "file:///mirror/a/b/c"
    assert amp._amp_initialized is False
    amp.init()
    assert amp._amp_initialized is True
    trainer = mx.gluon.Trainer([], "sgd")
    amp.init_trainer(trainer)
    scaler = trainer._amp_loss_scaler
    scaler._loss_scale, scaler._next_loss_scale, scaler._unskipped = 8, 4, 7
    scaler._scale_seq_len = 2000
    assert (scaler.loss_scale, scaler._unskipped) == (4, 7)


for use in (loaders, parameters, formats, settings):
    use()
print("done")
