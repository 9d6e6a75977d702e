"""Images with boxes. A label has a row for each object: class, left, top, right, bottom, ...

The corners are fractions of the image's size.
"""

import contextlib
import logging
import math
import operator
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..base.errors import check, check_argument
from ..base.lists import as_list
from ..files.access import Path
from ..files.opencv import opencv
from ..io.box_augment import areas, split_label
from ..io.io import DataDesc
from ..ndarray import NDArray
from .augmenters import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Augmenter,
    ForceResizeAug,
    ResizeAug,
    colour_augmenters,
)
from .image import copyMakeBorder, fixed_crop
from .iterator import ImageIter

Sample = tuple[NDArray, Any]
Range = tuple[float, float]


class DetAugmenter(Augmenter):
    """The base class of ImageDetIter's steps. `__call__(image, label)` gives both, changed.

    The image is (height, width, channels). The label is a NumPy array with a row for each object:
    its class, its left, top, right and bottom as fractions of the image's size, and anything more.
    """


class DetBorrowAug(DetAugmenter):
    """Applies `augmenter` to the image, and leaves the label as it is."""

    def __init__(self, augmenter: Augmenter) -> None:
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        """A list of the class's name and the augmenter's `dumps`."""
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: Any) -> Sample:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies a random one of `aug_list`, or with probability `skip_prob` none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list, self.skip_prob = as_list(aug_list), skip_prob

    def dumps(self) -> Any:
        """A list of the class's name and each augmenter's `dumps`."""
        return [type(self).__name__.lower(), [step.dumps() for step in self.aug_list]]

    def __call__(self, src: NDArray, label: Any) -> Any:
        if not self.aug_list or random.random() < self.skip_prob:
            return src, label
        return random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """With probability `p`, swaps left and right, in the image and in the boxes."""

    p: float

    def __init__(self, p: float) -> None:
        super().__init__(p=p)

    def __call__(self, src: NDArray, label: Any) -> Sample:
        if random.random() >= self.p:
            return src, label
        label = label.copy()
        label[:, [1, 3]] = 1 - label[:, [3, 1]]
        return src[:, ::-1], label


class _Reframing(DetAugmenter):
    """Tries windows of a random aspect ratio and area, relative to the image's."""

    aspect_ratio_range: Range
    area_range: Range
    max_attempts: int

    def _size(self, src: NDArray) -> tuple[int, int]:
        ratio, share = (
            random.uniform(*np.broadcast_to(r, 2))
            for r in (self.aspect_ratio_range, self.area_range)
        )
        height = math.sqrt(share * src.shape[0] * src.shape[1] / ratio)
        return max(round(height * ratio), 1), max(round(height), 1)

    def _seen_from(self, src: NDArray, label: Any, box: Sequence[int]) -> Any:
        pixels = label[:, 1:5] * np.tile(src.shape[1::-1], 2)
        moved = label.copy()
        moved[:, 1:5] = (pixels - np.tile(box[:2], 2)) / np.tile(box[2:], 2)
        return moved


class DetRandomCropAug(_Reframing):
    """Crops at random. If no attempt gives a crop that will do, nothing changes.

    Args:
        min_object_covered: The crop must cover more than this share of each object that it touches.
        aspect_ratio_range: That of the crop's width over its height.
        area_range: That of its share of the image's area.
        min_eject_coverage: Objects of which no more than this is left are dropped. One must stay.
        max_attempts: How many crops are tried.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        super().__init__(
            min_object_covered=min_object_covered, aspect_ratio_range=aspect_ratio_range,
            area_range=area_range, min_eject_coverage=min_eject_coverage, max_attempts=max_attempts,
        )  # fmt: skip

    def __call__(self, src: NDArray, label: Any) -> Sample:
        for w, h in (self._size(src) for _ in range(self.max_attempts)):
            if w <= src.shape[1] and h <= src.shape[0]:
                box = random.randint(0, src.shape[1] - w), random.randint(0, src.shape[0] - h), w, h
                moved = self._seen_from(src, label, box)
                whole = np.maximum(areas(moved[:, 1:5]), 1e-12)
                moved[:, 1:5] = moved[:, 1:5].clip(0, 1)
                covered = areas(moved[:, 1:5]) / whole
                kept = covered > self.min_eject_coverage
                if kept.any() and covered[covered > 0].min() > self.min_object_covered:
                    return fixed_crop(src, *box), moved[kept]
        return src, label


class DetRandomPadAug(_Reframing):
    """Puts the image at a random place on a larger one. If no attempt is larger, nothing changes.

    Args:
        aspect_ratio_range: That of the new width over the new height.
        area_range: That of the new area over the old.
        max_attempts: How many sizes are tried.
        pad_val: The colour around the image.
    """

    def __init__(
        self,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        super().__init__(
            aspect_ratio_range=aspect_ratio_range,
            area_range=area_range,
            max_attempts=max_attempts,
            pad_val=pad_val,
        )
        self.pad_val = np.broadcast_to(pad_val, 3)

    def __call__(self, src: NDArray, label: Any) -> Sample:
        for w, h in (self._size(src) for _ in range(self.max_attempts)):
            across, down = w - src.shape[1], h - src.shape[0]
            if min(across, down) >= 2:
                x, y = random.randint(0, across), random.randint(0, down)
                padded = copyMakeBorder(src, y, down - y, x, across - x, values=self.pad_val)
                return padded, self._seen_from(src, label, (-x, -y, w, h))
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A `DetRandomSelectAug` of `DetRandomCropAug`s. A list as an argument has each one's value."""
    settings = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    count = max(len(item) if isinstance(item, list) else 1 for item in settings)
    columns = (item if isinstance(item, list) else [item] * count for item in settings)
    return DetRandomSelectAug(
        [DetRandomCropAug(*row) for row in zip(*columns, strict=True)], skip_prob
    )


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: int = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual list for detection: resize, crop, mirror, pad, stretch, and change colours.

    Args:
        data_shape: (channels, height, width), to which the image is stretched.
        rand_crop, rand_pad: The probabilities of a `DetRandomCropAug` and a `DetRandomPadAug`.
        min_object_covered, min_eject_coverage: Those of the crop.
        aspect_ratio_range, max_attempts: Those of both.
        area_range: That of the crop. The padding's is from 1 to its end.
        pad_val: That of the padding.

    The other arguments are those of `CreateAugmenter`.
    """
    steps: list[DetAugmenter] = []
    if resize > 0:
        steps.append(DetBorrowAug(ResizeAug(resize, inter_method)))
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage
        steps.append(CreateMultiRandCropAugmenter(*limits, max_attempts, 1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        pad = DetRandomPadAug(aspect_ratio_range, (1.0, area_range[1]), max_attempts, pad_val)
        steps.append(DetRandomSelectAug(pad, 1 - rand_pad))
    colours = colour_augmenters(
        (brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std
    )
    fit = ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    return steps + [DetBorrowAug(step) for step in (fit, *colours)]


class ImageDetIter(ImageIter):
    """An `ImageIter` for detection. Labels are (batch_size, objects, width), padded with -1.

    A stored label is its header's length, an object's length, the rest of the header, and then
    the objects, as `DetAugmenter` describes them. It takes ImageIter's arguments but `label_width`.
    Without `aug_list`, further keywords go to `CreateDetAugmenter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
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
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        wanted = CreateDetAugmenter.__annotations__.keys() & kwargs.keys()
        settings = {name: kwargs.pop(name) for name in wanted}
        super().__init__(
            batch_size,
            data_shape,
            label_width=1,
            path_imgrec=path_imgrec,
            path_imglist=path_imglist,
            path_root=path_root,
            path_imgidx=path_imgidx,
            shuffle=shuffle,
            part_index=part_index,
            num_parts=num_parts,
            aug_list=CreateDetAugmenter(data_shape, **settings) if aug_list is None else aug_list,
            imglist=imglist,
            data_name=data_name,
            label_name=label_name,
            last_batch_handle=last_batch_handle,
            **kwargs,
        )
        shapes = []
        with contextlib.suppress(StopIteration):
            while True:
                shapes.append(self._parse_label(self.next_sample()[0]).shape)
        self.cur, self.label_shape = 0, tuple(map(max, zip(*shapes)))
        self.reshape(label_shape=self.label_shape)

    def _parse_label(self, label: Any) -> Any:
        """A row for each object. Subclasses replace it to read labels of another layout."""
        return split_label(np.asarray(label), self._name)[1]

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise ValueError unless (objects, width) is at least the present `label_shape`."""
        fits = len(label_shape) == 2 and all(map(operator.ge, label_shape, self.label_shape))
        check_argument(fits, f"labels of shape {self.label_shape} do not fit in {label_shape}")

    def reshape(self, data_shape: Any = None, label_shape: Any = None) -> None:
        """Change an image's (channels, height, width), or its label's (objects, width)."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [
                DataDesc(self.provide_data[0].name, (self.batch_size, *data_shape))
            ]
            for step in self.auglist:
                if isinstance(step, DetBorrowAug) and isinstance(step.augmenter, ForceResizeAug):
                    step.augmenter.size = data_shape[2], data_shape[1]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [
                DataDesc(self.provide_label[0].name, (self.batch_size, *label_shape), self.dtype)
            ]

    def sync_label_shape(self, it: "ImageDetIter", verbose: bool = False) -> "ImageDetIter":
        """Pad both iterators' labels to the same number of objects. Returns the other."""
        for each in (it, self):
            each.reshape(label_shape=tuple(map(max, self.label_shape, it.label_shape)))
        if verbose:
            logging.info("Resized label_shape to %s", self.label_shape)
        return it

    def augmentation_transform(self, data: NDArray, label: Any) -> Sample:  # type: ignore[override]
        """The image and its label after each of the augmenters."""
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _checked(self, image: NDArray) -> Any:
        return [image]

    def _augmented(self, image: NDArray, label: Any) -> Sample:
        image, objects = self.augmentation_transform(image, self._parse_label(label))
        padded = np.full(self.label_shape, -1, self.dtype)
        check(len(objects) <= len(padded), f"{self._name} has more than {len(padded)} objects")
        padded[: len(objects), : objects.shape[1]] = objects
        return image, padded

    def draw_next(
        self,
        color: Sequence[float] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[Any]:
        """The rest of the epoch's augmented images as BGR arrays, with their boxes drawn.

        Args:
            color: Red, green and blue. By default each box has a random one.
            thickness: That of the lines, in pixels.
            mean, std: The normalization to undo; True is ImageNet's.
            clip: Limit the pixels to the range from 0 to 255.
            waitKey, window_name: Show each image for so many milliseconds, in a window so called.
            id2labels: A name to write in the box, for each class.
        """
        cv2 = opencv()
        mean = IMAGENET_MEAN if mean is True else 0 if mean is None else mean
        std = IMAGENET_STD if std is True else 1 if std is None else std
        for image, label in self._samples():
            image, objects = self.augmentation_transform(image, self._parse_label(label))
            pixels = (image.asnumpy() * np.asarray(std) + np.asarray(mean))[..., ::-1]
            canvas = (pixels.clip(0, 255) if clip else pixels).round().astype(np.uint8, order="C")
            for kind, *box in objects[:, :5]:
                left, top, right, bottom = map(int, box * np.tile(canvas.shape[1::-1], 2))
                ink = tuple(map(float, np.random.rand(3) * 255 if color is None else color[::-1]))
                cv2.rectangle(canvas, (left, top), (right, bottom), ink, thickness)
                if name := (id2labels or {}).get(int(kind)):
                    font, white = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)
                    cv2.putText(canvas, name, (left + 5, top + 17), font, 0.5, white, 2)
            if waitKey is not None:
                cv2.imshow(window_name, canvas)
                cv2.waitKey(waitKey)
            yield canvas
