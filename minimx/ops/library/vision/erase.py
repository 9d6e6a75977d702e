"""Erase: fill boxes in each sample of a batch, as NVIDIA DALI's operator of that name does."""

import array
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....backends import Buffer
from ....base.attributes import Shape
from ....base.dtypes import DType, float32
from ....base.errors import MXNetError, check
from ....ir import Value
from ...core.registry import composite
from ...primitives.erase import Erase
from ...primitives.movement import constant
from ...primitives.pointwise import number_as


@composite("erase", any_dtype=("anchor", "shape"))
def erase(
    data: Value,
    anchor: Value,
    shape: Value,
    *,
    layout: str = "NCHW",
    axis_names: str = "HW",
    fill_value: tuple[float, ...] = (0,),
    normalized_anchor: bool = False,
    normalized_shape: bool = False,
    centered_anchor: bool = False,
) -> Value:
    """Fill regions of each sample: from trunc(start) to trunc(start + size), within the array.

    The result has the data's shape. The gradient is zero inside the regions.

    anchor: Where each region starts, as (samples, regions, axes).
    shape: Each region's size, likewise. A region of size zero erases nothing.
    layout: A letter for each axis of the data. N comes first, and C is the channels.
    axis_names: The axes that a region's numbers refer to. The others are covered whole.
    fill_value: One value, or one per channel.
    normalized_anchor: Whether an anchor is a fraction of the axis's length.
    normalized_shape: Whether a size is a fraction of the axis's length.
    centered_anchor: Whether an anchor is the region's centre.
    """
    op = Erase(layout, axis_names, normalized_anchor, normalized_shape, centered_anchor)
    return op(data, anchor, shape, constant(fill_array(fill_value, data.dtype), data.dtype))


@composite("_erase_regions", output_dtypes=lambda op, shared: [float32])
def erase_regions(*, values: tuple[float, ...], sizes: Shape) -> Value:
    """The anchors or the shapes that a symbol was given as lists.

    values: The array's elements.
    sizes: Its shape, (samples, regions, axes).
    """
    with np.errstate(over="ignore"):
        return constant(values, float32).reshape(sizes)


def fill_array(values: Sequence[float], dtype: DType) -> Buffer:
    try:
        with np.errstate(over="ignore"):
            return np.array([number_as(value, dtype) for value in values], dtype)
    except MXNetError as error:
        raise MXNetError(f"fill_value {error}") from None


def region_arrays(given: Mapping[str, Any], axes: int, room: int = 1) -> dict[str, Buffer]:
    """Those of "anchor" and "shape" that are on the host, as arrays of (samples, regions, axes).

    Two lists are padded with regions of size zero, to `room` regions times a power of two.
    """
    arrays, lists = {}, {}
    with np.errstate(over="ignore"):
        for name, item in given.items():
            if isinstance(item, np.ndarray) and item.dtype.kind in "iuf":
                arrays[name] = item.astype(float32)
            else:
                lists[name] = _flatten(name, item, axes)
    if len(lists) == 2:
        counts = lists["anchor"][0]
        _check_paired(counts, lists["shape"][0])
        longest = max(counts, default=0)
        while room < longest:
            room *= 2
        is_given = np.arange(room) < np.array(counts, int)[:, None]
        places = np.flatnonzero(is_given)
        for name, (_, regions) in lists.items():
            arrays[name] = np.zeros((len(counts), room, axes), float32)
            arrays[name].reshape(-1, axes)[places] = regions
        return arrays
    for name, (counts, regions) in lists.items():
        check(
            len(set(counts)) <= 1, f"beside an array, {name} needs as many regions in each sample"
        )
        arrays[name] = regions.reshape(len(counts), max(counts, default=0), axes)
    return arrays


def _flatten(name: str, samples: Any, axes: int) -> tuple[list[int], Buffer]:
    """Each sample's number of regions, and all the regions. No loop here runs in Python."""
    try:
        samples = list(samples)
        counts = list(map(len, samples))
        regions = list(itertools.chain.from_iterable(samples))
        wrong = set(map(len, regions)) - {axes}
        # Unlike NumPy, `array` refuses None and text.
        numbers = array.array("d", list(itertools.chain.from_iterable(regions)))
    except (TypeError, ValueError, OverflowError) as error:
        raise MXNetError(
            f"{name} must hold a list of regions for each sample, and a list of numbers for each "
            f"region ({error})"
        ) from None
    if wrong:
        raise MXNetError(
            f"a region in {name} has {min(wrong)} numbers, but axis_names names {axes} axes"
        )
    return counts, np.asarray(numbers).astype(float32).reshape(-1, axes)


def _check_paired(anchors: list[int], shapes: list[int]) -> None:
    if anchors != shapes:
        for sample, (first, second) in enumerate(zip(anchors, shapes)):
            check(first == second, f"sample {sample} has {first} anchors, but {second} shapes")
        raise MXNetError(f"anchor has {len(anchors)} samples, but shape has {len(shapes)}")
