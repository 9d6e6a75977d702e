"""The two sequential algorithms of detection: suppression and matching."""

from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import int64
from ...ir import Spec
from ..core.primitive import Primitive


class Suppress(Primitive):
    """Go down the boxes, and let each survivor remove the later ones of its class that it overlaps.

    Takes (batch, boxes, 4) corners, and (batch, boxes) arrays of int64 classes and of whether a
    box takes part. Gives whether each box survives.
    """

    threshold: float  # of the intersection over union
    inclusive: bool = False  # whether an overlap of just the threshold is too much
    most_survivors: int | None = None

    host_only = True

    def infer(self, boxes: Spec, classes: Spec, eligible: Spec) -> Spec:
        return eligible

    def reference(self, xp: Any, boxes: Buffer, classes: Buffer, eligible: Buffer) -> Buffer:
        alive = np.zeros(eligible.shape, bool)
        for image in range(len(boxes)):
            for group in np.unique(classes[image, eligible[image]]):
                places = np.flatnonzero(eligible[image] & (classes[image] == group))
                alive[image, places[self._survivors(boxes[image, places])]] = True
        return alive & (alive.cumsum(1) <= self.most_survivors) if self.most_survivors else alive

    def _survivors(self, boxes: Buffer) -> list[int]:
        low, high = boxes.T[:2].copy(), boxes.T[2:].copy()
        areas = (high - low).clip(0).prod(0)
        exceeds = np.greater_equal if self.inclusive else np.greater
        removed, survivors = np.zeros(len(boxes), bool), list[int]()
        for index in range(len(boxes)):
            if len(survivors) == self.most_survivors:
                break
            if not removed[index]:
                survivors.append(index)
                sides = np.minimum(high[:, index:], high[:, index, None])
                sides -= np.maximum(low[:, index:], low[:, index, None])
                shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
                removed[index:] |= exceeds(
                    shared / (areas[index] + areas[index:] - shared), self.threshold
                )
        return survivors


class Match(Primitive):
    """Pair rows with columns, the highest score first, as long as it is above the threshold.

    Takes (batch, rows, columns) scores. Gives each row's column and each column's row, or -1.
    """

    threshold: float
    most_pairs: int | None = None

    host_only = True

    def infer(self, scores: Spec) -> tuple[Spec, Spec]:
        batch, rows, columns = scores.shape
        return Spec((batch, rows), int64), Spec((batch, columns), int64)

    def reference(self, xp: Any, scores: Buffer) -> tuple[Buffer, Buffer]:
        of_rows, of_columns = (np.full((len(scores), n), -1) for n in scores.shape[1:])
        for table, of_row, of_column in zip(scores, of_rows, of_columns):
            rows, columns = np.nonzero(table > self.threshold)
            values, pairs = table[rows, columns], 0
            while values.size and pairs != self.most_pairs:
                best = values.argmax()
                of_row[rows[best]], of_column[columns[best]] = columns[best], rows[best]
                free = (rows != rows[best]) & (columns != columns[best])
                rows, columns, values, pairs = rows[free], columns[free], values[free], pairs + 1
        return of_rows, of_columns
