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
    """A classifier by name, from images of (batch, 3, height, width) to (batch, classes).

    Args:
        name: Such as "resnet50_v2", "vgg16_bn", "mobilenet0.5" or "mobilenetv2_1.0".
        pretrained: Whether to load MXNet's ImageNet weights. If not, it needs `initialize`.
        ctx: The context or contexts to load them to.
        root: The folder that they are downloaded to; by default `models` in MXNET_HOME.
        kwargs: For the model's class, such as `classes`.
    """
    name = name.lower()
    if name not in _MODELS:
        raise ArgumentError(f"there is no model {name!r}{suggestion(name, _MODELS)}")
    net = _MODELS[name](**kwargs)
    if pretrained:
        net.load_parameters(get_model_file(name, root), ctx=ctx)
    return net


def get_resnet(version: int, num_layers: int, *args: Any, **kwargs: Any) -> Any:
    """ResNet version 1 or 2, of 18, 34, 50, 101 or 152 layers. The rest goes to `get_model`."""
    return get_model(f"resnet{num_layers}_v{version}", *args, **kwargs)


def get_vgg(num_layers: int, *args: Any, batch_norm: bool = False, **kwargs: Any) -> Any:
    """VGG of 11, 13, 16 or 19 layers, with BatchNorm or not. The rest goes to `get_model`."""
    return get_model(f"vgg{num_layers}{'_bn' * batch_norm}", *args, **kwargs)


def get_mobilenet(multiplier: float, *args: Any, **kwargs: Any) -> Any:
    """`MobileNet`, with its widths scaled by `multiplier`. The rest goes to `get_model`.

    There are pretrained weights for 1, 0.75, 0.5 and 0.25.
    """
    return _of_any_width("mobilenet", MobileNet, multiplier, *args, **kwargs)


def get_mobilenet_v2(multiplier: float, *args: Any, **kwargs: Any) -> Any:
    """Like `get_mobilenet`, for `MobileNetV2`."""
    return _of_any_width("mobilenetv2_", MobileNetV2, multiplier, *args, **kwargs)


def _of_any_width(stem: str, cls: type, multiplier: float, *args: Any, **kwargs: Any) -> Any:
    if multiplier in _WIDTHS or (args[0] if args else kwargs.get("pretrained")):
        return get_model(f"{stem}{float(multiplier)}", *args, **kwargs)
    return cls(
        multiplier, **{k: v for k, v in kwargs.items() if k not in ("pretrained", "ctx", "root")}
    )


def _function_for(name: str) -> Callable[..., Any]:
    def make(
        pretrained: bool = False, ctx: Any = None, root: Path | None = None, **kwargs: Any
    ) -> Any:
        return get_model(name, pretrained, ctx, root, **kwargs)

    title = name.replace(".", "_").replace("netv2", "net_v2").replace("nv3", "n_v3")
    size = 299 if name == "inceptionv3" else 224
    make.__name__ = make.__qualname__ = title
    make.__doc__ = f"""The classifier "{name}", from (batch, 3, {size}, {size}) to (batch, classes).

    Args:
        pretrained: Whether to load MXNet's ImageNet weights. If not, it needs `initialize`.
        ctx, root: The contexts to load them to, and the folder to download them to.
        kwargs: For the model's class, such as `classes`, which is 1000 by default.
    """
    return make


_FUNCTIONS = {function.__name__: function for function in map(_function_for, _MODELS)}
globals().update(_FUNCTIONS)

__all__ = [
    "VGG", "AlexNet", "BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2", "DenseNet",
    "Inception3", "MobileNet", "MobileNetV2", "ResNetV1", "ResNetV2", "SqueezeNet", "get_mobilenet",
    "get_mobilenet_v2", "get_model", "get_resnet", "get_vgg",
]  # fmt: skip
__all__ += list(_FUNCTIONS)
