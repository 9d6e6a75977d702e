"""Einstein's summation as matrix products, and the operator behind `@`."""

import collections
import itertools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from ....base.dtypes import bool_, int64, promote
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.matmul import MatMul
from .slicing import diag

Labels = Sequence[Hashable]


class _Term(NamedTuple):
    """An operand with a label for each axis. No label is repeated, and no axis has size one."""

    value: Value
    labels: Labels

    def sizes(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.value.shape))

    def keeping(self, kept: Collection[Hashable]) -> "_Term":
        summed = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return _Term(self.value.sum(summed), [label for label in self.labels if label in kept])

    def arranged(self, order: Labels) -> Value:
        """The value with its axes in this order, and size one for the labels that it lacks."""
        moved = self.value.transpose(self.labels.index(it) for it in order if it in self.labels)
        return moved.reshape(self.sizes().get(label, 1) for label in order)

    def matrices(self, batch: Labels, rows: Labels, columns: Labels) -> tuple[Value, bool]:
        """The term as a batch of matrices, and whether those are transposed to spare a copy."""
        is_transposed = bool(rows and columns) and self.labels[-1] in rows
        groups = (batch, columns, rows) if is_transposed else (batch, rows, columns)
        shape = [math.prod(self.sizes()[label] for label in group) for group in groups]
        moved = self.arranged([label for group in groups for label in group])
        return moved.reshape(shape if batch else shape[1:]), is_transposed


def _term(x: Value, labels: Labels) -> _Term:
    for label, count in collections.Counter(labels).items():
        for _ in range(count - 1):
            first, second, *_ = (axis for axis, it in enumerate(labels) if it == label)
            check(
                x.shape[first] == x.shape[second], f"the axes {label} of {x.shape} differ in size"
            )
            x = diag(x, axis1=first, axis2=second)
            labels = [*(it for axis, it in enumerate(labels) if axis not in (first, second)), label]
    long = [axis for axis, size in enumerate(x.shape) if size != 1]
    return _Term(x.reshape(x.shape[axis] for axis in long), [labels[axis] for axis in long])


def _product(a: _Term, b: _Term, kept: Collection[Hashable]) -> _Term:
    a, b = a.keeping({*kept, *b.labels}), b.keeping({*kept, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in kept]
    summed = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels, sizes = batch + rows + columns, a.sizes() | b.sizes()
    if not summed:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    left, transpose_a = a.matrices(batch, rows, summed)
    right, transpose_b = b.matrices(batch, summed, columns)
    result = MatMul(transpose_a, transpose_b)(left, right)
    return _Term(result.reshape(sizes[label] for label in labels), labels)


def contract(operands: Sequence[Value], labels: Sequence[Labels], output: Labels) -> Value:
    """Einstein's summation. Axes of size one broadcast, and the smallest product comes first."""
    dtype = promote(x.dtype for x in operands)
    working = int64 if dtype == bool_ else dtype
    terms = [_term(x.astype(working), it) for x, it in zip(operands, labels)]
    sizes: dict[Hashable, int] = {}
    for label, size in (pair for term in terms for pair in term.sizes().items()):
        known = sizes.setdefault(label, size)
        shapes = " and ".join(str(x.shape) for x in operands)
        check(known == size, f"the shapes {shapes} do not fit: {known} stands against {size}")

    def needed(pair: Sequence[int]) -> set[Hashable]:
        return set(output).union(*(it.labels for n, it in enumerate(terms) if n not in pair))

    def cost(pair: Sequence[int]) -> tuple[bool, int]:
        a, b = (set(terms[n].labels) for n in pair)
        return a.isdisjoint(b), math.prod(sizes[label] for label in (a | b) & needed(pair))

    while len(terms) > 1:
        first, second = pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        terms[first] = _product(terms[first], terms[second], needed(pair))
        del terms[second]
    return terms[0].keeping(output).arranged(output).astype(dtype)


@composite(
    "_npi_matmul",
    keeps_scalars=True,
    has_own_dtype=lambda op, name, dtype: True,
    dtypes_from=lambda op, a, b: [promote((a, b))],
)
def matmul(a: Value, b: Value) -> Value:
    """`a @ b`: the products of the matrices in the last two axes. The axes before broadcast."""
    check(a.ndim and b.ndim, f"cannot multiply {a.shape} by {b.shape}: both need an axis")
    fits = a.shape[-1] == b.shape[max(b.ndim - 2, 0)]
    check(fits, f"cannot multiply {a.shape} by {b.shape}: the inner sizes differ")
    rows, columns = ["row"][: a.ndim - 1], ["column"][: b.ndim - 1]
    labels = [*range(2 - a.ndim, 0), *rows, "inner"], [*range(2 - b.ndim, 0), "inner", *columns]
    return contract([a, b], labels, [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns])
