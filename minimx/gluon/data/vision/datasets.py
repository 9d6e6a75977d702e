"""Image data sets. A sample is a uint8 (height, width, channels) array and a label.

Any valid files under `root` are used as they are. Missing ones are downloaded.
"""

import os
import tarfile
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .... import ndarray as nd, recordio
from ....base import data_dir
from ....base.errors import check
from ....base.faces import in_current_face
from ....base.modes import modes
from ....context import cpu
from ....files.access import Path, atomic_writer, read_bytes
from ....files.downloads import download, repository_url
from ....files.mnist import read_idx
from ....image.image import decode_image, imread
from ..dataset import Dataset, RecordFileDataset

Transform = Callable[[Any, Any], Any] | None

_LITTER = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}  # hidden, though without a dot


def _sample(transform: Transform, image: Any, label: Any) -> Any:
    image = in_current_face(image)
    return (image, label) if transform is None else transform(image, label)


class _DownloadedDataset(Dataset):
    _name: str

    def __init__(
        self, root: Path | None = None, train: bool = True, transform: Transform = None
    ) -> None:
        self._root = os.path.expanduser(root or os.path.join(data_dir(), "datasets", self._name))
        self._train, self._transform = train, transform
        images, labels = self._read()
        check(
            len(images) == len(labels),
            f"{self._root} has {len(images)} images and {len(labels)} labels",
        )
        self._data, self._label = nd.array(images, cpu(), "uint8"), labels.astype("int32")
        if modes.np_array:
            self._data = self._data.as_np_ndarray()
            self._label = nd.array(self._label, cpu(), "int32").as_np_ndarray()

    def _read(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def _download(self, file: str, sha1: str) -> str:
        url = repository_url(f"gluon/dataset/{self._name}/{file}")
        return download(url, os.path.join(self._root, file), sha1_hash=sha1)

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        return _sample(self._transform, self._data[idx], self._label[idx])


class MNIST(_DownloadedDataset):
    """Handwritten digits (LeCun, Cortes and Burges): 60,000 for training and 10,000 for testing.

    A sample is a uint8 image (28, 28, 1), and an int32 label from 0 to 9.

    Args:
        root: The folder with the idx files, gzipped or not. Missing ones are downloaded.
            By default it is datasets/mnist in `mx.base.data_dir()`.
        train: Whether this is the training set or the test set.
        transform: A function of (image, label) that gives the sample.
    """

    _name = "mnist"
    _hashes = {
        "train-images-idx3": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
        "train-labels-idx1": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
        "t10k-images-idx3": "c3a25af1f52dad7f726cce8cacb138654b760d48",
        "t10k-labels-idx1": "763e7fa3757d93b0cdec073cef058b2004252c17",
    }

    def _file(self, kind: str) -> Any:
        stem = f"{'train' if self._train else 't10k'}-{kind}"
        paths = (os.path.join(self._root, stem + end) for end in ("-ubyte.gz", "-ubyte"))
        path = next(filter(os.path.isfile, paths), None)
        return read_idx(path or self._download(f"{stem}-ubyte.gz", self._hashes[stem]))

    def _read(self) -> tuple[Any, Any]:
        return self._file("images-idx3")[..., None], self._file("labels-idx1")


class FashionMNIST(MNIST):
    """Like `MNIST`, with Zalando's pictures of clothes (Xiao, Rasul and Vollgraf)."""

    _name = "fashion-mnist"
    _hashes = {
        "train-images-idx3": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
        "train-labels-idx1": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
        "t10k-images-idx3": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
        "t10k-labels-idx1": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
    }


class CIFAR10(_DownloadedDataset):
    """Small photographs in 10 classes (Krizhevsky): 50,000 for training and 10,000 for testing.

    A sample is a uint8 RGB image (32, 32, 3), and an int32 label. The arguments are those of
    `MNIST`, and `root` holds the files of the binary version.
    """

    _name, _labels, _label_column = "cifar10", 1, 0
    _archive = "cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891"
    _files = ["test_batch.bin"], [f"data_batch_{number}.bin" for number in range(1, 6)]

    def _read(self) -> tuple[Any, Any]:
        paths = {name: os.path.join(self._root, name) for name in self._files[bool(self._train)]}
        if not all(map(os.path.isfile, paths.values())):
            with tarfile.open(self._download(*self._archive)) as archive:
                for member in archive:
                    path = paths.get(os.path.basename(member.name))
                    if path and (source := archive.extractfile(member)):
                        with atomic_writer(path) as file:
                            file.write(source.read())
        width, parts = self._labels + 3 * 32 * 32, []
        for path in paths.values():
            content = np.frombuffer(read_bytes(path), np.uint8)
            check(content.size % width == 0, f"{path} does not hold whole images")
            parts.append(content.reshape(-1, width))
        rows = np.concatenate(parts)
        images = rows[:, self._labels :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return images, rows[:, self._label_column]


class CIFAR100(CIFAR10):
    """Like `CIFAR10`, in 20 coarse classes, or with `fine_label` in 100."""

    _name, _labels = "cifar100", 2
    _archive = "cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b"
    _files = ["test.bin"], ["train.bin"]

    def __init__(
        self,
        root: Path | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: Transform = None,
    ) -> None:
        self._label_column = int(fine_label)
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a RecordIO file. A sample is a uint8 image (H, W, C) and its record's label.

    Args:
        filename: The `.rec` file, which has an `.idx` file beside it.
        flag: 1 for RGB, and 0 for one grey channel.
        transform: A function of (image, label) that gives the sample.
    """

    def __init__(self, filename: Path, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: int) -> Any:
        header, content = recordio.unpack(super().__getitem__(idx))
        image = decode_image(content, f"record {header.id} of {self.filename}", self._flag)
        return _sample(self._transform, image, header.label)


def _visible(folder: str) -> list[os.DirEntry[str]]:
    """Sorted, without what editors, archivers and file managers leave behind."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def _files_under(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:  # a link that leads back up
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _files_under(entry.path, (*above, real))
        else:
            yield entry.path


class ImageFolderDataset(Dataset):
    """Pictures in a folder for each class, such as root/cat/1.jpg and root/dog/2.png.

    A sample is a uint8 image (H, W, C), and the index of its folder among the sorted folders.
    JPEG, PNG, WebP, BMP and TIFF files are found at any depth. Hidden ones are passed over.

    Args:
        root: The folder that holds the classes' folders.
        flag: 1 for RGB, and 0 for one grey channel.
        transform: A function of (image, label) that gives the sample.

    Attributes:
        synsets: The classes' names, by label.
        items: The (path, label) of each sample.
    """

    def __init__(self, root: Path, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = [".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"]
        self._list_images(self._root)

    def _is_picture(self, path: str) -> bool:
        return os.path.splitext(path)[1].lower() in self._exts

    def _list_images(self, root: str) -> None:
        entries = _visible(root)
        self.synsets = [entry.name for entry in entries if entry.is_dir()]
        self.items = []
        for label, name in enumerate(self.synsets):
            for path in _files_under(os.path.join(root, name), (os.path.realpath(root),)):
                if self._is_picture(path):
                    self.items.append((path, label))
                else:
                    warnings.warn(f"{path} is left out: it is no picture", stacklevel=3)
        loose = [e.name for e in entries if not e.is_dir() and self._is_picture(e.name)]
        if loose:
            problem = f"{root} has pictures outside any class folder, such as {loose[0]}"
            check(self.items, f"{problem}: put the pictures of each class in a folder of its own")
            warnings.warn(f"{problem}; they are left out", stacklevel=3)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        return _sample(self._transform, imread(path, self._flag), label)
