"""The matrix product on the GPU."""

import dataclasses
import math

from ...backends import Buffer, cublaslt, get_device
from ...backends.cublas import Gemm, Matrix
from ...base.dtypes import float64, is_float
from ...base.errors import MXNetError
from ...ir import Spec
from ..core.kernels import Call, Decline, Plan, implement, require
from ..primitives.dense import Dense
from ..primitives.matmul import MatMul
from .launch import require_int32
from .libraries import shows_nan

_TIMED_ALGORITHMS, _WORTH_TIMING = 8, 10**8  # the latter in products


def cublas_matmul(op: MatMul, call: Call) -> Plan:
    (a, b), (c,) = call.inputs, call.outputs
    require(is_float(c.dtype), "cuBLAS takes floats")
    require_int32(call)

    def matrix(spec: Spec, transposed: bool = False) -> Matrix:
        return Matrix(spec.shape[-1], math.prod(spec.shape[-2:]), transposed)

    sizes = math.prod(c.shape[:-2]), c.shape[-2], c.shape[-1], a.shape[-2 if op.transpose_a else -1]
    matrices = matrix(a, op.transpose_a), matrix(b, op.transpose_b), matrix(c)
    gemm = Gemm(sizes, matrices, c.dtype, c.dtype, call.options.tf32 and not op.exact)
    return Plan(lambda a, b, c: gemm(a.data.ptr, b.data.ptr, c.data.ptr), capturable=True)


def cublaslt_dense(op: Dense, call: Call) -> Plan:
    (a, b, *bias), (c,), matmul = call.inputs, call.outputs, op.product
    require(is_float(a.dtype) and a.dtype != float64, "its epilogues compute in float32")
    require_int32(call)
    may_time = call.options.autotune and not call.options.deterministic
    is_timed = may_time and a.size * c.shape[1] >= _WORTH_TIMING
    transposed = matmul.transpose_a, matmul.transpose_b, False
    operands = [cublaslt.Operand(*spec, flag) for spec, flag in zip((a, b, c), transposed)]

    def plan(algorithm: cublaslt.Algorithm) -> Plan:
        def run(*buffers: Buffer) -> None:
            product(algorithm, [buffer.data.ptr for buffer in buffers[: len(call.inputs) + 1]])

        return Plan(run, capturable=True)

    try:
        get_device(call.device, call.device_id).activate()
        tf32 = call.options.tf32 and not matmul.exact
        product = cublaslt.Product(operands, bool(bias), op.rectifies, tf32)
        plans = [plan(it) for it in product.algorithms(_TIMED_ALGORITHMS if is_timed else 1)]
        require(plans, "cuBLASLt has no algorithm")
        # A later algorithm that keeps NaN may be slower than the first and a ReLU of our own.
        require(not op.rectifies or shows_nan(plans[0], call), "its ReLU turns NaN into zero")
    except MXNetError as error:
        raise Decline(str(error)) from None

    def candidates() -> list[Plan]:
        return [it for it in plans if not op.rectifies or shows_nan(it, call)]

    return dataclasses.replace(plans[0], tuning_candidates=candidates if is_timed else None)


implement(MatMul, "gpu", cublas_matmul)
implement(Dense, "gpu", cublaslt_dense)
