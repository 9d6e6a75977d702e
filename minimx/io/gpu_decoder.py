"""ImageRecordIter's `decoder="nvjpeg"`: pictures are decoded and augmented on the GPU.

Workers read the records and draw each picture's crop. A thread has nvJPEG decode the next batch
on a stream of its own. Then one launch turns the pictures into the batch.
"""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ..backends import Buffer, Device, nvjpeg
from ..backends.cuda import CudaDevice
from ..backends.nvrtc import CudaKernel, cuda_kernel
from ..base.attributes import Shape
from ..base.dtypes import DType, uint8
from ..base.errors import check
from ..codegen.cuda import c_type
from ..files import jpeg, opencv
from ..ir import Spec
from ..ndarray import NDArray
from ..ops.cuda.launch import THREADS, blocks
from .record_augment import Augmentation
from .ring import Arena

_AXIS = [("start", "f4"), ("step", "f4"), ("low", "i4"), ("high", "i4")]
PICTURE = np.dtype(
    [
        ("offset", "i8"),
        ("width", "i4"),
        ("mirror", "i4"),
        ("y", _AXIS),
        ("x", _AXIS),
        ("levels", "f8", (3, 3)),
    ]
)

_LACKING = """inter_method max_rotate_angle rotate max_shear_ratio max_random_scale min_random_scale
    max_img_size min_img_size pad brightness contrast saturation random_h random_s random_l
    pca_noise""".split()  # noqa: SIM905


def check_augmentation(augment: Augmentation, mean_img: object) -> None:
    plain, lacking = Augmentation(augment.data_shape), list(_LACKING)
    if not augment.random_resized_crop:  # they would stretch the whole picture
        lacking += ["max_aspect_ratio", "min_aspect_ratio"]
    asked = [name for name in lacking if getattr(augment, name) != getattr(plain, name)]
    if mean_img:
        asked.append("mean_img")
    if augment.data_shape[0] == 4:
        asked.append("a data_shape with 4 channels")
    check(not asked, f"decoder='nvjpeg' lacks {', '.join(asked)}; decoder='opencv' has them all")


class _Axis(NamedTuple):
    """Which stretch of a picture's rows, or of its columns, a view of it shows."""

    size: int
    start: float = 0
    step: float = 1
    readable: tuple[int, int] | None = None  # set by the first resize, which repeats the edge

    def cropped(self, part: slice) -> _Axis:
        return self._replace(size=part.stop - part.start, start=self.start + part.start * self.step)

    def resized(self, size: int) -> _Axis:
        return _Axis(size, self.start, self.step * self.size / size, self.bounds)

    @property
    def bounds(self) -> tuple[int, int]:
        return self.readable or (int(self.start), int(self.start) + self.size - 1)


class _View:
    """Stands in for a picture, so that Augmentation crops it as it would crop real pixels."""

    def __init__(self, y: _Axis, x: _Axis) -> None:
        self.y, self.x, self.shape = y, x, (y.size, x.size)

    def __getitem__(self, box: tuple[slice, slice]) -> _View:
        return _View(self.y.cropped(box[0]), self.x.cropped(box[1]))


class _Geometry(Augmentation):
    def _resized(self, image: _View, width: int, height: int, rng: random.Random) -> _View:
        return _View(image.y.resized(height), image.x.resized(width))


class EncodedBatch(NamedTuple):
    """`content` holds each picture's JPEG file, or its pixels if nvJPEG cannot take it."""

    content: Any
    ends: list[int]  # of each picture in the content
    is_jpeg: list[bool]
    names: Sequence[str]
    pictures: Any  # a PICTURE for each
    pixel_bytes: int


def prepare(
    augment: Augmentation,
    contents: Sequence[bytes],
    names: Sequence[str],
    seeds: Sequence[int],
    arena: Arena,
) -> EncodedBatch:
    """The workers' share."""
    geometry, channels = _Geometry(**dataclasses.asdict(augment)), augment.data_shape[0]
    chunks, is_jpeg, pictures, offset = [], [], [], 0
    for content, name, seed in zip(contents, names, seeds):
        file = jpeg.baseline(content)
        is_jpeg.append(file is not None)
        if file:
            size = file.size
        else:
            pixels = opencv.decode_channels(content, channels, name)
            size, content = pixels.shape[:2], pixels.tobytes()
        chunks.append(np.frombuffer(content, np.uint8))
        rng = random.Random(seed)
        view, is_mirrored = geometry.transformed(_View(_Axis(size[0]), _Axis(size[1])), rng)
        axes = [(axis.start, axis.step, *axis.bounds) for axis in (view.y, view.x)]
        levels = [terms[:3] for terms in geometry.levels(rng)]
        pictures.append((offset, size[1], is_mirrored, *axes, levels))
        offset += size[0] * size[1] * channels
    ends = np.cumsum([chunk.size for chunk in chunks]).tolist()
    joined = np.concatenate(chunks, out=arena.empty((ends[-1],), uint8))
    return EncodedBatch(joined, ends, is_jpeg, names, np.array(pictures, PICTURE), offset)


def batch_kernel(dtype: DType, channels: int) -> CudaKernel:
    source = resources.files(__package__).joinpath("gpu_decoder.cu").read_text(encoding="utf-8")
    return cuda_kernel(source, f"crop_resize_normalize<{c_type(dtype)}, {channels}>")


class GpuDecoder:
    def __init__(self, device: Device, shape: Shape, dtype: DType) -> None:
        assert isinstance(device, CudaDevice)
        self._device, self._shape, self._dtype = device, shape, dtype
        self._kernel = batch_kernel(dtype, shape[0])
        self._nvjpeg = device.run(nvjpeg.Decoder, shape[0])
        self._stream = device.run(lambda: device.xp.cuda.Stream(non_blocking=True))
        self._thread = ThreadPoolExecutor(1)

    def run(self, batches: Iterator[tuple[EncodedBatch, Any]]) -> Iterator[tuple[NDArray, Any]]:
        """Each batch's data and labels. The next is decoded while the script uses this one."""
        previous = None
        for batch, labels in batches:
            decoding = self._thread.submit(self._decode, batch)
            if previous:
                yield self._assemble(*previous[0].result()), previous[1]
            previous = decoding, labels
        if previous:
            yield self._assemble(*previous[0].result()), previous[1]

    def _decode(self, batch: EncodedBatch) -> tuple[Buffer, Any]:
        """All the pictures' pixels, one after another, and the table that describes them."""
        device, channels = self._device, self._shape[0]
        chunks = np.split(batch.content, batch.ends[:-1])
        offsets, widths = batch.pictures["offset"].tolist(), batch.pictures["width"].tolist()
        jpegs = [index for index, is_jpeg in enumerate(batch.is_jpeg) if is_jpeg]
        device.activate()
        # nvJPEG may free memory, which waits for the whole device and would break a capture.
        with device.capture_lock, self._stream:
            # In powers of two, so that the pool can reuse its blocks.
            pixels = device.empty(Spec((1 << batch.pixel_bytes.bit_length(),), uint8))
            base = device.address(pixels)
            targets = [(base + offsets[index], widths[index] * channels) for index in jpegs]
            files = [chunks[index] for index in jpegs]
            if files and not self._nvjpeg.decode(files, targets, self._stream.ptr):
                for index in jpegs:  # OpenCV decodes the odd one out, or names it
                    image = opencv.decode_channels(chunks[index], channels, batch.names[index])
                    chunks[index] = image.reshape(-1)
                jpegs = []
            for index in set(range(len(chunks))).difference(jpegs):
                pixels[offsets[index] : offsets[index] + chunks[index].size].set(chunks[index])
            self._stream.synchronize()
        return pixels, batch.pictures

    def _assemble(self, pixels: Buffer, pictures: Any) -> NDArray:
        device, (_, height, width) = self._device, self._shape
        batch = NDArray.allocate(Spec((len(pictures), *self._shape), self._dtype), device)
        table = device.copy(pictures.view(np.uint8))
        arguments = pixels, table, batch.buffer, np.int32(height), np.int32(width)
        device.run(self._kernel.launch, (len(pictures), blocks(height * width)), THREADS, arguments)
        device.keep_until_read(pixels, pixels.nbytes)
        return batch
