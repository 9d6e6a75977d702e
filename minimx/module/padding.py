"""Leaving out the samples that only fill up a last batch."""

from typing import Any

from ..io import DataDesc
from ..ndarray import NDArray
from ..symbol import Symbol


def batch_axis(desc: Any) -> int:
    """That of a DataDesc. A plain pair of a name and a shape has its samples first."""
    return max(DataDesc.get_batch_axis(getattr(desc, "layout", None)), 0)


def output_axes(symbol: Symbol, data_axis: int) -> list[int]:
    """Each output's batch axis: by its `__layout__`, where -1 is none, or else the data's."""
    layouts = [head.attr("__layout__") for head in symbol]
    return [DataDesc.get_batch_axis(layout) if layout else data_axis for layout in layouts]


def without_padding(array: NDArray, size: int, pad: int, axis: int) -> Any:
    """A batch's labels or outputs, without the last `pad` of its `size` samples.

    They lie along `axis`, or else along the first. That one may hold several rows for each
    sample, as (N * T, classes) does, which are taken to be in the data's order. An array with
    nothing for each sample stays whole.
    """
    if not pad or axis < 0:
        return array
    for at in (axis, 0):
        if array.shape[at : at + 1] == (size,):
            return array[(*[slice(None)] * at, slice(size - pad))]
    if not array.shape or len(array) % size:
        return array
    if axis == 0:
        return array[: len(array) // size * (size - pad)]
    rest = array.shape[1:]
    return array.reshape((-1, size, *rest))[:, : size - pad].reshape((-1, *rest))
