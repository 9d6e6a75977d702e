"""The discrete Fourier transform."""

from typing import Any

from ...backends import Buffer
from ...base.dtypes import check_float, widened
from ...ir import Spec, Value
from ..core.primitive import Primitive


class Fourier(Primitive):
    """Along the last axis but one; the last has the real and the imaginary part.

    Neither direction divides by the length, so each is the other's gradient.
    """

    inverse: bool

    def infer(self, x: Spec) -> Spec:
        check_float(x.dtype)
        return x

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        wide = x.astype(widened(x.dtype), copy=False)
        signal = wide[..., 0] + 1j * wide[..., 1]
        result = xp.fft.ifft(signal, norm="forward") if self.inverse else xp.fft.fft(signal)
        return xp.stack([result.real, result.imag], -1)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return Fourier(not self.inverse)(dy)
