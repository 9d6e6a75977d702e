import gc
import os
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores already
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# The processes that tests start import this checkout too.
_ROOT = Path(__file__).parent.parent
_paths = [str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
os.environ["PYTHONPATH"] = os.pathsep.join(_paths)
# Each would compile it anew where no bytecode may lie beside the source, so they share a cache.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    os.environ["PYTHONPYCACHEPREFIX"] = str(_ROOT / ".pytest_cache" / "bytecode")

import numpy as np
import pytest

import minimx as mx
from minimx.backends import onednn
from minimx.ops.core.options import process

HAS_GPU = mx.context.num_gpus() > 0
HAS_ONEDNN = process.update().onednn and isinstance(onednn.load(), onednn.Library)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="no GPU"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection of garbage would walk over all the tests' items


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def ctx(request):
    """Each device in turn, as the default context."""
    with mx.Context(request.param) as context:
        yield context


@pytest.fixture(autouse=True)
def seeded():
    process.update()  # the test before may have set environment variables
    mx.random.seed(0)
    np.random.seed(0)


@pytest.fixture
def full_precision(monkeypatch):
    """No TF32, so that a GPU agrees closely with the CPU."""
    monkeypatch.setenv("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")
    process.update()
