"""Optimizers."""

from . import contrib
from .contrib import GroupAdaGrad
from .large_batch import LARS, LBSGD
from .optimizer import Optimizer
from .rules import (
    DCASGD,
    FTML,
    LAMB,
    NAG,
    SGD,
    SGLD,
    AdaDelta,
    AdaGrad,
    Adam,
    Adamax,
    AdamW,
    Ftrl,
    Nadam,
    RMSProp,
    Signum,
    Test,
    ccSGD,
)
from .updater import Updater, get_updater

__all__ = [
    "DCASGD", "FTML", "LAMB", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam",
    "AdamW", "Adamax", "Ftrl", "GroupAdaGrad", "Nadam", "Optimizer", "RMSProp", "Signum", "Test",
    "Updater", "ccSGD", "contrib", "create", "get_updater", "register",
]  # fmt: skip

create = Optimizer.create_optimizer
register = Optimizer.register
