"""`mx.nd.random`: random samples."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ..base.attributes import Shape
from ..base.errors import check, check_argument
from ..context import Context, current_context
from ..ops.core.namespaces import Namespace
from .ndarray import NDArray, make_function, operator_function

Size: TypeAlias = int | Shape | None


class Samplers:
    """The samplers of `mx.nd.random` or of `mx.sym.random`. `uniform` describes their arguments."""

    def __init__(self, functions: Callable[[str], Callable[..., Any]], array_type: type) -> None:
        self._functions, self._array_type = functions, array_type

    def _draw(
        self,
        distribution: str,
        parameters: dict[str, Any],
        /,
        shape: Size = None,
        dtype: Any = None,
        ctx: Context | None = None,
        out: NDArray | None = None,
        **options: Any,
    ) -> Any:
        arrays = [value for value in parameters.values() if isinstance(value, self._array_type)]
        if isinstance(out, NDArray):
            dtype = out.dtype if dtype is None else dtype
            shape = out.shape if shape is None and not arrays else shape
        settings = {"shape": shape, "dtype": dtype, "out": out, **options}
        given = {key: value for key, value in settings.items() if value is not None}
        if not arrays:
            return self._functions(f"_random_{distribution}")(**parameters, ctx=ctx, **given)
        mixed = f"{' and '.join(parameters)} must be both numbers or both arrays"
        check_argument(len(arrays) == len(parameters), mixed)
        if ctx is not None and isinstance(arrays[0], NDArray):
            home = arrays[0].context
            check(ctx == home, f"the parameters are on {home}, so the samples cannot be on {ctx}")
        return self._functions(f"_sample_{distribution}")(*arrays, **given)

    def uniform(self, low: Any = 0, high: Any = 1, *args: Any, **options: Any) -> Any:
        """Uniform samples from [low, high).

        Args:
            low, high: The bounds: both numbers, or both arrays of one shape. Arrays hold one
                distribution in each element, and their shape comes before `shape` in the result.
            args, options: `shape`, `dtype`, `ctx` and `out`, by name or in this order. By default
                there is one float32 sample, on the current context. `out` is filled in the place
                of a new array, and supplies what is not given.
        """
        return self._draw("uniform", {"low": low, "high": high}, *args, **options)

    def normal(self, loc: Any = 0, scale: Any = 1, *args: Any, **options: Any) -> Any:
        """Normal samples with mean `loc` and standard deviation `scale`.

        For example, `normal(0, 1, shape=(2, 3))`. The other arguments are those of `uniform`.
        """
        return self._draw("normal", {"loc": loc, "scale": scale}, *args, **options)

    def exponential(self, scale: Any = 1, *args: Any, **options: Any) -> Any:
        """Exponential samples with mean `scale`.

        The other arguments are those of `uniform`.
        """
        if not isinstance(scale, self._array_type):
            check(scale > 0, f"the exponential distribution's scale must be positive, not {scale}")
        return self._draw("exponential", {"lam": 1 / scale}, *args, **options)

    def gamma(self, alpha: Any = 1, beta: Any = 1, *args: Any, **options: Any) -> Any:
        """Gamma samples, with density in proportion to x ** (alpha - 1) * exp(-x / beta).

        The other arguments are those of `uniform`.
        """
        return self._draw("gamma", {"alpha": alpha, "beta": beta}, *args, **options)

    def poisson(self, lam: Any = 1, *args: Any, **options: Any) -> Any:
        """Poisson samples with mean `lam`.

        The other arguments are those of `uniform`.
        """
        return self._draw("poisson", {"lam": lam}, *args, **options)

    def negative_binomial(self, k: Any = 1, p: Any = 1, *args: Any, **options: Any) -> Any:
        """The number of failures before the k-th success, which has probability p.

        The other arguments are those of `uniform`.
        """
        return self._draw("negative_binomial", {"k": k, "p": p}, *args, **options)

    def generalized_negative_binomial(
        self, mu: Any = 1, alpha: Any = 1, *args: Any, **options: Any
    ) -> Any:
        """Negative binomial samples with mean mu and variance mu + alpha * mu * mu.

        The other arguments are those of `uniform`.
        """
        return self._draw(
            "generalized_negative_binomial", {"mu": mu, "alpha": alpha}, *args, **options
        )

    def randint(self, low: int, high: int, *args: Any, **options: Any) -> Any:
        """Uniform integers from [low, high), in int32 or with `dtype` in int64.

        The bounds are numbers. The other arguments are those of `uniform`.
        """
        return self._draw("randint", {"low": low, "high": high}, *args, **options)

    def randn(self, *shape: int, loc: float = 0, scale: float = 1, **options: Any) -> Any:
        """Normal samples, with the sizes of their axes as the arguments.

        `randn(2, 3)` is `normal(0, 1, shape=(2, 3))`, and `options` are those of `normal`.
        """
        return self.normal(loc, scale, shape or None, **options)

    def shuffle(self, data: Any, **options: Any) -> Any:
        """A copy with the slices along the first axis in a random order. It takes `out`."""
        return self._functions("_shuffle")(data, **options)


def multinomial(
    data: NDArray,
    shape: Size = None,
    get_prob: bool = False,
    out: Any = None,
    dtype: Any = "int32",
    **options: Any,
) -> Any:
    """Draw positions along the last axis, with the probabilities that it holds.

    Args:
        data: The probabilities, (..., classes). Each row is scaled to sum to one.
        shape: The shape of the samples from each row. The result is (..., *shape).
        get_prob: Whether to return a second array, with log(data) at each sample. It has a
            gradient, as REINFORCE needs.
        out: The array or arrays to write to.
        dtype: The type of the positions.
    """
    return operator_function("_sample_multinomial")(
        data, shape, get_prob, dtype, out=out, **options
    )


def zipfian_candidates(fractions: Any, true_classes: Any, count: int, classes: int) -> Any:
    """`rand_zipfian` from uniform samples in float64, for arrays and for symbols."""
    check(classes >= 1, f"range_max must be at least 1, not {classes}")
    span = math.log(classes + 1)
    sampled = (fractions * span).expm1().astype("int64") % classes

    def expected(chosen: Any) -> Any:
        return (1 / (chosen.astype("float64") + 1)).log1p() * (count / span)

    return sampled, expected(true_classes), expected(sampled)


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None
) -> Any:
    """Draw classes for a sampled softmax, with replacement, the lower ones more often.

        P(class c) = log((c + 2) / (c + 1)) / log(range_max + 1)

    Args:
        true_classes: The labels.
        num_sampled: The number of draws.
        range_max: The number of classes.
        ctx: The device; by default, the current context.

    Returns:
        The drawn classes in int64, (num_sampled,); and in float64 num_sampled * P, first for each
        true class and then for each drawn one.
    """
    ctx = ctx or current_context()
    fractions = uniform(shape=(num_sampled,), dtype="float64", ctx=ctx)
    return zipfian_candidates(fractions, true_classes.as_in_context(ctx), num_sampled, range_max)


_samplers = Samplers(operator_function, NDArray)
uniform, normal, randn = _samplers.uniform, _samplers.normal, _samplers.randn
exponential, gamma, poisson = _samplers.exponential, _samplers.gamma, _samplers.poisson
randint, shuffle = _samplers.randint, _samplers.shuffle
negative_binomial = _samplers.negative_binomial
generalized_negative_binomial = _samplers.generalized_negative_binomial

Namespace(globals(), make_function, "NDArray", "_random_", own=("multinomial", "randn", "shuffle"))
