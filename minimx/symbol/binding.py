"""`bind` and `simple_bind`: from the ways in which arrays may be given, to an Executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import check, check_argument
from ..context import Context
from ..imperative.backward import check_request
from ..ir import Spec
from ..ndarray import NDArray, zeros
from ..ops.library.control_flow import DynamicShapeError
from .dynamic_executor import DynamicExecutor, SparseExecutor
from .executor import Executor
from .infer import infer_specs
from .storage import asks_for_sparse, storage_types

if TYPE_CHECKING:
    from .symbol import Symbol

Requests = str | Sequence[str] | Mapping[str, str]


def _in_order(what: str, given: Any, names: Sequence[str], required: bool) -> list[Any]:
    if isinstance(given, Mapping) or given is None:
        missing = [name for name in names if name not in (given or {})]
        check_argument(not (required and missing), f"{what} has no {', '.join(missing[:10])}")
        return [(given or {}).get(name) for name in names]
    check_argument(len(given) == len(names), f"{what} has {len(given)} items, not {len(names)}")
    return list(given)


def requests_in_order(grad_req: Requests, names: Sequence[str]) -> list[str]:
    listed = [grad_req] * len(names) if isinstance(grad_req, str) else grad_req
    requests = [request or "null" for request in _in_order("grad_req", listed, names, False)]
    for request in set(requests):
        check_request(request)
    return requests


def _check_one_device(ctx: Context | None, group2ctx: Mapping[str, Context] | None) -> None:
    others = set((group2ctx or {}).values()) - {ctx}
    check(not others, "group2ctx is not supported: an executor runs on one device")


def _executor(symbol: Symbol, *arguments: Any) -> Executor:
    _, args, grads, _, states = arguments
    has_sparse = any(getattr(array, "is_sparse", False) for array in (*args, *grads, *states))
    if has_sparse or any(map(asks_for_sparse, symbol._interface.nodes)):
        return SparseExecutor(symbol, *arguments)
    try:
        return Executor(symbol, *arguments)
    except DynamicShapeError:
        return DynamicExecutor(symbol, *arguments)


def bind(
    symbol: Symbol,
    ctx: Context | None,
    args: Any,
    args_grad: Any,
    grad_req: Requests,
    aux_states: Any,
    group2ctx: Mapping[str, Context] | None,
) -> Executor:
    _check_one_device(ctx, group2ctx)
    names = symbol.list_arguments()
    return _executor(
        symbol,
        ctx,
        _in_order("args", args, names, required=True),
        _in_order("args_grad", args_grad, names, required=False),
        requests_in_order(grad_req, names),
        _in_order("aux_states", aux_states, symbol.list_auxiliary_states(), required=True),
    )


def simple_bind(
    symbol: Symbol,
    ctx: Context,
    grad_req: Requests,
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any],
    stypes: Mapping[str, str],
    group2ctx: Mapping[str, Context] | None,
    shared_names: Sequence[str],
    shared: Executor | None,
    buffer: dict[str, NDArray] | None,
) -> Executor:
    _check_one_device(ctx, group2ctx)
    names, state_names = symbol.list_arguments(), symbol.list_auxiliary_states()
    # As in MXNet, a keyword that is neither a variable nor a shape is passed over.
    shapes = {
        name: given
        for name, given in shapes.items()
        if not isinstance(given, int | str) or name in names + state_names
    }
    specs = infer_specs(symbol._interface, shapes, dtypes)
    requests = requests_in_order(grad_req, names)
    lent = (
        {name: shared.arg_dict[name] for name in shared_names} | shared.aux_dict if shared else {}
    )
    lent_grads = {name: shared.grad_dict[name] for name in shared_names} if shared else {}

    stypes, grad_stypes = storage_types(symbol._interface.nodes, stypes)

    def array(name: str, spec: Spec, existing: Mapping[str, NDArray | None], stype: str) -> NDArray:
        found = existing.get(name)
        if found is None and stype != "default":
            return zeros(spec.shape, ctx, spec.dtype, stype)
        if found is None:
            return zeros(spec.size, ctx, spec.dtype)._viewed_as(spec.shape)
        check(found.spec == spec, f"{name} is shared as {found.spec}, but must be {spec}")
        return found

    fitting = {
        n: buffer[n] for n, s in zip(names, specs) if buffer and n in buffer and buffer[n].spec == s
    }
    existing = fitting | lent
    arrays = [array(n, spec, existing, stypes[n]) for n, spec in zip(names + state_names, specs)]
    grads = [
        None if request == "null" else array(name, spec, lent_grads, grad_stypes[name])
        for name, spec, request in zip(names, specs, requests)
    ]
    if buffer is not None:
        buffer.update((name, value) for name, value in zip(names, arrays) if name not in lent)
    return _executor(symbol, ctx, arrays[: len(names)], grads, requests, arrays[len(names) :])
