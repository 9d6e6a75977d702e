"""Models as timm saves them, with timm's logits. tests/recorded/record_timm.py recorded them.

Only the weights' names, shapes and scales are stored. Their values are drawn here.
"""

import functools
import json
from pathlib import Path

import numpy as np
import safetensors.numpy

PATH = Path(__file__).parents[1] / "recorded" / "timm.npz"


@functools.cache
def recorded():
    with np.load(PATH) as file:
        return dict(file)


def draw_weights(shapes, factors):
    """None is zero or one throughout, so that each shows in the logits."""
    random, weights = np.random.RandomState(0), {}
    for name, shape in shapes.items():
        values = random.uniform(-1, 1, shape)
        if name.endswith("num_batches_tracked"):
            weights[name] = np.array(7)
            continue
        if len(shape) in (2, 4):
            values *= (3 / np.prod(shape[1:])) ** 0.5
        elif name.endswith(("weight", "gamma", "running_var")):
            values = 1 + values / 4
        else:
            values /= 10
        weights[name] = (values * factors.get(name, 1)).astype("float32")
    return weights


def draw_images(height, width):
    return np.random.RandomState(1).uniform(-3, 3, (2, 3, height, width)).astype("float32")


def draw_photo():
    return np.random.RandomState(2).randint(0, 256, (45, 70, 3)).astype("uint8")


def write_model(folder, architecture="resnet10t", **changes):
    """`changes` replace entries of its config.json."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config, shapes, factors = json.loads(recorded()[f"{architecture} files"].item())
    (folder / "config.json").write_text(json.dumps(config | changes))
    safetensors.numpy.save_file(draw_weights(shapes, factors), folder / "model.safetensors")
    return folder


def write_photos(folder):
    """Two folders of classes, with a few pictures each."""
    from PIL import Image

    for channel, name in enumerate(["cat", "dog"]):
        (folder / name).mkdir(parents=True)
        for number in range(2):
            pixels = draw_photo() // 2
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(folder / name / f"{number}.jpg")
