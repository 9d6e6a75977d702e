"""The devices and data sets that tutorials ask for."""

import bz2
import gzip
import os
import shutil
import zipfile
from typing import Any

from .. import io
from ..context import num_gpus
from ..files import downloads
from ..files.access import Path, atomic_writer
from ..gluon.data.vision import MNIST

_CIFAR_RECORDS = "http://data.mxnet.io/mxnet/data/cifar10.zip"


def list_gpus() -> range:
    """The ids of the GPUs that minimx can use."""
    return range(num_gpus())


def download(
    url: str,
    fname: str | None = None,
    dirname: Path | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """Fetch a URL to `dirname/fname`, and return that path. A file stays without `overwrite`."""
    path = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    return downloads.download(url, path, overwrite, retries=retries)


def get_mnist(path: Path = "data") -> dict[str, Any]:
    """train_data, train_label, test_data and test_label. Images are NCHW, from 0 to 1."""
    found = {}
    for name in ("train", "test"):
        images, labels = MNIST(path, train=name == "train")[:]
        found[f"{name}_data"] = images.asnumpy().transpose(0, 3, 1, 2).astype("float32") / 255
        found[f"{name}_label"] = labels.astype("int8")
    return found


def _mnist_files(path: Path, stem: str) -> list[str]:
    """The images and the labels, fetched if need be. They may have ".gz" after these names."""
    MNIST(path, train=stem == "train")
    return [os.path.join(path, f"{stem}-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1")]


def get_mnist_ubyte(path: Path = "data") -> None:
    """Make sure that PATH has MNIST's four files, unpacked."""
    for name in _mnist_files(path, "train") + _mnist_files(path, "t10k"):
        if not os.path.exists(name):
            with gzip.open(f"{name}.gz") as packed, atomic_writer(name) as file:
                file.write(packed.read())


def get_mnist_iterator(
    batch_size: int, input_shape: Any, num_parts: int = 1, part_index: int = 0, path: Path = "data"
) -> tuple[io.MNISTIter, io.MNISTIter]:
    """The training and the test `MNISTIter`. They are flat unless `input_shape` has three axes."""

    def iterator(stem: str) -> io.MNISTIter:
        names = _mnist_files(path, stem)
        image, label = (name if os.path.exists(name) else f"{name}.gz" for name in names)
        return io.MNISTIter(
            image=image, label=label, batch_size=batch_size, input_shape=input_shape,
            flat=len(input_shape) != 3, num_parts=num_parts, part_index=part_index,
        )  # fmt: skip

    return iterator("train"), iterator("t10k")


def get_zip_data(data_dir: Path, url: str, data_origin_name: str) -> None:
    """Unless the archive is in the folder already, fetch it and unpack it there."""
    if not os.path.exists(os.path.join(data_dir, data_origin_name)):
        with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
            archive.extractall(data_dir)


def get_bz2_data(data_dir: Path, data_name: str, url: str, data_origin_name: str) -> None:
    """Unless the folder has `data_name`, fetch and unpack it. The packed file is removed."""
    if not os.path.exists(target := os.path.join(data_dir, data_name)):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, atomic_writer(target) as file:
            shutil.copyfileobj(source, file)
        os.remove(packed)


def get_cifar10(path: Path = "data") -> None:
    """Make sure that PATH/cifar has train.rec and test.rec."""
    if not all(os.path.exists(os.path.join(path, "cifar", f"{n}.rec")) for n in ("train", "test")):
        with zipfile.ZipFile(download(_CIFAR_RECORDS, dirname=path)) as archive:
            archive.extractall(path)


class DummyIter(io.DataIter):
    """Gives the first batch of `real_iter` for ever, to time a model without its input."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.real_iter = real_iter
        self.the_batch: io.DataBatch = next(real_iter)

    def next(self) -> io.DataBatch:
        """The same batch each time."""
        return self.the_batch
