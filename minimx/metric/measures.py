"""The built-in metrics. `EvalMetric` describes `name`, `output_names` and `label_names`."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..base.axis_order import check_same_order
from ..base.dtypes import float64, int64
from ..base.errors import check_argument
from ..base.faces import in_nd
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..base.unsupported import refused
from ..imperative.dispatch import evaluate
from ..ir import Operand, Value
from ..ndarray import NDArray, concatenate, moveaxis
from ..ops.primitives.gather import take_along
from ..ops.primitives.movement import iota, normalize_axis, replaced
from ..ops.primitives.pointwise import equal, isnan, log, maximum, not_equal, sqrt, square, where
from ..ops.primitives.reduction import ArgReduce, reduce
from .base import EvalMetric, Names, alias, check_label_shapes, register
from .tally import Tally

Sums = Sequence[Operand]


def _total(x: Value) -> Value:
    return reduce("sum", x, None, dtype=float64)


def _one_each(label: Value, shape: Sequence[int]) -> Value:
    """The labels in this shape, which must have one place for each."""
    count = math.prod(shape)
    check_argument(label.size == count, f"{label.size} labels do not match {count} predictions")
    check_same_order("the label", label.shape, shape)
    return label.reshape(shape)


def _score_of(label: Value, pred: Value, axis: int) -> tuple[Value, Value]:
    """The labels, and what each prediction gives its label. The class axis stays."""
    axis = normalize_axis(axis, pred.ndim)
    label = _one_each(label, replaced(pred.shape, axis, 1)).astype(int64)
    # A negative label counts from the end, as in NumPy. One out of range gives NaN.
    classes = pred.shape[axis]
    score = take_along(pred, label % classes, axis)
    return label, where((label < classes) & (label >= -classes), score, math.nan, dtype=float64)


@alias("acc")
class Accuracy(Tally):
    """The share of right predictions: mean(argmax(pred, axis) == label).

    Labels (N,) go with scores (N, K), and any further axes count as samples. Predictions in the
    labels' own shape are taken as classes.

    Args:
        axis: The axis of the classes.
    """

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)

    @staticmethod
    def _measure(label: Value, pred: Value, axis: int) -> Sums:
        if pred.shape != label.shape:
            pred = ArgReduce("max", normalize_axis(axis, pred.ndim))(pred)
        label = _one_each(label, pred.shape)
        return _total(equal(pred.astype(int64), label.astype(int64))), label.size


@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(Tally):
    """The share of labels (N,) that are among the `top_k` highest of their scores (N, K)."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k)

    @staticmethod
    def _measure(label: Value, pred: Value, top_k: int) -> Sums:
        check_argument(pred.ndim == 2, f"predictions must be (batch, classes), not {pred.shape}")
        label, score = _score_of(label, pred, 1)
        # Of equal scores, that of the later class ranks higher.
        ahead = (pred > score) | (equal(pred, score) & (iota(pred.shape[1], 1, 2) > label))
        rank = reduce("sum", ahead, 1, keepdims=True, dtype=int64)
        return _total((rank < top_k) & (label >= 0) & ~isnan(score)), label.size


@alias("ce")
class CrossEntropy(Tally):
    """mean(-log(pred[label] + eps)), for labels (N,) and probabilities (N, K)."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)

    @staticmethod
    def _measure(label: Value, pred: Value, eps: float) -> Sums:
        return _total(-log(_score_of(label, pred, 1)[1] + eps)), label.size


@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """mean(-log(pred[label] + eps)): `CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(Tally):
    """exp(mean(-log(pred[label]))), for labels (...) and probabilities (..., K).

    Args:
        ignore_label: A label that is left out, such as that of padding, or None.
        axis: The axis of the classes.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)

    @staticmethod
    def _measure(label: Value, pred: Value, ignore_label: int | None, axis: int) -> Sums:
        label, score = _score_of(label, pred, axis)
        nll = -log(maximum(score, 1e-10))
        if ignore_label is None:
            return _total(nll), label.size
        counts = not_equal(label, ignore_label)
        return _total(where(counts, nll, 0)), _total(counts)

    def _value(self, total: float, count: float) -> float:
        return math.exp(super()._value(total, count))


def _errors(label: Value, pred: Value) -> Value:
    """An array with one axis counts as a column."""
    if label.size == pred.size:
        return _one_each(label, pred.shape).astype(float64) - pred
    label, pred = (x.reshape((x.size, 1)) if x.ndim == 1 else x for x in (label, pred))
    errors = label.astype(float64) - pred
    fits = errors.size in (label.size, pred.size)
    check_argument(fits, f"labels {label.shape} do not match predictions {pred.shape}")
    return errors


@register
class MAE(Tally):
    """mean(|label - pred|) of each batch, averaged over the batches. Both have one shape."""

    _counts_batches = True

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    @staticmethod
    def _measure(label: Value, pred: Value) -> Sums:
        return abs(_errors(label, pred)).mean(), 1


@register
class MSE(Tally):
    """mean((label - pred) ** 2) of each batch, averaged over the batches. Both have one shape."""

    _counts_batches = True

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    @staticmethod
    def _measure(label: Value, pred: Value) -> Sums:
        return square(_errors(label, pred)).mean(), 1


@register
class RMSE(Tally):
    """sqrt(mean((label - pred) ** 2)) of each batch, averaged over the batches."""

    _counts_batches = True

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    @staticmethod
    def _measure(label: Value, pred: Value) -> Sums:
        return sqrt(square(_errors(label, pred)).mean()), 1


@register
class Loss(Tally):
    """The mean of all elements of the predictions, which are losses: `update(None, losses)`."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: Any, preds: Any) -> None:
        for pred in as_list(preds):
            self._add(pred, pred)

    @staticmethod
    def _measure(label: Value, pred: Value) -> Sums:
        return _total(pred), pred.size


class _Pooled(Tally):
    """A score that is a function of six sums of labels and predictions, as a correlation is.

    With the average "macro" it is the mean of the batches' scores, and with "micro" the score of
    the sums over all batches. The tally holds the total and the count, and then those six.
    """

    _sums = 8
    average: str

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        check_argument(average in ("macro", "micro"), "average must be 'macro' or 'micro'")
        super().__init__(name, output_names, label_names, average=average)
        self._counts_batches = average == "macro"

    @staticmethod
    def _score(count: Any, x: Any, y: Any, xx: Any, yy: Any, xy: Any) -> tuple[Any, Any]:
        """The numerator and the squared denominator, from sums of labels x and predictions y."""
        return count * xy - x * y, (count * xx - x * x) * (count * yy - y * y)

    @classmethod
    def _sums_of(cls, x: Value, y: Value, undefined: float, count: int = 1) -> Sums:
        x, y = x.astype(float64), y.astype(float64)
        sums = x.size, _total(x), _total(y), _total(x * x), _total(y * y), _total(x * y)
        numerator, denominator = cls._score(*sums)
        return where(denominator <= 0, undefined, numerator / sqrt(denominator)), count, *sums

    def _collect(self) -> None:
        super()._collect()
        if self.average == "micro":
            for sums in (self._local, self._global):
                numerator, denominator = self._score(*sums[2:8])
                sums[0] = 0.0 if denominator <= 0 else numerator / math.sqrt(denominator) * sums[1]


def _first_finite(x: Value) -> Value:
    """The first element, or 0 in the place of one that is not finite."""
    first = take_along(x.reshape((x.size,)), iota(1, 0, 1), 0).astype(float64)
    return where(abs(first) < math.inf, first, 0)


@alias("pearsonr")
class PearsonCorrelation(_Pooled):
    """cov(label, pred) / (std(label) * std(pred)), over the elements of two arrays of one shape.

    Args:
        average: "macro" for the mean over batches, or "micro" for one value over all samples.
    """

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    reset_micro = refused("PearsonCorrelation.reset_micro; call reset")
    update_cov = refused("PearsonCorrelation.update_cov; call update")
    update_variance = refused("PearsonCorrelation.update_variance; call update")

    def _clear(self) -> None:
        super()._clear()
        self._origins: list[NDArray] = []

    def _add(self, label: NDArray, pred: NDArray) -> None:
        """Subtract a first sample: around a large offset, the sums of squares would cancel."""
        if self._counts_batches and self._batch_share < 1 and pred.size == 1:
            return  # one sample that is left beside the padding has no correlation
        with mode_scope(recording=False):
            if self._counts_batches or not self._origins:
                self._origins = [evaluate(_first_finite, [x])[0] for x in (label, pred)]
            label, pred = (
                x.astype(float64) - origin.as_in_context(x.context)
                for x, origin in zip((label, pred), self._origins)
            )
        super()._add(label, pred)

    @classmethod
    def _measure(cls, label: Value, pred: Value, average: str) -> Sums:
        return cls._sums_of(_one_each(label, pred.shape), pred, math.nan)


def _rows(pred: NDArray) -> NDArray:
    """The scores, with a row for each label."""
    check_argument(pred.ndim >= 2, f"it needs scores for each class, not shape {pred.shape}")
    return moveaxis(pred.astype(float64), 1, -1).reshape(-1, pred.shape[1])


@register
class MCC(_Pooled):
    """Matthews' correlation coefficient, from the true and false positives and negatives.

        (TP * TN - FP * FN) / sqrt((TP + FP) * (TP + FN) * (TN + FP) * (TN + FN))

    It takes labels (N,) of 0 or 1, or of -1 or 1, and scores (N, 2). Other labels are an error
    when the value is read. Where the divisor is 0, so is the value.

    Args:
        average: "macro" for the mean over batches, or "micro" for one value over all samples.
    """

    _sums = 9  # the last counts the batches with such labels

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    @in_nd
    def update(self, labels: Any, preds: Any) -> None:
        """Add a batch. Lists hold the parts of one batch, which has one score."""
        labels, preds = check_label_shapes(as_list(labels), as_list(preds))
        if len(preds) > 1 and self.average == "macro":
            with mode_scope(recording=False):
                labels = concatenate([label.astype(float64).reshape(-1) for label in labels])
                preds = concatenate([_rows(pred) for pred in preds])
        super().update(labels, preds)

    @classmethod
    def _measure(cls, label: Value, pred: Value, average: str) -> Sums:
        is_binary = pred.ndim >= 2 and pred.shape[1] == 2
        check_argument(is_binary, f"it needs scores for two classes, not shape {pred.shape}")
        classes = ArgReduce("max", 1)(pred)
        count = classes.size if average == "micro" else 1
        label = _one_each(label, classes.shape).astype(float64)
        is_positive = equal(label, 1)
        off_zero, off_minus = (_total(~is_positive & not_equal(label, other)) for other in (0, -1))
        has_others = _total((off_zero > 0) & (off_minus > 0))
        return *cls._sums_of(is_positive, classes, 0, count), has_others

    def _value(self, total: float, count: float) -> float:
        check_argument(
            not self._global[8],
            f"{self.name} is for two classes, but was given labels other than 0 and 1; see PCC",
        )
        return super()._value(total, count)


@register
class F1(MCC):
    """The harmonic mean of precision and recall for class 1: 2 * TP / (2 * TP + FP + FN).

    The shapes and the arguments are those of `MCC`.
    """

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    @staticmethod
    def _score(count: Any, x: Any, y: Any, xx: Any, yy: Any, xy: Any) -> tuple[Any, Any]:
        return 2 * xy, (x + y) * (x + y)


Confusion = Counter[tuple[int, int]]  # how often each label met each predicted class


def _correlation(pairs: Confusion) -> float:
    labels, classes = Counter[int](), Counter[int]()
    for (label, chosen), count in pairs.items():
        labels[label] += count
        classes[chosen] += count
    total, right = pairs.total(), sum(pairs[label, label] for label in labels)

    def overlap(first: Counter[int], second: Counter[int]) -> int:
        return sum(count * second[key] for key, count in first.items())

    spread = (total**2 - overlap(labels, labels)) * (total**2 - overlap(classes, classes))
    return (right * total - overlap(labels, classes)) / math.sqrt(spread) if spread else math.nan


@register
class PCC(EvalMetric):
    """`MCC` for any number of classes, over all batches. It counts on the host.

    Of n samples, let c be right, t[k] have the label k, and p[k] be predicted as k:

        (c * n - sum(t * p)) / sqrt((n ** 2 - sum(t ** 2)) * (n ** 2 - sum(p ** 2)))

    It takes labels (N,), and scores (N, K) or classes (N,).

    Args:
        has_global_stats: Whether `get_global` goes on across `reset_local`.
    """

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in zip(*check_label_shapes(as_list(labels), as_list(preds))):
            classes = pred.asnumpy() if pred.shape == label.shape else pred.asnumpy().argmax(1)
            columns = [column.astype(int).ravel().tolist() for column in (label.asnumpy(), classes)]
            pairs = Counter(zip(*check_label_shapes(*columns)))
            self._local += pairs
            self._global += pairs
        self.num_inst += 1
        self.global_num_inst += 1
        self.sum_metric = _correlation(self._local) * self.num_inst
        self.global_sum_metric = _correlation(self._global) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self._local, self._global = Confusion(), Confusion()

    def reset_local(self) -> None:
        super().reset_local()
        self._local = Confusion()
