"""The matrix product on the GPU."""

import math

from ...backends.cublas import Gemm, Matrix
from ...base.dtypes import is_float
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.matmul import MatMul
from .launch import require_int32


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


implement(MatMul, "gpu", cublas_matmul)
