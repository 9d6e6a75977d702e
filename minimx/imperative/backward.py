"""Starting a backward pass, and storing its results."""

from collections.abc import Sequence
from typing import TypeVar

from ..base.cache import Cache
from ..base.errors import MXNetError, check, check_argument
from ..base.modes import mode_scope
from ..ir import Value
from ..ops.primitives.movement import full
from .array import Array
from .dispatch import evaluate
from .tape import Entry, Gradients, Variable, propagate
from .tracing import refuse_in_trace

A = TypeVar("A", bound=Array)

REQUESTS = ("write", "add", "null")
_MOST_KEPT_BYTES = 1 << 16

_ones: Cache[Array] = Cache("head gradients", 256)


def check_request(request: str) -> None:
    check_argument(request in REQUESTS, f"grad_req must be one of {REQUESTS}, not {request!r}")


def mark_variable(array: Array, grad: Array, request: str) -> None:
    refuse_in_trace("attach_grad")
    check_request(request)
    check(
        grad.spec == array.spec and grad.device is array.device,
        f"the gradient of {array.spec} on {array.device} cannot be {grad.spec} on {grad.device}",
    )
    Variable(array, grad, request)


def _filled(like: Value, number: float) -> Value:
    return full(like.spec, number)


def _plus(a: Value, b: Value) -> Value:
    return a + b


def _add(a: Array, b: Array) -> Array:
    if a.is_sparse and b.is_sparse:
        return a + b  # type: ignore[operator, no-any-return]
    return evaluate(_plus, [a, b])[0]


def _fresh_ones(head: A) -> A:
    return evaluate(_filled, [head.view(head.buffer)], 1)[0]


def _kept_ones(head: A) -> A:
    """A head's default gradient, all ones. Small ones are cached until something writes to them."""
    key = head.spec, head.device
    kept = _ones.get(key)
    if kept is None or kept.storage.version or kept.storage.is_shared:
        kept = _fresh_ones(head)
        _ones.pop(key, None)
        if head.spec.nbytes <= _MOST_KEPT_BYTES:
            _ones.put(key, kept)
    return type(head)(kept.buffer, kept.spec, kept.device, kept.storage)


def _seeds(heads: Sequence[A], given: Sequence[A | None] | None) -> list[A]:
    refuse_in_trace("a backward pass")
    given = [None] * len(heads) if given is None else given
    if len(given) != len(heads):
        raise MXNetError(f"there are {len(heads)} heads but {len(given)} gradients")
    for head, seed in zip(heads, given):
        if seed is not None and (seed.spec, seed.device) != (head.spec, head.device):
            raise MXNetError(
                f"the gradient of {head.spec} on {head.device} "
                f"cannot be {seed.spec} on {seed.device}"
            )
    return [_kept_ones(head) if seed is None else seed for head, seed in zip(heads, given)]


def backward(
    heads: Sequence[A], seeds: Sequence[A | None] | None, retain: bool, training: bool
) -> None:
    """Write or add the gradient of every variable that the heads depend on."""
    with mode_scope(recording=False, training=training):
        results = propagate(heads, _seeds(heads, seeds), _add, retain)
        for (variable, _), total in results.items():
            assert isinstance(variable, Variable)
            grad, request = variable.grad, variable.request
            if grad.is_sparse:
                grad._receive(total, request)  # type: ignore[attr-defined]
            elif request == "write" and total is None:
                evaluate(_filled, [grad], 0, out=[grad])
            elif request == "write" and total is not None and total is not grad:
                grad.write(total.buffer)
            elif request == "add" and total is not None:
                evaluate(_plus, [grad, total], out=[grad])
            variable.is_fresh = True


def grad(
    heads: Sequence[A],
    variables: Sequence[A],
    seeds: Sequence[A | None] | None,
    retain: bool,
    create_graph: bool,
    training: bool,
) -> list[A]:
    """The gradients of `variables` as new arrays; on the tape, with `create_graph`."""
    origins = [array.origin for array in variables if array.origin is not None]
    check(len(origins) == len(variables), "call attach_grad() on each variable before recording")
    with mode_scope(recording=create_graph, training=training):
        results = propagate(heads, _seeds(heads, seeds), _add, retain, origins)
        check(results.keys() >= set(origins), "the heads do not depend on one of the variables")
        totals = [results[origin] for origin in origins]
        # A total may be a seed or another's total, so each result is a copy.
        grads = [
            evaluate(_filled, [array], 0) if total is None else evaluate(_same, [total])
            for array, total in zip(variables, totals)
        ]
        for (result,) in grads if create_graph else ():
            _FunctionOf([result, *(variables if retain else ())], [result])
        return [result for (result,) in grads]  # type: ignore[misc]


class _FunctionOf(Entry):
    """Ties a gradient to every variable, so that a constant one has the derivative zero."""

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        return seeds


def _same(x: Value) -> Value:
    return x
