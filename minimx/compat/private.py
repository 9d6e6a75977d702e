"""Names outside MXNet's public interface that libraries reach for, each with its library.

`import mxnet` imports this module, which adds them. A plain `import minimx` has none of them.
"""

import ctypes
import multiprocessing.pool  # Sockeye uses it, but leaves the import to MXNet
import multiprocessing.reduction
from collections.abc import Callable, Sequence
from typing import Any

from .. import autograd, base, gluon, metric, ndarray
from ..base.errors import check_argument
from ..context import Context
from ..contrib import amp
from ..files.downloads import repository_url
from ..gluon import HybridBlock, Parameter, SymbolBlock, Trainer
from ..gluon.data import dataloader
from ..gluon.hybrid_cache import flatten
from ..ndarray import NDArray
from ..ops.core.options import process
from ..optimizer.scaler import _STEPS_TO_DOUBLE, LossScaler
from ..symbol import Symbol
from .loader import MultiWorkerIter, as_in_context


def _add(owner: object, **names: object) -> None:
    for name, value in names.items():
        setattr(owner, name, value)


# GluonCV's loader for YOLO, and GluonNLP's sharded loaders.
_add(
    dataloader,
    _MultiWorkerIter=MultiWorkerIter,
    _as_in_context=as_in_context,
    ForkingPickler=multiprocessing.reduction.ForkingPickler,
)

# GluonNLP's data sets and pretrained models.
_add(
    gluon.utils,
    _get_repo_url=repository_url,
    _get_repo_file_url=lambda namespace, filename: repository_url(f"{namespace}/{filename}"),
)

# GluonNLP imports it for int8 calibration, which is left out.
_add(base, NDArrayHandle=ctypes.c_void_p)


# GluonNLP's attention and Sockeye ask whether to mask with a number that float16 can hold.
def _amp_attribute(name: str, refuse: Callable[[str], Any] = amp.__getattr__) -> Any:
    return process.options.precision is not None if name == "_amp_initialized" else refuse(name)


_add(amp, __getattr__=_amp_attribute)


# GluonNLP's WeightDropParameter takes over another parameter's arrays.
def _set_data(param: Parameter, arrays: Sequence[NDArray] | None) -> None:
    param._adopt(arrays or ())


def _set_grad(param: Parameter, grads: Sequence[NDArray] | None) -> None:
    if grads is not None:
        autograd.mark_variables(param._arrays(), list(grads), param.grad_req)


def _check_and_get(param: Parameter, arrays: Sequence[NDArray] | None, ctx: Context | None) -> Any:
    """Of one array for each of the parameter's contexts, the one on `ctx`."""
    device = Parameter.data(param, ctx).device
    return next(array for array in arrays or () if array.device is device)


_add(
    Parameter,
    _data=vars(Parameter)["_data"].setter(_set_data),
    _grad=vars(Parameter)["_grad"].setter(_set_grad),
    _check_and_get=_check_and_get,
    # It copies these too. The arrays know their contexts, and no parameter knows its Trainer.
    _ctx_list=None,
    _ctx_map=None,
    _trainer=None,
)

# GluonTS imports `mx.nd` from the metrics, and tests for arrays and symbols with this pair.
_add(metric, ndarray=ndarray)
_add(gluon, tensor_types=(Symbol, NDArray))


# GluonTS saves how a block's inputs and outputs are nested, since `export` does not. In a format,
# 0 stands for an array and -1 for None.
def _format(structure: Any) -> Any:
    if isinstance(structure, tuple):
        return [_format(item) for item in structure]
    return -1 if structure is None else 0


def _structure(form: Any) -> Any:
    if isinstance(form, list | tuple):
        return tuple(_structure(item) for item in form)
    if form > 1:  # a symbol with several outputs
        return (False,) * form
    return None if form == -1 else False  # an array that is not of `mx.np`


def _flatten(nested: Any, role: str) -> tuple[list[Any], Any]:
    leaves: list[Any] = []
    return leaves, _format(flatten(nested, leaves))


def _in_format(block: HybridBlock) -> Any:
    latest = block._last_trace()
    return next(_format(inputs) for inputs, traced in block._traces.items() if traced is latest)


def _count(structure: Any) -> int:
    if isinstance(structure, tuple):
        return sum(map(_count, structure))
    return int(structure is not None)


def _set_in_format(block: SymbolBlock, form: Any) -> None:
    """It takes its inputs in any nesting, so only their number matters."""
    count = len(block._input_names)
    check_argument(_count(_structure(form)) == count, f"{form} is no format for {count} inputs")


def _set_out_format(block: SymbolBlock, form: Any) -> None:
    count = len(block._symbol)
    check_argument(_count(_structure(form)) == count, f"{form} is no format for {count} outputs")
    block._structure = _structure(form)
    block._clear_cached_op()


_add(gluon.block, _flatten=_flatten)
_add(
    HybridBlock,
    _in_format=property(_in_format),
    _out_format=property(lambda block: _format(block._last_trace().structure)),
)
_add(
    SymbolBlock,
    _in_format=property(_in_format, _set_in_format),
    _out_format=property(lambda block: _format(block._structure), _set_out_format),
)

# Sockeye asks before it saves the optimizer's states.
_add(Trainer, _kv_initialized=True, _params_to_init=())


# Sockeye keeps the loss scale in its checkpoints, and sets how many steps it takes to double.
def _scaler_value(index: int) -> property:
    def assign(scaler: LossScaler, value: float) -> None:
        scaler.values = [value if at == index else old for at, old in enumerate(scaler.values)]

    return property(lambda scaler: scaler.values[index], assign)


def _set_steps_to_double(scaler: LossScaler, steps: int) -> None:
    message = f"the loss scale doubles after {_STEPS_TO_DOUBLE} good steps, and not {steps}"
    check_argument(steps == _STEPS_TO_DOUBLE, message)


_add(
    LossScaler,
    _loss_scale=_scaler_value(0),
    _next_loss_scale=_scaler_value(0),  # here a new scale holds at once
    _unskipped=_scaler_value(1),
    _scale_seq_len=property(lambda scaler: _STEPS_TO_DOUBLE, _set_steps_to_double),
)
