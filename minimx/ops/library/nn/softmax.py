"""The softmax family."""

import math
from typing import Literal

from ....base.attributes import Shape
from ....base.dtypes import DType, check_float, int64, is_float, promote, widened
from ....base.errors import check
from ....ir import Value
from ...core.registry import Composite, composite, operator
from ...primitives.movement import iota, normalize_axis, replaced
from ...primitives.pointwise import where
from ...primitives.reduction import softmax
from ..tensor.unary import widen


class _Softened(Composite):
    """What the family shares.

    temperature: The data is divided by this first.
    dtype: The type of the result; the data's if None.
    use_length: Must be off: only `softmax` takes lengths.
    """

    axis: int = -1
    temperature: float | None = None
    dtype: DType | None = None
    use_length: bool | None = False

    def distribute(self, data: Value, length: Value | None = None, log: bool = False) -> Value:
        dtype = data.dtype if self.dtype is None else self.dtype
        check_float(data.dtype)
        check(is_float(dtype), f"dtype must be a float, not {dtype}")
        check(length is not None or not self.use_length, "only softmax takes use_length")
        check(self.temperature != 0, "temperature must not be zero")
        # The gradient reads the result, and needs more of its digits than 16 bits keep.
        scores = data.astype(widened(promote([data.dtype, dtype])))
        if self.temperature is not None:
            scores = scores / self.temperature
        if length is None:
            return softmax(scores, self.axis, log).astype(dtype)
        axis = normalize_axis(self.axis, data.ndim)
        ends = length.reshape(replaced(data.shape, axis, 1)).astype(int64)
        inside = iota(data.shape[axis], axis, data.ndim) < ends
        return where(inside, softmax(where(inside, scores, -math.inf), axis), 0, dtype=dtype)


@operator("softmax")
class MaskedSoftmax(_Softened):
    """exp(x), divided by its sum along the axis.

        y[i] = exp(x[i] / temperature) / sum over j of exp(x[j] / temperature)

    The result has the data's shape. Large scores do not overflow.

    length: How many elements count in each row; the rest become zero. It has the data's shape
        without the axis.
    use_length: Whether `length` is given.
    """

    any_dtype = ("length",)

    def input_names(self) -> tuple[str, ...]:
        return ("data", "length") if self.use_length else ("data",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"length": replaced(data, normalize_axis(self.axis, len(data))) or (1,)}

    def lower(self, data: Value, length: Value | None = None) -> Value:
        return self.distribute(data, length)


@operator("log_softmax")
class LogSoftmax(_Softened):
    """The logarithm of the softmax, which stays exact where that would round to zero.

        y[i] = x[i] - log(sum over j of exp(x[j]))

    The result has the data's shape.
    """

    same_shape = True

    def lower(self, data: Value) -> Value:
        return self.distribute(data, log=True)


@operator("softmin")
class Softmin(_Softened):
    """The softmax of -x: exp(-x), divided by its sum along the axis."""

    same_shape = True

    def lower(self, data: Value) -> Value:
        return self.distribute(-data)


@composite("SoftmaxActivation", same_shape=True)
def softmax_activation(data: Value, *, mode: Literal["instance", "channel"] = "instance") -> Value:
    """The softmax of each example, or of the channels at each position.

    mode: "instance" works on all axes but the first together, and "channel" along axis 1.
    """
    x = widen(data)
    if mode == "channel":
        return softmax(x, axis=1).astype(data.dtype)
    rows = x.reshape((*data.shape[:1], math.prod(data.shape[1:])))
    return softmax(rows).reshape(data.shape).astype(data.dtype)
