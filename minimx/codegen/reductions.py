"""The three forms that a reduction takes in a loop. Fusion and lowering must agree on them."""

import enum
import itertools
import math
from collections.abc import Collection

from ..base.attributes import Shape
from ..base.dtypes import DType, is_float
from ..ir import Node
from ..ops.primitives import pointwise as p
from ..ops.primitives.reduction import Reduce

_MOST_UNROLLED = 4
_LONGEST_ROW = 1 << 14  # that one group of threads, or one core's cache, holds
_LONGEST_STRIDED_ROW, _ENOUGH_STRIDED_ROWS = 32, 1 << 14  # one thread takes such a row alone

COMBINE = {"sum": p.add, "prod": p.multiply, "max": p.maximum, "min": p.minimum}

Runs = tuple[tuple[int, bool], ...]


class Form(enum.Enum):
    UNROLLED = enum.auto()  # so few terms that it is plain arithmetic
    ROW = enum.auto()  # its terms stay in registers or cache, so the loop can use its result
    TOTAL = enum.auto()  # known only after the whole loop


def identity_of(kind: str, dtype: DType) -> float:
    """What a reduction starts from. Integers are reduced in int64."""
    least, most = (-math.inf, math.inf) if is_float(dtype) else (-(2**63), 2**63 - 1)
    return {"sum": 0, "prod": 1, "max": least, "min": most}[kind]


def runs_of(shape: Shape, axes: Collection[int]) -> Runs:
    """A reduction with neighbouring axes merged: each run's size, and whether it is reduced.

    Shape (2, 3, 4, 5) with axes (2, 3) gives ((6, False), (20, True)).
    """
    long_axes = (axis for axis, size in enumerate(shape) if size > 1)
    return tuple(
        (math.prod(shape[axis] for axis in run), is_reduced)
        for is_reduced, run in itertools.groupby(long_axes, lambda axis: axis in axes)
    )


def form_of(node: Node) -> Form | None:
    """How a loop computes this reduction; None if the node is none, or its input is empty."""
    if not (isinstance(node.op, Reduce) and node.inputs[0].size):
        return None
    (x,), (y,) = node.inputs, node.outputs
    length, runs = x.size // y.size, runs_of(x.shape, node.op.axes)
    if length <= _MOST_UNROLLED:
        return Form.UNROLLED
    if runs[-1] == (length, True):
        return Form.ROW if length <= _LONGEST_ROW else Form.TOTAL
    is_short = length <= _LONGEST_STRIDED_ROW and y.size >= _ENOUGH_STRIDED_ROWS
    return Form.ROW if is_short else Form.TOTAL
