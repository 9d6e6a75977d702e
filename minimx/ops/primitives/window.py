"""The sliding window that convolution and pooling share."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.errors import check

Layout: TypeAlias = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
Slices: TypeAlias = tuple[slice, ...]


def per_axis(name: str, given: Shape, ndim: int, least: int) -> Shape:
    """A parameter with one value for each spatial axis. Left out, it is `least` on each."""
    sizes = given or (least,) * ndim
    check(len(sizes) == ndim, f"{name} {given} must have {ndim} values, as the kernel has")
    check(min(sizes) >= least, f"{name} {given} must be at least {least} on each axis")
    return sizes


class Window(NamedTuple):
    """A tap is one position of the kernel, and a place is one position of the output."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilate: Shape
    channel_last: bool = False

    @staticmethod
    def of(
        kernel: Shape, stride: Shape, pad: Shape, dilate: Shape, layout: Layout | None
    ) -> "Window":
        """From an operator's parameters, which are checked here."""
        ndim = len(kernel)
        check(1 <= ndim <= 3, f"kernel {kernel} must have 1, 2 or 3 sizes")
        check(
            not layout or len(layout) == ndim + 2, f"layout {layout} does not fit kernel {kernel}"
        )
        return Window(
            per_axis("kernel", kernel, ndim, 1),
            per_axis("stride", stride, ndim, 1),
            per_axis("pad", pad, ndim, 0),
            per_axis("dilate", dilate, ndim, 1),
            channel_last=layout is not None and layout.endswith("C"),
        )

    @property
    def ndim(self) -> int:
        return len(self.kernel)

    @property
    def channel_axis(self) -> int:
        return self.ndim + 1 if self.channel_last else 1

    @property
    def reach(self) -> Shape:
        """How many input positions the window spans on each axis."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilate))

    def pad_after(self, x: Shape, y: Shape) -> Shape:
        """The trailing padding between input x and output y: above `pad` if y was rounded up."""
        sizes = zip(self.split(x)[2], self.split(y)[2], self.stride, self.reach, self.pad)
        return tuple(max((places - 1) * s + reach - n - p, p) for n, places, s, reach, p in sizes)

    def split(self, shape: Shape) -> tuple[int, int, Shape]:
        """An array's batch size, channels and spatial sizes."""
        wanted = self.ndim + 2
        check(len(shape) == wanted, f"kernel {self.kernel} needs {wanted} axes, not shape {shape}")
        return shape[0], shape[self.channel_axis], shape[1:-1] if self.channel_last else shape[2:]

    def split_data(self, shape: Shape) -> tuple[int, int, Shape]:
        check(all(shape[1:]), f"only the batch of data may be empty, but its shape is {shape}")
        return self.split(shape)

    def channel_first(self, shape: Shape) -> Shape:
        batch, channels, sizes = self.split(shape)
        return batch, channels, *sizes

    def join(self, batch: int, channels: int, sizes: Sequence[int]) -> Shape:
        return (batch, *sizes, channels) if self.channel_last else (batch, channels, *sizes)

    def slide(self, sizes: Shape, round_up: bool = False) -> Shape:
        """How many places the window takes along each axis."""
        room = [n + 2 * p - r for n, p, r in zip(sizes, self.pad, self.reach)]
        check(
            min(room) >= 0,
            f"a kernel that spans {self.reach} is larger than the input {sizes} "
            f"with pad {self.pad}",
        )
        return tuple(1 + (-(-r // s) if round_up else r // s) for r, s in zip(room, self.stride))

    def by_channel(self, buffer: Buffer) -> Buffer:
        """A view whose axes are channels, batch, then the spatial ones."""
        others = [axis for axis in range(buffer.ndim) if axis != self.channel_axis]
        return buffer.transpose(self.channel_axis, *others)

    def taps(self, sizes: Shape, places: Sequence[range]) -> Iterator[tuple[int, Slices, Slices]]:
        """The slices that make a convolution or a pooling a loop over the kernel's taps.

        For each tap it gives its number, a slice of the output `places`, and the slice of the
        input that the tap reads for them. What would fall in the padding is left out.
        """
        axes = []
        for size, span, k, s, p, d in zip(sizes, places, *self[:4]):
            meetings = []
            for offset in range(-p, k * d - p, d):
                first = max(span.start, -(offset // s))
                stop = min(span.stop, (size - 1 - offset) // s + 1)
                inside = slice(first * s + offset, (stop - 1) * s + offset + 1, s)
                meeting = slice(first - span.start, stop - span.start), inside
                meetings.append(meeting if first < stop else None)
            axes.append(meetings)
        for number, tap in enumerate(itertools.product(*axes)):
            if None not in tap:
                yield number, tuple(m[0] for m in tap if m), tuple(m[1] for m in tap if m)
