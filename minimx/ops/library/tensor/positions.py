"""MXNet's operators that compute positions: in an array, or among the bins of a histogram."""

import math

from ....base.attributes import Positive, Shape
from ....base.dtypes import DType, float64, int64, is_float
from ....base.errors import check
from ....ir import Spec, Value
from ...core.registry import Composite, composite, numbered, operator
from ...primitives import pointwise as p
from ...primitives.gather import as_indices, scatter_add, take_along
from ...primitives.guard import Guard
from ...primitives.movement import broadcast_to, full, iota, normalize_axis, stack, zeros
from ...primitives.views import stop_gradient


def _check_sizes(shape: Shape) -> None:
    fits = shape and min(shape[1:], default=1) > 0
    check(fits, f"shape {shape} needs an axis, and a positive size for each but the first")


@composite("_ravel_multi_index", "ravel_multi_index")
def ravel_multi_index(data: Value, *, shape: Shape) -> Value:
    """Coordinates as positions in the flattened array.

    For `shape=(R, C)`, y = data[0] * C + data[1].

    data: The coordinates, along its first axis.
    shape: The array's shape. Its first size is not used, and may be -1.
    """
    _check_sizes(shape)
    fits = data.shape[:1] == (len(shape),)
    check(fits, f"data has shape {data.shape}, but shape {shape} calls for {len(shape)} rows")
    coordinates = as_indices(data)
    places = coordinates[0]
    for axis, size in enumerate(shape[1:], 1):
        places = places * size + coordinates[axis]
    result = places.astype(data.dtype)
    guard = Guard(f"a position is too large for {data.dtype}; cast the coordinates to int64")
    return stop_gradient(guard(result, p.not_equal(result.astype(int64), places)))


@composite("_unravel_index", "unravel_index")
def unravel_index(data: Value, *, shape: Shape) -> Value:
    """Positions in a flattened array as coordinates, along a new first axis.

    For `shape=(R, C)`, y[0] = data // C and y[1] = data % C.

    data: The positions.
    shape: The array's shape. Its first size is not used, and may be -1.
    """
    _check_sizes(shape)
    rest, coordinates = as_indices(data), []
    for size in reversed(shape[1:]):
        coordinates.append(rest - rest / size * size)
        rest = rest / size
    return stop_gradient(stack([rest, *reversed(coordinates)]).astype(data.dtype))


@composite("_contrib_index_array", output_dtypes=lambda op, shared: [int64])
def index_array(data: Value, *, axes: Shape | None = None) -> Value:
    """The coordinates of each element in int64, along a new last axis.

    axes: The axes whose coordinates to give; all if None.
    """
    chosen = range(data.ndim) if axes is None else [normalize_axis(a, data.ndim) for a in axes]
    if not chosen:
        return zeros(Spec((*data.shape, 0), int64))
    grids = [broadcast_to(iota(data.shape[axis], axis, data.ndim), data.shape) for axis in chosen]
    return stack(grids, -1)


def count_up_to(ascending: Value, limits: Value) -> Value:
    """A binary search in each row: how many elements, but for the last, are at most each limit."""
    last = ascending.shape[1] - 1
    counts = full(Spec(limits.shape, int64), 0)
    for bit in reversed(range(last.bit_length())):
        tried = p.minimum(counts + 2**bit, last)
        counts = p.where(take_along(ascending, tried - 1, 1) <= limits, tried, counts)
    return counts


@operator("_histogram")
class Histogram(Composite):
    """How many elements lie in each bin, in int64, and the edges of the bins.

    A bin has its left edge, and the last one has both.

    bins: The edges, in ascending order, unless there is a `bin_cnt`.
    bin_cnt: The number of equal bins.
    range: The first edge and the last of those.
    """

    bin_cnt: Positive | None = None
    range: tuple[float, ...] | None = None

    any_dtype = ("bins",)

    def input_names(self) -> tuple[str, ...]:
        return ("data",) if self.bin_cnt else ("data", "bins")

    def output_names(self) -> tuple[str, ...]:
        return numbered(2)

    def output_dtypes(self, shared: DType) -> list[DType]:
        return [int64, shared]

    def _equal_bins(self, count: int) -> Value:
        ends = self.range or ()
        fits = len(ends) == 2 and -math.inf < ends[0] <= ends[1] < math.inf
        check(fits, f"range must be two finite numbers in ascending order, not {self.range}")
        margin = 0.5 if ends[0] == ends[1] else 0
        low, high, steps = ends[0] - margin, ends[1] + margin, iota(count + 1).astype(float64)
        return p.where(steps < count, steps * ((high - low) / count) + low, high)

    def lower(self, data: Value, bins: Value | None = None) -> tuple[Value, Value]:
        if bins is None:
            edges = self._equal_bins(self.bin_cnt or 1)
            # Round the edges first, so that the counts agree with the edges that are returned.
            edges = edges.astype(data.dtype) if is_float(data.dtype) else edges
        else:
            check(self.range is None, "range goes with bin_cnt, not with the edges of the bins")
            check(bins.ndim == 1 and bins.size > 1, f"bins needs 2 or more edges, not {bins.shape}")
            edges = bins
        common = float64 if is_float(data.dtype) or is_float(edges.dtype) else int64
        x, wide = data.reshape((data.size,)).astype(common), edges.astype(common)
        rights = Guard("the edges of the bins do not ascend")(wide[1:], ~(wide[:-1] <= wide[1:]))
        is_inside = (x >= wide[0]) & (x <= rights[-1])
        places = count_up_to(rights[None], x[None])[0]
        counts = scatter_add(is_inside.astype(float64), places, rights.size)
        return counts.astype(int64), stop_gradient(edges.astype(data.dtype))
