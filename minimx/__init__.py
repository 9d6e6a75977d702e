"""minimx: a small deep-learning framework with the API of MXNet 1.9.1."""

import importlib
from typing import TYPE_CHECKING, Any

from . import (
    attribute,
    autograd,
    base,
    context,
    executor,
    name,
    ndarray,
    ndarray as nd,
    operator,
    ops,
    random,
    random as rnd,
    symbol,
    symbol as sym,
    util,
)
from .attribute import AttrScope
from .base import MXNetError
from .context import Context, cpu, cpu_pinned, current_context, gpu
from .graph.explain import explain
from .util import is_np_array, is_np_shape, np_shape, set_np_shape, use_np_shape

__version__ = "0.1.0"

# Submodules that load when they are first used, by each of their names.
_LAZY = {
    "callback": "callback",
    "executor_manager": "executor_manager",
    "gluon": "gluon",
    "init": "initializer",
    "initializer": "initializer",
    "io": "io",
    "kv": "kvstore",
    "kvstore": "kvstore",
    "lr_scheduler": "lr_scheduler",
    "metric": "metric",
    "mod": "module",
    "model": "model",
    "module": "module",
    "mon": "monitor",
    "monitor": "monitor",
    "optimizer": "optimizer",
}


def __getattr__(attribute: str) -> Any:
    if attribute not in _LAZY:
        raise AttributeError(f"minimx has no {attribute!r}")
    globals()[attribute] = importlib.import_module(f".{_LAZY[attribute]}", __name__)
    return globals()[attribute]
