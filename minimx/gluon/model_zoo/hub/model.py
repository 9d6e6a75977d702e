"""Loading and saving a pretrained model."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from numbers import Integral
from typing import Any

from .... import ndarray as nd, symbol as sym
from ....base.errors import MXNetError, check, check_argument, import_extra, printable
from ....base.faces import in_current_face
from ....context import cpu, current_context
from ....files import safetensors
from ....files.access import Path, atomic_writer
from ....files.saves import repeatable
from ....initializer import Normal
from ... import nn
from . import convnext, efficientnet, resnet, vit
from .config import Config, encode_config, read_config
from .family import Family
from .preprocessing import Preprocessing
from .source import CONFIG, WEIGHTS, find_file
from .weights import Weights

# By patterns of timm's names. Variants can have the same weights and differ in what they compute,
# so a name that no pattern matches whole is refused.
_ARCHITECTURES = (
    resnet.ARCHITECTURES | efficientnet.ARCHITECTURES | convnext.ARCHITECTURES | vit.ARCHITECTURES
)


class Pretrained(nn.HybridBlock):
    """What `load` gives: a classifier from (batch, 3, size, size) to logits of (batch, classes).

    Attributes:
        features: The layers before the head, which give (batch, features).
        head: The last layer, a `Dense`.
        preprocessing: The `Preprocessing` that makes an input of an image.
        class_names: A name for each class, or None if the model has none.
    """

    features: nn.HybridSequential
    head: nn.Dense
    preprocessing: Preprocessing
    class_names: list[str] | None

    def __init__(self, config: Config, family: Family, weights: Weights, size: int) -> None:
        super().__init__()
        with self.name_scope():
            self.features = family.features(weights, size)
        self._config, self._head_name, self._places = config, family.head, dict(weights.places)
        # PyTorch's BatchNorm counts its batches. Nothing reads the count, but `save` returns it.
        self._counters = {
            name: count
            for name, count in weights.arrays.items()
            if name.endswith(".num_batches_tracked")
        }

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.head(self.features(x))


def load(
    name: Path, classes: int | Sequence[str] | None = None, ctx: Any = None, size: int | None = None
) -> Pretrained:
    """One of timm's image classifiers with its weights, in float32. It needs the extra "hub".

    The families are ResNet, ResNeXt, MobileNet V2 and V3, EfficientNet, ConvNeXt and ViT.

    Args:
        name: A folder with `config.json` and `model.safetensors`, as timm or `save` writes them.
            If there is no such folder, a model on huggingface.co: "timm/resnet50.a1_in1k".
        classes: The number or the names of the classes of a new head, which starts at random.
        ctx: The context or contexts of the parameters; by default the current one.
        size: The side of the input, if not the model's own. A ViT takes only this size, and its
            position embedding is resized to it.
    """
    count, names = (None, None) if classes is None else _parse_classes(classes)
    try:
        import_extra("safetensors", "hub")  # before a download that would be in vain
        config = read_config(find_file(name, CONFIG))
        family = _family(config.architecture).configured(config.arguments)
        preprocessing = config.preprocessing
        if size is not None:
            preprocessing = replace(preprocessing, size=size)
        weights = Weights(safetensors.read(find_file(name, WEIGHTS)))
        net = Pretrained(config, family, weights, preprocessing.size)
        net.preprocessing = preprocessing
        _add_head(net, weights, count)
        net.class_names = _own_names(name, config, net.head._units) if count is None else names
        _check_all_claimed(net, weights)
    except MXNetError as error:
        raise type(error)(printable(f"cannot load {os.fspath(name)}: {error}")) from None
    ctx = ctx or current_context()
    values = {
        param.name: nd.array(weights.arrays[place.name].reshape(param.shape), cpu(), "float32")
        for param, place in weights.places.items()
    }
    net.collect_params().load_dict(values, ctx, allow_missing=True)
    if count is not None:
        net.head.initialize(Normal(0.01), ctx)
    return net


def _parse_classes(classes: Any) -> tuple[int, list[str] | None]:
    if isinstance(classes, Integral):
        check_argument(int(classes) > 0, f"classes must be positive, not {classes}")
        return int(classes), None
    is_list = isinstance(classes, list | tuple) and len(classes) > 0
    check_argument(
        is_list and all(isinstance(name, str) for name in classes),
        f"classes must be a count or a list of names, not {classes!r:.60}",
    )
    return len(classes), list(classes)


def _own_names(name: Path, config: Config, count: int) -> list[str] | None:
    """timm's configs leave ImageNet's out. Only its own models' names tell: a copy may be tuned."""
    if config.labels or not re.fullmatch(r"timm/[^/]+in1k[^/]*", os.fspath(name)):
        return config.class_names(count)
    names = resources.files(__package__).joinpath("imagenet.txt").read_text("utf-8").splitlines()
    return names if len(names) == count else None


def _family(architecture: str) -> Family:
    for pattern, family in _ARCHITECTURES.items():
        if re.fullmatch(pattern, architecture):
            return family
    raise MXNetError(
        f"the architecture {architecture!r} is not among the supported variants of ResNet, "
        "ResNeXt, MobileNet, EfficientNet, ConvNeXt and ViT"
    )


def _add_head(net: Pretrained, weights: Weights, classes: int | None) -> None:
    """timm's own, or else a new one for so many classes."""
    width, name = _feature_count(net), net._head_name
    with net.name_scope():
        if classes is not None:
            net.head = nn.Dense(classes, in_units=width, prefix="head_")
            return
        check(name in weights, "it has no head: pass classes for a new one")
        net.head = nn.Dense(weights.width(name), in_units=width, prefix="head_")
        weights.claim_layer(net.head, name)


def _feature_count(net: Pretrained) -> int:
    """Finding it also checks that the layers fit each other, and the input."""
    size = net.preprocessing.size
    try:
        features = net.features(in_current_face(sym.var("data")))
        return int(features.infer_shape(data=(1, 3, size, size))[1][0][1])
    except MXNetError as error:
        raise MXNetError(f"it does not run on images of {size}x{size}: {error}") from None


def _check_all_claimed(net: Pretrained, weights: Weights) -> None:
    known = {place.name for place in net._places.values()} | net._counters.keys()
    known |= {f"{net._head_name}.weight", f"{net._head_name}.bias"}
    if extra := [name for name in weights.arrays if name not in known]:
        raise MXNetError(f"a {net._config.architecture} has no place for its weight {extra[0]!r}")


@repeatable
def save(net: Pretrained, folder: Path) -> None:
    """Write `config.json` and `model.safetensors`, which both `load` and timm read.

    They hold the weights, class names and preprocessing that the model has now. Old files stay
    until the new ones are whole.

    Args:
        net: A model from `load`. Its head may have been replaced by another `Dense`.
        folder: It is made if it is not there.
    """
    check_argument(
        isinstance(net, Pretrained), f"save takes a model from hub.load, not a {type(net).__name__}"
    )
    head = net.head
    is_linear = type(head) is nn.Dense and head.act is None and head.bias is not None
    check_argument(is_linear, "timm's format needs a head that is a Dense with a bias alone")
    check_argument(
        set(net.collect_params().values()) == {*net._places, head.weight, head.bias},
        "timm's format has no place for other layers than the model's own: use save_parameters",
    )
    classes, names = head._units, net.class_names
    if names is not None:
        check_argument(len(names) == classes, f"{len(names)} names do not fit {classes} classes")
    arrays = net._counters | {
        place.name: param._reduce().asnumpy().reshape(place.shape)
        for param, place in net._places.items()
    }
    arrays[f"{net._head_name}.weight"] = head.weight._reduce().asnumpy()
    arrays[f"{net._head_name}.bias"] = head.bias._reduce().asnumpy()
    weights = safetensors.encode(arrays)
    config = encode_config(net._config, classes, names, net.preprocessing)
    os.makedirs(folder, exist_ok=True)
    with (
        atomic_writer(os.path.join(folder, CONFIG)) as config_file,
        atomic_writer(os.path.join(folder, WEIGHTS)) as weights_file,
    ):
        config_file.write(config)
        config_file.flush()  # a full disk must show before the weights are replaced
        weights_file.write(weights)
