"""A further sampler."""

from ....base.errors import check_argument
from ...data import SequentialSampler

__all__ = ["IntervalSampler"]


class IntervalSampler(SequentialSampler):
    """The indices below `length` in steps of `interval`: 0, 3, 6 for a length of 7 and a step of 3.

    With `rollover` it goes on from 1, and so on, until it has given all: 0, 3, 6, 1, 4, 2, 5.
    """

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        check_argument(0 < interval <= length, f"the interval must be from 1 to {length}")
        starts = range(interval if rollover else 1)
        self._indices = [index for start in starts for index in range(start, length, interval)]
