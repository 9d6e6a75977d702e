import minimx as mx

from .kit import Error, OpCase, Sample


class Product(mx.operator.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * in_data[1] * self.factor)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        for at in (0, 1):
            self.assign(in_grad[at], req[at], out_grad[0] * in_data[1 - at] * self.factor)


@mx.operator.register("test_product")
class ProductProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def infer_shape(self, in_shape):
        return [in_shape[0]] * 2, [in_shape[0]]

    def create_operator(self, ctx, shapes, dtypes):
        return Product(self.factor)


CASES = [
    OpCase(
        "Custom",
        [
            Sample(
                "product", (3, 4), op_type="test_product", factor=2, expect=lambda x, w: 2 * x * w
            )
        ],
        [
            Error("did you mean 'test_product'", (3,), op_type="test_produce"),
            Error("weight has shape", (3,), (4,), op_type="test_product", factor=2),
        ],
    )
]
