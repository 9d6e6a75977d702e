"""Images a second from JPEG files to a GPU: the loaders alone, and into ResNet-50's training.

usage: feeding.py [ROW...]

The pictures are 500x375 parts of scikit-image's photographs. Each is cropped at random to 224,
mirrored at random and normalized. Each row has a process of its own, and its second epoch counts.
"""

import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import minimx as mx
from minimx.contrib import amp
from minimx.gluon.data.vision import ImageFolderDataset, transforms

IMAGES, DISTINCT, CLASSES, BATCH_SIZE = 25600, 256, 4, 128
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORES = sorted(os.sched_getaffinity(0))


def write_pictures(folder):
    import cv2
    from skimage import data

    rng, files = np.random.default_rng(0), []
    for photograph in (data.astronaut, data.coffee, data.chelsea, data.rocket):
        whole = cv2.resize(cv2.cvtColor(photograph(), cv2.COLOR_RGB2BGR), (640, 480))
        for top, left in rng.integers(100, size=(DISTINCT // 4, 2)):
            files.append(folder / f"{len(files)}.jpg")
            cv2.imwrite(str(files[-1]), whole[top : top + 375, left : left + 500])
    with mx.recordio.MXRecordIO(folder / "pictures.rec", "w") as records:
        for index in range(IMAGES):
            label, file = index % CLASSES, files[index % DISTINCT]
            records.write(mx.recordio.pack((0, label, index, 0), file.read_bytes()))
            (folder / "classes" / str(label)).mkdir(parents=True, exist_ok=True)
            (folder / "classes" / str(label) / f"{index}.jpg").hardlink_to(file)


class Records:
    def __init__(self, folder, cores, decoder="opencv"):
        if decoder == "nvjpeg":
            os.sched_setaffinity(0, CORES[:cores])
        levels = {f"mean_{c}": 255 * value for c, value in zip("rgb", MEAN)}
        levels |= {f"std_{c}": 255 * value for c, value in zip("rgb", STD)}
        self.iterator = mx.io.ImageRecordIter(
            path_imgrec=folder / "pictures.rec",
            data_shape=(3, 224, 224),
            batch_size=BATCH_SIZE,
            shuffle=True,
            random_resized_crop=True,
            min_random_area=0.08,
            min_aspect_ratio=3 / 4,
            max_aspect_ratio=4 / 3,
            rand_mirror=True,
            preprocess_threads=cores,
            decoder=decoder,
            **levels,
        )

    def __iter__(self):
        self.iterator.reset()
        return ((batch.data[0], batch.label[0]) for batch in self.iterator)


def data_loader(folder):
    steps = transforms.RandomResizedCrop(224), transforms.RandomFlipLeftRight()
    augment = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    pictures = ImageFolderDataset(folder / "classes").transform_first(augment)
    return mx.gluon.data.DataLoader(pictures, BATCH_SIZE, shuffle=True, num_workers=len(CORES))


def resident(folder):
    images = mx.nd.random.normal(shape=(BATCH_SIZE, 3, 224, 224), ctx=mx.gpu())
    return [(images, mx.nd.zeros(BATCH_SIZE, mx.gpu()))] * (IMAGES // BATCH_SIZE)


def upload(batches):
    def epoch():
        for x, y in batches:
            x.as_in_context(mx.gpu()), y.as_in_context(mx.gpu())
        mx.nd.waitall()

    return epoch


def train(batches):
    amp.init()
    net, loss = mx.gluon.model_zoo.vision.resnet50_v1(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    net.initialize(mx.init.Xavier(), mx.gpu())
    net.hybridize()
    loss.hybridize()
    options = {"learning_rate": 0.002, "momentum": 0.9}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options)
    amp.init_trainer(trainer)

    def epoch():
        for x, y in batches:
            with mx.autograd.record():
                losses = loss(net(x.as_in_context(mx.gpu())), y.as_in_context(mx.gpu()))
                with amp.scale_loss(losses, trainer) as scaled:
                    scaled.backward()
            trainer.step(BATCH_SIZE)
        mx.nd.waitall()

    return epoch


def fit(records):
    amp.init()
    net = mx.gluon.model_zoo.vision.resnet50_v1()
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"), context=mx.gpu()
    )
    options = {"learning_rate": 0.002, "momentum": 0.9}

    def epoch():
        with warnings.catch_warnings(action="ignore"):  # that the second call keeps the weights
            module.fit(
                records.iterator,
                num_epoch=1,
                initializer=mx.init.Xavier(),
                optimizer_params=options,
            )
        mx.nd.waitall()

    return epoch


def pytorch_loader(folder):
    import torch
    from torchvision import datasets, transforms as T

    steps = T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(folder / "classes", T.Compose(steps)),
        BATCH_SIZE,
        shuffle=True,
        num_workers=len(CORES),
        pin_memory=True,
        persistent_workers=True,
        multiprocessing_context="fork",
    )

    def epoch():
        for x, y in loader:
            x.cuda(non_blocking=True), y.cuda(non_blocking=True)
        torch.cuda.synchronize()

    return epoch


# For each row, what makes its epoch from the folder, and the row that it is compared with.
ROWS = {
    "pytorch_loader": (pytorch_loader, None),
    "data_loader": (lambda folder: upload(data_loader(folder)), "pytorch_loader"),
    "record_iter": (lambda folder: upload(Records(folder, len(CORES))), "pytorch_loader"),
    "train_resident": (lambda folder: train(resident(folder)), None),
    "train_data_loader": (lambda folder: train(data_loader(folder)), "train_resident"),
    "train_record_iter": (lambda folder: train(Records(folder, len(CORES))), "train_resident"),
    "train_nvjpeg_4_cores": (lambda folder: train(Records(folder, 4, "nvjpeg")), "train_resident"),
    "module_fit": (lambda folder: fit(Records(folder, len(CORES))), "train_resident"),
}


def measure(row, folder):
    epoch = ROWS[row][0](folder)
    epoch()
    start = time.perf_counter()
    epoch()
    return IMAGES / (time.perf_counter() - start)


def main() -> None:
    if not ROWS.keys() >= set(sys.argv[1:]):
        sys.exit(f"{__doc__}\nrows: {' '.join(ROWS)}")
    rates = {}
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder))
        for row in sys.argv[1:] or ROWS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rates[row] = process.submit(measure, row, Path(folder)).result()
            peer = ROWS[row][1]
            ratio = f"{rates[row] / rates[peer]:.2f} of {peer}" if peer in rates else ""
            print(f"{row:22}{rates[row]:8,.0f} images/s  {ratio}", flush=True)


if __name__ == "__main__":
    main()
