"""The functions that give the same elements another shape or order."""

from ..base.attributes import Shape
from ..ir import Value
from .face import function


@function("_np_transpose")
def transpose(a: Value, *, axes: Shape | None = None) -> Value:
    """Reorder the axes.

    a: The input.
    axes: For each axis of the result, the input's axis; reversed if None.
    """
    return a.transpose(range(a.ndim)[::-1] if axes is None else axes)
