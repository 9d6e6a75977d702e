"""Attention and its gradient as one node each. Only passes make these."""

from collections.abc import Sequence

from ...base.dtypes import widened
from ...ir import Value
from ..core.primitive import Compound
from .matmul import matmul
from .pointwise import exp, log, unbroadcast
from .reduction import softmax
from .views import stop_gradient


class Attention(Compound):
    """softmax(scale * q @ k' + bias) @ v, of q, k, v and perhaps a bias, which broadcasts.

    The operands are (batch..., length, depth). The second output is the log-sum-exp of each row of
    scores, from which a kernel for the gradient recomputes the weights. No gradient passes it.
    """

    scale: float

    def definition(self, q: Value, k: Value, v: Value, *bias: Value) -> Sequence[Value]:
        scores = _scores(self.scale, q, k, bias)
        maxima = scores.max(-1, keepdims=True)
        log_sums = maxima + log(exp(scores - maxima).sum(-1, keepdims=True))
        return softmax(scores).astype(v.dtype) @ v, stop_gradient(log_sums)

    def gradient(
        self, d: Sequence[Value | None], outputs: Sequence[Value], *inputs: Value
    ) -> Sequence[Value]:
        dy, (q, k, v, *bias) = d[0], inputs
        if dy is None:
            return ()
        found = AttentionGrad(self.scale).outputs(dy, *outputs, *inputs)
        if not bias:
            return found
        # This brings the scores back into memory, but only for a bias that is learned.
        d_scores = _score_gradient(softmax(_scores(self.scale, q, k, bias)), dy, v)
        return *found, unbroadcast(d_scores, bias[0].spec)


class AttentionGrad(Compound):
    """dq, dk and dv, from dy, the two outputs of Attention, and its inputs."""

    scale: float

    def definition(
        self, dy: Value, y: Value, log_sums: Value, q: Value, k: Value, v: Value, *bias: Value
    ) -> Sequence[Value]:
        weights = softmax(_scores(self.scale, q, k, bias))
        d_products = (_score_gradient(weights, dy, v) * self.scale).astype(q.dtype)
        dv = matmul(weights.astype(v.dtype), dy, transpose_a=True)
        return d_products @ k, matmul(d_products, q, transpose_a=True), dv


def _scores(scale: float, q: Value, k: Value, bias: Sequence[Value]) -> Value:
    return sum(bias, matmul(q * scale, k, transpose_b=True).astype(widened(q.dtype)))


def _score_gradient(weights: Value, dy: Value, v: Value) -> Value:
    d_weights = matmul(dy, v, transpose_b=True)
    return weights * (d_weights - (d_weights * weights).sum(-1, keepdims=True))
