"""Random shapes and arrays, drawn from NumPy's global generator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.attributes import Shape
from ..context import Context
from ..ndarray import NDArray
from .sparse import Modifier, rand_sparse_ndarray


def default_dtype() -> type:
    """NumPy's float32."""
    return np.float32


def _rand_shape(limits: Shape, allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, n + 1)) for n in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """Two random sizes, from 1 up to `dim0` and `dim1`. With `allow_zero_size`, from 0."""
    return _rand_shape((dim0, dim1), allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    """Three random sizes, as in `rand_shape_2d`."""
    return _rand_shape((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """`num_dim` random sizes, from 1 up to `dim`. With `allow_zero_size`, from 0."""
    return _rand_shape((dim,) * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A random point (x, y) of integers, each from its low limit and below its high one."""
    x, y = np.random.randint((x_low, y_low), (x_high, y_high), dtype=np.int64)
    return int(x), int(y)


def random_arrays(*shapes: Shape) -> Any:
    """A standard normal NumPy array for each shape; for one shape, that array alone."""
    arrays = [np.asarray(np.random.randn(*shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = np.float32
) -> list[Any]:
    """A list with a uniform NumPy array for each shape."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` of the items, none drawn twice."""
    return [population[index] for index in np.random.choice(len(population), k, replace=False)]


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """A standard normal array, or what `rand_sparse_ndarray` gives for the other arguments."""
    if stype == "default":
        return nd.array(random_arrays(shape), ctx, dtype)
    options = distribution, None, None, modifier_func, shuffle_csr_indices, ctx
    array: NDArray = rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]
    return array
