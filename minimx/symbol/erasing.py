"""`mx.sym.erase`, which also takes its regions as lists."""

from collections.abc import Mapping
from typing import Any

from ..ops.core.by_name import naming_errors
from ..ops.core.registry import lookup
from ..ops.library.vision.erase import region_arrays
from ..ops.primitives.erase import named_axes
from .symbol import Symbol, operator_function


def erase(
    data: Symbol,
    anchor: Any,
    shape: Any,
    layout: str = "NCHW",
    axis_names: str = "HW",
    fill_value: Any = 0,
    normalized_anchor: bool = False,
    normalized_shape: bool = False,
    centered_anchor: bool = False,
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
) -> Symbol:
    """Set regions of each sample to `fill_value`. The result has the shape of `data`.

    `anchor` and `shape` are Symbols of (samples, regions, axes), or have for each sample a list
    of any number of regions. A list is kept in the attributes of a constant node.
    `mx.sym.op.erase` describes the other parameters.
    """
    regions = {"anchor": anchor, "shape": shape}
    with naming_errors(lookup("erase"), name or ""):
        listed = {key: item for key, item in regions.items() if not isinstance(item, Symbol)}
        arrays = region_arrays(listed, len(named_axes(str(layout), str(axis_names))))
    for key, array in arrays.items():
        values = array.ravel().tolist()
        regions[key] = operator_function("_erase_regions")(values=values, sizes=array.shape)
    return operator_function("erase")(
        data,
        **regions,
        layout=layout,
        axis_names=axis_names,
        fill_value=fill_value,
        normalized_anchor=normalized_anchor,
        normalized_shape=normalized_shape,
        centered_anchor=centered_anchor,
        name=name,
        attr=attr,
    )
