"""Mixed precision: in which float type each named operator computes."""

from collections.abc import Mapping
from typing import NamedTuple

from ...base.dtypes import DType, float16, float32, is_float, promote
from ...ir import Value
from .registry import NamedOperator

# These gain from tensor cores.
NARROW = ("Convolution", "Deconvolution", "FullyConnected", "RNN")
# These overflow 16 bits, or add up many numbers, or need the digits for coordinates and losses.
WIDE = (
    "arccos", "arcsin", "arctanh", "cosh", "erfinv", "sinh", "tan", "exp", "expm1", "log", "log10",
    "log2", "log1p", "square", "reciprocal", "rsqrt", "rcbrt", "gamma", "gammaln", "_power",
    "broadcast_power", "_power_scalar", "_rpower_scalar", "_rdiv_scalar", "_hypot",
    "broadcast_hypot", "_hypot_scalar", "sum", "nansum", "prod", "nanprod", "mean", "norm",
    "moments", "argsort", "topk", "argmax", "argmin", "argmax_channel", "_np_cumsum",
    "_linalg_gemm", "_linalg_gemm2", "softmax", "log_softmax",
    "softmin", "SoftmaxActivation", "InstanceNorm", "LayerNorm", "GroupNorm", "L2Normalization",
    "LRN", "SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput",
    "MAERegressionOutput", "SVMOutput", "softmax_cross_entropy", "smooth_l1", "MakeLoss",
    "make_loss", "CTCLoss", "Custom", "_contrib_MultiBoxPrior", "_contrib_MultiBoxTarget",
    "_contrib_MultiBoxDetection", "_contrib_DeformableConvolution",
    "_contrib_DeformablePSROIPooling", "_contrib_arange_like", "_contrib_bipartite_matching",
    "_contrib_Proposal", "_contrib_MultiProposal",
    "_linalg_potrf", "_linalg_potri", "_linalg_trmm", "_linalg_trsm", "_linalg_syrk", "_linalg_det",
    "_linalg_gelqf", "_linalg_syevd", "_linalg_inverse", "_linalg_slogdet", "_linalg_sumlogdiag",
    "_npi_cholesky", "_npi_inv", "_npi_det", "_npi_slogdet", "_npi_svd", "_npi_eig", "_npi_eigvals",
    "_npi_eigh", "_npi_eigvalsh", "_npi_qr", "_npi_solve", "_npi_tensorinv", "_npi_tensorsolve",
    "_npi_pinv", "_npi_pinv_scalar_rcond", "_npi_lstsq", "_npi_norm", "_npi_any_norm", "_npi_var",
    "_npi_std", "_npi_average", "_npi_cov", "_npi_polyval",
    "_np_prod", "_np_sum", "_npi_arccos", "_npi_arcsin", "_npi_arctanh", "_npi_argmax",
    "_npi_argmin", "_npi_argsort", "_npi_cosh", "_npi_exp", "_npi_exp2", "_npi_expm1", "_npi_hypot",
    "_npi_hypot_scalar", "_npi_log", "_npi_log10", "_npi_log1p", "_npi_log2", "_npi_mean",
    "_npi_nanprod", "_npi_nansum", "_npi_power", "_npi_power_scalar", "_npi_reciprocal",
    "_npi_rpower_scalar", "_npi_rtrue_divide_scalar", "_npi_sinh", "_npi_square", "_npi_tan",
)  # fmt: skip
# (operator, parameter, values) for which it is wide
WIDE_IF = (("Activation", "act_type", ("softrelu",)), ("LeakyReLU", "act_type", ("elu", "selu")))


class Precision(NamedTuple):
    """AMP's policy: `narrow` operators compute in `dtype`, and `wide` ones in float32.

    All others compute in the widest type of their inputs.
    """

    dtype: DType
    narrow: frozenset[str]
    wide: frozenset[str]
    wide_if: tuple[tuple[str, str, tuple[str, ...]], ...]

    @property
    def needs_scaling(self) -> bool:
        """Whether gradients would underflow without a loss scale."""
        return bool(self.dtype == float16)

    def _is_wide(self, op: NamedOperator) -> bool:
        conditions = (item[1:] for item in self.wide_if if item[0] == op.name)
        return op.name in self.wide or any(
            str(getattr(op, n)) in values for n, values in conditions
        )

    def convert(self, op: NamedOperator, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """The inputs in the types that the operator is to get."""
        floats = {
            name: value
            for name, value in inputs.items()
            if is_float(value.dtype) and name not in (*op.any_dtype, *op.states)
        }
        leading = [
            v.dtype for n, v in floats.items() if op.input_dtype(n, self.dtype) == self.dtype
        ]
        if not leading or (shared := promote(leading)).itemsize > 4:
            return dict(inputs)
        shared = float32 if self._is_wide(op) else self.dtype if op.name in self.narrow else shared
        return {**inputs, **{n: v.astype(op.input_dtype(n, shared)) for n, v in floats.items()}}
