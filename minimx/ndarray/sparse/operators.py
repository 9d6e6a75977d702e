"""Operators on sparse arrays: those that have a sparse form, and a dense fallback for the rest."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base.cache import Cache
from ...base.dtypes import int64, is_float
from ...base.errors import MXNetError, check
from ...base.modes import mode_scope, modes
from ...imperative.dispatch import invoke
from ...imperative.tape import check_writable, is_tracked
from ...ir import Spec, trace
from ...ops.core.by_name import apply, build, naming_errors
from ...ops.core.options import current_options
from ...ops.core.registry import NamedOperator, lookup
from ..creation import ones
from ..ndarray import NDArray, operator_function
from . import kernels, products
from .arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, convert, summed
from .creation import checked_indices
from .updates import take_step

Dense = Callable[[Sequence[NDArray]], Sequence[NDArray]]  # the operator, on dense arrays


class Call(NamedTuple):
    op: Any
    dense: Dense
    result: Spec

    def on(self, *arrays: NDArray) -> NDArray:
        return self.dense(arrays)[0]


Form = Callable[..., NDArray | None]  # (call, *inputs) -> the result, or None to decline

_forms: dict[type[NamedOperator], Form] = {}
_results: Cache[Spec] = Cache("the results of sparse calls", 256)


def _form(names: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        _forms.update(dict.fromkeys(map(lookup, names.split()), form))
        return form

    return register


# Functions of each element.

POINTWISE = """
abs arcsin arcsinh arctan arctanh cbrt ceil clip degrees expm1 fix floor log1p negative radians relu
rint round sign sin sinh sqrt square tan tanh trunc _contrib_quadratic _copy BlockGrad make_loss
Cast zeros_like _plus_scalar _minus_scalar _rminus_scalar _mul_scalar _div_scalar _mod_scalar
_power_scalar _maximum_scalar _minimum_scalar _equal_scalar _not_equal_scalar _greater_scalar
_greater_equal_scalar _lesser_scalar _lesser_equal_scalar
"""


@_form(POINTWISE)
def _pointwise(call: Call, x: BaseSparseNDArray) -> NDArray | None:
    """The result stays sparse if the function takes 0 to 0, which one spare entry tests."""
    if type(call.op) is lookup("zeros_like"):
        return x._zeros(x.spec, x.device)
    values = kernels.on_entries(call.on, x.device, x.storage.values, spare=1)
    return None if values[-1:].any() else x._with_values(values[:-1])


@_form("_scatter_plus_scalar _scatter_minus_scalar")
def _on_stored(call: Call, x: BaseSparseNDArray) -> NDArray:
    return x._with_values(kernels.on_entries(call.on, x.device, x.storage.values))


def _are_alike(arrays: Sequence[NDArray]) -> bool:
    return len({(array.stype, array.spec) for array in arrays}) == 1


@_form("add_n elemwise_add broadcast_add")
def _add(call: Call, *terms: Any) -> NDArray | None:
    return summed(list(terms)) if _are_alike(terms) else None


@_form("elemwise_sub broadcast_sub")
def _subtract(call: Call, lhs: Any, rhs: Any) -> NDArray | None:
    return summed([lhs, -rhs]) if _are_alike([lhs, rhs]) else None


def _beside_entries(call: Call, x: NDArray, other: NDArray) -> NDArray | None:
    """Apply the operator to the entries of x and the other array's elements at the same places."""
    if not isinstance(x, BaseSparseNDArray) or x.shape != call.result.shape:
        return None
    if isinstance(other, BaseSparseNDArray) and _are_alike([x, other]):
        theirs = other._values_at(x._keys())
    else:
        xp = kernels.xp_of(x.device)
        whole = xp.broadcast_to(other._dense(call.op.name).buffer, x.shape)
        places = (x._rows(), x.storage.indices) if isinstance(x, CSRNDArray) else x.storage.indices
        theirs = xp.ascontiguousarray(whole[places])
    return x._with_values(kernels.on_entries(call.on, x.device, x.storage.values, theirs))


@_form("elemwise_mul broadcast_mul")
def _multiply(call: Call, lhs: NDArray, rhs: NDArray) -> NDArray | None:
    return _beside_entries(call, *((lhs, rhs) if lhs.is_sparse else (rhs, lhs)))


@_form("broadcast_div")
def _divide(call: Call, lhs: NDArray, rhs: NDArray) -> NDArray | None:
    is_scaling = not rhs.is_sparse and rhs.size < lhs.size
    return _beside_entries(call, lhs, rhs) if is_scaling else None


_form("_scatter_elemwise_div")(_beside_entries)


# Reductions.


def _reduced_axes(op: Any, ndim: int) -> set[int]:
    given = () if op.axis is None else np.atleast_1d(op.axis).tolist()
    axes = {axis % ndim for axis in given}
    return set(range(ndim)) - axes if not axes or getattr(op, "exclude", False) else axes


def _sum_over(x: BaseSparseNDArray, axes: set[int]) -> NDArray | None:
    if len(axes) == x.ndim:
        return x._stored().sum()
    if isinstance(x, CSRNDArray) and len(axes) == 1:
        (axis,) = axes
        sums = products.dot(x, ones(x.shape[axis], x.context, x.dtype), axis == 0, False)
        return sums if sums is None else sums._dense()
    return None


def _shaped(call: Call, result: NDArray) -> NDArray:
    return result.astype(call.result.dtype, copy=False)._viewed_as(call.result.shape)


def _wide(x: BaseSparseNDArray) -> Any:
    return x.astype("float64" if is_float(x.spec.dtype) else int64, copy=False)


@_form("sum mean")
def _sum(call: Call, x: BaseSparseNDArray) -> NDArray | None:
    total = _sum_over(_wide(x), _reduced_axes(call.op, x.ndim)) if x.size else None
    if total is not None and call.op.name == "mean":
        total = total / (x.size // total.size)
    return total if total is None else _shaped(call, total)


@_form("norm")
def _norm(call: Call, x: Any) -> NDArray | None:
    x = x.astype("float64", copy=False)
    total = _sum_over(x.square() if call.op.ord == 2 else x.abs(), _reduced_axes(call.op, x.ndim))
    return total if total is None else _shaped(call, total.sqrt() if call.op.ord == 2 else total)


@_form("_square_sum")
def _square_sum(call: Call, x: Any) -> NDArray | None:
    axes = _reduced_axes(call.op, x.ndim)
    if not isinstance(x, RowSparseNDArray) or 0 in axes or call.op.exclude:
        total = _sum_over(_wide(x).square(), axes)
        return total if total is None else _shaped(call, total)
    values = kernels.on_entries(call.on, x.device, x.storage.values)
    rows = x._of(call.result.shape, x.device, values, x.storage.indices)
    return rows if call.op.keepdims else rows._dense()


@_form("_contrib_getnnz")
def _count_entries(call: Call, x: BaseSparseNDArray) -> NDArray | None:
    if not isinstance(x, CSRNDArray):
        return None
    pattern = x._with_values(kernels.xp_of(x.device).ones(len(x.storage.values), int64))
    total = _sum_over(pattern, _reduced_axes(call.op, 2))
    return total if total is None else _shaped(call, total)


# Picking and joining rows.


@_form("slice")
def _slice(call: Call, x: BaseSparseNDArray) -> NDArray | None:
    if not isinstance(x, CSRNDArray):
        return None
    op = call.op
    steps = [*(op.step or ()), None, None]
    return x[tuple(map(slice, op.begin, op.end, steps))].copy()


@_form("take")
def _take(call: Call, x: NDArray, indices: NDArray) -> NDArray | None:
    if not (isinstance(x, CSRNDArray) and indices.ndim == 1 and call.op.axis in (0, -2)):
        return None
    numbers = kernels.xp_of(x.device).arange(x.shape[0], dtype=int64)
    return x._take_rows(call.on(NDArray.own(numbers, x.device), indices._dense()).buffer)


@_form("concat")
def _concat(call: Call, *parts: Any) -> NDArray | None:
    if not all(isinstance(part, CSRNDArray) for part in parts):
        return None
    device, shape, offset, keys = parts[0].device, call.result.shape, 0, []
    for part in parts:
        keys.append(part._rows() * shape[1] + part.storage.indices + offset)
        offset += part.size if call.op.dim % 2 == 0 else part.shape[1]
    join = kernels.xp_of(device).concatenate
    entries = kernels.coalesce(device, join(keys), join([part.storage.values for part in parts]))
    return CSRNDArray._from_keys(shape, device, *entries)


@_form("_sparse_retain")
def _retain(call: Call, x: NDArray, indices: NDArray) -> NDArray | None:
    return retain(x, indices) if isinstance(x, RowSparseNDArray) else None


def retain(table: NDArray, row_ids: NDArray) -> BaseSparseNDArray:
    """These rows of a dense or `row_sparse` array. Their numbers may repeat, in any shape."""
    given = row_ids.asnumpy().reshape(-1)
    given = np.trunc(given.astype(float)) if is_float(given.dtype) else given
    rows = checked_indices(given, "the list of rows", table.shape[0])
    return products.retain(table, table.device.copy(rows))


# The forms that record their own gradients.


@_form("cast_storage")
def _cast_storage(call: Call, x: NDArray) -> NDArray:
    return convert(x, call.op.stype)


@_form("Embedding _contrib_SparseEmbedding")
def _embedding(call: Call, data: NDArray, weight: NDArray) -> NDArray:
    result = products.embed(data, weight, lambda arrays: call.on(*arrays))
    return result.astype(call.result.dtype, copy=False)


@_form("dot")
def _dot(call: Call, lhs: NDArray, rhs: NDArray) -> NDArray:
    op = call.op
    result = products.dot(lhs, rhs, op.transpose_a, op.transpose_b)
    if result is None:
        result = call.on(lhs._dense("dot"), rhs._dense("dot"))
    is_csr = (lhs.stype, rhs.stype) == ("default", "csr") and not (op.transpose_a or op.transpose_b)
    stype = op.forward_stype or ("csr" if is_csr and result.ndim == 2 else result.stype)
    result = result.astype(call.result.dtype, copy=False)
    return result if result.stype == stype else convert(result, stype)


@_form("_npi_matmul")
def _matmul(call: Call, a: NDArray, b: NDArray) -> NDArray:
    factors = [x.astype(call.result.dtype, copy=False) for x in (a, b)]
    result = products.dot(factors[0], factors[1], False, False)
    return call.on(*_made_dense(call.op, (a, b))) if result is None else result


@_form("FullyConnected")
def _fully_connected(call: Call, data: NDArray, weight: NDArray, *bias: NDArray) -> NDArray:
    if not isinstance(data, CSRNDArray):
        return call.on(*(array._dense("FullyConnected") for array in (data, weight, *bias)))
    result = operator_function("dot")(data, weight, transpose_b=True)
    return result + bias[0]._dense().reshape(1, -1) if bias else result  # type: ignore[no-any-return]


_DIFFERENTIABLE = _cast_storage, _embedding, _dot, _matmul, _fully_connected
_ALWAYS_LAZY = "ftrl_update", "_sparse_adagrad_update", "_contrib_group_adagrad_update"


def _result_spec(op: NamedOperator, inputs: Sequence[NDArray]) -> Spec:
    """The spec of the dense operator's result. That raises for inputs that do not fit."""
    specs = [array.spec for array in inputs]
    key = op, current_options(), modes.np_shape, *specs
    if (found := _results.get(key)) is None:
        found = _results.put(key, trace(lambda *x: apply(op, x), specs).outputs[0].spec)
    return found


def _checked(op: NamedOperator, inputs: Sequence[NDArray]) -> Spec:
    with naming_errors(type(op)):
        for array in inputs:
            if array.device.home is not inputs[0].device.home:
                raise MXNetError(f"the inputs are on {inputs[0].device} and {array.device}")
        return _result_spec(op, inputs)


def _made_dense(op: NamedOperator, inputs: Sequence[NDArray]) -> list[NDArray]:
    """The inputs' dense forms. It warns of those that are larger than every dense input."""
    largest = max((array.size for array in inputs if not array.is_sparse), default=0)
    names = op.input_names() or [""] * len(inputs)
    return [
        array._for_writing()
        if name in op.states
        else array._dense(op.name if array.size > largest else "")
        for name, array in zip(names, inputs)
    ] + list(inputs[len(names) :])


def run(op: NamedOperator, inputs: Sequence[NDArray], dense: Dense) -> Sequence[NDArray]:
    """An operator's results, where an input is sparse or a parameter asks for a sparse form."""
    if modes.tracer:
        is_dense = not any(array.is_sparse for array in inputs)
        check(is_dense, f"{op.name}: mx.compile takes no sparse arrays; hybridize does")
        return dense(inputs)
    form = _forms.get(type(op))
    if form in _DIFFERENTIABLE or (form and any(array.is_sparse for array in inputs)):
        call = Call(op, dense, _checked(op, inputs))
        is_recorded = form not in _DIFFERENTIABLE and any(map(is_tracked, inputs))
        with mode_scope(recording=modes.recording and form in _DIFFERENTIABLE):
            result = form(call, *inputs)
        if result is not None:
            if is_recorded:  # its gradient is that of the dense operator
                result.origin = dense(_made_dense(op, inputs))[0].origin
            return [result]
    return dense(_made_dense(op, inputs))


def _is_lazy_update(op: NamedOperator, inputs: Sequence[NDArray]) -> bool:
    is_lazy = getattr(op, "lazy_update", op.name in _ALWAYS_LAZY)
    return bool(is_lazy) and len(inputs) > 1 and isinstance(inputs[1], RowSparseNDArray)


def call_by_name(
    cls: type[NamedOperator],
    inputs: Sequence[NDArray],
    attributes: dict[str, Any],
    out: Sequence[NDArray] | None,
) -> Sequence[NDArray]:
    """`invoke`, for the calls that have to do with sparse arrays."""
    if not inputs and out:  # such as a sampler, for which `out` gives the shape
        if cls is lookup("_zeros") and attributes.get("shape") in (None, out[0].shape):
            out[0][:] = 0
            return out
        kernels.check_fits(out[0].spec, out[0].device)
        places = [NDArray.allocate(array.spec, array.device) for array in out]
        return _store(invoke(cls, inputs, attributes, NDArray, places), out)
    with naming_errors(cls):
        op = build(cls, attributes)
    dense = functools.partial(invoke, cls, attributes=attributes, wrap=NDArray)
    if _is_lazy_update(op, inputs):
        _checked(op, inputs)
        weight = inputs[0] if out and out[0] is inputs[0] else inputs[0].detach().copy()
        take_step(lambda arrays: dense(arrays, out=arrays[:1]), [weight, *inputs[1:]], True)
        return [weight] if out is None or out[0] is weight else _store([weight], out)
    if cls.name == "FullyConnected" and len(inputs) == 3 and inputs[2].ndim == 2:
        inputs = [*inputs[:2], inputs[2]._dense().reshape(-1)]  # a sparse bias is a column
    results = run(op, inputs, dense)
    return results if out is None else _store(results, out)


def _store(results: Sequence[NDArray], out: Sequence[NDArray]) -> Sequence[NDArray]:
    check(len(results) == len(out), f"out has {len(out)} arrays, but there are {len(results)}")
    for result, target in zip(results, out):
        check(result.spec == target.spec, f"out is {target.spec}, but the result is {result.spec}")
        check_writable(target)
        result.copyto(target)
    return out
