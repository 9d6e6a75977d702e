"""When labels may be reshaped to fit their predictions."""

import itertools
import math
import operator
from collections.abc import Sequence

from .errors import check_argument


def check_same_order(name: str, given: Sequence[int], wanted: Sequence[int]) -> None:
    """Raise unless one shape is the other with neighbouring axes merged.

    (2, 60) and (6, 20) both fit (2, 3, 4, 5). (2, 4, 5, 3) has as many elements, but a reshape
    would pair each with the wrong prediction.
    """
    ends, wanted_ends = ({1, *itertools.accumulate(s, operator.mul)} for s in (given, wanted))
    problem = f"{name} has shape {tuple(given)}, which does not match {tuple(wanted)}"
    check_argument(math.prod(given) == math.prod(wanted), problem)
    check_argument(
        ends <= wanted_ends or wanted_ends <= ends,
        f"{problem}: transpose it if its axes are in another order, or else flatten it",
    )
