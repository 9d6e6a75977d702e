"""Optimizers."""

from .optimizer import Optimizer
from .rules import (
    FTML,
    LAMB,
    NAG,
    SGD,
    SGLD,
    AdaDelta,
    AdaGrad,
    Adam,
    Adamax,
    Ftrl,
    Nadam,
    RMSProp,
    Signum,
    ccSGD,
)
from .updater import Updater, get_updater

__all__ = [
    "FTML", "LAMB", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam", "Adamax", "Ftrl", "Nadam",
    "Optimizer", "RMSProp", "Signum", "Updater", "ccSGD", "create", "get_updater", "register",
]  # fmt: skip

create = Optimizer.create_optimizer
register = Optimizer.register
