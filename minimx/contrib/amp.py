"""Automatic mixed precision.

After `init`, convolutions and dense layers compute in 16 bits. The parameters stay in float32.
"""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.dtypes import as_dtype, is_float
from ..base.errors import check, check_argument
from ..base.unsupported import refusing
from ..gluon import Trainer
from ..ndarray import NDArray
from ..ops import lookup
from ..ops.core import precision
from ..ops.core.options import process
from ..optimizer.scaler import LossScaler

__all__ = [
    "init", "init_trainer", "list_conditional_fp32_ops", "list_fp32_ops", "list_lp16_ops",
    "scale_loss", "unscale",
]  # fmt: skip

__getattr__ = refusing(__name__)
amp = sys.modules[__name__]  # in MXNet, a package holds a module of the same name


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    fp32_ops: Sequence[str] | None = None,
) -> None:
    """Switch to mixed precision, in "float16" or "bfloat16", for all that runs or is bound later.

    A Module then scales its loss by itself; a Trainer needs `init_trainer` and `scale_loss`.

    target_precision_ops: The operators to compute in 16 bits, in the place of `list_lp16_ops`.
    conditional_fp32_ops: (operator, parameter, values) for which an operator needs float32.
    fp32_ops: The operators to compute in float32, in the place of `list_fp32_ops`.
    """
    dtype = as_dtype(target_dtype)
    is_half = is_float(dtype) and dtype.itemsize == 2
    check_argument(is_half, f"mixed precision takes float16 or bfloat16, not {dtype}")

    def named(given: Sequence[str] | None, default: Sequence[str]) -> frozenset[str]:
        return frozenset(lookup(name).name for name in (default if given is None else given))

    conditions = precision.WIDE_IF if conditional_fp32_ops is None else conditional_fp32_ops
    for name, parameter, _ in conditions:
        check(parameter in lookup(name).defaults, f"{name} has no parameter {parameter!r}")
    process.update(
        precision=precision.Precision(
            dtype,
            named(target_precision_ops, precision.NARROW),
            named(fp32_ops, precision.WIDE),
            tuple((lookup(name).name, key, tuple(map(str, xs))) for name, key, xs in conditions),
        )
    )


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a Trainer a loss scale. A step whose gradients overflow is skipped, and halves it.

    bfloat16 has the range of float32, so it gets none, and `scale_loss` changes nothing.
    """
    trainer, chosen = optimizer_or_trainer, process.options.precision
    check_argument(
        isinstance(trainer, Trainer), f"it takes a Trainer, not {type(trainer).__name__}"
    )
    check(chosen, "call amp.init first")
    if chosen and chosen.needs_scaling and trainer._updater.scaler is None:
        trainer._updater.use_scaler(LossScaler())
    trainer._amp_loss_scaler = trainer._updater.scaler


def _scaler_of(trainer: Trainer) -> LossScaler | None:
    check(hasattr(trainer, "_amp_loss_scaler"), "call amp.init_trainer on the trainer first")
    return trainer._updater.scaler


@contextlib.contextmanager
def scale_loss(loss: NDArray | Sequence[NDArray], optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Gives the loss, or a list of them, times the scale. Use it under `autograd.record`."""
    scaler = _scaler_of(optimizer_or_trainer)
    if scaler is None:
        yield loss
    else:
        yield scaler.scale(loss) if isinstance(loss, NDArray) else list(map(scaler.scale, loss))


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the scale now, as before clipping them, and not in the step."""
    if scaler := _scaler_of(optimizer_or_trainer):
        trained = (param for param in optimizer_or_trainer._params if param.grad_req != "null")
        scaler.unscale([grad for param in trained for grad in param.list_grad()])


def list_lp16_ops(target_dtype: Any) -> list[str]:
    return list(precision.NARROW)


def list_fp32_ops(target_dtype: Any) -> list[str]:
    return list(precision.WIDE)


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    return [(name, key, list(values)) for name, key, values in precision.WIDE_IF]
