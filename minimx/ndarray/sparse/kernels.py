"""What sparse arrays do with their parts, which are buffers of NumPy's or CuPy's."""

import math
import os
from collections.abc import Callable
from typing import Any

from ...backends import Buffer, Device
from ...base.dtypes import float32, float64, int64, is_float, widened
from ...base.errors import check
from ...base.modes import mode_scope
from ...imperative.dispatch import evaluate
from ...ir import Spec, Value
from ...ops.primitives.gather import scatter_add, take
from ...ops.primitives.movement import iota
from ...ops.primitives.pointwise import not_equal, where
from ...ops.primitives.reduction import RunningSum
from ...ops.primitives.sort import argsort
from ..ndarray import NDArray

_SURELY_FITS = 1 << 28  # bytes
_MOST_GATHERED = 1 << 26  # elements that a product gathers at once


def xp_of(device: Device) -> Any:
    device.activate()
    return device.xp


def check_fits(spec: Spec, device: Device) -> None:
    """Refuse a dense form that exceeds the memory. Linux would grant it, and kill us on writing."""
    if spec.nbytes < _SURELY_FITS:
        return
    if device.kind == "gpu":
        total = device.memory_info()[1]
    elif os.name == "nt":  # which refuses it itself
        return
    else:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    check(
        spec.nbytes <= total - device.memory_in_use(),
        f"a sparse {spec} would take {spec.nbytes / 2**30:,.1f} GiB when dense, "
        f"more than {device} has left",
    )


def capacity(count: int) -> int:
    """Round a count up to one of four lengths between each two powers of two.

    Each new shape is traced anew, so arrays of entries are padded to these few lengths.
    """
    step = 1 << max(count.bit_length() - 3, 4)
    return max(-(-count // step), 1) * step


def padded(device: Device, buffer: Buffer, length: int) -> Buffer:
    """The buffer, padded with zeros to this length."""
    if len(buffer) == length:
        return buffer
    longer = xp_of(device).zeros((length, *buffer.shape[1:]), buffer.dtype)
    longer[: len(buffer)] = buffer
    return longer


def on_entries(
    function: Callable[..., NDArray], device: Device, *entries: Buffer, spare: int = 0
) -> Buffer:
    """Apply a dense function to stored entries, followed by `spare` entries of zero."""
    count = len(entries[0]) + spare
    arrays = [NDArray.own(padded(device, part, capacity(count)), device) for part in entries]
    with mode_scope(recording=False):
        return function(*arrays).buffer[:count]


def search(device: Device, ordered: Buffer, keys: Buffer, side: str = "left") -> Buffer:
    xp = xp_of(device)
    if not (ordered.size and keys.size):
        return xp.zeros(keys.shape, int64)
    return xp.searchsorted(ordered, keys, side).astype(int64, copy=False)


def distinct(device: Device, keys: Buffer) -> tuple[Buffer, Buffer]:
    """The sorted unique keys, and each given key's position among them."""
    if not keys.size:
        return keys, keys
    found, places = xp_of(device).unique(keys, return_inverse=True)
    return found, places.astype(int64, copy=False)


def rows_of_entries(device: Device, indptr: Buffer, count: int) -> Buffer:
    return search(device, indptr[1:], xp_of(device).arange(count, dtype=int64), "right")


def _suits_scipy(device: Device, buffer: Buffer) -> bool:
    return device.kind == "cpu" and buffer.dtype in (float32, float64)


def _scattered(values: Value, places: Value, count: int) -> Value:
    return scatter_add(values, places, count)


def segment_sums(device: Device, values: Buffer, places: Buffer, count: int) -> Buffer:
    """`count` sums, where values[i] is added to the sum at places[i]."""
    xp, shape = xp_of(device), (count, *values.shape[1:])
    if not values.size:
        return xp.zeros(shape, values.dtype)
    if _suits_scipy(device, values):
        ones, steps = xp.ones(len(places), values.dtype), xp.arange(len(places) + 1)
        matrix = values.reshape(len(values), -1)
        return product(device, ones, places, steps, matrix, count, True).reshape(shape)
    length = capacity(len(places))
    operands = [NDArray.own(padded(device, part, length), device) for part in (values, places)]
    return evaluate(_scattered, operands, capacity(count))[0].buffer[:count]


def _coalesced(keys: Value, values: Value) -> tuple[Value, Value, Value]:
    """`coalesce` as a graph. Its results are as long as the inputs, so it gives their count too."""
    count, order = keys.size, argsort(keys)
    ordered, positions = take(keys, order), iota(count)
    is_first = (positions < 1) | not_equal(ordered, take(ordered, positions - 1))
    places = RunningSum(0)(is_first.astype(int64)) - 1
    found = scatter_add(where(is_first, ordered, 0), places, count)
    return found, scatter_add(take(values, order), places, count), places[-1:] + 1


def coalesce(device: Device, keys: Buffer, values: Buffer) -> tuple[Buffer, Buffer]:
    """The keys in order and once each, with the sum of each one's values."""
    if _suits_scipy(device, values) or not values.size:
        found, places = distinct(device, keys)
        return found, segment_sums(device, values, places, len(found))
    # A GPU waits for the host here, and one graph takes far fewer calls than CuPy's `unique`.
    length = capacity(len(keys))
    longer = padded(device, keys, length)
    if length > len(keys):
        longer[len(keys) :] = keys[:1]
    operands = [NDArray.own(part, device) for part in (longer, padded(device, values, length))]
    found, sums, count = evaluate(_coalesced, operands)
    used = slice(int(count))
    return found.buffer[used], sums.buffer[used]


def product(
    device: Device,
    values: Buffer,
    columns: Buffer,
    indptr: Buffer,
    dense: Buffer,
    height: int,
    transposes: bool,
) -> Buffer:
    """A CSR matrix, or its transpose, times a dense matrix. The result has `height` rows."""
    if _suits_scipy(device, dense):
        from scipy.sparse import csc_array, csr_array

        kind = csc_array if transposes else csr_array
        return kind((values, columns, indptr), (height, len(dense))) @ dense
    xp, wide = xp_of(device), widened(dense.dtype) if is_float(dense.dtype) else dense.dtype
    rows = rows_of_entries(device, indptr, len(values))
    sources, targets = (rows, columns) if transposes else (columns, rows)
    total = xp.zeros((height, dense.shape[1]), wide)
    step = math.ceil(_MOST_GATHERED / max(dense.shape[1], 1))
    for start in range(0, len(values), step):
        part = slice(start, start + step)
        factors = values[part].astype(wide, copy=False)[:, None]
        terms = device.run(xp.multiply, dense.take(sources[part], 0), factors)
        total += segment_sums(device, terms, targets[part], height)
    return total.astype(dense.dtype, copy=False)
