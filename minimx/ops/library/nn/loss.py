"""Losses. Most are layers that end a network, and make their own gradient."""

import math
from collections.abc import Callable
from typing import Literal

from ....base.attributes import Probability, Shape
from ....base.dtypes import float64, int64, widened
from ....base.errors import check
from ....ir import Value, is_training, latest, write_back
from ...core.registry import Composite, NamedOperator, composite, operator
from ...primitives.guard import Guard
from ...primitives.movement import broadcast_to, full, iota
from ...primitives.pointwise import equal, maximum, not_equal, relu, sigmoid, sign, square, where
from ...primitives.reduction import reduce, softmax
from ...primitives.views import stop_gradient, with_gradient
from ..tensor.indexing import is_no_class, no_class_message

Normalization = Literal["null", "batch", "valid"]


def _label_for_each_row(op: NamedOperator, data: Shape) -> dict[str, Shape]:
    check(len(data) >= 2, f"data needs a batch axis and a class axis, not shape {data}")
    return {"label": data[:-1]}


@operator("SoftmaxOutput", "Softmax")
class SoftmaxOutput(Composite):
    """Softmax, whose gradient is that of the cross-entropy with the label, whatever comes in.

        y = softmax(data)
        gradient of data = (y - one_hot(label)) * grad_scale

    It is the last layer of a classifier: the result is the probabilities, in the data's shape, and
    no loss is computed. The usual shapes are (batch, classes) for data and (batch,) for label.
    With `multi_output`, the gradient is also divided by the number of positions, unless
    `normalization` is "valid".

    label: A class for each prediction, or probabilities in the shape of the data.
    grad_scale: A factor for the gradient.
    ignore_label: The class whose predictions get no gradient, with `use_ignore`.
    multi_output: Whether the classes lie along axis 1, with a prediction at every position.
    use_ignore: Whether `ignore_label` applies.
    preserve_shape: Whether the classes lie along the last axis. With neither this nor
        `multi_output`, all axes but the first count as classes.
    normalization: The gradient is divided by nothing, by the batch size, or by the number of
        labels that are not ignored. It applies to class labels only, as do `use_ignore` and
        `smooth_alpha`.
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

    any_shape = may_be_integer = ("label",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        by_row = _label_for_each_row(self, data)
        return {"label": (data[0], math.prod(data[2:]))} if self.multi_output else by_row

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
        label = label.reshape((batch, 1, positions))
        is_wrong = is_no_class(label, classes)
        if self.use_ignore:
            is_wrong &= not_equal(label.astype(float64), self.ignore_label)
        label = Guard(no_class_message(classes))(label, is_wrong).astype(int64)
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


def _register_regression(
    kind: str,
    predict: Callable[[Value], Value],
    slope: Callable[[Value], Value],
    meaning: str,
    formula: str = "(y - label)",
) -> None:
    """`slope` gives the gradient from the prediction's error."""

    def lower(data: Value, label: Value, *, grad_scale: float = 1.0) -> Value:
        fits = label.size == data.size and label.shape[:1] == data.shape[:1]
        check(fits, f"label has shape {label.shape}, but must have the data's, {data.shape}")
        scale = grad_scale / max(math.prod(data.shape[1:]), 1)
        return with_gradient(
            predict(data),
            (data, label.reshape(data.shape).astype(data.dtype)),
            lambda dy, y, data, label: slope(y - label) * scale,
        )

    lower.__doc__ = f"""{meaning}, whatever comes in.

    With y the result, and n the number of elements in one example:

        gradient of data = {formula} * grad_scale / n

    label: The targets, in the data's shape.
    grad_scale: A factor for the gradient.
    """
    composite(
        f"{kind}RegressionOutput",
        any_shape=("label",),
        may_be_integer=("label",),
        input_shapes=lambda op, data: {"label": data[:1] if data[1:] == (1,) else data},
    )(lower)


_register_regression(
    "Linear",
    lambda x: x,
    lambda error: error,
    "The data, whose gradient is that of half the squared error",
)
_register_regression(
    "Logistic",
    sigmoid,
    lambda error: error,
    "The sigmoid, whose gradient is that of the binary cross-entropy",
)
_register_regression(
    "MAE",
    lambda x: x,
    lambda error: where(equal(error, 0), -1, sign(error)),
    "The data, whose gradient is that of the absolute error",
    "sign(y - label)",
)


def _is_label(scores: Value, label: Value) -> Value:
    """Where the classes along the last axis are the labelled ones."""
    return equal(iota(scores.shape[-1]), label.astype(int64)[..., None])


@composite("SVMOutput", input_shapes=_label_for_each_row, may_be_integer=("label",))
def svm_output(
    data: Value,
    label: Value,
    *,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
) -> Value:
    """The data, whose gradient is that of a one-against-all hinge loss, whatever comes in.

        loss = sum over classes c of max(0, margin - s[c] * data[c]) ** 2

    Here s[c] is 1 for the label's class and -1 for the others. The data is (batch, classes).

    label: A class for each row.
    margin: How far above zero the label's score should be, and how far below it the others.
    regularization_coefficient: A factor for the gradient.
    use_linear: Whether the loss is the hinge itself, and not its square.
    """

    def gradient(dy: Value, y: Value, data: Value, label: Value) -> Value:
        classes = y.shape[-1]
        label = Guard(no_class_message(classes))(label, is_no_class(label, classes))
        side = where(_is_label(y, label), -1, 1, dtype=y.dtype)
        hinge = relu(margin + side * y)
        return side * (sign(hinge) if use_linear else 2 * hinge) * regularization_coefficient

    return with_gradient(data, (data, label), gradient)


@composite("softmax_cross_entropy", input_shapes=_label_for_each_row, may_be_integer=("label",))
def softmax_cross_entropy(data: Value, label: Value) -> Value:
    """The cross-entropy of each row's softmax with its label, summed over the batch.

        y = -sum over rows n of log(softmax(data[n])[label[n]])

    Data of shape (batch, classes) and labels of shape (batch,) give a result of shape (1,).

    label: A class for each row. A row whose label is no class adds nothing.
    """
    logs = softmax(data.astype(widened(data.dtype)), log=True)
    return reduce("sum", where(_is_label(data, label), -logs, 0), None, dtype=data.dtype)


@composite("MakeLoss", same_shape=True)
def make_scaled_loss(
    data: Value,
    *,
    grad_scale: float = 1.0,
    valid_thresh: float = 0.0,
    normalization: Normalization = "null",
) -> Value:
    """The data, as a loss to minimize: its gradient is a constant, whatever comes in.

    grad_scale: The gradient, before `normalization`.
    valid_thresh: An element is valid if it is greater than this.
    normalization: The gradient is divided by nothing, by the batch size, or by the number of
        valid elements.
    """

    def gradient(dy: Value, y: Value, data: Value) -> Value:
        if normalization == "valid":
            valid = reduce("sum", y > valid_thresh, None, dtype=widened(y.dtype))
            return broadcast_to((grad_scale / maximum(valid, 1)).astype(y.dtype), y.shape)
        batch = math.prod(y.shape[:1]) if normalization == "batch" else 1
        return full(y.spec, grad_scale / max(batch, 1))

    return with_gradient(data, (data,), gradient)


@composite("make_loss", same_shape=True, output_names=lambda op: ("loss",))
def make_loss(data: Value) -> Value:
    """The data, as a loss to minimize: its gradient is one, whatever comes in."""
    return make_scaled_loss(data)


@composite("smooth_l1", same_shape=True)
def smooth_l1(data: Value, *, scalar: float = 1.0) -> Value:
    """(s * x)^2 / 2 where |x| < 1 / s^2, and |x| - 1 / (2 * s^2) elsewhere.

    scalar: The number s. The larger it is, the narrower the quadratic part.
    """
    check(scalar**2 != 0, "scalar must not be zero, or too near zero to square")
    knee = 1 / scalar**2
    return where(abs(data) > knee, abs(data) - knee / 2, square(data * scalar) / 2)


@composite(
    "IdentityAttachKLSparseReg",
    states=("moving_avg",),
    initializers={"moving_avg": '["zero", {}]'},
    input_shapes=lambda op, data: {"moving_avg": data[1:]},
)
def attach_sparseness_penalty(
    data: Value,
    moving_avg: Value,
    *,
    sparseness_target: float = 0.1,
    penalty: float = 1e-3,
    momentum: float = 0.9,
) -> Value:
    """The data, whose gradient also pulls the mean of each sigmoid unit toward a target.

    moving_avg: Each unit's mean, which training updates; an auxiliary state.
    sparseness_target: The mean that the units should have.
    penalty: The weight of the Kullback-Leibler divergence between the target and the mean.
    momentum: The share of the moving mean that each batch leaves as it is.
    """
    if is_training() and data.size:
        write_back(moving_avg, latest(moving_avg) * momentum + data.mean(0) * (1 - momentum))

    def gradient(dy: Value, y: Value, data: Value, mean: Value) -> Value:
        return dy + penalty * ((1 - sparseness_target) / (1 - mean) - sparseness_target / mean)

    return with_gradient(data, (data, stop_gradient(latest(moving_avg))), gradient)
