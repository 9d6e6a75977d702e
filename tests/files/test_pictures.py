"""Decoding, folders of pictures, the transforms' cheap path, and the GPU's decoder."""

import io
import random

import cv2
import numpy as np
import pytest
from PIL import Image

import minimx as mx
from minimx.files import jpeg, opencv
from minimx.gluon.data import DataLoader, SimpleDataset
from minimx.gluon.data.purity import is_pure
from minimx.gluon.data.vision import ImageFolderDataset, transforms as T
from minimx.io import planes


def photo(height=60, width=80, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), "uint8")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def encoded(pixels, kind="JPEG", mode="RGB", turn=None, **options):
    if turn:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = turn
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(progressive):
    content = encoded(photo(512), progressive=progressive)
    whole = mx.image.imdecode(content).asnumpy()
    np.testing.assert_array_equal(mx.image.imdecode(content[:-2]).asnumpy(), whole)
    with pytest.raises(mx.MXNetError, match="not an image"):
        mx.image.imdecode(content[: len(content) // 2])


def write_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        kind = {"jpg": "JPEG", "tif": "TIFF"}.get(end := name.rpartition(".")[2].lower(), end)
        (root / name).write_bytes(encoded(photo(), kind))


def test_folders_as_people_have_them(tmp_path):
    wanted = ["cat/2020/may/a.JPG", "cat/b.webp", "dog/a.bmp", "dog/b.tif", "dog/c.tiff"]
    hidden = [".ipynb_checkpoints/a.jpg", "__MACOSX/cat/a.jpg", "cat/._b.jpg", "dog/.old/a.png"]
    write_files(tmp_path, wanted + hidden)
    (tmp_path / "cat" / "up").symlink_to(tmp_path)
    pictures = ImageFolderDataset(tmp_path)
    assert pictures.synsets == ["cat", "dog"]
    assert pictures.items == [(str(tmp_path / name), int("dog" in name)) for name in wanted]
    assert all(image.shape == (60, 80, 3) for image, _ in pictures)


def test_pictures_need_class_folders(tmp_path):
    write_files(tmp_path, ["a.jpg", ".thumbnails/a.jpg"])
    with pytest.raises(mx.MXNetError, match=r"outside any class folder, such as a\.jpg"):
        ImageFolderDataset(tmp_path)


CHAINS = {
    "evaluation": lambda: [
        T.Resize(40, True),
        T.CenterCrop(32),
        T.ToTensor(),
        T.Normalize(0.4, 0.3),
    ],
    "casts": lambda: [T.CropResize(3, 4, 20, 30, (9, 7), 2), T.ToTensor(), T.Cast("float16")],
    "floats": lambda: [T.Cast(), T.Resize((30, 20)), T.ToTensor(), T.Normalize(0.5, 2)],
    "a function": lambda: [T.CenterCrop(99), lambda x: 255 - x, T.Resize(9), T.ToTensor()],
    "only a view": lambda: [T.CropResize(0, 0, 80, 30)],
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("chain", CHAINS)
def test_compose_equals_its_steps(chain, channels):
    steps, image = CHAINS[chain](), mx.nd.array(photo()[..., :channels], dtype="uint8")
    got, expected = T.Compose(steps)(image), image
    for step in steps:
        expected = step(expected)
    assert got.dtype == expected.dtype and not np.shares_memory(got.buffer, image.buffer)
    np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy())


def test_compose_of_our_transforms_calls_no_operator():
    augment = T.Compose(
        [T.RandomResizedCrop(9), T.RandomFlipLeftRight(), T.ToTensor(), T.Normalize()]
    )
    image = mx.nd.array(photo(), dtype="uint8")
    augment(image)
    mx.profiler.dumps(reset=True)
    mx.profiler.set_state("run")
    augment(image)
    mx.profiler.set_state("stop")
    assert mx.profiler.dumps(reset=True) == ""


def test_compose_honours_subclasses_hooks_and_the_tape():
    class Doubled(T.ToTensor):
        def hybrid_forward(self, F, x):
            return 2 * super().hybrid_forward(F, x)

    image, seen, hooked = mx.nd.full((4, 4, 3), 255, dtype="uint8"), [], T.Normalize(1)
    hooked.register_forward_hook(lambda *call: seen.append(call))
    assert T.Compose([Doubled()])(image).mean() == 2
    assert T.Compose([T.ToTensor(), hooked])(image).mean() == 0 and len(seen) == 1
    x = mx.nd.ones((4, 4, 3))
    x.attach_grad()
    with mx.autograd.record():
        y = T.Compose([T.CropResize(0, 0, 2, 2), T.RandomFlipLeftRight()])(x)
    y.backward()
    assert x.grad.sum() == 12


def every_random_transform():
    colours = T.RandomColorJitter(0.3, 0.3, 0.3, 0.1), T.RandomLighting(0.1), T.RandomHue(0.1)
    flips = T.RandomFlipLeftRight(), T.RandomApply(T.RandomFlipTopBottom())
    planar = T.ToTensor(), T.RandomRotation((-20, 20)), T.RandomErasing(), T.RandomFlipTopBottom()
    return T.Compose([T.RandomResizedCrop(12, interpolation=10), *colours, *flips, *planar])


def test_a_seed_gives_the_same_batches_for_any_number_of_workers():
    def two_epochs(**options):
        mx.random.seed(1)
        np.random.seed(1)
        images = [mx.nd.array(photo(seed=n % 2), dtype="uint8") for n in range(40)]
        samples = SimpleDataset(images).transform(every_random_transform())
        loader = DataLoader(samples, 20, shuffle=True, **options)
        return np.concatenate([x.asnumpy() for _ in range(2) for x in loader])

    alone = two_epochs()
    assert len(np.unique(alone, axis=0)) == 80
    for options in (
        {"num_workers": 1},
        {"num_workers": 3},
        {"num_workers": 2, "thread_pool": True},
    ):
        np.testing.assert_array_equal(two_epochs(**options), alone)


def test_only_built_in_parts_leave_the_choice_of_worker_open(tmp_path):
    class Own(ImageFolderDataset):
        pass

    def epoch(workers):
        mx.random.seed(1)
        return [x.asnumpy() for x, _ in DataLoader(built_in, 33, num_workers=workers)]

    write_files(tmp_path, [f"cat/{n}.jpg" for n in range(70)])
    pictures, hooked = ImageFolderDataset(tmp_path), T.ToTensor()
    hooked.register_forward_hook(print)
    built_in = pictures.take(66).transform_first(every_random_transform())
    assert is_pure(built_in)
    np.testing.assert_array_equal(epoch(3), epoch(0))
    steps = abs, T.Compose([T.RandomApply([abs])]), T.Compose([hooked])
    others = Own(tmp_path), ImageFolderDataset(tmp_path, transform=max), pictures.transform(max)
    assert not any(map(is_pure, [*others, *map(pictures.transform_first, steps)]))


@pytest.mark.parametrize("workers", [0, 2])
def test_seeding_before_an_image_and_its_mask_transforms_them_alike(workers):
    augment, image = every_random_transform(), mx.nd.array(photo(), dtype="uint8")

    def pair(number):
        def seeded():
            random.seed(number)
            mx.random.seed(number)
            return augment(image)

        return seeded(), seeded()

    for images, masks in DataLoader(
        SimpleDataset(range(8)).transform(pair), 4, num_workers=workers
    ):
        np.testing.assert_array_equal(images.asnumpy(), masks.asnumpy())


FOR_NVJPEG = {
    "4:2:0": lambda pixels: encoded(pixels, quality=95),
    "4:4:4": lambda pixels: encoded(pixels, quality=95, subsampling=0),
    "4:2:2": lambda pixels: encoded(pixels, quality=95, subsampling=1),
    "grey": lambda pixels: encoded(pixels, mode="L"),
    "upright": lambda pixels: encoded(pixels, turn=1),
}
FOR_OPENCV = {
    "PNG": lambda pixels: encoded(pixels, "PNG"),
    "CMYK": lambda pixels: encoded(pixels, mode="CMYK"),
    "turned": lambda pixels: encoded(pixels, turn=6),
    "progressive": lambda pixels: encoded(pixels, progressive=True),
    "no end marker": lambda pixels: encoded(pixels)[:-2],
}


def test_which_pictures_nvjpeg_is_given():
    assert {jpeg.baseline(make(photo())).size for make in FOR_NVJPEG.values()} == {(60, 80)}
    assert {jpeg.baseline(make(photo())) for make in FOR_OPENCV.values()} == {None}
    content = encoded(photo(), turn=1)
    assert all(jpeg.baseline(content[:cut] + jpeg.END) is None for cut in range(2, 200))


def sampled(pixels, factor):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()


EVERY_KIND = {
    **FOR_NVJPEG,
    **FOR_OPENCV,
    "4:4:0": lambda pixels: sampled(pixels, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440),
    "4:1:1": lambda pixels: sampled(pixels, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
    "restart markers": lambda pixels: encoded(pixels, restart_marker_rows=1),
    "a picture after it": lambda pixels: encoded(pixels) + encoded(pixels[:9]),
    "a flat bottom": lambda pixels: encoded(pixels * (np.arange(len(pixels)) < 8)[:, None, None]),
}


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_rgb_is_bgr_reversed(kind):
    content = EVERY_KIND[kind](photo())
    rgb, bgr = (mx.image.imdecode(content, to_rgb=it).asnumpy() for it in (True, False))
    np.testing.assert_array_equal(rgb, bgr[..., ::-1])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_crop_decodes_as_the_whole_picture_does_and_as_quietly(kind, channels, capfd):
    content = EVERY_KIND[kind](np.random.default_rng(0).integers(0, 256, (51, 23, 3), "uint8"))
    whole = opencv.decode_channels(content, channels, "it")
    complaints = capfd.readouterr().err
    lazy = opencv.decode_lazily(content, channels, "it")
    assert lazy.shape == whole.shape
    for bottom in [*range(1, len(whole) + 1), None]:
        np.testing.assert_array_equal(lazy[:bottom, 2:], whole[:bottom, 2:])
    assert capfd.readouterr().err == complaints


def test_rows_below_a_crop_are_not_decoded():
    top = jpeg.baseline(encoded(photo(512))).top(100)
    assert opencv.decode(top, 1, "it").shape == (101, 80, 3)


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("order", [(0,), (1, 0), (2, 1, 0), (2, 1, 0, 3)], ids=str)
def test_any_view_is_looked_up(monkeypatch, order, dtype, is_compiled):
    if not is_compiled:
        monkeypatch.setattr(planes, "_kernel", lambda *signature: None)
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (11, 37, len(order)), "uint8")
    tables = rng.uniform(0, 255, (len(order), 256)).astype(dtype)
    runs = image, image[3:9, ::-1], image[::-2, 5:21], image[:1, 33:1:-1]
    for pixels in *runs, image[:, :15], image[:0], image[:, ::2], image[..., ::-1]:
        expected = np.array([table[pixels[..., at]] for at, table in zip(order, tables)])
        got = planes.look_up(pixels, order, tables, np.zeros(expected.shape, dtype))
        np.testing.assert_array_equal(got, expected)


def write_records(path, contents):
    with mx.recordio.MXRecordIO(path, "w") as writer:
        for number, content in enumerate(contents):
            writer.write(mx.recordio.pack((0, number, number, 0), content))
    return path


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True, "rand_mirror": True, "dtype": "uint8"},
        {"resize": 56, "mirror": True, "mean_r": 100, "std_b": -1, "dtype": "float64"},
        {"random_resized_crop": True, "min_random_area": 0.1, "max_aspect_ratio": 0.3},
        {"min_crop_size": 20, "max_crop_size": 30, "max_random_illumination": 30},
        {"data_shape": (1, 150, 140)},
    ],
    ids=str,
)
def test_the_decoders_agree(tmp_path, options):
    kinds = [*FOR_NVJPEG.values(), *FOR_OPENCV.values()] * 3
    contents = [make(photo(61 + 7 * n, 200 - 5 * n, n)) for n, make in enumerate(kinds)]
    options = {"data_shape": (3, 48, 40), "batch_size": 8, "shuffle": True} | options
    path = write_records(tmp_path / "a.rec", contents)
    on_gpu, on_cpu = (
        mx.io.ImageRecordIter(path_imgrec=path, decoder=name, **options)
        for name in ("nvjpeg", "opencv")
    )
    for _ in range(2):
        for got, expected in zip(list(on_gpu), on_cpu, strict=True):
            assert got.data[0].context == mx.gpu() and got.data[0].dtype == expected.data[0].dtype
            assert got.pad == expected.pad
            np.testing.assert_array_equal(got.label[0].asnumpy(), expected.label[0].asnumpy())
            distance = abs(got.data[0].asnumpy().astype(float) - expected.data[0].asnumpy())
            assert distance.mean((1, 2, 3)).max() < 2.5
        on_gpu.reset(), on_cpu.reset()


@pytest.mark.parametrize("decoder", ["opencv", pytest.param("nvjpeg", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("damage", ["cut short", "no tables"])
def test_a_damaged_jpeg_is_named(tmp_path, decoder, damage):
    good = encoded(photo(512))
    bad = good[:2000] if damage == "cut short" else good.replace(b"\xff\xdb", b"\xff\xfe")
    path = write_records(tmp_path / "a.rec", [good, good, bad, good])
    options = {"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 4, "decoder": decoder}
    with pytest.raises(mx.MXNetError, match=r"record 2 of .*a\.rec"):
        list(mx.io.ImageRecordIter(**options))


@pytest.mark.parametrize("name", ["pad", "brightness", "max_rotate_angle", "max_aspect_ratio"])
def test_nvjpeg_refuses_what_it_lacks_by_name(tmp_path, name):
    path = write_records(tmp_path / "a.rec", [encoded(photo())])
    options = {"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 1, name: 1}
    with pytest.raises(mx.MXNetError, match=f"lacks {name};"):
        mx.io.ImageRecordIter(decoder="nvjpeg", **options)
