"""The forward-backward recursion of CTC, which sums over all alignments.

A track is the label with its blanks. At every step a path stays on its place in the track, moves
to the next, or skips one if the classes on both sides differ. All probabilities are logarithms.
"""

import math
from typing import Any

import numpy as np

from ...backends import Buffer
from ...codegen import scalar as s
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .gather import take_along
from .movement import concatenate, iota, pad_zeros, zeros
from .pointwise import Function, builtin, not_equal, where
from .views import with_gradient

NEVER = -math.inf

# dy times a part's fraction of the whole. An impossible part has none, even of an impossible whole.
_share: Function = builtin(
    "log_share",
    lambda dy, part, whole: np.where(np.isneginf(part), 0, dy * np.exp(part - whole)),
    lambda dy, part, whole: s.select(s.equal(part, NEVER), 0, dy * s.exp(part - whole)),
    lambda d, y, dy, part, whole: (_share(d, part, whole), d * y, -d * y),
)


class FollowPaths(Primitive):
    """The probability of arriving at each place at each step, before that step's score counts.

    Takes (steps, batch, places) scores, the (batch, places) classes of the tracks, and the
    (batch, 1) places where these end. Paths set out from place 0. With `reverse` they set out
    from the end instead, and go from the last step to the first.
    """

    reverse: bool = False

    def infer(self, scores: Spec, track: Spec, end: Spec) -> Spec:
        return scores

    def reference(self, xp: Any, scores: Buffer, track: Buffer, end: Buffer) -> Buffer:
        way = slice(None, None, -1 if self.reverse else 1)
        scores, track = scores[way, :, way], track[:, way]
        skip_cost = xp.where(track[:, 2:] != track[:, :-2], 0, NEVER).astype(scores.dtype)
        start = end if self.reverse else xp.zeros_like(end)
        reached = xp.where(xp.arange(track.shape[1])[way] == start, 0, NEVER).astype(scores.dtype)
        arrived = xp.empty(scores.shape, scores.dtype)
        for step in range(len(scores)):
            now = arrived[step]
            now[...] = reached
            now[:, 1:] = xp.logaddexp(now[:, 1:], reached[:, :-1])
            now[:, 2:] = xp.logaddexp(now[:, 2:], reached[:, :-2] + skip_cost)
            reached = now + scores[step]
        return arrived[way, :, way]

    def gradient(self, dy: Value, y: Value, scores: Value, track: Value, end: Value) -> Value:
        """A few nodes for each step. Only second derivatives of `sum_paths` come here."""
        way = slice(None, None, -1 if self.reverse else 1)
        dy, y, scores, track = dy[way, :, way], y[way, :, way], scores[way, :, way], track[:, way]

        def ahead(x: Value, distance: int) -> Value:
            return pad_zeros(x, [(0, 0)] * (x.ndim - 1) + [(0, distance)])[..., distance:]

        places, reached = iota(track.shape[1]), y + scores
        may_move = [places >= 0, places + 1 < places.size]
        may_move.append((places + 2 < places.size) & not_equal(track, ahead(track, 2)))
        d_scores = [zeros(dy[:1].spec)]
        for step in reversed(range(1, dy.shape[0])):
            d_arrived, total = dy[step] + d_scores[-1], zeros(d_scores[-1].spec)
            for distance, is_allowed in enumerate(may_move):
                part = where(is_allowed, reached[step - 1], NEVER)
                total = total + _share(ahead(d_arrived, distance), part, ahead(y[step], distance))
            d_scores.append(total)
        return concatenate(d_scores[::-1], 0)[way, :, way]


def sum_paths(scores: Value, track: Value, end: Value) -> Value:
    """The (batch, 1) probability of all paths from place 0 to `end`.

    In the last step the score must be 0 at `end`, and NEVER elsewhere.
    """
    arrived = FollowPaths()(scores, track, end)
    operands = scores, track, end, arrived
    return with_gradient(take_along(arrived[-1], end, 1), operands, _forward_backward)


def _forward_backward(
    dy: Value, total: Value, scores: Value, track: Value, end: Value, arrived: Value
) -> Value:
    """A score's gradient is the share of the paths that pass through it."""
    return _share(dy, arrived + scores + FollowPaths(reverse=True)(scores, track, end), total)
