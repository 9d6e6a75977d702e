"""The cases recorded from MXNet 1.9.1 and from NVIDIA DALI."""

import functools
import json
import sys
from pathlib import Path

import pytest

import minimx as mx

HERE = Path(__file__).parents[1]
sys.path += [str(HERE / "conformance"), str(HERE / "ops" / "erase")]

from check import digest, make_input  # noqa: E402

import suites  # noqa: E402
from harness import store  # noqa: E402
from harness.compare import differences  # noqa: E402
from harness.trial import Target, Trial  # noqa: E402

DATA = HERE / "conformance" / "data"
CASES = [case for name in suites.NAMES for case in suites.cases_of(name)]
recording = functools.cache(functools.partial(store.load_suite, DATA))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_agrees_with_mxnet(case, ctx, tmp_path_factory):
    recorded = recording(case.suite)[case.name]
    folder = tmp_path_factory.getbasetemp() / case.name.replace("/", "_") / ctx.device_type
    folder.mkdir(parents=True)
    target = Target(mx, ctx, is_mxnet=False)
    trial = Trial(store.load_seed(DATA), case.name, target, str(folder), recorded)
    with mx.name.NameManager():
        case.body(trial)
    assert differences(trial.results, recorded, case, ctx.device_type == "gpu") == [], trial.notes


@pytest.mark.parametrize("case", json.loads((HERE / "ops" / "erase" / "cases.json").read_text()))
def test_erase_agrees_with_dali(case, ctx):
    data = mx.nd.array(make_input(case), dtype=case["dtype"])
    result = mx.nd.erase(data, case["anchor"], case["shape"], **case["options"])
    assert digest(result.asnumpy()) == case["sha256"]
