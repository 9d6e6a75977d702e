"""Connectionist temporal classification on long inputs, and its second derivative."""

import math

import numpy as np
import pytest

from minimx import autograd, nd


@pytest.mark.parametrize(("steps", "length", "room"), [(90, 20, 20), (4, 2, 1600)])
def test_even_scores_count_the_alignments(steps, length, room, ctx):
    label = np.zeros((2, room))
    label[:, :length] = 1 + np.arange(length) % 2
    x = nd.zeros((steps, 2, 3), dtype="float64")
    x.attach_grad()
    with autograd.record():
        loss = nd.ctc_loss(x, nd.array(label))
    loss.backward()
    count = math.comb(steps + length, 2 * length)
    np.testing.assert_allclose(loss.asnumpy(), steps * math.log(3) - math.log(count))
    start_blank = math.comb(steps - 1 + length, 2 * length) / count
    want = 1 / 3 - np.array([start_blank, 1 - start_blank, 0])
    np.testing.assert_allclose(x.grad[0, 1].asnumpy(), want)


def test_the_second_derivative_agrees_with_finite_differences(ctx):
    scores, direction = np.random.default_rng(0).normal(size=(2, 5, 3, 4))
    label, lengths = nd.array([[1, 1, 2], [3, 2, 0], [1, 1, 1]]), nd.array([5, 3, 4])

    def derivatives(values):
        x = nd.array(values, dtype="float64")
        x.attach_grad()
        with autograd.record():
            loss = nd.ctc_loss(x, label, lengths, use_data_lengths=True)
            (first,) = autograd.grad(loss, [x], create_graph=True)
        first.backward(nd.array(direction, dtype="float64"))
        return first.asnumpy(), x.grad.asnumpy()

    above, below = (derivatives(scores + step * direction)[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(derivatives(scores)[1], (above - below) / 2e-6, atol=1e-7)
