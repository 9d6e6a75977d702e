"""A further sampler."""

from ....base.errors import check_argument
from ...data import SequentialSampler

__all__ = ["IntervalSampler"]


class IntervalSampler(SequentialSampler):
    """Every `interval`-th index from 0; with `rollover` then from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        check_argument(0 < interval <= length, f"the interval must be from 1 to {length}")
        starts = range(interval if rollover else 1)
        self._indices = [index for start in starts for index in range(start, length, interval)]
