"""`mx.npx.random`: seeding, and the samplers that NumPy lacks."""

from typing import Any

from ..base.errors import check_argument
from ..context import Context
from ..numpy.face import Array
from ..numpy.random import sample
from ..random import seed as seed_devices

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def seed(seed: int, ctx: Context | str = "all") -> None:
    """Seed the generator of one device, or of all."""
    seed_devices(seed, ctx)


def bernoulli(
    prob: Any = None,
    logit: Any = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Ones with the probability `prob`, or with sigmoid(logit), and otherwise zeros.

    Give one of the two. The other arguments are those of `mx.np.random.uniform`.
    """
    check_argument((prob is None) != (logit is None), "bernoulli takes either prob or logit")
    given = {"prob": prob} if logit is None else {"logit": logit}
    return sample("_npi_bernoulli", size, ctx, out, dtype, is_logit=prob is None, **given)


def uniform_n(
    low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Array:
    """Uniform samples from [low, high), of `batch_shape` followed by the parameters' shape."""
    return sample("_npi_uniform_n", batch_shape, ctx, None, dtype, low=low, high=high)


def normal_n(
    loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Array:
    """Normal samples, of `batch_shape` followed by the parameters' shape."""
    return sample("_npi_normal_n", batch_shape, ctx, None, dtype, loc=loc, scale=scale)
