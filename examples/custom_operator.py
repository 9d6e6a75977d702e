"""Add an operator, with a NumPy kernel and a CUDA one, from your own file."""

import argparse

import numpy as np

import minimx as mx
from minimx.ops import Call, Operator, Plan, Spec, Value, cuda_kernel, implement, operator, require


@operator("Snake")
class Snake(Operator):
    """The periodic activation x + sin(frequency * x) ** 2 / frequency.

    frequency: How fast it oscillates.
    """

    frequency: float = 1.0

    same_shape = True

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, xp, data):
        """The kernel that never declines. `xp` is NumPy on the CPU and CuPy on a GPU."""
        return data + xp.sin(self.frequency * data) ** 2 / self.frequency

    def gradient(self, dy: Value, y: Value, data: Value) -> Value:
        return dy * (1 + sine(2 * self.frequency * data))


# A function of single elements needs only a line for each device.
sine = mx.ops.Function("sine", numpy=np.sin, cuda="sin(x)")

SOURCE = """
__global__ void snake(const float* x, float* y, long long size, float frequency) {
  const long long i = blockIdx.x * 256LL + threadIdx.x;
  if (i >= size) return;
  const float wave = sinf(frequency * x[i]);
  y[i] = x[i] + wave * wave / frequency;
}
"""


def cuda_snake(op: Snake, call: Call) -> Plan:
    """Asked once for each shape and dtype. It declines, or says how to run."""
    (data,) = call.inputs
    require(data.dtype == np.float32, "it takes float32")
    kernel, blocks = cuda_kernel(SOURCE, "snake"), -(-data.size // 256)
    numbers = np.int64(data.size), np.float32(op.frequency)
    return Plan(lambda x, y: kernel.launch(blocks, 256, (x, y, *numbers)), capturable=True)


implement(Snake, "gpu", cuda_snake)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], default="cpu")
    ctx = mx.Context(parser.parse_args().ctx)

    x = mx.nd.array([0.0, 0.5, 1.0], ctx=ctx)
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.Snake(x, frequency=2)
    y.backward()
    print("imperative", y.asnumpy().round(3), "gradient", x.grad.asnumpy().round(3))

    text = mx.sym.Snake(mx.sym.Variable("x"), frequency=2, name="wave").tojson()
    executor = mx.sym.load_json(text).bind(ctx, {"x": x})
    print("from JSON", executor.forward()[0].asnumpy().round(3))
    print(mx.explain(executor))


if __name__ == "__main__":
    main()
