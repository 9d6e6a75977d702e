"""Dropout."""

from typing import Literal

from ....base.attributes import Probability, Shape
from ....base.dtypes import check_float
from ....ir import Value, is_training
from ...core.registry import composite
from ...primitives.pointwise import where
from ...primitives.random import uniform
from ...primitives.reduction import normalize_axes


@composite("Dropout", same_shape=True)
def dropout(
    data: Value,
    *,
    p: Probability = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Shape = (),
    cudnn_off: bool | None = False,
) -> Value:
    """Zero each element with probability p, and scale the rest so that the mean stays.

    The elements that are kept become x / (1 - p). By default it acts only in training, as under
    `autograd.record()`, and otherwise gives the data as it is.

    p: The probability of a zero.
    mode: Whether it acts in training only, or in inference too.
    axes: The axes along which one decision is shared.
    """
    shared = normalize_axes(axes, data.ndim)
    if p == 0 or not (is_training() or mode == "always"):
        return data
    check_float(data.dtype)
    keep = uniform(1 if axis in shared else size for axis, size in enumerate(data.shape)) >= p
    return where(keep, data, 0) * (1 / (1 - p) if p < 1 else 0)
