"""The Estimator takes the steps of a plain loop, and its handlers stop, save and resume it."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon
from minimx.gluon.contrib import estimator as est

X = np.random.default_rng(0).normal(size=(10, 3)).astype("f")
DATA = gluon.data.DataLoader(gluon.data.ArrayDataset(X, X.sum(1)), 4)


def estimator(ctx, rate=0.1):
    net = gluon.nn.Dense(1, in_units=3, prefix="net_")
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": rate})
    return est.Estimator(net, gluon.loss.L2Loss(), None, None, mx.init.Zero(), trainer, ctx)


def weight(fitted):
    return fitted.net.weight.data().asnumpy()


def test_it_takes_the_steps_of_a_plain_loop(ctx, capsys):
    fitted, plain = estimator(ctx), estimator(ctx)
    fitted.fit(DATA, DATA, epochs=2)
    for x, y in [*DATA, *DATA]:
        with mx.autograd.record():
            loss = plain.loss(plain.net(x.as_in_context(ctx)), y.as_in_context(ctx))
        loss.backward()
        plain.trainer.step(len(x))
    np.testing.assert_array_equal(weight(fitted), weight(plain))
    errors = X @ weight(plain)[0] + plain.net.bias.data().asscalar() - X.sum(1)
    mean = pytest.approx((errors**2).mean() / 2, 1e-2)
    assert fitted.val_metrics[0].get() == ("validation l2loss", mean)
    assert "[Epoch 1] Finished" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("unit", "periods", "last"),
    [("epochs", (1, None), "epoch11batch36"), ("batches", (None, 3), "epoch3batch11")],
)
def test_resuming_ends_where_one_run_does(unit, periods, last, ctx, tmp_path):
    whole = estimator(ctx)
    whole.fit(DATA, **{unit: 12})
    for count in (3, 12):
        part = estimator(ctx)
        options = part.train_metrics[0], 0, True, "auto", *periods, 1, True
        part.fit(
            DATA, event_handlers=est.CheckpointHandler(tmp_path, "m", *options), **{unit: count}
        )
    np.testing.assert_allclose(weight(part), weight(whole), rtol=1e-6)
    assert {path.stem for path in tmp_path.iterdir()} == {"m-best", f"m-{last}"}


@pytest.mark.parametrize(("rate", "epochs"), [(0.05, 6), (0, 3)])
def test_early_stopping_waits_while_a_loss_falls(rate, epochs):
    fitted = estimator(mx.cpu(), rate)
    stopper = est.EarlyStoppingHandler(fitted.val_metrics[0], patience=2)
    fitted.fit(DATA, DATA, 6, [stopper])
    assert stopper.current_epoch == epochs


def test_what_would_never_end_or_never_be_measured_is_refused():
    fitted = estimator(mx.cpu())
    with pytest.raises(mx.MXNetError, match="no batches"):
        fitted.fit(gluon.data.DataLoader([], 1), batches=1)
    with pytest.raises(ValueError, match="cannot train for -1"):
        fitted.fit(DATA, epochs=-1)
    with pytest.raises(ValueError, match="a metric 'mse' that the estimator does not"):
        fitted.fit(DATA, epochs=1, event_handlers=est.LoggingHandler(metrics=mx.metric.MSE()))


def test_resuming_keeps_a_better_best_checkpoint(tmp_path):
    saved = []
    for epochs in (1, 2):
        part = estimator(mx.cpu())
        # The loss falls, so with "max" the first epoch is the best.
        options = {"save_best": True, "mode": "max", "resume_from_checkpoint": True}
        handler = est.CheckpointHandler(tmp_path, "m", part.train_metrics[0], **options)
        part.fit(DATA, epochs=epochs, event_handlers=handler)
        saved.append((tmp_path / "m-best.params").read_bytes())
    assert saved[0] == saved[1]
