"""Attention on the GPU: cuDNN's flash attention."""

import ctypes
import itertools
import math
from collections.abc import Sequence

from ...backends import Buffer, cudnn
from ...backends.cudnn import attention
from ...base.attributes import Shape
from ...base.dtypes import float32
from ...ir import Spec
from ..core.kernels import Call, Decline, Plan, implement, require
from ..primitives.attention import Attention, AttentionGrad
from .launch import aligned, require_int32
from .libraries import asking_cudnn

_MOST_BLOCKS = 65535  # along the axes of CUDA's grid that the batch and the heads take
_KEY_TILE = 128


def attention_problem(operands: Sequence[Spec], call: Call) -> attention.Problem:
    """cuDNN's problem for q, k, v and any bias. The batch's axes fold into its batch and heads."""
    q, k, v, *bias = operands
    require(q.dtype.name in ("float16", "bfloat16"), "it takes 16-bit floats")
    require(all(spec.dtype == q.dtype for spec in operands), "the operands differ in type")
    require(q.shape[-1] % 8 == v.shape[-1] % 8 == 0, "the depths are no multiples of 8")
    require(k.shape[-2] > 1, "there is only one key")
    require(all(spec.shape[-1] == k.shape[-2] for spec in bias), "the bias is one for all keys")
    require_int32(call)

    def folded(spec: Spec, split: int) -> Shape:
        shape = (1,) * (q.ndim - spec.ndim) + spec.shape
        return math.prod(shape[:split]), math.prod(shape[split:-2]), *shape[-2:]

    for split in range(q.ndim - 1):
        sizes = folded(q, split)[:2]
        repeats_whole = all(n in (1, m) for b in bias for n, m in zip(folded(b, split), sizes))
        if repeats_whole and max(sizes) <= _MOST_BLOCKS:
            shapes = folded(q, split), folded(k, split), folded(v, split)
            added = folded(bias[0], split) if bias else None
            return attention.Problem(*shapes, added, q.dtype, call.options.deterministic)
    raise Decline("the batch does not fold into two axes")


def _plan(problem: attention.Problem, scale: float, call: Call, is_backward: bool) -> Plan:
    with asking_cudnn(False, call, warns=False):
        engine = next(attention.engines(problem, is_backward), None)
    if engine is None:
        raise Decline("cuDNN has no engine for these sizes")
    numbers = [ctypes.c_float(scale), *[ctypes.c_float(1)] * is_backward]
    scratch = attention.scratch_shapes(problem) if is_backward else []
    sizes = [aligned(Spec(shape, float32).nbytes) for shape in scratch]
    *offsets, own_offset = itertools.accumulate(sizes, initial=0)
    count, needed = len(call.inputs) + len(call.outputs), own_offset + engine.workspace_bytes

    def run(*buffers: Buffer) -> None:
        workspace = aligned(buffers[count].data.ptr) if needed else 0
        addresses = [buffer.data.ptr for buffer in buffers[:count]]
        addresses += [workspace + offset for offset in offsets]
        engine([*addresses, *map(ctypes.addressof, numbers)], workspace + own_offset)

    return Plan(run, needed + aligned(1) if needed else 0, capturable=True)  # with room to align


def cudnn_attention(op: Attention, call: Call) -> Plan:
    return _plan(attention_problem(call.inputs, call), op.scale, call, is_backward=False)


def cudnn_attention_gradient(op: AttentionGrad, call: Call) -> Plan:
    problem = attention_problem(call.inputs[3:], call)
    # In these cases cuDNN scores the spare part of its last tile as zero, which makes NaN of a row
    # whose own scores are all below -88.
    spare = -problem.k[2] % _KEY_TILE
    require(problem.q[2] > 1, "cuDNN may give NaN for a single query")
    require(not (problem.bias and spare == _KEY_TILE // 2), "cuDNN may give NaN for half a tile")
    with asking_cudnn(False, call, warns=False):
        is_mended = tuple(map(int, cudnn.version().split("."))) > (9, 15, 0)
    require(is_mended or not spare, "up to 9.15.0, cuDNN may give NaN for a part of a tile")
    return _plan(problem, op.scale, call, is_backward=True)


implement(Attention, "gpu", cudnn_attention)
implement(AttentionGrad, "gpu", cudnn_attention_gradient)
