"""A matrix product together with its epilogue, as one node. Only passes make these."""

from ...base.dtypes import DType
from ...ir import Value
from ..core.primitive import Compound
from .matmul import MatMul
from .pointwise import relu


class Dense(Compound):
    """The product of two matrices in `dtype`, perhaps plus a bias for each column, then a ReLU."""

    product: MatMul
    dtype: DType
    rectifies: bool = False

    @property
    def title(self) -> str:
        return "Dense(relu)" if self.rectifies else "Dense"

    def definition(self, a: Value, b: Value, *bias: Value) -> Value:
        y = sum(bias, self.product(a, b).astype(self.dtype))
        return relu(y) if self.rectifies else y
