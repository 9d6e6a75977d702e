"""BatchNorm's statistics in one pass over the data."""

from collections import Counter

from ...base.dtypes import float64
from ...ir import Node, Value, labelled
from ...ops.primitives.batch_norm import BatchNormalize, column_sums
from ...ops.primitives.conv import Conv
from ...ops.primitives.fused_conv import ConvWithSums
from ..rewrite import Replacement


def statistics_in_one_pass(node: Node, reads: Counter[Value]) -> Replacement:
    """Take a batch's moments from sums, which a convolution may leave as it goes."""
    op = node.op
    if not isinstance(op, BatchNormalize):
        return None
    x, gamma, beta = node.inputs
    if op.axis != x.ndim - 1 or x.dtype == float64:  # there is nothing wider to sum it in
        return None
    if isinstance(x.op, Conv) and x.op.geometry.window.channel_last and reads[x] == 1:
        with labelled(x.label):
            x, *sums = ConvWithSums(x.op.geometry).outputs(*x.inputs)
        return op.by_sums(x, gamma, beta, *sums)
    return op.by_sums(x, gamma, beta, *column_sums(x, op.other_axes(x)))
