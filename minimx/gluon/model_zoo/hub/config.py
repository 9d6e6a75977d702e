"""timm's `config.json`: the architecture's name, the classes and the preprocessing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....base.errors import MXNetError, check, printable
from ....files.access import Path, read_bytes
from .preprocessing import Preprocessing

# timm's arguments whose whole effect shows in the shapes of the weights, or in the input's size.
_SEEN_IN_SHAPES = {
    "num_classes", "in_chans", "img_size", "dynamic_img_size", "layers", "channels", "cardinality",
    "base_width", "stem_width", "depths", "dims", "depth", "embed_dim", "mlp_ratio", "patch_size",
}  # fmt: skip
_NAMES = {"label_names", "labels"}
_FOR_ITS_SIZE = {"test_input_size", "test_crop_pct", "pool_size", "test_pool_size"}


@dataclass(frozen=True)
class Config:
    architecture: str
    arguments: dict[str, Any]  # those that change what the architecture computes
    labels: dict[int, str]
    preprocessing: Preprocessing
    content: dict[str, Any]

    def class_names(self, count: int) -> list[str] | None:
        """A class that the labels leave out is called by its number."""
        if not self.labels:
            return None
        check(max(self.labels) < count, f"it has {count} classes, but names more")
        return [self.labels.get(index, str(index)) for index in range(count)]


def read_config(path: Path) -> Config:
    try:
        content = json.loads(read_bytes(path))
        check("architecture" in content, "its config.json is not timm's: it has no 'architecture'")
        return _parse(content)
    except MXNetError:
        raise
    except (ValueError, TypeError, AttributeError) as error:
        raise MXNetError(f"its config.json is damaged ({printable(error)})") from None


def _parse(content: dict[str, Any]) -> Config:
    if "pretrained_cfg" not in content:  # timm's first files had one level
        content = {"architecture": content.pop("architecture"), "pretrained_cfg": content}
    data, arguments = content["pretrained_cfg"], content.get("model_args") or {}
    check(not data.get("label_offset"), "its head has a label_offset, which is not supported")
    labels = content.get("label_names") or data.get("label_names") or data.get("labels") or []
    numbered = labels.items() if isinstance(labels, dict) else enumerate(labels)
    return Config(
        str(content["architecture"]),
        {name: value for name, value in arguments.items() if name not in _SEEN_IN_SHAPES},
        {int(index): str(label) for index, label in numbered},
        _preprocessing(data, arguments),
        content,
    )


def _preprocessing(data: dict[str, Any], arguments: dict[str, Any]) -> Preprocessing:
    channels, height, width = data.get("input_size") or (3, 224, 224)
    channels = arguments.get("in_chans") or channels
    if data.get("fixed_input_size") and (size := arguments.get("img_size")):
        height, width = size if isinstance(size, list) else (size, size)
    check(
        channels == 3 and height == width,
        f"it takes inputs of {(channels, height, width)}, and only square RGB ones are supported",
    )
    return Preprocessing(
        height,
        data.get("crop_pct") or 0.875,
        data.get("interpolation") or "bicubic",
        data.get("mean") or (0.485, 0.456, 0.406),
        data.get("std") or (0.229, 0.224, 0.225),
        data.get("crop_mode") or "center",
    )


def encode_config(
    config: Config, classes: int, names: Sequence[str] | None, preprocessing: Preprocessing
) -> bytes:
    """The file that `config` came from, brought up to date."""
    stale = set(_NAMES)
    if list(names or ()) != list(config.labels.values()):
        stale.add("label_descriptions")
    if preprocessing != config.preprocessing:
        stale |= _FOR_ITS_SIZE
    content = {key: value for key, value in config.content.items() if key not in stale}
    data = {key: value for key, value in content["pretrained_cfg"].items() if key not in stale}
    data |= {
        "num_classes": classes,
        "input_size": [3, preprocessing.size, preprocessing.size],
        "crop_pct": preprocessing.crop_ratio,
        "crop_mode": preprocessing.crop_mode,
        "interpolation": preprocessing.interpolation,
        "mean": preprocessing.mean,
        "std": preprocessing.std,
    }
    content |= {"num_classes": classes, "pretrained_cfg": data}
    if arguments := content.get("model_args"):
        current = {"num_classes": classes, "img_size": preprocessing.size}
        content["model_args"] = {key: current.get(key, value) for key, value in arguments.items()}
        if arguments.get("dynamic_img_size"):  # timm then does not take it from `input_size`
            content["model_args"]["img_size"] = preprocessing.size
    if names is not None:
        content["label_names"] = list(names)
    return (json.dumps(content, indent=2) + "\n").encode()
