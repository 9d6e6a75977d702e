"""Checkpoints with an array for each gate, which fused and plain cells can both load."""

import functools
from collections.abc import Callable
from typing import Any

from ..base.lists import as_list
from ..callback import every_epochs
from ..files.access import Path
from ..model import load_checkpoint, save_checkpoint
from ..symbol import Symbol, var
from .base import BaseRNNCell, Weights


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> Any:
    """`cell.unroll`. Without inputs, the steps are the variables "t0_data" and so on."""
    if inputs is None:
        inputs = [var(f"{input_prefix}t{index}_data") for index in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


def save_rnn_checkpoint(
    cells: Any, prefix: Path, epoch: int, symbol: Symbol, arg_params: Weights, aux_params: Weights
) -> None:
    """`mx.model.save_checkpoint`, with the weights of `cells`, one or a list, unpacked by gate."""
    for cell in as_list(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Any, prefix: Path, epoch: int) -> tuple[Symbol, Weights, Weights]:
    """`mx.model.load_checkpoint`, with the weights packed for `cells`, one or a list."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in as_list(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: Path, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    return every_epochs(period, functools.partial(save_rnn_checkpoint, cells, prefix))
