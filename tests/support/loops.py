"""An interpreter of Loops in NumPy, so that lowering can be tested without a GPU."""

import contextlib
import functools
from unittest import mock

import numpy as np
import scipy.special

from minimx.base.cache import clear_caches
from minimx.codegen.index import size_of
from minimx.codegen.lowering import lower, lower_by_parts
from minimx.codegen.scalar import in_order
from minimx.graph import pipeline
from minimx.graph.rewrite import expand
from minimx.ops import Plan
from minimx.ops.core import kernels
from minimx.ops.primitives import pointwise
from minimx.ops.primitives.fused import Fused

from support.planning import PLANNED_GPU

RENAMED = {
    "and": np.logical_and, "or": np.logical_or, "not": np.logical_not, "negate": np.negative,
    "select": np.where, "remainder": np.fmod, "fma": lambda a, b, c: a * b + c,
    "divide": pointwise.divide.numpy, "power": pointwise.power.numpy, "cast": lambda x: x,
    "rsqrt": lambda x: 1 / np.sqrt(x), "rough_exp2": np.exp2, "rough_reciprocal": np.reciprocal,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "asinh": np.arcsinh,
    "acosh": np.arccosh, "atanh": np.arctanh, "rcbrt": lambda x: 1 / np.cbrt(x),
    "tgamma": scipy.special.gamma, "lgamma": scipy.special.gammaln,
    "times_normcdf": lambda factor, x: factor * scipy.special.ndtr(x),
    "cospi": lambda x: np.cos(np.pi * x), "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
}  # fmt: skip


def _access(x, offset, second, buffers):
    """A load that its mask allows, or a store, must lie inside its array."""
    flat = buffers[x.attribute.slot].reshape(-1)
    offset, second = np.broadcast_arrays(offset, second)
    place, shift = (offset // 4, offset % 4 * 2) if x.attribute.is_packed else (offset, None)
    reached = place[second] if x.op == "load" else place
    assert ((reached >= 0) & (reached < flat.size)).all()
    if x.op == "load":
        found = flat[place * second] if shift is None else flat[place * second] >> shift & 3
        return np.where(second, found, np.zeros((), x.dtype))
    if shift is None:
        flat[place] = second
    else:
        flat[:] = np.bincount(place.ravel(), (second << shift).ravel())
    return second


def _evaluate(x, operands, loop, buffers):
    shape = [size_of(axis) for axis in loop.axes]
    match x.op:
        case "axis":
            return np.indices(shape, sparse=True)[loop.axes.index(x)]
        case "constant":
            return float.fromhex(x.attribute) if isinstance(x.attribute, str) else x.attribute
        case "number":
            return pointwise.number_as(buffers[x.attribute], x.dtype)
        case "affine":
            return sum(map(np.multiply, operands, x.attribute), x.attribute[-1])
        case "within":
            return (operands[0] >= 0) & (operands[0] < size_of(x))
        case "quotient" | "residue":
            return divmod(operands[0], x.attribute[0])[x.op == "residue"]
        case "clamp":
            return np.clip(operands[0], 0, size_of(x) - 1)
        case "load" | "store":
            return _access(x, *operands, buffers)
        case "row_reduction" | "total":
            axes = tuple(map(loop.axes.index, loop.summed if x.op == "total" else loop.row))
            terms = np.broadcast_to(operands[0], shape)
            terms = terms.astype(float) if x.dtype.kind == "f" else terms
            return getattr(terms, x.attribute)(axes, keepdims=True)
    return (RENAMED.get(x.op) or getattr(np, x.op, None) or getattr(scipy.special, x.op))(*operands)


def interpret(loop, *buffers):
    values, scalars = {}, in_order([*loop.stores, *loop.late_stores])
    for x in sorted(scalars, key=lambda x: x.op == "store"):
        found = _evaluate(x, [values[operand] for operand in x.operands], loop, buffers)
        values[x] = np.asarray(found).astype(x.dtype)


def interpreted(op, call):
    if parts := lower_by_parts(op.body):
        return Plan(lambda *buffers: [interpret(loop, *buffers) for loop in parts])
    loop = lower(op.body)
    return Plan(
        functools.partial(interpret, loop), in_place=loop.in_place(call.inputs, call.outputs)
    )


@contextlib.contextmanager
def with_the_gpus_rewrites():
    """The CPU runs graphs as the passes leave them for a GPU, and interprets their loops."""
    before, after = pipeline.before_gradient, pipeline.after_gradient
    with (
        _interpreting(),
        mock.patch.multiple(
            pipeline,
            generates_kernels=lambda graph, target: True,
            before_gradient=lambda graph, _, trains: before(graph, PLANNED_GPU, trains),
            after_gradient=lambda graph, *_: expand(after(graph, PLANNED_GPU), PLANNED_GPU),
        ),
    ):
        yield


@contextlib.contextmanager
def _interpreting():
    listed = kernels.kernels_of(Fused, "cpu")
    kernels._lists[Fused, "cpu"] = [interpreted]
    clear_caches()
    try:
        yield
    finally:
        kernels._lists[Fused, "cpu"] = listed
        clear_caches()
