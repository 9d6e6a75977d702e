"""Helpers that tutorials and tests written for MXNet import."""

import os
import sys
from typing import Any

import numpy as np
from numpy import random as rnd

from ..base.unsupported import missing
from ..context import current_context as default_context, replace_current as set_default_context
from ..ndarray import array
from ..util import use_np
from .compare import (
    almost_equal,
    assert_allclose,
    assert_almost_equal,
    assert_almost_equal_ignore_nan,
    assert_almost_equal_with_err,
    assert_exception,
    checkShapes,
    collapse_sum_like,
    compare_ndarray_tuple,
    np_reduce,
    same,
    same_array,
)
from .consistency import check_consistency, check_gluon_hybridize_consistency, compare_optimizer
from .data import (
    DummyIter,
    download,
    get_bz2_data,
    get_cifar10,
    get_mnist,
    get_mnist_iterator,
    get_mnist_ubyte,
    get_zip_data,
    list_gpus,
)
from .matrices import (
    create_2d_tensor,
    create_vector,
    get_identity_mat,
    get_identity_mat_batch,
    new_matrix_with_real_eigvals_2d,
    new_matrix_with_real_eigvals_nd,
    new_orthonormal_matrix_2d,
    new_sym_matrix_with_real_eigvals_2d,
    new_sym_matrix_with_real_eigvals_nd,
)
from .running import discard_stderr, environment, is_aarch64_run, is_cd_run, retry
from .samples import (
    default_dtype,
    rand_coord_2d,
    rand_ndarray,
    rand_shape_2d,
    rand_shape_3d,
    rand_shape_nd,
    random_arrays,
    random_sample,
    random_uniform_arrays,
)
from .sparse import (
    assign_each,
    assign_each2,
    create_sparse_array,
    create_sparse_array_zd,
    rand_sparse_ndarray,
    shuffle_csr_column_indices,
)
from .statistics import (
    chi_square_check,
    gen_buckets_probs_with_ppf,
    mean_check,
    var_check,
    verify_generator,
)
from .symbols import (
    check_numeric_gradient,
    check_speed,
    check_symbolic_backward,
    check_symbolic_forward,
    numeric_grad,
    same_symbol_structure,
    simple_forward,
)
from .tolerances import (
    default_atols,
    default_numeric_eps,
    default_rtols,
    effective_dtype,
    get_atol,
    get_etol,
    get_rtol,
    get_tolerance,
    get_tols,
)

__all__ = [
    "DummyIter", "almost_equal", "assert_allclose", "assert_almost_equal",
    "assert_almost_equal_ignore_nan", "assert_almost_equal_with_err", "assert_exception",
    "assign_each", "assign_each2", "checkShapes", "check_consistency",
    "check_gluon_hybridize_consistency", "check_numeric_gradient", "check_speed",
    "check_symbolic_backward", "check_symbolic_forward", "chi_square_check", "collapse_sum_like",
    "compare_ndarray_tuple", "compare_optimizer", "create_2d_tensor", "create_sparse_array",
    "create_sparse_array_zd", "create_vector", "default_atols", "default_context", "default_dtype",
    "default_numeric_eps", "default_rtols", "discard_stderr", "download", "effective_dtype",
    "environment", "gen_buckets_probs_with_ppf", "get_atol", "get_bz2_data", "get_cifar10",
    "get_etol", "get_identity_mat", "get_identity_mat_batch", "get_mnist", "get_mnist_iterator",
    "get_mnist_ubyte", "get_rtol", "get_tolerance", "get_tols", "get_zip_data", "is_aarch64_run",
    "is_cd_run", "list_gpus", "mean_check", "new_matrix_with_real_eigvals_2d",
    "new_matrix_with_real_eigvals_nd", "new_orthonormal_matrix_2d",
    "new_sym_matrix_with_real_eigvals_2d", "new_sym_matrix_with_real_eigvals_nd", "np_reduce",
    "numeric_grad", "rand_coord_2d", "rand_ndarray", "rand_shape_2d", "rand_shape_3d",
    "rand_shape_nd", "rand_sparse_ndarray", "random_arrays", "random_sample",
    "random_uniform_arrays", "retry", "same", "same_array", "same_symbol_structure",
    "set_default_context", "shuffle_csr_column_indices", "simple_forward", "use_np", "var_check",
    "verify_generator",
]  # fmt: skip
# Tests written for MXNet import `*` from here, and use these without importing them.
__all__ += ["array", "mx", "np", "os", "rnd", "sys"]


def __getattr__(name: str) -> Any:
    """`mx` is the alias if that is in use, so that importing `*` leaves a script's own as it is."""
    if name != "mx":
        raise missing(__name__, name)
    package, alias = sys.modules[__name__.partition(".")[0]], sys.modules.get("mxnet")
    return alias if getattr(alias, "nd", None) is package.nd else package
