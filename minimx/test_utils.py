"""Small helpers that tutorials and tests written for MXNet import."""

import os
import zipfile
from typing import Any

import numpy as np

from . import downloads, io
from .base.files import Path
from .context import current_context, num_gpus
from .gluon.data.vision import MNIST

__all__ = [
    "almost_equal", "assert_almost_equal", "default_context", "download", "get_cifar10",
    "get_mnist", "get_mnist_iterator", "list_gpus", "same",
]  # fmt: skip

default_context = current_context
_CIFAR_RECORDS = "http://data.mxnet.io/mxnet/data/cifar10.zip"


def list_gpus() -> range:
    return range(num_gpus())


def download(
    url: str,
    fname: str | None = None,
    dirname: Path | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """Fetch a file unless it is there, and return its path."""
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


def get_mnist_iterator(
    batch_size: int, input_shape: Any, num_parts: int = 1, part_index: int = 0, path: Path = "data"
) -> tuple[io.MNISTIter, io.MNISTIter]:
    """The training and the test iterator."""

    def iterator(stem: str) -> io.MNISTIter:
        MNIST(path, train=stem == "train")  # fetches the files
        names = (
            os.path.join(path, f"{stem}-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1")
        )
        image, label = (name if os.path.exists(name) else f"{name}.gz" for name in names)
        return io.MNISTIter(
            image=image, label=label, batch_size=batch_size, input_shape=input_shape,
            flat=len(input_shape) != 3, num_parts=num_parts, part_index=part_index,
        )  # fmt: skip

    return iterator("train"), iterator("t10k")


def get_cifar10(path: Path = "data") -> None:
    """Make sure that PATH/cifar has train.rec and test.rec."""
    if not all(os.path.exists(os.path.join(path, "cifar", f"{n}.rec")) for n in ("train", "test")):
        with zipfile.ZipFile(download(_CIFAR_RECORDS, dirname=path)) as archive:
            archive.extractall(path)


def same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b)


def _tolerances(a: Any, rtol: float | None, atol: float | None) -> dict[str, Any]:
    usual = {"float16": (1e-2, 1e-1), "float32": (1e-4, 1e-3)}.get(
        np.asarray(a).dtype.name, (1e-5, 1e-20)
    )
    return {"rtol": usual[0] if rtol is None else rtol, "atol": usual[1] if atol is None else atol}


def almost_equal(
    a: Any, b: Any, rtol: float | None = None, atol: float | None = None, equal_nan: bool = False
) -> bool:
    return bool(
        np.allclose(np.asarray(a), np.asarray(b), equal_nan=equal_nan, **_tolerances(a, rtol, atol))
    )


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
) -> None:
    got, want = np.broadcast_arrays(np.asarray(a), np.asarray(b))
    options = {"equal_nan": equal_nan, "err_msg": " and ".join(names)}
    np.testing.assert_allclose(got, want, **{**_tolerances(a, rtol, atol), **options})
