"""One value for an array that has a copy on each of several devices."""

from ..base.dtypes import float64, is_float
from ..ndarray import NDArray
from .replicas import Copies, total


def average(replicas: Copies) -> NDArray:
    """Their mean, which is exact where they agree. Of integers, it is the first."""
    first = replicas[0].detach()
    if len(replicas) == 1 or not is_float(first.spec.dtype):
        return first
    # Summed in their own type, float16 copies overflow, and three equal ones can round.
    mean: NDArray = total([array.detach().astype(float64) for array in replicas]) / len(replicas)
    return mean.astype(first.spec.dtype)
