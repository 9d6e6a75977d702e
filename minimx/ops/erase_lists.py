"""Erase's regions, from the lists that users write to the arrays that its kernels read."""

import array
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import Buffer
from ..base.dtypes import float32
from ..base.errors import MXNetError, check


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
