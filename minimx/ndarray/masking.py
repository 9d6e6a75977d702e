"""`boolean_mask`, whose result has a shape that only the elements of its mask decide."""

import numpy as np

from ..base.errors import ArgumentTypeError, check
from ..ops.primitives.movement import normalize_axis
from . import op
from .creation import array
from .ndarray import NDArray


def boolean_mask(
    data: NDArray,
    index: NDArray,
    axis: int = 0,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """The slices of `data` along an axis for which the vector `index` is not zero.

    With K such places, (N, ...) gives (K, ...). The host reads `index`, so a GPU waits for it.
    """
    if not (isinstance(data, NDArray) and isinstance(index, NDArray)):
        raise ArgumentTypeError("boolean_mask: data and index must be NDArrays")
    wanted = (data.shape[normalize_axis(axis, data.ndim)],)
    check(index.shape == wanted, f"boolean_mask: index has shape {index.shape}, not {wanted}")
    positions = array(np.flatnonzero(index.asnumpy()), data.context, "int64")
    return op.take(data, positions, axis=axis, out=out, name=name)
