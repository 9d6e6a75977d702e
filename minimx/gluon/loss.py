"""Losses: blocks that are called as `loss(pred, label)`, and give one value for each sample.

`Loss` describes the arguments and the shapes that they share.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import symbol as sym
from ..base.dtypes import as_dtype, is_float, widened
from ..base.errors import ArgumentError, check_argument
from ..base.faces import in_face
from ..ndarray import NDArray
from ..ops.core.options import current_options
from .block import HybridBlock
from .loss_shapes import label_like, pick_label, weighted

__all__ = [
    "CTCLoss", "CosineEmbeddingLoss", "HingeLoss", "HuberLoss", "KLDivLoss", "L1Loss", "L2Loss",
    "LogisticLoss", "Loss", "PoissonNLLLoss", "SDMLLoss", "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss", "SoftmaxCELoss", "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss", "TripletLoss",
]  # fmt: skip


def _apply_weighting(
    F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None, batch_axis: int = 0
) -> Any:
    if sample_weight is not None:
        loss = weighted(loss, sample_weight, batch_axis)
    return loss if weight is None else loss * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return label_like(x, y)


def _log_of(F: Any, probability: Any) -> Any:
    """log(probability + 1e-12). It is finite at 0 in float16 too, where 1e-12 rounds to zero."""
    shifted = probability + 1e-12
    is_lost = shifted == 0
    return F.log(shifted + is_lost) + is_lost * math.log(1e-12)


def _unless_masked(F: Any, terms: Any, label: Any, log_probability: Any) -> Any:
    """Zero for the terms that would be 0 * -inf: classes that are masked out and not the label."""
    is_masked = (label == 0) * (log_probability == -math.inf)
    return F.where(is_masked, F.zeros_like(terms), terms)


def _unit(F: Any, x: Any) -> Any:
    """Vectors scaled to a length of one, so that their products cannot overflow. Zero stays."""
    length = F.norm(x, axis=-1, keepdims=True)
    return F.broadcast_div(x, length + (length == 0))


def _softplus(F: Any, x: Any) -> Any:
    return F.Activation(x, act_type="softrelu")


def _in_float32(loss: Callable[..., Any], args: Sequence[Any]) -> Any:
    """A loss of symbols that is computed in float32, and rounded to the first one's dtype.

    The casts are those of mixed precision, which a saved symbol leaves out.
    """
    is_numpy, plain = args[0].is_numpy, in_face(args, False)
    wide = [sym.amp_cast(x, dtype="float32") if isinstance(x, sym.Symbol) else x for x in plain]
    result = in_face(loss(*in_face(wide, is_numpy)), False)
    rounded = sym.amp_multicast(result, plain[0], num_outputs=2, cast_narrow=True)[0]
    return in_face(rounded, is_numpy)


class Loss(HybridBlock):
    """The base of losses. A subclass defines `hybrid_forward(F, pred, label)`.

    Most are called as `loss(pred, label, sample_weight=None)`, with positional arguments, and give
    (N,): for each sample, the mean of their formula over all axes but the batch's. The label has as
    many elements as `pred`, and is reshaped to it. `sample_weight` multiplies the elements before
    the mean, and must broadcast to them: (N, 1) weighs the samples of an (N, K) prediction.

    Args:
        weight: A factor for the whole loss, or None.
        batch_axis: The axis of the samples.
    """

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _per_sample(self, F: Any, loss: Any, sample_weight: Any) -> Any:
        loss = _apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis)
        return F.mean(loss, axis=self._batch_axis, exclude=True)

    def _settings(self) -> str:
        return f"batch_axis={self._batch_axis}, w={self._weight}"


class _Wide(Loss):
    """A loss that is computed in float32 for 16-bit arrays, and rounded once.

    The mean of squares can fit float16 although one of the squares does not. Symbols have no
    dtype yet, so inside a graph it goes by the `cast` that it got with the rest of the network.
    """

    _is_cast_to_16_bits = False

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._is_cast_to_16_bits = widened(as_dtype(dtype)) != as_dtype(dtype)

    def _may_widen(self) -> bool:
        """Mixed precision chooses the types itself, and a subclass's parameters have their own."""
        return not (current_options().precision or self._reg_params)

    def forward(self, *args: Any) -> Any:
        pred = args[0] if args else None
        if isinstance(pred, NDArray):
            dtype = pred.spec.dtype
            if not is_float(dtype):
                raise ArgumentError(f"the prediction is {dtype}: cast it to a float type")
            if dtype.itemsize == 2 and self._may_widen():
                wide = [x.astype(widened(dtype)) if isinstance(x, NDArray) else x for x in args]
                return super().forward(*wide).astype(dtype)
        elif isinstance(pred, sym.Symbol) and self._is_cast_to_16_bits and self._may_widen():
            return _in_float32(super().forward, args)
        return super().forward(*args)


class _Elementwise(_Wide):
    """Defines `_loss` for a prediction and a label of one shape."""

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(
            F, self._loss(F, pred, _reshape_like(F, label, pred)), sample_weight
        )


class L2Loss(_Elementwise):
    """Half the squared error: mean((pred - label) ** 2 / 2) of each sample. See `Loss`."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        error = label - pred
        return error * (error / 2)  # halved first, so that it overflows only if the loss does


class L1Loss(_Elementwise):
    """The absolute error: mean(|pred - label|) of each sample. See `Loss`."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        return F.abs(label - pred)


class HuberLoss(_Elementwise):
    """The smooth L1 loss, as the mean of each sample. See `Loss`.

    With e = |pred - label|, it is e ** 2 / (2 * rho) up to e = rho, and e - rho / 2 beyond.
    """

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        error, rho = F.abs(label - pred), self._rho
        return F.where(error > rho, error - rho / 2, F.square(error) / (2 * rho))


class HingeLoss(_Elementwise):
    """mean(max(0, margin - pred * label)) of each sample, for labels of -1 or 1. See `Loss`."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """mean(max(0, margin - pred * label) ** 2) of each sample, for labels -1 or 1. See `Loss`."""

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(super()._loss(F, pred, label))


class LogisticLoss(_Elementwise):
    """mean(log(1 + exp(-pred * label))) of each sample, for logits. See `Loss`.

    Args:
        label_format: "signed" for labels of -1 or 1. With "binary", 0 stands for -1.
    """

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        check_argument(label_format in ("signed", "binary"), "label_format is signed or binary")
        self._label_format = label_format

    def _loss(self, F: Any, pred: Any, label: Any) -> Any:
        label = (label + 1) / 2 if self._label_format == "signed" else label
        # Not softplus(pred) - pred * label, whose terms cancel for a confident prediction.
        return label * _softplus(F, -pred) + (1 - label) * _softplus(F, pred)


class SigmoidBinaryCrossEntropyLoss(_Wide):
    """The cross-entropy of independent yes-or-no answers, with labels from 0 to 1.

        p = sigmoid(pred)
        loss = -mean(pos_weight * label * log(p) + (1 - label) * log(1 - p))

    It is called as `loss(pred, label, sample_weight=None, pos_weight=None)`, and gives (N,).
    `pos_weight` must broadcast to `pred`: (K,) has one for each class. See `Loss`.

    Args:
        from_sigmoid: Whether `pred` is p already. Logits are more accurate.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_one, if_zero = -_log_of(F, pred), -_log_of(F, 1 - pred)
        else:
            if_one, if_zero = _softplus(F, -pred), _softplus(F, pred)
        positive = label * if_one
        if pos_weight is not None:  # the reshape refuses one that enlarges the loss
            positive = F.reshape_like(F.broadcast_mul(positive, pos_weight), pred)
        return self._per_sample(F, positive + (1 - label) * if_zero, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The loss for classification: -log(softmax(pred)[label]).

    Scores (N, K) and labels (N,) give (N,). Any further axes, such as pixels, are averaged.
    See `Loss`.

    Args:
        axis: The axis of the classes.
        sparse_label: Whether a label is a class's index, so that labels lack that axis. If not,
            they are probabilities in the shape of `pred`: -sum(label * log(softmax(pred))).
        from_logits: Whether `pred` is log(softmax(...)) already. Leave it off for raw scores.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        pred = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = pick_label(pred, label, self._axis)
        else:
            label = _reshape_like(F, label, pred)
            terms = _unless_masked(F, pred * label, label, pred)
            likelihood = F.sum(terms, axis=self._axis, keepdims=True)
        return self._per_sample(F, -likelihood, sample_weight)


SigmoidBCELoss, SoftmaxCELoss = SigmoidBinaryCrossEntropyLoss, SoftmaxCrossEntropyLoss


class KLDivLoss(_Wide):
    """The Kullback-Leibler divergence: sum(label * (log(label) - pred)) of each sample.

    Log-probabilities (N, K) and probabilities (N, K) give (N,). See `Loss`.

    Args:
        from_logits: Whether `pred` has log-probabilities. If not, it has raw scores.
        axis: The axis of the classes, along which raw scores go through log_softmax.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        pred = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if isinstance(label, NDArray) and label.size == pred.size:  # symbols never broadcast here
            label = _reshape_like(F, label, pred)
        loss = _unless_masked(F, label * (_log_of(F, label) - pred), label, pred)
        loss = _apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis)
        return F.sum(loss, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification (Graves et al., 2006).

    It is -log of the summed probabilities of all paths that give the label once repeats are
    merged and blanks removed. The blank is the last class.

    It is called as `loss(pred, label, pred_lengths=None, label_lengths=None, sample_weight=None)`.
    Raw scores (N, T, K) and labels (N, L) give (N,). The lengths are (N,); without
    `label_lengths`, labels are padded with -1.

    Args:
        layout: That of `pred`: "NTC" or "TNC".
        label_layout: "NT" or "TN".
        weight: A factor for the whole loss.
    """

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        check_argument(layout in ("NTC", "TNC"), f"layout must be NTC or TNC, not {layout!r}")
        check_argument(label_layout in ("NT", "TN"), "label_layout must be NT or TN")
        super().__init__(weight, label_layout.find("N"), **kwargs)
        self._layout = layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        loss = F.CTCLoss(
            pred.swapaxes(0, 1) if self._layout == "NTC" else pred,
            label.swapaxes(0, 1) if self._batch_axis else label,
            pred_lengths,
            label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)


class TripletLoss(_Wide):
    """max(0, margin + sum((pred - positive) ** 2) - sum((pred - negative) ** 2)).

    It is called as `loss(pred, positive, negative)` with three (N, ...) arrays, and gives (N,).
    The sums are over each sample. See `Loss` for the other arguments.
    """

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any) -> Any:
        near, far = (_reshape_like(F, x, pred) - pred for x in (positive, negative))
        # The difference of the squares, without the squares, which may overflow where it does not.
        gap = F.sum((near - far) * (near + far), axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(gap + self._margin), self._weight)


class SDMLLoss(_Wide):
    """Smoothed deep metric learning: row i of x1 belongs with row i of x2, and with no other.

        loss[i] = KL(target[i], softmax over j of -sum((x1[i] - x2[j]) ** 2))

    It is called as `loss(x1, x2)` with two (N, D) arrays, where N > 1, and gives (N,).

    Args:
        smoothing_parameter: The share of a target that is spread evenly over the wrong rows.
    """

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float | None = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        check_argument(batch_axis == 0, "SDMLLoss takes a sample in each row: batch_axis must be 0")
        super().__init__(weight, batch_axis, **kwargs)
        self.kl_loss = KLDivLoss(weight=weight)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        distances = F.broadcast_sub(x1.expand_dims(1), x2.expand_dims(0)).square().sum(axis=2)
        rows = F.contrib.arange_like(distances, axis=0)
        is_wrong = F.broadcast_not_equal(rows.expand_dims(1), rows.expand_dims(0))
        shares = F.broadcast_div(is_wrong, is_wrong.sum(axis=1, keepdims=True))
        smoothing = self.smoothing_parameter
        labels = (1 - smoothing) * (1 - is_wrong) + smoothing * shares
        return self.kl_loss(F.log_softmax(-distances, axis=1), labels)


class PoissonNLLLoss(_Wide):
    """The negative log-likelihood of counts: mean(rate - target * log(rate)).

    It is called as `loss(pred, target, sample_weight=None, epsilon=1e-8)`. Unlike other losses it
    gives one mean over the whole batch. See `Loss`.

    Args:
        from_logits: Whether `pred` is log(rate). If not, it is the rate, and the logarithm is
            taken of pred + epsilon.
        compute_full: Whether to add Stirling's approximation of log(target!), where target > 1.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8
    ) -> Any:
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - target * log_rate
        if self._compute_full:
            n = F.maximum(target, 1)
            loss = loss + (n * F.log(n) - n + F.log(2 * math.pi * n) / 2) * (target > 1)
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis))


class CosineEmbeddingLoss(_Wide):
    """1 - cos(a, b) where the label is 1, and max(0, cos(a, b) - margin) where it is -1.

    It is called as `loss(a, b, label, sample_weight=None)`. Two (N, D) arrays and labels (N,)
    give (N, 1). See `Loss` for the other arguments.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None
    ) -> Any:
        input1, label = _reshape_like(F, input1, input2), label.reshape((-1, 1))
        cosine = F.sum(_unit(F, input1) * _unit(F, input2), axis=-1).reshape((-1, 1))
        loss = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, loss, self._weight, sample_weight)
