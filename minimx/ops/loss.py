"""Loss layers: operators that end a network, and make their own gradient."""

import math
from typing import Literal

from ..base.attributes import Probability, Shape
from ..base.dtypes import int64, widened
from ..base.errors import check
from ..ir import Value
from .alias import with_gradient
from .movement import iota
from .pointwise import equal, maximum, not_equal, where
from .reduction import reduce, softmax
from .registry import Operator, operator

Normalization = Literal["null", "batch", "valid"]


@operator("SoftmaxOutput", "Softmax")
class SoftmaxOutput(Operator):
    """Softmax, whose gradient is that of the cross-entropy with the label, whatever comes in.

    label: A class for each prediction, or probabilities in the shape of the data.
    grad_scale: A factor for the gradient.
    ignore_label: The class whose predictions get no gradient, with `use_ignore`.
    multi_output: Whether the classes lie along axis 1, with a prediction at every position.
    use_ignore: Whether `ignore_label` applies.
    preserve_shape: Whether the classes lie along the last axis. With neither this nor
        `multi_output`, all axes but the first count as classes.
    normalization: The gradient is divided by nothing, by the batch size, or by the number of
        labels that are not ignored.
    out_grad: Whether the gradient is multiplied by the incoming one after all.
    smooth_alpha: The share of the label's probability that is spread over the other classes.
    """

    grad_scale: float = 1.0
    ignore_label: float = -1.0
    multi_output: bool = False
    use_ignore: bool = False
    preserve_shape: bool = False
    normalization: Normalization = "null"
    out_grad: bool = False
    smooth_alpha: Probability = 0.0

    any_shape = ("label",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        check(len(data) >= 2, f"data needs a batch axis and a class axis, not shape {data}")
        return {"label": (data[0], math.prod(data[2:])) if self.multi_output else data[:-1]}

    def _folded(self, data: Shape) -> Shape:
        """The data as (batch, classes, positions)."""
        if self.multi_output:
            return (*data[:2], math.prod(data[2:]))
        if self.preserve_shape:
            return (math.prod(data[:-1]), data[-1], 1)
        return (data[0], math.prod(data[1:]), 1)

    def lower(self, data: Value, label: Value) -> Value:
        wanted = self.input_shapes(data.shape)["label"]
        fits = label.shape == data.shape or label.size == math.prod(wanted)
        check(fits, f"label has shape {label.shape}, but data of {data.shape} needs {wanted}")
        y = softmax(data.reshape(self._folded(data.shape)), axis=1).reshape(data.shape)
        return with_gradient(y, (data, label), self._loss_gradient)

    def _loss_gradient(self, dy: Value, y: Value, data: Value, label: Value) -> Value:
        if label.shape == y.shape:
            gradient = (y - label) * self.grad_scale
        else:
            gradient = self._class_gradient(y.reshape(self._folded(y.shape)), label)
        gradient = gradient.reshape(y.shape).astype(y.dtype)
        return gradient * dy if self.out_grad else gradient

    def _class_gradient(self, y: Value, label: Value) -> Value:
        batch, classes, positions = y.shape
        check(
            label.size == batch * positions,
            f"{label.size} labels do not fit {batch * positions} predictions; "
            "set preserve_shape or multi_output to say where the classes lie",
        )
        label = label.reshape((batch, 1, positions)).astype(int64)
        is_label = equal(iota(classes, 1, 3), label)
        alpha = self.smooth_alpha
        if alpha:
            gradient = y - where(is_label, 1 - alpha, alpha / max(classes - 1, 1), dtype=y.dtype)
        else:
            gradient = y - is_label
        divisor = {"null": positions, "batch": batch * positions, "valid": label.size}
        scale: Value | float = self.grad_scale / max(divisor[self.normalization], 1)
        if self.use_ignore:
            counts = not_equal(label, int(self.ignore_label))
            gradient = where(counts, gradient, 0)
            if self.normalization == "valid":
                valid = reduce("sum", counts, None, dtype=widened(y.dtype))
                scale = self.grad_scale / maximum(valid, 1)
        return gradient if scale == 1 else gradient * scale
