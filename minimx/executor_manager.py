"""How a batch is shared out among devices."""

import itertools
from collections.abc import Sequence

from .base.errors import check_argument
from .base.unsupported import refusing

__getattr__ = refusing(__name__)


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Each device's samples, in proportion to its work load."""
    counts = [round(load * batch_size / sum(work_load_list)) for load in work_load_list]
    ends = [min(end, batch_size) for end in itertools.accumulate(counts[:-1])] + [batch_size]
    parts = [slice(*span) for span in itertools.pairwise([0, *ends])]
    is_enough = len(parts) == 1 or all(part.start < part.stop for part in parts)
    check_argument(is_enough, f"a batch of {batch_size} leaves one of {len(parts)} devices idle")
    return parts
