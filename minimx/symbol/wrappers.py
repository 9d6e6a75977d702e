"""Functions of `mx.sym` whose arguments are not quite those of their operators."""

from typing import Any

import numpy as np

from ..base.errors import check_argument
from ..ndarray.random import zipfian_candidates
from .creation import full
from .random import uniform
from .symbol import Symbol, operator_function


def histogram(a: Symbol, bins: int | Symbol = 10, range: Any = None, **options: Any) -> Symbol:
    """How many elements lie in each bin, in int64, and the edges of the bins.

    `bins` is those edges, or the number of equal bins in `range`.
    """
    if isinstance(bins, Symbol):
        return operator_function("_histogram")(a, bins, **options)
    check_argument(isinstance(bins, int | np.integer), "bins must be an integer or a Symbol")
    check_argument(range is not None, "in a symbol, a number of bins needs a range")
    return operator_function("_histogram")(a, bin_cnt=bins, range=range, **options)


def rand_zipfian(true_classes: Symbol, num_sampled: int, range_max: int) -> Any:
    """Draw classes with P(k) = log((k + 2) / (k + 1)) / log(range_max + 1), for k below range_max.

    Returns:
        `num_sampled` classes, and how often each of `true_classes`, and each of these, is expected.
    """
    fractions = uniform(shape=(num_sampled,), dtype="float64")
    return zipfian_candidates(fractions, true_classes, num_sampled, range_max)


def _scale(rescale_grad: Symbol | float) -> Symbol:
    return rescale_grad if isinstance(rescale_grad, Symbol) else full((1,), rescale_grad)


def adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    **options: Any,
) -> Symbol:
    """The weight after a step of AdamW, which also updates `mean` and `var`.

    With g = grad * rescale_grad, `mean` and `var` are moving means of g and g ** 2, and the weight
    loses eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight). All four have one shape. The
    options are `beta1`, `beta2`, `epsilon`, `wd` and `clip_gradient`.
    """
    inputs = weight, grad, mean, var, _scale(rescale_grad)
    return operator_function("_adamw_update")(*inputs, lr=lr, eta=eta, **options)


def mp_adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    weight32: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    **options: Any,
) -> Symbol:
    """`adamw_update` for a weight of 16 bits: the step is taken on its copy `weight32`."""
    inputs = weight, grad, mean, var, weight32, _scale(rescale_grad)
    return operator_function("_mp_adamw_update")(*inputs, lr=lr, eta=eta, **options)
