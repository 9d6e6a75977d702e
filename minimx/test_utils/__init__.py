"""Helpers that tutorials and tests written for MXNet import."""

from ..context import current_context as default_context
from .compare import almost_equal, assert_allclose, assert_almost_equal, assert_exception, same
from .data import download, get_cifar10, get_mnist, get_mnist_iterator, list_gpus
from .samples import (
    default_dtype,
    rand_ndarray,
    rand_shape_2d,
    rand_shape_3d,
    rand_shape_nd,
    random_arrays,
)
from .symbols import (
    check_numeric_gradient,
    check_symbolic_backward,
    check_symbolic_forward,
    simple_forward,
)

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_exception",
    "check_numeric_gradient", "check_symbolic_backward", "check_symbolic_forward",
    "default_context", "default_dtype", "download", "get_cifar10", "get_mnist",
    "get_mnist_iterator", "list_gpus", "rand_ndarray", "rand_shape_2d", "rand_shape_3d",
    "rand_shape_nd", "random_arrays", "same", "simple_forward",
]  # fmt: skip
