"""Matrix products take in their epilogue, and get rows that tensor cores can load."""

from collections import Counter

from ...base.dtypes import float32
from ...ir import Node, Value, labelled
from ...ops.core.kernels import Target
from ...ops.primitives.dense import Dense
from ...ops.primitives.matmul import MatMul
from ...ops.primitives.movement import pad_zeros
from ...ops.primitives.pointwise import Pointwise, add, identity, relu
from ...ops.primitives.views import Reshape
from ..rewrite import Replacement, has_kernel

# Padding copies the operands. That pays where each element is used often, and launches are short
# beside the product.
_LEAST_SIZE, _LEAST_PRODUCTS = 256, 10**9


def fuse_into_product(node: Node, reads: Counter[Value], target: Target) -> Replacement:
    """Fuse into a matrix product its bias and then a ReLU, or a weight gradient's cast to float32.

    The data's gradient keeps its cast: a fused loop reads it next, and 16 bits are fewer bytes.
    Dense has no gradient rule, so this pass comes after the gradient.
    """
    if not isinstance(node.op, Pointwise):
        return None
    function, z = node.op.function, node.outputs[0]
    for x, *others in (node.inputs, node.inputs[::-1]):
        y = x
        while isinstance(y.op, Reshape) and reads[y] <= 1:
            (y,) = y.inputs
        if y.node is None or y.ndim != 2 or reads[y] > 1 or x.shape != z.shape:
            continue
        is_widened = y.dtype.itemsize == 2 and z.dtype == float32
        match y.op:
            case MatMul() if function is add and _is_bias(others[0], y, z):
                op = Dense(y.op, y.dtype)
            case MatMul(transpose_a=True) if function is identity and is_widened:
                op = Dense(y.op, float32)
            case Dense() if function is relu and z.dtype == y.dtype:
                op = y.op.replace(rectifies=True)
            case _:
                continue
        with labelled(y.node.label):
            fused = op(*y.inputs, *(bias.reshape((-1,)) for bias in others))
        if fused.node and has_kernel(fused.node, target):
            return fused.reshape(z.shape)
    return None


def _is_bias(bias: Value, product: Value, total: Value) -> bool:
    columns = product.shape[1]
    is_row = bias.size == columns and bias.shape[-1:] == total.shape[-1:] == (columns,)
    return is_row and bias.dtype == product.dtype == total.dtype


def pad_product(node: Node, reads: Counter[Value], target: Target) -> Replacement:
    """Pad a large product's operands with zeros, so that every row starts at an aligned address.

    The fast tensor-core kernels need rows that are multiples of `channel_bytes` long.
    """
    op = node.op
    if not isinstance(op, MatMul):
        return None
    (a, b), (y,) = node.inputs, node.outputs
    is_tf32 = y.dtype == float32 and target.options.tf32 and not op.exact
    multiple = target.device.channel_bytes // y.dtype.itemsize
    if not (multiple and (is_tf32 or y.dtype.name in ("float16", "bfloat16"))):
        return None
    rows, columns = y.shape[-2:]
    depth = a.shape[-2 if op.transpose_a else -1]
    if min(rows, columns, depth) < _LEAST_SIZE or y.size * depth < _LEAST_PRODUCTS:
        return None
    more_rows = -rows % multiple if op.transpose_a else 0
    more_depth = -depth % multiple if op.transpose_b or not op.transpose_a else 0
    more_columns = -columns % multiple
    if not (more_rows or more_depth or more_columns):
        return None
    a = _padded(a, more_rows, more_depth, op.transpose_a)
    b = _padded(b, more_depth, more_columns, op.transpose_b)
    return op(a, b)[..., :rows, :columns]


def _padded(x: Value, rows: int, columns: int, is_transposed: bool) -> Value:
    last = (columns, rows) if is_transposed else (rows, columns)
    return pad_zeros(x, [(0, more) for more in (*[0] * (x.ndim - 2), *last)])
