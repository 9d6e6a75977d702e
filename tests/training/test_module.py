"""Module."""

import pickle

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_a_module_refuses_surplus_head_gradients():
    module = mx.mod.Module(mx.sym.relu(mx.sym.var("data")), label_names=None)
    module.bind([("data", (2, 2))], inputs_need_grad=True)
    module.init_params()
    module.forward(mx.io.DataBatch([nd.ones((2, 2))]))
    with pytest.raises(mx.MXNetError, match="2 head gradients for 1 outputs"):
        module.backward([nd.ones((2, 2))] * 2)


def dense(key=None):
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), ["data"], None


def ready(module):
    module.bind([("data", (1, 3))])
    module.init_params(mx.init.Zero())
    return module


@pytest.mark.parametrize("has_buckets", [False, True])
def test_a_partial_set_of_parameters_may_not_hide_a_misspelt_name(has_buckets):
    module = ready(mx.mod.BucketingModule(dense, 1) if has_buckets else mx.mod.Module(*dense()))
    bias, misspelt = {"fc_bias": nd.ones(2)}, {"fc_wieght": nd.ones((2, 3))}
    for given in ((bias | misspelt, {}), (bias, misspelt)):
        with pytest.raises(ValueError, match="fc_wieght"):
            module.set_params(*given, allow_missing=True)
    assert module.get_params()[0]["fc_bias"].sum() == 0
    module.set_params(bias | misspelt, {}, allow_missing=True, allow_extra=True)
    assert module.get_params()[0]["fc_bias"].sum() == 2
    module.set_params(module.get_params()[0] | misspelt, {})


def test_states_that_go_by_name_reach_their_parameters(tmp_path):
    states = {"fc_weight": nd.zeros((2, 3)), "fc_bias": nd.array([2, 4])}
    (tmp_path / "states").write_bytes(pickle.dumps(states))
    module = ready(mx.mod.Module(*dense()))
    module.init_optimizer(optimizer_params={"momentum": 0.5})
    module.load_optimizer_states(tmp_path / "states")
    module.update()
    assert module.get_params()[0]["fc_bias"].asnumpy().tolist() == [1, 2]


def test_a_spatial_transformer_starts_as_the_identity():
    weight, bias = nd.ones((6, 2)), nd.ones(6)
    mx.init.One()("stn_loc_weight", weight)
    mx.init.One()("stn_loc_bias", bias)
    assert weight.sum() == 0 and bias.asnumpy().tolist() == [1, 0, 0, 0, 1, 0]


def test_a_new_shape_on_every_call_keeps_the_parameters_and_few_executors(ctx):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=2, name="c")
    net = mx.sym.SoftmaxOutput(net, multi_output=True, name="prob")
    module = mx.mod.Module(net, label_names=None, context=ctx)
    module.bind([("data", (1, 1, 5, 5))], for_training=False)
    with pytest.raises(
        mx.MXNetError, match=r"c_bias is given with shape \(3,\), but must have \(2,\)"
    ):
        module.set_params({"c_weight": mx.nd.zeros((2, 1, 3, 3)), "c_bias": mx.nd.ones(3)}, {})
    module.set_params({"c_bias": mx.nd.log(mx.nd.array([1, 3]))}, {}, allow_missing=True)
    for size in range(3, 30):
        output = module.predict(np.ones((1, 1, size, 40 - size)))
        assert output.shape == (1, 2, size - 2, 38 - size)
        np.testing.assert_allclose(output.asnumpy()[0, 1], 0.75, rtol=1e-5)
    assert len(module._exec_group._by_shapes) <= 4


def test_a_chain_of_modules_refuses_a_misspelt_name_too():
    module = ready(mx.mod.SequentialModule().add(mx.mod.Module(*dense())))
    with pytest.raises(ValueError, match="fc_wieght"):
        module.set_params({"fc_wieght": nd.ones((2, 3))}, {}, allow_missing=True)


def test_every_value_that_does_not_fit_is_named():
    with pytest.raises(mx.MXNetError, match=r"(?s)fc_weight.*fc_bias"):
        ready(mx.mod.Module(*dense())).set_params(
            {"fc_weight": nd.ones(1), "fc_bias": nd.ones(1)}, {}
        )


def test_training_refuses_labels_that_would_not_reach_the_loss():
    module = mx.mod.Module(mx.sym.SoftmaxOutput(dense()[0], name="out"))
    with pytest.raises(ValueError, match=r"softmax_label.*out_label"):
        module.bind([("data", (1, 3))], [("softmax_label", (1,))])


def test_an_epoch_starts_its_iterator_once():
    class Restarting(mx.io.NDArrayIter):
        def __iter__(self):
            self.reset()
            return self

    def note(param):
        seen.append(param.nbatch)
        assert len(seen) < 9

    seen = []
    module = mx.mod.Module(mx.sym.SoftmaxOutput(dense()[0], name="softmax"))
    module.fit(Restarting(nd.ones((2, 3)), nd.zeros(2)), num_epoch=2, batch_end_callback=note)
    assert seen == [0, 1, 0, 1]


def passing_on(data, symbol=None, devices=1):
    """A module whose output is its data."""
    symbol = mx.sym.var("data") * 1 if symbol is None else symbol
    contexts = [mx.cpu(index) for index in range(devices)] if devices > 1 else mx.current_context()
    module = mx.mod.Module(symbol, label_names=None, context=contexts)
    module.bind(data.provide_data, data.provide_label, for_training=False)
    module.init_params()
    return module


@pytest.mark.parametrize(("batch_size", "devices"), [(1, 1), (4, 1), (8, 1), (4, 2), (6, 3)])
def test_a_score_counts_each_row_once(ctx, batch_size, devices):
    data = mx.io.NDArrayIter(nd.array([0, 0, 0, 1, 3]), nd.zeros(5), batch_size)
    metrics = ["acc", "mae", "mse", "loss", lambda label, pred: pred.mean()]
    scores = passing_on(data, devices=devices).score(data, metrics)
    assert [value for _, value in scores] == pytest.approx([0.6, 0.8, 2, 0.8, 0.8])


def test_validation_and_feed_forward_leave_out_the_padding():
    symbol = mx.sym.SoftmaxOutput(mx.sym.var("data"), name="softmax")
    data = mx.io.NDArrayIter(nd.array([[1, 0]] * 5), nd.array([0, 0, 0, 1, 1]), 4)
    model = mx.model.FeedForward(symbol, num_epoch=1)
    seen = []
    model.fit(
        data, eval_data=data, eval_end_callback=lambda end: seen.append(end.eval_metric.get())
    )
    assert seen == [("accuracy", 0.6)] and model.score(data) == 0.6
    assert [len(part) for part in model.predict(data, return_data=True)] == [5, 5, 5]


def test_padding_is_left_out_of_outputs_with_several_rows_a_sample(ctx):
    rows = nd.arange(15).reshape(5, 3)
    data = mx.io.NDArrayIter(rows, rows * 0, 4)
    module = passing_on(data, mx.sym.var("data").reshape((-1, 1)))
    assert module.predict(data).asnumpy().ravel().tolist() == list(range(15))
    assert module.score(data, "mae")[0][1] == pytest.approx(7)


@pytest.mark.parametrize("is_folded", [False, True])
def test_padding_is_left_out_of_time_major_batches(is_folded):
    class Batches(mx.io.DataIter):
        provide_data, provide_label = [mx.io.DataDesc("data", (2, 3), layout="TN")], None

        def __iter__(self):
            yield mx.io.DataBatch([nd.array([[1, 2, 99], [3, 4, 99]])], pad=1)

    module = passing_on(Batches(), mx.sym.var("data").reshape(-1) if is_folded else None)
    assert module.predict(Batches()).asnumpy().ravel().tolist() == [1, 2, 3, 4]
    assert module.score(Batches(), "loss")[0][1] == 2.5


def test_a_second_prediction_starts_without_what_was_rolled_over():
    data = mx.io.NDArrayIter(nd.arange(5), None, 2, last_batch_handle="roll_over")
    module = passing_on(data)
    assert [module.predict(data).asnumpy().tolist() for _ in range(2)] == [[0, 1, 2, 3, 4]] * 2


def test_a_misspelt_grad_req_is_refused():
    with pytest.raises(ValueError, match="did you mean 'fc_weight'"):
        mx.mod.Module(*dense()).bind([("data", (1, 3))], grad_req={"fc_wieght": "null"})


def test_integer_labels_that_a_float_would_round_still_train():
    batches = mx.io.NDArrayIter(np.ones((4, 1)), np.full(4, 2**24 + 1), 2)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True)
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(net, name="softmax"))
    module.fit(batches, num_epoch=1, eval_metric="mae", optimizer_params={"learning_rate": 1})
    assert module.predict(batches).mean() == 2**24


def test_the_executor_group_sets_and_gets_parameters():
    group = ready(mx.mod.Module(*dense()))._exec_group
    with pytest.raises(ValueError, match="fc_wieght"):
        group.set_params({"fc_wieght": nd.ones((2, 3))}, {})
    group.set_params({"fc_bias": nd.ones(2), "other": nd.ones(1)}, {}, allow_extra=True)
    found = {}
    group.get_params(found, {})
    assert (found["fc_weight"].sum(), found["fc_bias"].sum()) == (0, 2)


@pytest.mark.parametrize("trainer", [0, 1])
def test_a_module_gives_the_parameters_that_its_sharer_trained(trainer):
    modules = [ready(mx.mod.Module(*dense())), mx.mod.Module(*dense())]
    modules[1].bind([("data", (1, 3))], shared_module=modules[0])
    trained, other = modules[trainer], modules[1 - trainer]
    trained.init_optimizer(optimizer_params={"learning_rate": 1})
    trained.forward(mx.io.DataBatch([nd.ones((1, 3))]))
    trained.backward([nd.ones((1, 2))])
    trained.update()
    assert other.get_params()[0]["fc_bias"].asnumpy().tolist() == [-1, -1]
