"""Random sparse arrays, drawn from NumPy's global generator."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.attributes import Shape
from ..base.errors import check_argument
from ..context import Context

Modifier = Callable[..., float] | None


def assign_each(the_input: Any, function: Modifier) -> Any:
    """A function of each element, in float64. None leaves them as they are."""
    return np.vectorize(function or float, otypes=[float])(the_input)


def assign_each2(input1: Any, input2: Any, function: Modifier) -> Any:
    """A function of each pair of elements. None gives the first."""
    check_argument(np.shape(input1) == np.shape(input2), "the two arrays differ in shape")
    return np.vectorize(function or (lambda x, _: x), otypes=[float])(input1, input2)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Shuffle the columns within each row of a SciPy matrix, in place. The values do not move."""
    for start, end in zip(csr.indptr, csr.indptr[1:]):
        np.random.shuffle(csr.indices[start:end])


def _power_law(shape: Shape, count: int) -> Any:
    """Places where each row has twice the entries of the one before, for as long as they last."""
    check_argument(count >= 2 * shape[0], f"a power law needs {2 * shape[0]} entries, not {count}")
    left, places = count - shape[0], []
    for row in range(shape[0]):
        more = min(2 ** min(row, 62) - 1, shape[1] - 1, left)
        left -= more
        places.append(row * shape[1] + np.arange(1 + more))
    return np.concatenate(places)


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """An array, and its parts: (data, indices) in NumPy, or for `csr` (indptr, indices, data).

    Args:
        shape, dtype, ctx: Those of the array.
        stype: "row_sparse" or "csr".
        density: The share of the rows, or for `csr` of the elements, that it stores; or random.
        distribution: "uniform", or for `csr` also "powerlaw".
        data_init: The value of every entry; by default they are uniform from 0 to 1.
        rsp_indices: The rows that a `row_sparse` array has, whatever the density.
        modifier_func: A function that is applied to each entry.
        shuffle_csr_indices: Leave the columns of each row unsorted.
    """
    density, dtype = np.random.rand() if density is None else density, dtype or np.float32
    check_argument(0 <= density <= 1, f"the density {density} is not from 0 to 1")
    known = (None, "uniform", "powerlaw") if stype == "csr" else (None, "uniform")
    check_argument(distribution in known, f"{stype} has no distribution {distribution!r}")

    def values(*sizes: int) -> Any:
        drawn = np.random.rand(*sizes) if data_init is None else np.full(sizes, data_init)
        return (assign_each(drawn, modifier_func) if modifier_func else drawn).astype(dtype)

    if stype == "row_sparse":
        drawn = np.flatnonzero(np.random.rand(shape[0]) < density)
        rows = drawn if rsp_indices is None else np.unique(np.asarray(rsp_indices, np.int64))
        data = values(len(rows), *shape[1:])
        return nd.sparse.row_sparse_array((data, rows), shape, ctx), (data, rows)
    check_argument(stype == "csr", f"stype must be row_sparse or csr, not {stype!r}")
    count = int(math.prod(shape) * density)
    if distribution == "powerlaw":
        places = _power_law(shape, count)
    else:
        generator = np.random.default_rng(np.random.randint(2**31))
        places = np.sort(generator.choice(math.prod(shape), count, replace=False))
    rows, columns = np.divmod(places, max(shape[1], 1))
    if shuffle_csr_indices:
        columns = columns[np.lexsort((np.random.rand(len(rows)), rows))]
    parts = values(len(rows)), columns, np.searchsorted(rows, np.arange(shape[0] + 1))
    matrix = nd.sparse.csr_matrix(parts, shape, ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array that `rand_sparse_ndarray` gives."""
    options = data_init, rsp_indices, modifier_func, shuffle_csr_indices
    return rand_sparse_ndarray(shape, stype, density, dtype, None, *options)[0]


def create_sparse_array_zd(
    shape: Shape,
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """Like `create_sparse_array`, but a `row_sparse` array has only the rows `rsp_indices`."""
    density = 0 if stype == "row_sparse" else density
    options = data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices
    return create_sparse_array(shape, stype, *options)
