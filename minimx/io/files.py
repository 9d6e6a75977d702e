"""Iterators over files: image records, CSV and MNIST's idx.

All give batches on the CPU. `ctx`, `device_id`, `prefetch_buffer`, `verbose` and `silent` change
no result. A value may also be given as text, as MXNet allowed.
"""

import collections
import math
import os
import random
import typing
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base import opencv, tables
from ..base.attributes import Positive, Shape, parse
from ..base.dtypes import as_dtype, float32, float64, uint8
from ..base.errors import MXNetError, check, suggestion
from ..base.files import Path
from ..base.idx import read_idx
from ..context import cpu, device_of
from ..ndarray import NDArray
from .io import BatchIter, DataBatch, DataDesc
from .record_augment import Augmentation
from .sources import ImageSource, read_list, share

_HINTS = {"ctx", "device_id", "prefetch_buffer", "verbose", "silent"}


def _on_host(array: Any) -> NDArray:
    return NDArray.own(array, device_of(cpu()))


class _FileIter(BatchIter):
    """A short last batch is filled from the start. With `round_batch`, the next epoch goes on."""

    def __init__(
        self,
        batch_size: Any,
        count: int,
        shapes: tuple[Shape, Shape],
        dtype: Any,
        round_batch: Any = True,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **hints: Any,
    ) -> None:
        for name in hints.keys() - _HINTS:
            known = [*typing.get_type_hints(type(self).__init__), *Augmentation.__annotations__]
            raise MXNetError(
                f"{type(self).__name__} has no option {name!r}{suggestion(name, known)}"
            )
        super().__init__(parse(Positive, batch_size))
        self._order, self._rounds, self._skipped = np.arange(count), parse(bool, round_batch), 0
        labels = () if shapes[1] == (1,) else shapes[1]
        self.provide_data = [DataDesc(data_name, (self.batch_size, *shapes[0]), dtype.type)]
        self.provide_label = [DataDesc(label_name, (self.batch_size, *labels))]

    def _spans(self) -> Iterator[tuple[Any, int]]:
        """The samples of each batch of an epoch, and how many of them are padding."""
        order, skipped, self._skipped = self._order.copy(), self._skipped % len(self._order), 0
        for start in range(skipped, len(order), self.batch_size):
            places = np.arange(start, start + self.batch_size)
            yield order[places % len(order)], max(start + self.batch_size - len(order), 0)

    def _batches(self) -> Iterator[DataBatch]:
        raise NotImplementedError

    def reset(self) -> None:
        self._epoch = self._batches()

    def _fetch(self) -> DataBatch | None:
        batch = next(self._epoch, None)
        if batch is not None and self._rounds:
            self._skipped = batch.pad or 0
        return batch

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def getdata(self) -> Any:
        """One array, where other iterators give a list; so too `getlabel`."""
        return self.current_batch.data[0]

    def getlabel(self) -> Any:
        return self.current_batch.label[0]


class _TableIter(_FileIter):
    def __init__(self, batch_size: Any, data: Any, labels: Any, **options: Any) -> None:
        check(
            len(data) == len(labels) > 0, f"there are {len(data)} samples and {len(labels)} labels"
        )
        super().__init__(
            batch_size, len(data), (data.shape[1:], labels.shape[1:]), data.dtype, **options
        )
        self._tables = data, labels.reshape(-1, *self.provide_label[0].shape[1:])
        self.reset()

    def _batches(self) -> Iterator[DataBatch]:
        for samples, pad in self._spans():
            data, labels = (_on_host(table[samples]) for table in self._tables)
            yield DataBatch([data], [labels], pad, samples)


def _whole_numbers(cells: list[str], dtype: Any) -> list[int]:
    """Exact also beyond 2**53, as hashed ids are."""
    limits = np.iinfo(dtype)
    values = [int(x) if x.removeprefix("-").isdecimal() else tables.number(x) for x in cells]
    for value in values:
        if not limits.min <= value <= limits.max:
            raise ValueError(f"{value} has no value in {dtype}")
    return list(map(int, values))


def _read_csv(path: Path, shape: Shape, dtype: Any) -> Any:
    def row(line: str) -> Any:
        cells = tables.fields(line)
        values = (
            _whole_numbers(cells, dtype) if dtype.kind in "iu" else [*map(tables.number, cells)]
        )
        if len(values) != math.prod(shape):
            raise ValueError(
                f"it has {len(values)} values, but the shape {shape} needs {math.prod(shape)}"
            )
        return np.array(values, dtype)

    names = sorted(os.listdir(path)) if os.path.isdir(path) else None
    paths = [path] if names is None else [os.path.join(path, name) for name in names]
    rows = [values for each in paths for values in tables.read_rows(each, row)]
    return np.array(rows, dtype).reshape(-1, *shape)


class CSVIter(_TableIter):
    """Rows of numbers from a file, or from each file of a folder. Without labels, they are 0."""

    def __init__(
        self,
        *,
        data_csv: Path,
        data_shape: Shape,
        batch_size: int,
        label_csv: Path | None = None,
        label_shape: Shape = (1,),
        dtype: Any = None,
        num_parts: int = 1,
        part_index: int = 0,
        **options: Any,
    ) -> None:
        data = _read_csv(data_csv, parse(Shape, data_shape), as_dtype(dtype or "float32"))
        labels = np.zeros((len(data), 1), float32)
        if label_csv not in (None, "NULL"):
            labels = _read_csv(label_csv or "", parse(Shape, label_shape), float32)
        check(len(data) == len(labels), f"there are {len(data)} samples and {len(labels)} labels")
        part = parse(Positive, num_parts), parse(int, part_index)
        own = list(share(range(len(data)), *part))
        super().__init__(batch_size, data[own], labels[own], **options)


class MNISTIter(_TableIter):
    """Pixels divided by 256, shuffled once. A short last batch is dropped."""

    def __init__(
        self,
        *,
        image: Path = "./train-images-idx3-ubyte",
        label: Path = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        num_parts: int = 1,
        part_index: int = 0,
        input_shape: Any = None,
        data_shape: Any = None,
        **options: Any,
    ) -> None:
        """`input_shape` and `data_shape`, which old scripts pass, must fit the images."""
        images, labels = read_idx(image), read_idx(label)
        check(
            len(images) == len(labels), f"there are {len(images)} images and {len(labels)} labels"
        )
        for shape in filter(None, (input_shape, data_shape)):
            check(math.prod(parse(Shape, shape)) == images[0].size, f"the images are not {shape}")
        part = parse(int, num_parts), parse(int, part_index)
        order = np.array(share(range(len(images)), *part))
        if parse(bool, shuffle):
            np.random.default_rng(parse(int, seed)).shuffle(order)
        order = order[: len(order) - len(order) % parse(Positive, batch_size)]
        data = images[order].astype(float32) / 256
        data = data.reshape(len(data), -1) if parse(bool, flat) else data[:, None]
        super().__init__(batch_size, data, labels[order, None].astype(float32), **options)


class ImageRecordIter(_FileIter):
    """RGB images from a record file, decoded and augmented ahead of their use by threads.

    Further keywords are those of `record_augment.Augmentation`. `shuffle` gives each epoch a new
    order of all records, so `shuffle_chunk_size` adds nothing. `mean_img` is a file with the mean
    image, which is computed if it does not exist. A uint8 batch is not normalized.
    """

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
        **options: Any,
    ) -> None:
        shape, dtype = parse(Shape, data_shape), as_dtype(dtype or "float32")
        check(len(shape) == 3 and shape[0] in (1, 3, 4), f"data_shape {shape} is not an image's")
        check(
            dtype in (float32, float64, uint8),
            f"dtype must be float32, float64 or uint8, not {dtype}",
        )
        check(aug_seq == "aug_default", f"there is no augmentation {aug_seq!r}")
        types, settings = typing.get_type_hints(Augmentation), {}
        for name in types.keys() & options.keys():
            try:
                settings[name] = parse(types[name], options.pop(name))
            except MXNetError as error:
                raise MXNetError(f"ImageRecordIter: {name} {error}") from None
        self._augment, self._mean = Augmentation(shape, **settings), None
        listed = read_list(path_imglist) if path_imglist else None
        part = parse(Positive, num_parts), parse(int, part_index)
        self._source = ImageSource(path_imgrec, path_imgidx, listed, None, part)
        super().__init__(
            batch_size,
            len(self._source),
            (shape, (parse(Positive, label_width),)),
            dtype,
            **options,
        )
        self._threads = min(parse(Positive, preprocess_threads), os.cpu_count() or 1)
        self._ahead = parse(Positive, options.get("prefetch_buffer", 4))
        self._shuffles = parse(bool, shuffle) or parse(int, shuffle_chunk_size) > 0
        self._ordering = np.random.default_rng([abs(int(seed)), abs(int(shuffle_chunk_seed))])
        self._seeds = random.Random(int(seed if seed_aug is None else seed_aug))
        if mean_img:
            self._mean = self._mean_image(mean_img, settings)
        self.reset()

    def _mean_image(self, path: Path, settings: dict[str, Any]) -> Any:
        shape = self._augment.data_shape
        if not os.path.exists(path):
            levels = ("mean_", "std_", "scale", "max_random_contrast", "max_random_illumination")
            plain = Augmentation(
                shape, **{n: v for n, v in settings.items() if not n.startswith(levels)}
            )
            total, sample = np.zeros(shape), np.empty(shape)
            for at in range(len(self._source)):
                plain(self._decode(*self._source[at][1:]), sample, self._seeds, None)
                total += sample
            nd.save(path, {"mean_img": nd.array(total / len(self._source), cpu())})
        loaded = nd.load(path)
        mean = next(iter(loaded.values() if isinstance(loaded, dict) else loaded)).asnumpy()
        check(mean.shape == shape, f"the mean image in {path} is {mean.shape}, not {shape}")
        return mean

    def _decode(self, content: bytes, name: str) -> Any:
        channels = self._augment.data_shape[0]
        image = opencv.decode(content, {1: 0, 3: 1, 4: -1}[channels], name)
        check(image.shape[2] == channels, f"{name} has {image.shape[2]} channels, not {channels}")
        return image

    def _fill(self, samples: Any, data: Any, labels: Any, seeds: Any) -> None:
        for row, at in enumerate(samples):
            label, content, name = self._source[at]
            count, width = np.size(label), labels[row].size
            check(count == width, f"{name} has {count} labels, but label_width is {width}")
            labels[row] = np.reshape(label, labels.shape[1:])
            self._augment(
                self._decode(content, name), data[row], random.Random(seeds[row]), self._mean
            )

    def _batches(self) -> Iterator[DataBatch]:
        if self._shuffles:
            self._ordering.shuffle(self._order)
        pending: collections.deque[tuple[DataBatch, list[Future[None]]]] = collections.deque()
        pool, spans = ThreadPoolExecutor(self._threads), self._spans()
        rng, step = random.Random(self._seeds.random()), -(-self.batch_size // self._threads)
        try:
            while True:
                while len(pending) < self._ahead and (span := next(spans, None)):
                    descs = self.provide_data + self.provide_label
                    data, labels = (np.empty(desc.shape, desc.dtype) for desc in descs)
                    columns = span[0], data, labels, [rng.getrandbits(32) for _ in span[0]]
                    parts = (
                        [c[at : at + step] for c in columns] for at in range(0, len(data), step)
                    )
                    batch = DataBatch([_on_host(data)], [_on_host(labels)], span[1], span[0])
                    pending.append((batch, [pool.submit(self._fill, *part) for part in parts]))
                if not pending:
                    return
                batch, tasks = pending.popleft()
                for task in tasks:
                    task.result()
                yield batch
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def ImageRecordUInt8Iter(**options: Any) -> ImageRecordIter:
    """ImageRecordIter with the pixels as they are."""
    options["dtype"] = "uint8"
    return ImageRecordIter(**options)
