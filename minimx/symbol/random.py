"""`mx.sym.random`: random samples."""

from typing import Any

from ..ndarray.random import Samplers, Size
from ..ops.core.namespaces import Namespace
from .symbol import Symbol, make_function, operator_function


def multinomial(
    data: Symbol, shape: Size = None, get_prob: bool = True, dtype: Any = "int32", **options: Any
) -> Symbol:
    """Positions drawn from each row of the probabilities `data`, which is (..., classes).

    The result is (..., *shape), in `dtype`. With `get_prob`, a second output has the logarithm of
    each drawn position's probability.
    """
    return operator_function("_sample_multinomial")(data, shape, get_prob, dtype, **options)


_samplers = Samplers(operator_function, Symbol)
uniform, normal, randn = _samplers.uniform, _samplers.normal, _samplers.randn
exponential, gamma, poisson = _samplers.exponential, _samplers.gamma, _samplers.poisson
randint, shuffle = _samplers.randint, _samplers.shuffle
negative_binomial = _samplers.negative_binomial
generalized_negative_binomial = _samplers.generalized_negative_binomial

Namespace(globals(), make_function, "Symbol", "_random_", own=("multinomial", "randn", "shuffle"))
