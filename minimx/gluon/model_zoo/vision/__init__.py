"""Image classifiers with MXNet's parameter names. Each is a function here too: `resnet18_v1()`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ....base.errors import ArgumentError, suggestion
from ....files.access import Path
from ..model_store import get_model_file
from .branched import DENSENETS, DenseNet, Inception3, SqueezeNet
from .plain import VGG, VGG_DEPTHS, AlexNet, MobileNet, MobileNetV2
from .resnet import (
    DEPTHS,
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    make_resnet,
)

_WIDTHS = (1.0, 0.75, 0.5, 0.25)
_MODELS: dict[str, Callable[..., Any]] = {
    "alexnet": AlexNet,
    "inceptionv3": Inception3,
    **{f"resnet{depth}_v{v}": partial(make_resnet, v, depth) for v in (1, 2) for depth in DEPTHS},
    **{
        f"vgg{depth}{'_bn' * bn}": partial(VGG, layers, (64, 128, 256, 512, 512), batch_norm=bn)
        for depth, layers in VGG_DEPTHS.items()
        for bn in (False, True)
    },
    **{f"densenet{depth}": partial(DenseNet, *sizes) for depth, sizes in DENSENETS.items()},
    **{f"squeezenet{version}": partial(SqueezeNet, version) for version in ("1.0", "1.1")},
    **{f"mobilenet{width}": partial(MobileNet, width) for width in _WIDTHS},
    **{f"mobilenetv2_{width}": partial(MobileNetV2, width) for width in _WIDTHS},
}


def get_model(
    name: str, pretrained: bool = False, ctx: Any = None, root: Path | None = None, **kwargs: Any
) -> Any:
    """A model by name. With `pretrained`, it gets ImageNet weights from `root` or MXNET_HOME."""
    name = name.lower()
    if name not in _MODELS:
        raise ArgumentError(f"there is no model {name!r}{suggestion(name, _MODELS)}")
    net = _MODELS[name](**kwargs)
    if pretrained:
        net.load_parameters(get_model_file(name, root), ctx=ctx)
    return net


def get_resnet(version: int, num_layers: int, *args: Any, **kwargs: Any) -> Any:
    return get_model(f"resnet{num_layers}_v{version}", *args, **kwargs)


def get_vgg(num_layers: int, *args: Any, batch_norm: bool = False, **kwargs: Any) -> Any:
    return get_model(f"vgg{num_layers}{'_bn' * batch_norm}", *args, **kwargs)


def _of_any_width(stem: str, cls: type, multiplier: float, *args: Any, **kwargs: Any) -> Any:
    if multiplier in _WIDTHS or (args[0] if args else kwargs.get("pretrained")):
        return get_model(f"{stem}{float(multiplier)}", *args, **kwargs)
    return cls(
        multiplier, **{k: v for k, v in kwargs.items() if k not in ("pretrained", "ctx", "root")}
    )


get_mobilenet = partial(_of_any_width, "mobilenet", MobileNet)
get_mobilenet_v2 = partial(_of_any_width, "mobilenetv2_", MobileNetV2)

_FUNCTIONS = {
    name.replace(".", "_").replace("netv2", "net_v2").replace("nv3", "n_v3"): partial(
        get_model, name
    )
    for name in _MODELS
}
globals().update(_FUNCTIONS)

__all__ = [
    "VGG", "AlexNet", "BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2", "DenseNet",
    "Inception3", "MobileNet", "MobileNetV2", "ResNetV1", "ResNetV2", "SqueezeNet", "get_mobilenet",
    "get_mobilenet_v2", "get_model", "get_resnet", "get_vgg",
]  # fmt: skip
__all__ += list(_FUNCTIONS)
