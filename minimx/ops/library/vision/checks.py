"""What the operators on feature maps and boxes share: checks and coordinates."""

from ....base.attributes import Shape
from ....base.dtypes import DType
from ....base.errors import check
from ....ir import Value
from ...primitives.movement import iota
from ...primitives.pointwise import equal, where
from ...primitives.views import stop_gradient
from ..tensor.creation import holds_progression


def detached_as(result: Value, x: Value) -> Value:
    """A result without a derivative, in the dtype of an input."""
    return stop_gradient(result.astype(x.dtype))


def check_countable(count: int, what: str, dtype: DType) -> None:
    """Results in the data's type must tell this many positions apart."""
    check(
        holds_progression(dtype, 0, 1, count),
        f"{dtype} cannot number {count} {what}; cast the data to a wider type",
    )


def check_shape(name: str, x: Value, wanted: Shape) -> None:
    check(x.shape == wanted, f"{name} has shape {x.shape}, but must have {wanted}")


def map_shape(shape: Shape, name: str = "data") -> Shape:
    """The shape, once it is known to be that of feature maps."""
    fits = len(shape) == 4 and all(shape[1:])
    check(fits, f"{name} must have shape (batch, channels, height, width), not {shape}")
    return shape


def pixel_grid(height: int, width: int, dtype: DType) -> Value:
    """The (x, y) of each pixel, in the shape (height, width, 2)."""
    return where(equal(iota(2), 0), iota(width, 1, 3), iota(height, 0, 3), dtype=dtype)
