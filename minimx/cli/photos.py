"""A folder of photos as the data of `minimx train`: checked, split and augmented."""

import contextlib
import hashlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import image, random
from ..base.errors import check, printable
from ..files.access import read_bytes
from ..gluon.data import DataLoader, ShardSampler
from ..gluon.data.vision import ImageFolderDataset, transforms
from ..gluon.model_zoo.hub import Preprocessing
from ..image.image import decode_image
from .decoding import on_white, quiet_decoders, read_photo

_VALIDATION_SHARE, _MOST_VALIDATED = 0.2, 100  # of each class
_LEAST_AREA = 0.5  # of a random crop
_WORKERS = min(os.cpu_count() or 1, 16)


def _check_is_not_split(folder: str, names: Sequence[str]) -> None:
    """The parts of a data set, such as train/ and val/, would pass for its classes."""
    if not any(re.search("val|test", name.lower()) for name in names):
        return
    for part in (os.path.join(folder, name) for name in names if "train" in name.lower()):
        inside = [name for name in os.listdir(part) if not name.startswith(".")]
        has_classes = sum(os.path.isdir(os.path.join(part, name)) for name in inside) > 1
        check(not has_classes, f"{folder} holds a data set's parts, and not classes: give {part}")


class Photos(ImageFolderDataset):
    """Its samples are as `read_photo` gives them, once `fingerprint` has looked at each."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._transparent: set[str] = set()  # the others need only one decoding

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        return read_photo(path) if path in self._transparent else image.imread(path), label

    def _digest(self, path: str) -> bytes:
        content = read_bytes(path)
        if on_white(content, path) is not content:
            self._transparent.add(path)
        decode_image(content, path)
        name = os.fsencode(os.path.relpath(path, self._root))
        return hashlib.sha256(name + b"\0" + content).digest()

    def fingerprint(self) -> str:
        """A hash of the names and the contents. Each photo is decoded, so a bad one shows now."""
        with quiet_decoders(), contextlib.ExitStack() as ending:
            pool = ThreadPoolExecutor(_WORKERS)
            ending.callback(pool.shutdown, cancel_futures=True)
            digests = pool.map(self._digest, [path for path, _ in self.items])
            shown = tqdm(digests, "checking", len(self), leave=False, unit=" photos", disable=None)
            return hashlib.sha256(b"".join(shown)).hexdigest()


def open_folder(folder: str) -> Photos:
    check(os.path.isdir(folder), f"there is no folder {folder}")
    with warnings.catch_warnings(record=True) as left_out:
        warnings.simplefilter("always")
        photos = Photos(folder)
    classes = photos.synsets
    _check_is_not_split(folder, classes)
    check(
        len(classes) > 1,
        f"training needs a subfolder for each of two or more classes; {folder} has {len(classes)}",
    )
    counts = np.bincount([label for _, label in photos.items], minlength=len(classes))
    check(counts.all(), f"{os.path.join(folder, classes[counts.argmin()])} has no pictures")
    check(counts.max() > 1, f"{folder} has one picture of each class, so none is left to validate")
    if left_out:
        more = f" (and {len(left_out) - 1} more)" if left_out[1:] else ""
        print(f"minimx: {printable(left_out[0].message)}{more}", file=sys.stderr)
    return photos


def split(labels: Sequence[int], seed: int) -> tuple[list[int], list[int]]:
    """The positions to train on and to validate on. A class of two or more is in both."""
    rng, training, validation = np.random.default_rng(seed), [], []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(np.equal(labels, label))).tolist()
        share = np.clip(round(len(members) * _VALIDATION_SHARE), 1, _MOST_VALIDATED)
        count = min(share, len(members) - 1)
        validation += members[:count]
        training += members[count:]
    return training, validation


class Batches:
    """The batches of a run. Those of an epoch follow from its number and the seed alone."""

    def __init__(
        self,
        photos: Photos,
        preprocessing: Preprocessing,
        batch_size: int,
        mirror: bool,
        seed: int,
    ) -> None:
        training, validation = split([label for _, label in photos.items], seed)
        self.counts, self._seed = (len(training), len(validation)), seed
        augment = transforms.Compose(
            [
                # Area interpolation is antialiased, as the preprocessing is.
                transforms.RandomResizedCrop(preprocessing.size, (_LEAST_AREA, 1), interpolation=9),
                *([transforms.RandomFlipLeftRight()] if mirror else []),
                transforms.ToTensor(),
                transforms.Normalize(preprocessing.mean, preprocessing.std),
            ]
        )
        self._order = ShardSampler(len(training), 1, 0, shuffle=True, seed=seed)
        self._training = DataLoader(
            photos.sample(training).transform_first(augment),
            min(batch_size, len(training)),
            sampler=self._order,
            last_batch="discard",  # a few samples would upset BatchNorm's statistics
            num_workers=_WORKERS,
        )
        self.validation = DataLoader(
            photos.sample(validation).transform_first(preprocessing),
            batch_size,
            num_workers=_WORKERS,
        )
        self.per_epoch = len(self._training)

    def of_epoch(self, epoch: int) -> Iterator[Any]:
        self._order.epoch = epoch
        random.seed(self._seed << 20 | epoch)
        return iter(self._training)
