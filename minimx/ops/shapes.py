"""MXNet's operators that give the same elements another shape or order."""

import math

from ..base.attributes import Shape
from ..base.errors import MXNetError, check
from ..ir import Value
from .alias import complete_shape
from .registry import composite


def decode_shape(source: Shape, codes: Shape, reverse: bool = False) -> Shape:
    """The shape that `Reshape` makes of `source`."""
    order = -1 if reverse else 1
    rest, pending = list(source[::order]), list(codes[::order])
    sizes: list[int] = []
    try:
        while pending:
            code = pending.pop(0)
            if code == 0:
                sizes.append(rest.pop(0))
            elif code == -2:
                sizes, rest = sizes + rest, []
            elif code == -3:
                sizes.append(rest.pop(0) * rest.pop(0))
            elif code == -4:
                whole = rest.pop(0)
                parts = complete_shape((pending.pop(0), pending.pop(0)), whole)
                check(math.prod(parts) == whole, f"an axis of {whole} does not split into {parts}")
                sizes += parts
            else:
                sizes, rest = [*sizes, code], rest[1:]
    except IndexError:
        raise MXNetError(f"shape {codes} asks for more axes than {source} has") from None
    shape = complete_shape(sizes[::order], math.prod(source))
    fits = min(shape, default=0) >= 0 and math.prod(shape) == math.prod(source)
    check(fits, f"cannot reshape {source} into {codes}")
    return shape


@composite("Reshape", "reshape")
def reshape(
    data: Value,
    *,
    shape: Shape = (),
    reverse: bool = False,
    target_shape: Shape = (),
    keep_highest: bool = False,
) -> Value:
    """The same elements in another shape.

    shape: The new sizes. 0 keeps the input's size at that place, -1 is inferred, -2 keeps all
        the remaining ones, -3 merges two, and -4 splits one into the two sizes that follow.
    reverse: Whether the codes in `shape` are matched from the last axis backward.
    target_shape: The oldest form of `shape`, in which 0 is inferred.
    keep_highest: With `target_shape`, whether the first axis keeps its size.
    """
    if target_shape and not shape:
        inferred = [size or -1 for size in target_shape]
        return data.reshape([data.shape[0], *inferred[1:]] if keep_highest else inferred)
    return data.reshape(decode_shape(data.shape, shape, reverse))


@composite("Flatten", "flatten")
def flatten(data: Value) -> Value:
    """Merge all axes but the first."""
    return data.reshape((math.prod(data.shape[:1]), math.prod(data.shape[1:])))


@composite("transpose")
def transpose(data: Value, *, axes: Shape | None = ()) -> Value:
    """Reorder the axes.

    axes: For each axis of the result, the input's axis; reversed if empty.
    """
    return data.transpose(axes or range(data.ndim)[::-1])
