"""ImageRecordIter: batches of decoded and augmented pictures from a record file."""

import itertools
import math
import os
import random
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.attributes import Positive, Shape, parse
from ..base.dtypes import DType, as_dtype, float32, float64, uint8
from ..base.errors import MXNetError, check
from ..context import cpu, device_of, gpu
from ..files import opencv
from ..files.access import Path
from .files import FileIter, on_host
from .io import DataBatch
from .prefetch import Prefetcher, timed
from .record_augment import Augmentation
from .ring import Arena
from .sources import ImageSource, Record, read_list
from .workers import Part


@dataclass
class Records:
    """What the workers do. A sample is a record's number and the seed of its augmentation."""

    source: ImageSource
    augment: Augmentation
    label_shape: Shape
    dtype: DType
    mean_image: Any = None

    def read(self, index: int) -> Record:
        label, content, name = self.source[index]
        count, width = np.size(label), math.prod(self.label_shape)
        check(count == width, f"{name} has {count} labels, but label_width is {width}")
        return np.reshape(label, self.label_shape), content, name

    def sample(self, record: Record, out: Any, rng: random.Random) -> Any:
        """Write a record's pixels, and return its labels."""
        label, content, name = record
        self.augment(opencv.decode_lazily(content, len(out), name), out, rng, self.mean_image)
        return label

    def decoded(self, part: Part, arena: Arena) -> tuple[Any, Any]:
        """Fill a part's rows of the batch's data and labels, and return both arrays."""
        shape = self.augment.data_shape
        data = arena.empty((part.batch_size, *shape), self.dtype)
        labels = arena.empty((part.batch_size, *self.label_shape), float32)
        # All at once, since Python is slower just after a decoder has had the processor's caches.
        samples = [(self.read(index), random.Random(seed)) for index, seed in part.samples]
        for row, (record, rng) in enumerate(samples, part.first_row):
            labels[row] = self.sample(record, data[row], rng)
        return data, labels

    def encoded(self, part: Part, arena: Arena) -> tuple[Any, Any]:
        """A batch for the GPU to decode, and its labels."""
        from . import gpu_decoder

        labels, contents, names = zip(*(self.read(index) for index, _ in part.samples))
        seeds = [seed for _, seed in part.samples]
        batch = gpu_decoder.prepare(self.augment, contents, names, seeds, arena)
        return batch, np.array(labels, float32)


class ImageRecordIter(FileIter):
    """RGB batches of (batch_size, *data_shape) from a record file, made ahead by worker processes.

    Each image is resized, warped, cropped, recoloured, mirrored and normalized, in that order. The
    last step is ((pixel - mean) * contrast + illumination) * scale / std.

    Args:
        path_imgrec, path_imgidx: The records, and their index, with which it starts sooner.
        path_imglist: A `.lst` file whose labels replace those of the records.
        data_shape: (channels, height, width), with 1, 3 or 4 channels.
        batch_size, label_width: A batch's labels are (batch_size, label_width), or a vector for 1.
        preprocess_threads: The number of worker processes, up to the number of cores.
        num_parts, part_index: The records are cut into so many runs, of which it reads this one.
        shuffle: Whether each epoch has a new order. A positive `shuffle_chunk_size` means the same.
        seed, shuffle_chunk_seed: The seeds of the order.
        seed_aug: The seed of the augmentation; by default `seed`.
        mean_img: A file with the mean image, which is computed if it does not exist.
        aug_seq: Only "aug_default".
        dtype: float32, float64 or uint8. A uint8 batch is not normalized.
        decoder: "opencv" gives batches on the CPU. "nvjpeg" makes them on `gpu(device_id)`.
        prefetch_buffer: How many batches are under way.
        options: Those of `CSVIter`, and the ones below.

    Augmentation:
        - `resize`: The shorter side to resize to, by `inter_method` as in `mx.image.imresize`.
        - `max_rotate_angle`, `rotate`: A random angle in degrees, or a fixed one.
        - `max_shear_ratio`: A random shear.
        - `min_random_scale`, `max_random_scale`: A random factor for the size, which stays between
          `min_img_size` and `max_img_size`.
        - `min_aspect_ratio`, `max_aspect_ratio`: A random stretch, as width over height. Without
          the first, it is within the second of 1.
        - `pad`, `fill_value`: A border, and its grey, which also fills what a warp leaves empty.
        - `rand_crop`: Crop at a random place, and not in the middle.
        - `min_crop_size`, `max_crop_size`: Crop a square of a random side, and resize that.
        - `random_resized_crop`: Crop a share from `min_random_area` to `max_random_area`, of a
          random aspect ratio, and resize that.
        - `brightness`, `contrast`, `saturation`: Random factors within so much of 1.
        - `random_h`, `random_s`, `random_l`: The largest shifts of hue, saturation and lightness.
        - `pca_noise`: The deviation of noise along the principal components of colour.
        - `mirror`, `rand_mirror`: Mirror always, or half of the time.
        - `mean_r`, `mean_g`, `mean_b`, `mean_a`, `std_r` to `std_a`, `scale`,
          `max_random_contrast`, `max_random_illumination`: The terms of the last step.
    """

    _options = tuple(Augmentation.__annotations__)

    def __init__(
        self,
        *,
        path_imgrec: Path,
        data_shape: Shape,
        batch_size: int,
        path_imgidx: Path | None = None,
        path_imglist: Path | None = None,
        label_width: int = 1,
        preprocess_threads: int = 4,
        num_parts: int = 1,
        part_index: int = 0,
        shuffle: bool = False,
        shuffle_chunk_size: int = 0,
        shuffle_chunk_seed: int = 0,
        seed: int = 0,
        seed_aug: int | None = None,
        mean_img: Path | None = None,
        aug_seq: str = "aug_default",
        dtype: Any = None,
        decoder: str = "opencv",
        device_id: int = 0,
        prefetch_buffer: int | None = None,
        **options: Any,
    ) -> None:
        shape, dtype = parse(Shape, data_shape), as_dtype(dtype or "float32")
        check(len(shape) == 3 and shape[0] in (1, 3, 4), f"data_shape {shape} is not an image's")
        check(
            dtype in (float32, float64, uint8),
            f"dtype must be float32, float64 or uint8, not {dtype}",
        )
        check(aug_seq == "aug_default", f"there is no augmentation {aug_seq!r}")
        check(decoder in ("opencv", "nvjpeg"), f"decoder is 'opencv' or 'nvjpeg', not {decoder!r}")
        listed = read_list(path_imglist) if path_imglist else None
        part = parse(Positive, num_parts), parse(int, part_index)
        source = ImageSource(path_imgrec, path_imgidx, listed, None, part)
        records = self._records(source, shape, label_width, dtype, options)
        shapes, known = (shape, records.label_shape), self._options
        super().__init__(batch_size, len(source), shapes, dtype, _known=known, **options)
        self._shuffles = parse(bool, shuffle) or parse(int, shuffle_chunk_size) > 0
        self._ordering = np.random.default_rng([abs(int(seed)), abs(int(shuffle_chunk_seed))])
        self._order = self._next_order()
        self._seeds = random.Random(int(seed if seed_aug is None else seed_aug))

        opencv.opencv()  # loaded once, before the workers fork
        workers = min(parse(Positive, preprocess_threads), os.cpu_count() or 1)
        ahead = None if prefetch_buffer is None else parse(Positive, prefetch_buffer)
        self._decoder = None
        if decoder == "nvjpeg":
            from . import gpu_decoder  # it loads the CUDA kernels' modules

            gpu_decoder.check_augmentation(records.augment, mean_img)
            device = device_of(gpu(max(parse(int, device_id), 0)))
            self._decoder = gpu_decoder.GpuDecoder(device, shape, dtype)
            self._prefetcher = Prefetcher(
                records.encoded, workers, splits=False, ahead=ahead, is_pure=True
            )
            return
        if mean_img:
            records.mean_image = _mean_image(mean_img, records, self._seeds)
        descs = self.provide_data + self.provide_label
        size = Arena.size_for(math.prod(d.shape) * np.dtype(d.dtype).itemsize for d in descs)
        self._prefetcher = Prefetcher(records.decoded, workers, True, size, ahead, is_pure=True)

    def _records(
        self, source: ImageSource, shape: Shape, width: Any, dtype: DType, options: dict[str, Any]
    ) -> Records:
        """The workers' job. It takes the options that are its own out of the dict."""
        augment = Augmentation(shape, **take_options(Augmentation, options))
        width = parse(Positive, width)
        return Records(source, augment, (width,) if width > 1 else (), dtype)

    def _next_order(self) -> Any:
        return self._ordering.permutation(self._order) if self._shuffles else self._order

    def _batches(self) -> Iterator[DataBatch]:
        spans, ahead = itertools.tee(self._spans())
        seeds = random.Random(self._seeds.random())
        samples = ([(int(index), seeds.getrandbits(32)) for index in span] for span, _ in ahead)
        made = self._prefetcher.run(samples, seed=0)
        if self._decoder:
            pairs = self._decoder.run(made)
        else:
            pairs = ((on_host(data), labels) for data, labels in made)
        return timed(
            DataBatch([data], [on_host(labels)], pad, indices)
            for (data, labels), (indices, pad) in zip(pairs, spans)
        )


def take_options(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Remove and parse those that are a dataclass's fields."""
    types, settings = typing.get_type_hints(kind), {}
    for name in types.keys() & options.keys():
        try:
            settings[name] = parse(types[name], options.pop(name))
        except MXNetError as error:
            raise MXNetError(f"ImageRecordIter: {name} {error}") from None
    return settings


def _mean_image(path: Path, records: Records, rng: random.Random) -> Any:
    shape = records.augment.data_shape
    if not os.path.exists(path):
        levels = ("mean_", "std_", "scale", "max_random_contrast", "max_random_illumination")
        settings = vars(records.augment).items()
        plain = Augmentation(**{n: v for n, v in settings if not n.startswith(levels)})
        total, sample = np.zeros(shape), np.empty(shape)
        for index in range(len(records.source)):
            _, content, name = records.source[index]
            plain(opencv.decode_channels(content, shape[0], name), sample, rng, None)
            total += sample
        nd.save(path, {"mean_img": nd.array(total / len(records.source), cpu())})
    loaded = nd.load(path)
    mean = next(iter(loaded.values() if isinstance(loaded, dict) else loaded)).asnumpy()
    check(mean.shape == shape, f"the mean image in {path} is {mean.shape}, not {shape}")
    return mean


def ImageRecordUInt8Iter(**options: Any) -> ImageRecordIter:
    """An `ImageRecordIter` with `dtype="uint8"`, whose pixels are not normalized."""
    options["dtype"] = "uint8"
    return ImageRecordIter(**options)
