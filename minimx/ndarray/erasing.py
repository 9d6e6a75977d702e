"""`mx.nd.erase`, which also takes its regions as lists."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import Buffer, Device
from ..base.dtypes import uint8
from ..base.errors import check
from ..imperative.dispatch import evaluate
from ..ir import Spec, Value
from ..ops.core.by_name import build, naming_errors
from ..ops.core.registry import lookup
from ..ops.library.vision.erase import fill_array, region_arrays
from ..ops.primitives.erase import Erase
from .ndarray import NDArray

# Lists are padded to this many regions a sample, so that their lengths need no new plan.
ROOM = 32


def erase(
    data: NDArray,
    anchor: Any,
    shape: Any,
    layout: str = "NCHW",
    axis_names: str = "HW",
    fill_value: Any = 0,
    normalized_anchor: bool = False,
    normalized_shape: bool = False,
    centered_anchor: bool = False,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Fill regions of each sample: from trunc(start) to trunc(start + size), within the array.

    Args:
        data: The batch, whose shape the result has.
        anchor, shape: Each region's start and size: arrays of (samples, regions, axes), or for
            each sample a list of any number of regions.
        layout: A letter for each axis of the data. N comes first, and C is the channels.
        axis_names: The axes that a region's numbers refer to. The others are covered whole.
        fill_value: One value, or one per channel.
        normalized_anchor, normalized_shape: Whether those are fractions of the axis's length.
        centered_anchor: Whether an anchor is the region's centre.
        out: The array to write to. With `out=data`, only the regions are written.
    """
    cls, regions = lookup("erase"), {"anchor": anchor, "shape": shape}
    attributes = {
        "layout": layout,
        "axis_names": axis_names,
        "fill_value": fill_value,
        "normalized_anchor": normalized_anchor,
        "normalized_shape": normalized_shape,
        "centered_anchor": centered_anchor,
    }
    with naming_errors(cls, name or ""):
        check(isinstance(data, NDArray), f"data must be NDArray, not {type(data).__name__}")
        parameters = build(cls, attributes).parameters()
        fill = fill_array(parameters.pop("fill_value"), data.spec.dtype)
        op = Erase(**parameters)
        on_host = {key: item for key, item in regions.items() if not isinstance(item, NDArray)}
        arrays = region_arrays(on_host, len(op.axes), ROOM) | {"fill": fill}
        inputs = [data, *(regions | _upload(arrays, data.device)).values()]
    return evaluate(_erase, inputs, op, name or "", out=None if out is None else [out])[0]


def _erase(data: Value, anchor: Value, shape: Value, fill: Value, op: Erase, name: str) -> Value:
    with naming_errors(lookup("erase"), name):
        return op(data, anchor, shape, fill)


_erase.__name__ = "erase"  # which is what an error about `out` calls it


def _upload(arrays: Mapping[str, Buffer], device: Device) -> dict[str, NDArray]:
    """The arrays on the device, after one copy: they are aligned views of one buffer."""
    spans = (array.nbytes + -array.nbytes % device.alignment for array in arrays.values())
    *offsets, size = itertools.accumulate(spans, initial=0)
    packed = np.zeros(size, uint8)
    for array, offset in zip(arrays.values(), offsets):
        packed[offset : offset + array.nbytes] = array.ravel().view(uint8)
    arena = device.copy(packed)
    return {
        key: NDArray.own(device.view(arena, offset, Spec(array.shape, array.dtype)), device)
        for (key, array), offset in zip(arrays.items(), offsets)
    }
