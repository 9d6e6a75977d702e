"""Record and CSV iterators, `mx.image`, data sets and transforms."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

import numpy as np

from harness.case import Suite
from harness.trial import Trial

suite = Suite("data", floor=1.0)


def picture(t: Trial, rows: int, columns: int) -> np.ndarray:
    y, x = np.indices((rows, columns))
    waves = [np.sin(y / t.real(2, 5) + x / t.real(2, 5) + t.real(0, 6)) for _ in range(3)]
    return (np.stack(waves, -1) * [50, 60, 70] + [90, 120, 150]).astype("uint8")


def records(t: Trial, count: int, labels: int = 1, same: bool = False) -> dict[str, str]:
    recordio, paths = (
        t.mx.recordio,
        {"path_imgidx": t.path("x.idx"), "path_imgrec": t.path("x.rec")},
    )
    writer, image = recordio.MXIndexedRecordIO(*paths.values(), "w"), picture(t, 20, 26)
    for at in range(count):
        label = at if labels == 1 else np.arange(at, at + labels, dtype="float32")
        image = image if same else picture(t, *t.shape(2, 14, 24))
        writer.write_idx(
            at, recordio.pack_img(recordio.IRHeader(0, label, at, 0), image, 3, ".png")
        )
    writer.close()
    return paths


def expect_epochs(t: Trial, iterator: Any, epochs: int = 3) -> None:
    t.expect("provides", [list(d) for d in iterator.provide_data + iterator.provide_label])
    for epoch in range(epochs):
        for at, batch in enumerate(iterator):
            t.expect_each(f"{epoch}.{at}", [batch.data[0], batch.label[0], batch.pad])
        iterator.reset()


FIXED = {
    "plain": {},
    "resize": {"resize": 13},
    "enlarge": {"data_shape": (3, 25, 25)},
    "grey": {"data_shape": (1, 12, 10)},
    "normalize": {"mean_r": 9, "mean_g": 20, "mean_b": 31, "std_r": 2, "std_b": 4, "scale": 0.5},
    "mirror_pad": {"mirror": True, "pad": 8, "fill_value": 7, "data_shape": (3, 28, 28)},
    "rotate": {"rotate": 90},
    "crop_size": {"max_crop_size": 14, "min_crop_size": 14},
    "labels": {"label_width": 3},
    "uint8": {"dtype": "uint8"},
}


@suite.case(kind=FIXED)
def image_records(t: Trial, kind: str) -> None:
    options = {"data_shape": (3, 12, 10), "batch_size": 3, "verbose": False} | FIXED[kind]
    # Even sides turn onto whole pixels; OpenCV 4 and 5 round the halves differently.
    path = records(t, 7, options.get("label_width", 1), same=kind == "rotate")["path_imgrec"]
    make = t.mx.io.ImageRecordUInt8Iter if options.pop("dtype", None) else t.mx.io.ImageRecordIter
    # In a third epoch MXNet's prefetcher sometimes gives a full batch the `pad` of an earlier one.
    expect_epochs(t, make(path_imgrec=path, **options), epochs=2)


RANDOM = {
    "crop_mirror": {"rand_crop": True, "rand_mirror": True},
    "resized_crop": {
        "random_resized_crop": True,
        "min_random_area": 0.1,
        "min_aspect_ratio": 0.75,
        "max_aspect_ratio": 1.33,
    },
    "affine": {"max_rotate_angle": 30, "max_shear_ratio": 0.2, "max_aspect_ratio": 0.3},
    "scale": {"min_random_scale": 0.7, "max_random_scale": 1.4},
    "jitter": {"brightness": 0.3, "contrast": 0.4, "saturation": 0.4},
    "hsl": {"random_h": 30, "random_s": 50, "random_l": 40},
    "pca": {"pca_noise": 0.3},
    "light": {"max_random_contrast": 0.3, "max_random_illumination": 20},
}


@suite.case(slack=400, kind=RANDOM)
def image_record_statistics(t: Trial, kind: str) -> None:
    """Each pixel's mean and deviation over 4,000 draws, which are good to a few per cent."""
    options = {"data_shape": (3, 12, 12), "batch_size": 500, "verbose": False, "seed": 1}
    iterator = t.mx.io.ImageRecordIter(**records(t, 4000, same=True), **options, **RANDOM[kind])
    draws = np.concatenate([batch.data[0].asnumpy() for batch in iterator])
    t.expect_each("pixels", [draws.mean(0)[:, ::3, ::3], draws.std(0)[:, ::3, ::3]])


@suite.case()
def image_record_shuffle(t: Trial) -> None:
    options = {"data_shape": (3, 8, 8), "batch_size": 10, "shuffle": True, "verbose": False}
    iterator, orders = t.mx.io.ImageRecordIter(**records(t, 40), **options), []
    for _ in range(2):
        orders.append(np.concatenate([batch.label[0].asnumpy() for batch in iterator]))
        iterator.reset()
    t.expect_each(
        "orders", [np.sort(orders[0]), np.sort(orders[1]), (orders[0] != orders[1]).any()]
    )


@suite.case(wrapper=["none", "resize", "prefetch"])
def csv(t: Trial, wrapper: str) -> None:
    paths = {"data_csv": t.path("x.csv"), "label_csv": t.path("y.csv")}
    for path, width in zip(paths.values(), (6, 2)):
        np.savetxt(path, t.whole((8 if wrapper == "none" else 9, width), 0, 99), "%d", ",")
    iterator = t.mx.io.CSVIter(**paths, data_shape=(2, 3), label_shape=(2,), batch_size=3)
    wrap = {"resize": lambda it: t.mx.io.ResizeIter(it, 5), "prefetch": t.mx.io.PrefetchingIter}
    expect_epochs(t, wrap.get(wrapper, lambda it: it)(iterator))


@suite.case(flat=[False, True])
def mnist(t: Trial, flat: bool) -> None:
    for name, shape in (("image", (7, 4, 4)), ("label", (7,))):
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
        Path(t.path(name)).write_bytes(header + t.whole(shape, 0, 255, "uint8").tobytes())
    options = {"batch_size": 3, "shuffle": False, "flat": flat, "silent": True}
    expect_epochs(t, t.mx.io.MNISTIter(image=t.path("image"), label=t.path("label"), **options), 2)


AUGMENTED = {
    "plain": {"resize": 13, "inter_method": 1, "mean": True, "std": True},
    "random": {"rand_crop": True, "rand_mirror": True, "rand_gray": 0.5},
    "resized": {"rand_crop": True, "rand_resize": True, "inter_method": 1},
    "colours": {
        "brightness": 0.3,
        "contrast": 0.3,
        "saturation": 0.3,
        "hue": 0.2,
        "pca_noise": 0.1,
    },
}


@suite.case(kind=AUGMENTED)
def image_iter(t: Trial, kind: str) -> None:
    """Python's and NumPy's generators are drawn from as MXNet draws."""
    with t.mx.cpu():
        iterator = t.mx.image.ImageIter(3, (3, 12, 10), **records(t, 6), **AUGMENTED[kind])
        random.seed(1)
        np.random.seed(1)
        expect_epochs(t, iterator, 1)


@suite.case()
def image_functions(t: Trial) -> None:
    with t.mx.cpu():
        image, paths = t.mx.image, records(t, 2)
        source, label = t.mx.gluon.data.vision.ImageRecordDataset(paths["path_imgrec"])[1]
        planes = t.mx.nd.image.to_tensor(source)
        t.expect_each("decoded", [source, label])
        t.expect_each(
            "cropped", [*image.center_crop(source, (30, 9), 1), image.resize_short(source, 9, 3)]
        )
        t.expect("padded", image.copyMakeBorder(source, 1, 2, 3, 0, values=(1, 2, 3)))
        t.expect_each("turned", [image.imrotate(planes, 30, *z) for z in ((0, 0), (1, 0), (0, 1))])


@suite.case()
def detection_iter(t: Trial) -> None:
    recordio = t.mx.recordio
    writer = recordio.MXRecordIO(t.path("x.rec"), "w")
    for at in range(4):
        boxes = [[k, *t.uniform((2,), 0, 0.4), *t.uniform((2,), 0.6, 1)] for k in range(1 + at % 3)]
        header = recordio.IRHeader(0, np.array([2, 5, *np.ravel(boxes)], "float32"), at, 0)
        writer.write(recordio.pack_img(header, picture(t, 16, 20), 3, ".png"))
    writer.close()
    with t.mx.cpu():
        options = {"path_imgrec": t.path("x.rec"), "inter_method": 1}
        expect_epochs(t, t.mx.image.ImageDetIter(2, (3, 8, 8), **options), 1)
