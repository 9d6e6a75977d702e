"""ImageIter: batches of images, through augmenters written in Python."""

import inspect
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.dtypes import as_dtype
from ..base.errors import ArgumentTypeError, check, check_argument, suggestion
from ..context import cpu
from ..files.access import Path
from ..io.arrays import Epochs
from ..io.io import BatchIter, DataBatch, DataDesc
from ..io.sources import ImageSource, read_list
from ..ndarray import NDArray
from .augmenters import CreateAugmenter
from .image import decode_image


class ImageIter(BatchIter):
    """Reads a record file, a `.lst` file, or `imglist`: a list of [label, ..., path].

    Further keywords go to CreateAugmenter, unless `aug_list` takes its place. `dtype` is the
    labels'.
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
        is_image = len(data_shape) == 3 and data_shape[0] in (1, 3)
        check_argument(is_image, f"data_shape must be (1 or 3, height, width), not {data_shape}")
        known = inspect.signature(CreateAugmenter).parameters.keys()
        for name in kwargs.keys() - known:
            hint = suggestion(name, [*known, *inspect.signature(ImageIter).parameters])
            raise ArgumentTypeError(f"{type(self).__name__} has no option {name!r}{hint}")
        listed = read_list(path_imglist, as_dtype(dtype)) if path_imglist else None
        if imglist is not None and listed is None:
            listed = [(index, np.hstack(row[:-1]), row[-1]) for index, row in enumerate(imglist)]
        part = num_parts, part_index
        self._source = ImageSource(path_imgrec, path_imgidx, listed, path_root, part, by_key=True)
        self._epochs = Epochs(len(self._source), batch_size, last_batch_handle)
        self.num_image, self.shuffle, self.dtype = len(self._source), shuffle, dtype
        self.data_shape, self.label_width = tuple(data_shape), label_width
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        labels = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_label = [DataDesc(label_name, labels, dtype)]
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self._epochs.order)  # type: ignore[arg-type]
        self._epochs.reset()

    def hard_reset(self) -> None:
        """Start an epoch that nothing rolls into, and whose last batch is padded, not kept."""
        self.reset()
        self._epochs.stand_alone()

    def augmentation_transform(self, data: NDArray) -> NDArray:
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def _sample(self, image: NDArray, label: Any, name: str) -> tuple[NDArray, Any]:
        count = np.size(label)
        check(count == self.label_width, f"{name} has {count} labels, not {self.label_width}")
        return self.augmentation_transform(image), np.reshape(
            label, self.provide_label[0].shape[1:]
        )

    def _fetch(self) -> DataBatch | None:
        found = self._epochs.next()
        if found is None:
            return None
        data = np.empty(self.provide_data[0].shape, "float32")
        labels = np.empty(self.provide_label[0].shape, self.dtype)
        for row, (label, content, name) in enumerate(map(self._source.__getitem__, found[0])):
            with cpu():
                image = decode_image(content, name, flag=int(self.data_shape[0] == 3))
                image, labels[row] = self._sample(image, label, name)
            pixels = image.asnumpy().transpose(2, 0, 1)
            check(pixels.shape == data.shape[1:], f"{name} is {pixels.shape}, not {data.shape[1:]}")
            data[row] = pixels
        return DataBatch([nd.array(data)], [nd.array(labels, dtype=self.dtype)], pad=found[1])
