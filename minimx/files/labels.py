"""Labels are float32 in MXNet's records and iterators, which rounds integers beyond 2**24."""

from typing import Any

import numpy as np


def rounds_in_float32(labels: Any) -> bool:
    """Whether they are integers, of which float32 cannot hold one."""
    labels = np.asarray(labels)
    if labels.dtype.kind not in "iu":
        return False
    with np.errstate(invalid="ignore"):
        return not np.array_equal(labels.astype("float32").astype(labels.dtype), labels)
