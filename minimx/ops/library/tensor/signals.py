"""Fourier transforms and count sketches, of which compact bilinear pooling is made."""

from ....base.attributes import Positive
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.fourier import Fourier
from ...primitives.gather import InRange, as_indices, scatter_add
from ...primitives.movement import pad_zeros
from ...primitives.views import stop_gradient


@composite("_contrib_fft")
def fft(data: Value, *, compute_size: Positive = 128) -> Value:
    """The Fourier transform along the last axis, with real and imaginary parts in turn.

    Real data of shape (..., N) gives (..., 2 * N).

    compute_size: How many rows MXNet takes at once, which changes no result.
    """
    check(data.ndim, "a scalar has no axis to transform")
    pairs = pad_zeros(data[..., None], [(0, 0)] * data.ndim + [(0, 1)])
    return Fourier(inverse=False)(pairs).reshape((*data.shape[:-1], 2 * data.shape[-1]))


@composite("_contrib_ifft")
def ifft(data: Value, *, compute_size: Positive = 128) -> Value:
    """The real part of the inverse of `fft`, times its length.

    Data of shape (..., 2 * N) gives (..., N), and ifft(fft(x)) is N * x.

    compute_size: How many rows MXNet takes at once, which changes no result.
    """
    fits = data.ndim and data.shape[-1] % 2 == 0
    check(fits, f"the last axis of {data.shape} does not hold pairs of real and imaginary parts")
    return Fourier(inverse=True)(data.reshape((*data.shape[:-1], data.shape[-1] // 2, 2)))[..., 0]


@composite(
    "_contrib_count_sketch",
    any_dtype=("h",),
    any_shape=("h", "s"),
    input_shapes=lambda op, data: dict.fromkeys("hs", (1, *data[-1:])),
)
def count_sketch(
    data: Value, h: Value, s: Value, *, out_dim: Positive, processing_batch_size: Positive = 32
) -> Value:
    """Shorten the last axis by adding each feature, with a sign, to one place of the result.

        y[..., h[i]] += s[i] * data[..., i]

    h: The place of each feature.
    s: The sign of each feature.
    out_dim: The number of places.
    processing_batch_size: How many rows MXNet takes at once, which changes no result.
    """
    fits = data.shape[-1:] == (h.size,) == (s.size,)
    check(fits, f"h {h.shape} and s {s.shape} need a number for each feature of {data.shape}")
    places = InRange(out_dim)(as_indices(h.reshape((h.size,))))
    return scatter_add(data * stop_gradient(s.reshape((s.size,))), places, out_dim, data.ndim - 1)
