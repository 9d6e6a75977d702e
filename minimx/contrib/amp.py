"""Automatic mixed precision.

After `init`, convolutions and dense layers compute in 16 bits. The parameters stay in float32.
The `convert` functions do the same for one model, by writing casts into its symbol.
"""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.attributes import parse
from ..base.dtypes import DType, as_dtype, is_float
from ..base.errors import check, check_argument, check_precondition
from ..base.unsupported import refusing
from ..context import cpu, gpu, num_gpus
from ..gluon import HybridBlock, SymbolBlock, Trainer
from ..module import BucketingModule
from ..ndarray import NDArray
from ..ops import lookup
from ..ops.core import precision
from ..ops.core.options import process
from ..ops.core.registry import declared_inputs, registered
from ..optimizer.scaler import LossScaler
from ..symbol import Symbol
from ..symbol.checkpoint import Params
from ..symbol.precision import with_casts

__all__ = [
    "convert_bucketing_module", "convert_hybrid_block", "convert_model", "convert_symbol", "init",
    "init_trainer", "list_conditional_fp32_ops", "list_fp32_ops", "list_lp16_fp32_ops",
    "list_lp16_ops", "list_widest_type_cast", "scale_loss", "unscale",
]  # fmt: skip

Conditions = Sequence[tuple[str, str, Sequence[str]]]

__getattr__ = refusing(__name__)
amp = sys.modules[__name__]  # in MXNet, a package holds a module of the same name


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Conditions | None = None,
    fp32_ops: Sequence[str] | None = None,
) -> None:
    """Switch to mixed precision, for all that runs or is bound later.

    A Module then scales its loss by itself; a Trainer needs `init_trainer` and `scale_loss`.

    Args:
        target_dtype: "float16" or "bfloat16".
        target_precision_ops: The operators to compute in 16 bits, in the place of `list_lp16_ops`.
        conditional_fp32_ops: (operator, parameter, values) for which an operator needs float32.
        fp32_ops: The operators to compute in float32, in the place of `list_fp32_ops`.
    """
    chosen = _precision(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    process.update(precision=chosen)


def _precision(
    target_dtype: Any,
    narrow: Sequence[str] | None,
    wide: Sequence[str] | None,
    wide_if: Conditions | None,
) -> precision.Precision:
    dtype = as_dtype(target_dtype)
    is_half = is_float(dtype) and dtype.itemsize == 2
    check_argument(is_half, f"mixed precision takes float16 or bfloat16, not {dtype}")

    def named(given: Sequence[str] | None, default: Sequence[str]) -> frozenset[str]:
        return frozenset(lookup(name).name for name in (default if given is None else given))

    conditions = precision.WIDE_IF if wide_if is None else wide_if
    for name, parameter, _ in conditions:
        check(parameter in lookup(name).defaults, f"{name} has no parameter {parameter!r}")
    return precision.Precision(
        dtype,
        named(narrow, precision.NARROW),
        named(wide, precision.WIDE),
        tuple((lookup(name).name, key, tuple(map(str, xs))) for name, key, xs in conditions),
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
        scaler.unscale([grad for param in trained for grad in param._grads()])


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    data_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """A copy with casts, by the rules of `init`. Save it with `remove_amp_cast=False`.

    Args:
        sym: The symbol.
        target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops: As in `init`, which calls
            the second `target_precision_ops`.
        excluded_sym_names: The nodes that keep their types.
        data_names: The variables that are not parameters. By default, those without a dtype.
        cast_optional_params: Whether to declare in 16 bits the parameters that are only read so.
    """
    check_argument(isinstance(sym, Symbol), f"it takes a Symbol, not {type(sym).__name__}")
    chosen = _precision(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    if fp32_ops is None:
        chosen = chosen._replace(wide=chosen.wide - chosen.narrow)
    elif target_dtype_ops is not None:
        both = ", ".join(sorted(chosen.narrow & chosen.wide))
        check_precondition(not both, f"{both} cannot be in both target_dtype_ops and fp32_ops")
    params = _declared(sym) if data_names is None else set(sym.list_inputs()) - set(data_names)
    narrowable = params if cast_optional_params else ()
    return with_casts(sym, chosen, excluded_sym_names or (), data_names or (), narrowable)


def _declared(symbol: Symbol) -> dict[str, DType]:
    """The dtype of each variable that has one."""
    variables = (node for node in symbol._interface.nodes if node.op is None)
    texts = {node.name: node.attributes.get("__dtype__", "-1") for node in variables}
    return {name: parse(DType, text) for name, text in texts.items() if text != "-1"}


def convert_model(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, Params, Params]:
    """`convert_symbol`, and new dicts of the parameters in the types that the result declares."""
    data_names = [n for n in sym.list_inputs() if n not in arg_params and n not in aux_params]
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    converted = convert_symbol(sym, target_dtype, *lists, data_names, cast_optional_params)
    dtypes = _declared(converted)
    arguments, states = (
        {name: x.astype(dtypes.get(name, x.dtype), copy=False) for name, x in params.items()}
        for params in (arg_params, aux_params)
    )
    return converted, arguments, states


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    ctx: Any = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """A converted copy of a block that has run hybridized, as a SymbolBlock.

    Its parameters are on `ctx`; by default on the first GPU, if there is one. The other arguments
    are those of `convert_symbol`.
    """
    check_argument(isinstance(block, HybridBlock), f"{type(block).__name__} is no HybridBlock")
    traced = block._last_trace()
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    values = {param.name: param._reduce() for param in traced.params}
    symbol, values, _ = convert_model(
        traced.symbol, values, {}, target_dtype, *lists, cast_optional_params
    )
    converted = SymbolBlock(symbol, traced.inputs)
    ctx = ctx or (gpu() if num_gpus() else cpu())
    converted.params.load_dict(values, ctx, cast_dtype=True, dtype_source="saved")
    return converted


def convert_bucketing_module(
    bucketing_mod: BucketingModule, *args: Any, **kwargs: Any
) -> BucketingModule:
    """A converted copy, which still needs `bind`. It takes `convert_model`'s options."""
    params = bucketing_mod.get_params()

    def sym_gen(key: Any) -> tuple[Symbol, Any, Any]:
        symbol, data_names, label_names = bucketing_mod._sym_gen(key)
        return convert_model(symbol, *params, *args, **kwargs)[0], data_names, label_names

    options, named_options = bucketing_mod._options
    module = BucketingModule(sym_gen, bucketing_mod._default_bucket_key, *options, **named_options)
    _, *converted = convert_model(bucketing_mod._default.symbol, *params, *args, **kwargs)
    copies = ({name: array.copy() for name, array in each.items()} for each in converted)
    module._preload_params(*copies)
    return module


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators that compute in 16 bits by default. All lists hold for either type."""
    return list(precision.NARROW)


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that compute in float32 by default."""
    return list(precision.WIDE)


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """The (operator, parameter, values) for which an operator computes in float32 by default."""
    return [(name, key, list(values)) for name, key, values in precision.WIDE_IF]


def _unlisted(has_one_input: bool) -> list[str]:
    """The operators that no list names, and whose type therefore follows their inputs'."""
    listed = {*precision.NARROW, *precision.WIDE, *(name for name, _, _ in precision.WIDE_IF)}
    names = set()
    for cls in registered().values():
        inputs = declared_inputs(cls)
        is_one = len(inputs) == 1 and inputs[0].kind is not inputs[0].VAR_POSITIONAL
        if inputs and is_one == has_one_input:
            names.add(cls.name)
    return sorted(names - listed)


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators of one input that compute in its type, whether 16 bits or float32."""
    return _unlisted(has_one_input=True)


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators of several inputs that compute in the widest of their float types."""
    return _unlisted(has_one_input=False)
