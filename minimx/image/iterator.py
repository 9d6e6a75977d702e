"""ImageIter: batches of images, through augmenters written in Python."""

import inspect
import itertools
import logging
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.dtypes import as_dtype
from ..base.errors import ArgumentTypeError, check, check_argument, suggestion
from ..base.faces import in_current_face, in_nd
from ..context import cpu
from ..files.access import Path
from ..io.arrays import check_batching
from ..io.io import BatchIter, DataBatch, DataDesc
from ..io.sources import ImageSource, read_list
from ..ndarray import NDArray
from .augmenters import CreateAugmenter
from .image import decode_image


class ImageIter(BatchIter):
    """Float32 batches of (batch_size, *data_shape), through augmenters written in Python.

    A subclass may replace any step of a sample: `next_sample`, which calls `read_image` for listed
    files, `imdecode`, `check_valid_image`, `augmentation_transform` and `postprocess_data`.

    Args:
        batch_size, label_width: A batch's labels are (batch_size, label_width), or a vector for 1.
        data_shape: (channels, height, width), with 1 or 3 channels.
        path_imgrec, path_imgidx: A record file, and its index.
        path_imglist, imglist: A `.lst` file, or a list of [label, ..., path]. Beside a record file,
            it only replaces the labels.
        path_root: The folder that the listed paths start from.
        shuffle: Whether each epoch has a new order, from Python's `random`.
        part_index, num_parts: The images are cut into so many runs, of which it reads this one.
        aug_list: The augmenters; by default, those of `CreateAugmenter(data_shape, **kwargs)`.
        data_name, label_name: The names in `provide_data` and `provide_label`.
        dtype: That of the labels.
        last_batch_handle: "pad", "discard" or "roll_over", as in `NDArrayIter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Any] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        self.check_data_shape(data_shape)
        check_batching(batch_size, last_batch_handle)
        known = inspect.signature(CreateAugmenter).parameters.keys()
        for name in kwargs.keys() - known:
            hint = suggestion(name, [*known, *inspect.signature(ImageIter).parameters])
            raise ArgumentTypeError(f"{type(self).__name__} has no option {name!r}{hint}")
        listed = read_list(path_imglist, as_dtype(dtype)) if path_imglist else None
        if imglist is not None and listed is None:
            listed = [(index, np.hstack(row[:-1]), row[-1]) for index, row in enumerate(imglist)]
        part = num_parts, part_index
        self._source = ImageSource(path_imgrec, path_imgidx, listed, path_root, part, by_key=True)
        self._order, self._is_listed = list(range(len(self._source))), listed is not None
        self._name = "the image"  # for errors: the last that was read
        self._left_over: list[tuple[Any, Any]] = []
        self.last_batch_handle, self.path_root = last_batch_handle, path_root
        self.num_image, self.shuffle, self.dtype = len(self._source), shuffle, dtype
        self.data_shape, self.label_width = tuple(data_shape), label_width
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        labels = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_label = [DataDesc(label_name, labels, dtype)]
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self._order)
        self.cur, self._ending, self._is_over = 0, self.last_batch_handle, False

    def hard_reset(self) -> None:
        """Start an epoch that nothing rolls into, and whose last batch is padded, not kept."""
        self.reset()
        if self.last_batch_handle == "roll_over":
            self._left_over, self._ending = [], "pad"

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise ValueError unless the shape is (1 or 3, height, width)."""
        is_image = len(data_shape) == 3 and data_shape[0] in (1, 3)
        check_argument(is_image, f"data_shape must be (1 or 3, height, width), not {data_shape}")

    def next_sample(self) -> tuple[Any, bytes]:
        """The next image's labels and encoded bytes. StopIteration ends the epoch."""
        if self.cur >= self.num_image:
            raise StopIteration
        self.cur += 1
        label, content, self._name = self._source.sample(self._order[self.cur - 1], self.read_image)
        if self._is_listed:
            label = nd.array(label, cpu(), self.dtype)
        return label, content

    def read_image(self, fname: str) -> bytes:
        """The bytes of a listed file, which is under `path_root`."""
        return self._source.read_file(fname)

    def imdecode(self, s: bytes) -> NDArray:
        """An image of (height, width, channels) from its encoded bytes."""
        return decode_image(s, self._name, flag=int(self.data_shape[0] == 3))

    def check_valid_image(self, data: Any) -> None:
        """If a subclass raises RuntimeError here, the image is skipped."""

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """The image after each of the augmenters."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """From (height, width, channels) to `data_shape`."""
        return nd.array(datum.asnumpy().transpose(2, 0, 1), datum.context, datum.dtype)

    def _checked(self, image: NDArray) -> Any:
        """What `check_valid_image` is given."""
        return image

    def _augmented(self, image: NDArray, label: Any) -> tuple[NDArray, Any]:
        label, width = np.asarray(label), self.label_width
        check(label.size == width, f"{self._name} has {label.size} labels, not {width}")
        return self.augmentation_transform(image), label.reshape(self.provide_label[0][1][1:])

    def _samples(self) -> Iterator[tuple[NDArray, Any]]:
        """The rest of the epoch's images that are valid, decoded, with their labels."""
        while True:
            try:
                label, content = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(content)
            try:
                self.check_valid_image(self._checked(image))
            except RuntimeError as error:
                logging.debug("Skipping %s: %s", self._name, error)
            else:
                yield image, label

    @in_nd
    def _rows(self, count: int) -> list[tuple[Any, Any]]:
        """The pixels and labels of up to so many samples."""
        rows = []
        with cpu():
            for sample in itertools.islice(self._samples(), count):
                image, label = self._augmented(*sample)
                pixels, shape = self.postprocess_data(image).asnumpy(), self.data_shape
                check(pixels.shape == shape, f"{self._name} is {pixels.shape}, not {shape}")
                rows.append((pixels, label))
        return rows

    def _fetch(self) -> DataBatch | None:
        if self._is_over:
            return None
        pad, own = len(self._left_over), self._rows(self.batch_size - len(self._left_over))
        rows, self._left_over = self._left_over + own, []
        if missing := self.batch_size - len(rows):
            self._is_over, pad = True, missing
            if self._ending == "roll_over":
                self._left_over = rows
            if not own or self._ending != "pad":
                return None
            self.cur = 0
            head = self._rows(missing) or rows
            rows = rows + list(itertools.islice(itertools.cycle(head), missing))
        data, labels = zip(*rows)
        return DataBatch(
            in_current_face([nd.array(np.array(data, "float32"))]),
            in_current_face([nd.array(np.array(labels, self.dtype), dtype=self.dtype)]),
            pad=pad,
        )
