"""Checkpoints: PREFIX-symbol.json beside PREFIX-0001.params."""

import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import ndarray as nd, symbol as sym
from ..base.errors import check
from ..files.access import Path
from ..ndarray import NDArray
from . import Symbol

Params = dict[str, NDArray]


class BatchEndParam(NamedTuple):
    """What a batch-end callback is given.

    Args:
        epoch, nbatch: The numbers of the epoch and of the batch, from 0.
        eval_metric: The metric so far.
        locals: The local variables of the loop, by name.
    """

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


def symbol_path(prefix: Path) -> str:
    return f"{os.fspath(prefix)}-symbol.json"


def epoch_path(prefix: Path, epoch: int, extension: str = "params") -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.{extension}"


def bare_name(key: str) -> str:
    """A parameter's name, without the "arg:" or "aux:" that it has in a checkpoint."""
    return key[4:] if key.startswith(("arg:", "aux:")) else key


def write_params(path: Path, arg: Mapping[str, NDArray], aux: Mapping[str, NDArray]) -> None:
    nd.save(path, {f"arg:{n}": a for n, a in arg.items()} | {f"aux:{n}": a for n, a in aux.items()})


def read_params(path: Path) -> tuple[Params, Params]:
    loaded = nd.load(path) or {}
    check(isinstance(loaded, dict), f"the arrays in {os.fspath(path)} have no names")
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    for key, array in loaded.items():
        kind, _, name = key.partition(":")
        check(
            kind in groups,
            f"{os.fspath(path)} is no checkpoint: {key!r} does not start with 'arg:' or 'aux:'",
        )
        groups[kind][name] = array
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: Path,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write `prefix-symbol.json` and, for epoch 3, `prefix-0003.params`.

    Args:
        symbol: The graph. With None, only the parameters are written.
        arg_params, aux_params: The parameters and the auxiliary states, by name.
        remove_amp_cast: Leave the casts of mixed precision out of the symbol.
    """
    path = epoch_path(prefix, epoch)
    write_params(path, arg_params, aux_params)
    if symbol is not None:
        symbol.save(symbol_path(prefix), remove_amp_cast)
    logging.info('Saved checkpoint to "%s"', path)


def load_params(prefix: Path, epoch: int) -> tuple[Params, Params]:
    """The parameters and the auxiliary states of `save_checkpoint`, as two dicts on the CPU."""
    return read_params(epoch_path(prefix, epoch))


def load_checkpoint(prefix: Path, epoch: int) -> tuple[Symbol, Params, Params]:
    """The symbol, the parameters and the auxiliary states that `save_checkpoint` wrote."""
    return sym.load(symbol_path(prefix)), *load_params(prefix, epoch)
