"""`mx.nd`: arrays, and a function for every operator."""

from typing import TYPE_CHECKING, Any

from ..ops.core.namespaces import Namespace
from . import (
    _internal as _internal,
    contrib as contrib,
    image as image,
    linalg as linalg,
    op as op,
    random as random,
)
from .cached_op import CachedOp as CachedOp
from .creation import (
    arange as arange,
    array as array,
    binary_function,
    concatenate as concatenate,
    empty as empty,
    eye as eye,
    full as full,
    linspace as linspace,
    moveaxis as moveaxis,
    onehot_encode as onehot_encode,
    ones as ones,
    waitall as waitall,
    zeros as zeros,
)
from .erasing import erase as erase
from .ndarray import NDArray as NDArray, make_function
from .serial import load as load, load_frombuffer as load_frombuffer, save as save
from .sharing import (
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    to_dlpack_for_read as to_dlpack_for_read,
    to_dlpack_for_write as to_dlpack_for_write,
)
from .updates import (
    all_finite as all_finite,
    multi_all_finite as multi_all_finite,
    reset_arrays as reset_arrays,
)
from .wrappers import histogram as histogram

if TYPE_CHECKING:
    from . import sparse as sparse
    from .op import *  # noqa: F403

add, subtract, multiply = map(binary_function, ("add", "subtract", "multiply"))
divide, modulo, power = map(binary_function, ("divide", "modulo", "power"))
maximum, minimum = map(binary_function, ("maximum", "minimum"))
equal, not_equal = map(binary_function, ("equal", "not_equal"))
greater, greater_equal = map(binary_function, ("greater", "greater_equal"))
lesser, lesser_equal = map(binary_function, ("lesser", "lesser_equal"))
logical_and, logical_or = map(binary_function, ("logical_and", "logical_or"))
logical_xor, true_divide = binary_function("logical_xor"), divide


def split_v2(
    ary: NDArray, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False
) -> Any:
    """Cut `ary` into equal parts, or at some positions: see `NDArray.split_v2`."""
    return ary.split_v2(indices_or_sections, axis, squeeze_axis)


_OWN = """
CachedOp all_finite erase histogram multi_all_finite reset_arrays split_v2
NDArray add arange array concatenate contrib divide empty equal eye from_dlpack from_numpy full
greater greater_equal image lesser lesser_equal linalg linspace load load_frombuffer logical_and
logical_or logical_xor maximum minimum modulo moveaxis multiply not_equal onehot_encode ones op
power random save subtract to_dlpack_for_read to_dlpack_for_write true_divide waitall zeros
"""
Namespace(globals(), make_function, "NDArray", own=_OWN.split(), lazy=["sparse"])
