"""Operators in plain float64 NumPy. Each output is computed from just the inputs that it reads."""

import math

import numpy as np


def maps(x, height, width, pixel):
    """NCHW maps from a function that gives the (batch, channels) values at a row and a column."""
    rows = [[pixel(i, j) + np.zeros(x.shape[:2]) for j in range(width)] for i in range(height)]
    return np.array(rows).transpose(2, 3, 0, 1)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def windows(x, side, stride=1, pad=0, fill=0.0):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(x, (side, side), (2, 3))
    return views[:, :, ::stride, ::stride]


def convolution(x, weight, stride=1, pad=0, groups=1):
    patches = np.split(windows(x, weight.shape[2], stride, pad), groups, 1)
    pairs = zip(patches, np.split(weight, groups))
    parts = [(p[:, None] * w[:, :, None, None]).sum((2, 5, 6)) for p, w in pairs]
    return np.concatenate(parts, 1)


def deconvolution(x, weight, stride):
    side = weight.shape[2]
    y = np.zeros((len(x), weight.shape[1], *((n - 1) * stride + side for n in x.shape[2:])))
    for i, j in np.ndindex(x.shape[2:]):
        patch = (x[:, :, i, j, None, None, None] * weight).sum(1)
        y[..., i * stride : i * stride + side, j * stride : j * stride + side] += patch
    return y


def sample(x, row, column):
    """Bilinear, over the last two axes. Beyond its pixels a map is zero."""
    total = np.zeros(x.shape[:-2])
    for i, j in np.ndindex(x.shape[-2:]):
        if abs(row - i) < 1 and abs(column - j) < 1:
            total = total + x[..., i, j] * (1 - abs(row - i)) * (1 - abs(column - j))
    return total


def resize(x, height, width, align_corners=True):
    def source(index, old, new):
        if align_corners:
            return index * (old - 1) / (new - 1)
        return np.clip((index + 0.5) * old / new - 0.5, 0, old - 1)

    def pixel(i, j):
        return sample(x, source(i, x.shape[2], height), source(j, x.shape[3], width))

    return maps(x, height, width, pixel)


def adaptive_mean(x, height, width):
    def span(index, old, new):
        return slice(math.floor(index * old / new), math.ceil((index + 1) * old / new))

    def pixel(i, j):
        return x[..., span(i, x.shape[2], height), span(j, x.shape[3], width)].mean((2, 3))

    return maps(x, height, width, pixel)


def warp(x, grid):
    columns, rows = ((grid[:, k] + 1) * (x.shape[3 - k] - 1) / 2 for k in (0, 1))

    def pixel(i, j):
        return np.array([sample(x[n], rows[n, i, j], columns[n, i, j]) for n in range(len(x))])

    return maps(x, *grid.shape[2:], pixel)


def regions(x, rois, bins, summary):
    """`summary(map, top, left, bottom, right)` of each bin, whose edges are fractions."""
    y = np.zeros((len(rois), x.shape[1], bins, bins))
    for n, i, j in np.ndindex(len(rois), bins, bins):
        which, left, top, right, bottom = rois[n]
        rows, columns = np.linspace(top, bottom, bins + 1), np.linspace(left, right, bins + 1)
        y[n, :, i, j] = summary(x[int(which)], rows[i], columns[j], rows[i + 1], columns[j + 1])
    return y


def covered(x, top, left, bottom, right):
    return x[:, math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)]


def mean_of_four_samples(x, top, left, bottom, right):
    rows, columns = np.linspace(top, bottom, 5)[1::2], np.linspace(left, right, 5)[1::2]
    return np.mean([sample(x, row, column) for row in rows for column in columns], 0)


def recurrent(x, lengths, parameters, size):
    """A tanh cell that starts from zeros."""
    ends = np.cumsum([size * x.shape[2], size * size, size])
    of_input, of_state, *biases = np.split(parameters, ends)
    y = np.zeros((*x.shape[:2], size))
    for n, length in enumerate(lengths):
        state = np.zeros(size)
        for t in range(int(length)):
            fed = (of_input.reshape(size, -1) * x[t, n]).sum(1)
            y[t, n] = state = np.tanh(fed + of_state.reshape(size, size) @ state + sum(biases))
    return y
