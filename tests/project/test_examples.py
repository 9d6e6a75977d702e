import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minimx as mx

ROOT = Path(__file__).parents[2]


def run(script, *arguments, check=True):
    command = [sys.executable, ROOT / "examples" / script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result


def accuracy(result):
    word, number = result.stdout.splitlines()[-1].split()
    assert word == "accuracy"
    return float(number)


def write_idx(folder, count):
    """Images whose class is the row that is lit, in files of which half are gzipped."""
    for kind, compress in (("train", True), ("t10k", False)):
        labels = np.arange(count, dtype=np.uint8) % 10
        images = np.zeros((count, 28, 28), np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        for stem, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            content = header + array.tobytes()
            path = folder / f"{kind}-{stem}-ubyte{'.gz' * compress}"
            path.write_bytes(gzip.compress(content) if compress else content)


def test_train_mnist(ctx):
    assert accuracy(run("train_mnist.py", "--ctx", ctx.device_type)) >= 0.96


def test_train_mnist_reads_idx_files(tmp_path):
    write_idx(tmp_path, 500)
    assert accuracy(run("train_mnist.py", "--ctx", "cpu", "--data", tmp_path)) == 1


def test_train_mnist_names_a_missing_or_damaged_file(tmp_path):
    assert "has no train-images" in run("train_mnist.py", "--data", tmp_path, check=False).stderr
    (tmp_path / "train-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03\0")
    assert "not a whole idx file" in run("train_mnist.py", "--data", tmp_path, check=False).stderr


def test_imperative(ctx):
    assert accuracy(run("imperative.py", "--ctx", ctx.device_type)) >= 0.88


def test_custom_operator(ctx):
    output = run("custom_operator.py", "--ctx", ctx.device_type).stdout
    assert "imperative [0.    0.854 1.413] gradient [1.    1.909 0.243]" in output
    assert "from JSON [0.    0.854 1.413]" in output
    assert output.split()[-1] == {"cpu": "reference", "gpu": "cuda_snake"}[ctx.device_type]


def test_cutout_trains_and_saves_a_picture(ctx, tmp_path):
    options = "--ctx", ctx.device_type, "--epochs", 1, "--picture", tmp_path / "batch.png"
    assert accuracy(run("cutout.py", *options)) >= 0.85
    assert (tmp_path / "batch.png").read_bytes().startswith(b"\x89PNG")


def test_detect_learns_and_saves_a_picture(ctx, tmp_path):
    options = "--steps", 300, "--batch-size", 16, "--width", 8, "--picture", tmp_path / "boxes.png"
    assert float(run("detect.py", "--ctx", ctx.device_type, *options).stdout.split()[-1]) >= 0.15
    assert (tmp_path / "boxes.png").read_bytes().startswith(b"\x89PNG")


def test_gluon_resnet(ctx):
    options = "--ctx", ctx.device_type, "--epochs", 4, "--width", 6
    assert accuracy(run("gluon_resnet.py", *options)) >= 0.6


def write_pictures(folder, count):
    """Plain JPEGs whose class is their brightest channel, as a folder and as records."""
    rng, writer = np.random.default_rng(0), mx.recordio.MXRecordIO(folder / "a.rec", "w")
    for index in range(count):
        image = np.tile(rng.integers(0, 100, 3, "uint8"), (40, 48, 1))
        image[..., index % 3] += 150
        record = mx.recordio.pack_img(mx.recordio.IRHeader(0, index % 3, index, 0), image)
        writer.write(record)
        (folder / "pictures" / str(index % 3)).mkdir(parents=True, exist_ok=True)
        path = folder / "pictures" / str(index % 3) / f"{index}.jpg"
        path.write_bytes(mx.recordio.unpack(record)[1])
    writer.close()


@pytest.mark.parametrize("source", ["pictures", "a.rec"])
def test_train_images(ctx, tmp_path, source):
    write_pictures(tmp_path, 160)
    options = (
        "--model",
        "mobilenet0.25",
        "--size",
        32,
        "--epochs",
        30,
        "--batch-size",
        32,
        "--lr",
        0.01,
    )
    data = tmp_path / source, "--val", tmp_path / source
    result = run("train_images.py", *data, *options, "--ctx", ctx.device_type, "--workers", 2)
    assert accuracy(result) >= 0.9
    assert "images/s" in result.stderr


def test_fine_tune(ctx):
    assert accuracy(run("fine_tune.py", "--ctx", ctx.device_type)) >= 0.9


def test_unet(ctx):
    assert float(run("unet.py", "--ctx", ctx.device_type, "--steps", 100).stdout.split()[-1]) >= 0.7
