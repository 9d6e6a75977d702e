"""GluonTS's estimators train, and their predictors forecast alike after a trip through files."""

from pathlib import Path

import gluonts.mx as ts
import mxnet as mx
import numpy as np
import pytest
from gluonts.dataset.common import ListDataset
from gluonts.model.predictor import Predictor
from gluonts.mx.trainer.callback import TrainingHistory

SMALL = {"num_layers": 1, "num_cells": 8}
HOURLY = {"freq": "H"}

# The number of series in one target, if several; and the options.
ESTIMATORS = {
    "DeepAR": ((), HOURLY | SMALL),
    "SimpleFeedForward": ((), {}),
    "Transformer": ((), HOURLY | {"model_dim": 8, "num_heads": 2}),
    # These need linalg.
    "DeepState": ((), HOURLY | SMALL | {"cardinality": [2], "past_length": 12}),
    "GaussianProcess": ((), HOURLY | {"cardinality": 4}),
    "DeepVAR": ((3,), HOURLY | SMALL | {"target_dim": 3, "rank": 2}),
    "GPVAR": ((3,), HOURLY | SMALL | {"target_dim": 3, "rank": 2}),
    # The rest.
    "CanonicalRNN": ((), HOURLY | SMALL | {"context_length": 6}),
    "DeepFactor": ((), HOURLY | {"cardinality": [1]}),
    "LSTNet": ((3,), {"num_series": 3, "context_length": 12, "skip_size": 2, "ar_window": 2,
                      "channels": 4, "kernel_size": 3}),
    "MQCNN": ((), HOURLY),
    "MQRNN": ((), HOURLY),
    "NBEATS": ((), HOURLY | {"num_stacks": 2, "widths": [8]}),
    "TemporalFusionTransformer": ((), HOURLY | {"hidden_dim": 8}),
    "WaveNet": ((), HOURLY | {"num_bins": 16, "dilation_depth": 2}),
}  # fmt: skip


def series(shape):
    waves = 3 + np.sin(np.arange(200) * np.pi / 6) + np.random.normal(0, 0.1, (4, *shape, 200))
    entries = [{"start": "2020-01-01", "target": wave, "feat_static_cat": [0]} for wave in waves]
    return ListDataset(entries, "H", one_dim_target=not shape)


def medians(predictor, data):
    mx.random.seed(1)
    np.random.seed(1)
    return np.array([forecast.quantile(0.5) for forecast in predictor.predict(data)])


def reloaded(predictor, folder):
    Path(folder).mkdir()
    predictor.serialize(Path(folder))
    return Predictor.deserialize(Path(folder))


def trained(name):
    shape, options = ESTIMATORS[name]
    data, history = series(shape), TrainingHistory()
    trainer = ts.Trainer(epochs=3, num_batches_per_epoch=6, learning_rate=0.01, callbacks=[history])
    estimator = getattr(ts, f"{name}Estimator")
    predictor = estimator(prediction_length=3, trainer=trainer, **options).train(data)
    assert history.loss_history[-1] < history.loss_history[0]
    return predictor, data


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator(name):
    predictor, data = trained(name)
    forecasts = medians(predictor, data)
    assert forecasts.shape == (4, 3, *ESTIMATORS[name][0]) and np.isfinite(forecasts).all()
    np.testing.assert_allclose(medians(reloaded(predictor, "saved"), data), forecasts, rtol=1e-4)


@pytest.mark.parametrize("name", ["DeepAR", "SimpleFeedForward"])
def test_a_predictor_as_a_symbol(name):
    predictor, data = trained(name)
    predictor = predictor.as_symbol_block_predictor(dataset=data)
    forecasts = medians(predictor, data)
    assert abs(forecasts - 3).max() < 3
    np.testing.assert_allclose(medians(reloaded(predictor, "saved"), data), forecasts, rtol=1e-4)
