"""ImageDetRecordIter: ImageRecordIter for pictures with boxes."""

import os
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.attributes import Shape, parse
from ..base.dtypes import DType
from ..base.errors import check
from ..files import opencv
from .box_augment import BoxAugmentation, split_label
from .image_records import ImageRecordIter, Records, take_options
from .record_augment import Augmentation
from .sources import ImageSource, Record

_LEVELS = ("scale", *(f"{kind}_{channel}" for kind in ("mean", "std") for channel in "rgba"))


@dataclass(kw_only=True)
class _BoxRecords(Records):
    """`augment` only normalizes, after `boxes`."""

    boxes: BoxAugmentation
    pad_value: float

    def read(self, index: int) -> Record:
        return self.source[index]

    def sample(self, record: Record, out: Any, rng: random.Random) -> Any:
        label, content, name = record
        header, objects = split_label(label, name)
        image, objects = self.boxes(opencv.decode_channels(content, len(out), name), objects, rng)
        rows, columns, channels = image.shape
        room = (0, out.shape[1] - rows), (0, out.shape[2] - columns), (0, 0)
        self.augment(np.pad(image, room), out, rng, self.mean_image)
        used = [channels, rows, columns, header.size + objects.size, *header, *objects.ravel()]
        return used + [self.pad_value] * (self.label_shape[0] - len(used))


class ImageDetRecordIter(ImageRecordIter):
    """An `ImageRecordIter` for detection, whose augmentation moves the boxes with the image.

    A row of labels has the image's channels, height and width, the length of its label, and that
    label, as ImageDetIter reads it. An image that is smaller than `data_shape` is at the top left.

    Args:
        label_width: The length that every stored label must have, if it is positive.
        label_pad_width: The length to which labels are padded. By default, that of the longest.
        label_pad_value: What they are padded with.
        aug_seq: Only "det_aug_default".
        options: The arguments of `ImageRecordIter`. Of its augmentation there are `resize`,
            `inter_method`, the means, the deviations and `scale`; the others are below.

    Augmentation:
        - `random_hue_prob`, `max_random_hue`: How often to shift the hue, and how far. There are
          such pairs for `saturation`, `illumination` and `contrast` too.
        - `rand_mirror_prob`: How often to mirror.
        - `rand_pad_prob`, `max_pad_scale`, `fill_value`: How often to put the image on a larger
          one, how much larger, and its grey.
        - `rand_crop_prob`, `num_crop_sampler`, `max_crop_trials`: How often to crop, the number of
          samplers, and how many crops each tries. A sampler's option has one value for all, or one
          for each.
        - `min_crop_scales`, `min_crop_aspect_ratios`, and their `max_`: The crops that are tried.
        - `min_crop_overlaps`, `min_crop_sample_coverages`, `min_crop_object_coverages`, and their
          `max_`: A crop is taken if its intersection with some object is within these shares of
          their union, of the crop, and of the object.
        - `crop_emit_mode`: An object stays if the crop has its centre ("center"), or more than
          `emit_overlap_thresh` of it ("overlap").
        - `resize_mode`: "force" stretches to `data_shape`. "fit" keeps the aspect ratio, and
          "shrink" does too but never enlarges.
    """

    _options = (*BoxAugmentation.__annotations__, *_LEVELS)

    def __init__(
        self,
        *,
        label_width: int = -1,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        aug_seq: str = "det_aug_default",
        **options: Any,
    ) -> None:
        check(aug_seq == "det_aug_default", f"there is no augmentation {aug_seq!r}")
        check(options.get("decoder", "opencv") == "opencv", "boxes need the decoder 'opencv'")
        mean = options.get("mean_img")
        check(not mean or os.path.exists(mean), f"there is no {mean}; give mean_r, _g and _b")
        self._padding = parse(int, label_pad_width), parse(float, label_pad_value)
        super().__init__(label_width=label_width, **options)

    def _records(
        self, source: ImageSource, shape: Shape, width: Any, dtype: DType, options: dict[str, Any]
    ) -> Records:
        boxes = BoxAugmentation(shape, **take_options(BoxAugmentation, options))
        levels = take_options(Augmentation, {n: options.pop(n) for n in _LEVELS if n in options})
        levels = {n: v for n, v in levels.items() if v or not n.startswith("std")}  # 0 is for none
        lengths = {np.size(source[index][0]) for index in range(len(source))}
        width, (padded, pad_value) = parse(int, width), self._padding
        check(width <= 0 or lengths == {width}, f"not all labels have the label_width {width}")
        longest = max(lengths)
        check(not 0 < padded < longest, f"label_pad_width is {padded}, but a label has {longest}")
        label_shape, normalize = (4 + max(padded, longest),), Augmentation(shape, **levels)
        return _BoxRecords(source, normalize, label_shape, dtype, boxes=boxes, pad_value=pad_value)
