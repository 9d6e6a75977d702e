"""Index arithmetic: positions as sums of loop variables, each times a stride.

A transpose reorders such terms, a slice adds a constant, and a reshape divides. So none of them
moves an element, and a printer can see which accesses are contiguous.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ..base.attributes import Shape
from ..base.dtypes import bool_, int64
from .scalar import Scalar, constant, make


def axis(stride: int, size: int) -> Scalar:
    """The loop variable that is `position // stride % size` of a position in the whole space."""
    return make("axis", int64, attribute=(stride, size))


def size_of(variable: Scalar) -> int:
    """A loop variable, a quotient, a residue or a clamped index lies in range(size)."""
    return int(variable.attribute[-1])


def count(variables: Iterable[Scalar]) -> int:
    return math.prod(map(size_of, variables))


class Affine:
    """constant + sum(variable * stride)"""

    def __init__(self, terms: Mapping[Scalar, int] | None = None, constant: int = 0) -> None:
        self.terms = {v: n for v, n in (terms or {}).items() if n and size_of(v) > 1}
        self.constant = constant

    @staticmethod
    def of(x: Scalar) -> Affine:
        if x.op == "affine":
            return Affine(dict(zip(x.operands, x.attribute)), x.attribute[-1])
        return Affine({x: 1})

    def scalar(self) -> Scalar:
        variables = sorted(self.terms, key=lambda v: -v.attribute[0] if v.op == "axis" else 0)
        numbers = *(self.terms[v] for v in variables), self.constant
        return make("affine", int64, *variables, attribute=numbers)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        sums = {v: self.terms.get(v, 0) + n for v, n in other.terms.items()}
        return Affine(self.terms | sums, self.constant + other.constant)

    def __mul__(self, factor: int) -> Affine:
        return Affine({v: n * factor for v, n in self.terms.items()}, self.constant * factor)

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value."""
        reaches = [n * (size_of(v) - 1) for v, n in self.terms.items()]
        least = self.constant + sum(reach for reach in reaches if reach < 0)
        return least, least + sum(map(abs, reaches))

    def __divmod__(self, divisor: int) -> tuple[Affine, Affine]:
        """Divide an index, keeping it affine where that can be done.

        (12 * i + j) // 4 is 3 * i, if j < 4. If j < 12, SplitAxis asks for j to become two loop
        variables. Where neither works, the kernel divides at run time.
        """
        low = Affine({v: n for v, n in self.terms.items() if n % divisor}, self.constant)
        carry, most = (bound // divisor for bound in low.bounds())
        if carry == most:
            high = {v: n // divisor for v, n in self.terms.items() if v not in low.terms}
            return Affine(high, carry), low + -carry * divisor
        for variable, stride in low.terms.items():
            steps, rest = divmod(divisor, abs(stride))
            fits = not rest and steps < size_of(variable) and size_of(variable) % steps == 0
            if variable.op == "axis" and fits:
                raise SplitAxis(variable.attribute[0] * steps)
        whole, size = self.scalar(), self.bounds()[1] // divisor + 1
        quotient = make("quotient", int64, whole, attribute=(divisor, size))
        return Affine.of(quotient), Affine.of(make("residue", int64, whole, attribute=(divisor,)))


class SplitAxis(Exception):
    """An index would be affine if the iteration space had one more axis, of this stride."""

    def __init__(self, stride: int) -> None:
        self.stride = stride


ALWAYS, NEVER = constant(True, bool_), constant(False, bool_)


def within(index: Affine, size: int) -> Scalar:
    """Whether 0 <= index < size."""
    least, most = index.bounds()
    if most < 0 or least >= size:
        return NEVER
    is_inside = least >= 0 and most < size
    return ALWAYS if is_inside else make("within", bool_, index.scalar(), attribute=(size,))


def clamped(index: Scalar, size: int) -> Affine:
    """An int64 that was computed or loaded, moved into range(size)."""
    return Affine.of(make("clamp", int64, index, attribute=(size,)))


class Digit(NamedTuple):
    value: Affine
    size: int


# An element's place in a dense array, as a number with mixed radices. A reshape leaves it as it is.
Position: TypeAlias = Sequence[Digit]


def position(indices: Iterable[Affine], shape: Iterable[int]) -> Position:
    return [Digit(index, size) for index, size in zip(indices, shape, strict=True) if size > 1]


def position_of(axes: Iterable[Scalar]) -> Position:
    return [Digit(Affine.of(variable), size_of(variable)) for variable in axes]


def offset(place: Position) -> Affine:
    total = Affine()
    for index, size in place:
        total = total * size + index
    return total


def unravel(place: Position, shape: Shape) -> list[Affine]:
    """A place as an index along each axis of a shape, dividing as little as possible."""
    digits, indices = list(place), []
    rest, held = Affine(), 1
    for size in reversed(shape):
        while held % size:
            index, radix = digits.pop()
            rest, held = index * held + rest, held * radix
        if size == 1:
            index = Affine()
        else:
            rest, index = (Affine(), rest) if held == size else divmod(rest, size)
        held //= size
        indices.append(index)
    return indices[::-1]
