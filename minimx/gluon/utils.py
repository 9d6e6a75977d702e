"""Helpers for training on several devices, clipping gradients and fetching files."""

from __future__ import annotations

import itertools
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import ndarray as nd
from ..base.dtypes import float64, is_float, promote, widened
from ..base.errors import check_argument
from ..base.faces import in_nd
from ..base.modes import mode_scope
from ..context import Context
from ..files.downloads import check_sha1, download
from ..imperative.dispatch import evaluate
from ..ir import Value, write_back
from ..kvstore.replicas import total
from ..ndarray import NDArray
from ..ops.primitives.pointwise import square
from .parameter import shape_is_known

__all__ = [
    "HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known",
    "split_and_load", "split_data",
]  # fmt: skip

replace_file = os.replace
_hook_numbers = itertools.count()


@in_nd
def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut a batch into `num_slice` consecutive parts along `batch_axis`.

    With `even_split` they must be equally long. Otherwise the first ones may have a sample more.
    """
    check_argument(num_slice >= 1, f"num_slice must be at least 1, not {num_slice}")
    size = data.shape[batch_axis]
    each, extra = divmod(size, num_slice)
    check_argument(
        not (even_split and extra),
        f"a batch of {size} does not split evenly into {num_slice}; pass even_split=False",
    )
    ends = [part * each + min(part, extra) for part in range(num_slice + 1)]
    before = [slice(None)] * (batch_axis % data.ndim)
    return [data[(*before, slice(*span))] for span in itertools.pairwise(ends)]


@in_nd
def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut a batch as `split_data` does, and put one part on each context of `ctx_list`."""
    data = data if isinstance(data, NDArray) else nd.array(data, ctx_list[0])
    parts = (
        [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    )
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def _squares(x: Value) -> Value:
    return square(x.astype(float64)).sum().reshape((1,))  # float32's overflow from 2e19


def _scale(x: Value, factor: Value) -> tuple[()]:
    wide = widened(x.dtype)  # in float16 a small factor would be zero
    write_back(x, (x.astype(wide) * factor.reshape(()).astype(wide)).astype(x.dtype))
    return ()


@in_nd
def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> Any:
    """Multiply arrays in place by min(1, max_norm / norm), where norm = sqrt(sum of all squares).

    Args:
        arrays: Arrays of floats, usually all gradients. They may be on several devices.
        max_norm: The largest joint norm that they keep.
        check_isfinite: Whether to read the norm, which waits for the device, and to warn if it is
            NaN or infinite.

    Returns:
        The norm that they had: a number, or without `check_isfinite` an array of shape (1,).
    """
    check_argument(len(arrays), "there are no arrays to clip")
    check_argument(max_norm >= 0, f"max_norm is {max_norm}, which is negative")
    dtypes = {array.spec.dtype for array in arrays}
    for dtype in dtypes:
        check_argument(is_float(dtype), f"only floats can be clipped, not {dtype}")
    arrays = [array._stored() for array in arrays]
    with mode_scope(recording=False):
        norm = total([evaluate(_squares, [array])[0] for array in arrays]).sqrt()
        scale = nd.minimum(max_norm / nd.maximum(norm, sys.float_info.min), 1)
        for array in arrays:
            evaluate(_scale, [array, scale.as_in_context(array.context)])
        norm = norm.astype(widened(promote(dtypes)))
    if not check_isfinite:
        return norm
    if not math.isfinite(float(norm)):
        warnings.warn(f"the gradients' norm is {float(norm)}", stacklevel=2)
    return norm.asscalar()


class HookHandle:
    """Removes a hook: on `detach`, or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[int, Callable[..., Any]] = {}
        self._number = next(_hook_numbers)

    def attach(
        self, hooks_dict: dict[int, Callable[..., Any]], hook: Callable[..., Any]
    ) -> HookHandle:
        """Add `hook` to a block's table of hooks. Returns this handle."""
        self._hooks = hooks_dict
        hooks_dict[self._number] = hook
        return self

    def detach(self) -> None:
        """Remove the hook, if it is still there."""
        self._hooks.pop(self._number, None)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()
