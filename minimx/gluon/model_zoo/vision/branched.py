"""The networks that join the channels of several paths: SqueezeNet, DenseNet and Inception."""

from collections.abc import Callable, Sequence
from typing import Any

from ....base.errors import check_argument
from ... import nn
from ...contrib.nn import Identity
from .parts import Classifier, branches, chain, conv, relu, stem

# The first convolution's filters and size, and each stage's squeezed widths.
_SQUEEZENETS = {
    "1.0": (96, 7, ((16, 16, 32), (32, 48, 48, 64), (64,))),
    "1.1": (64, 3, ((16, 16), (32, 32), (48, 48, 64, 64))),
}


def _rectified(channels: int, kernel: int) -> nn.HybridSequential:
    return chain(conv(channels, kernel, use_bias=True), relu())


class SqueezeNet(Classifier):
    """Iandola et al. (2016): 1x1 convolutions squeeze, and ones of 1x1 and 3x3 expand again.

    It takes images of 224x224.

    Args:
        version: "1.0", or "1.1", which pools earlier and so computes less.
        classes: How many scores it gives for each image.
    """

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_argument(version in _SQUEEZENETS, f"there is no SqueezeNet {version!r}")
        channels, kernel, stages = _SQUEEZENETS[version]
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, kernel, 2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True))
                for n in widths:
                    self.features.add(
                        chain(
                            _rectified(n, 1), branches(_rectified(4 * n, 1), _rectified(4 * n, 3))
                        )
                    )
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def _preactivated(channels: int, kernel: int) -> list[Any]:
    return [nn.BatchNorm(), relu(), conv(channels, kernel)]


class DenseNet(Classifier):
    """Huang et al. (2017): each layer adds its channels to all that came before.

    It takes images of 224x224.

    Args:
        num_init_features: The channels of the first convolution.
        growth_rate: The channels that each layer adds.
        block_config: The number of layers in each stage.
        bn_size: A layer first narrows its input to bn_size * growth_rate channels.
        dropout: The rate of the dropout after each layer.
        classes: How many scores it gives for each image.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, channels = chain(*stem(num_init_features)), num_init_features
            for number, count in enumerate(block_config, 1):
                if number > 1:
                    channels //= 2
                    self.features.add(chain(*_preactivated(channels, 1), nn.AvgPool2D()))
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    for _ in range(count):
                        layers = _preactivated(bn_size * growth_rate, 1) + _preactivated(
                            growth_rate, 3
                        )
                        stage.add(
                            branches(
                                Identity(),
                                chain(*layers, *[nn.Dropout(dropout)] if dropout else []),
                            )
                        )
                self.features.add(stage)
                channels += count * growth_rate
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


DENSENETS = {
    121: (64, 32, (6, 12, 24, 16)),
    161: (96, 48, (6, 12, 36, 24)),
    169: (64, 32, (6, 12, 32, 32)),
    201: (64, 32, (6, 12, 48, 32)),
}

_ROW, _COLUMN = (1, 7), (7, 1)


def _unit(channels: int, kernel: Any, stride: int = 1, is_padded: bool = True) -> Any:
    padding = {} if is_padded and stride == 1 else {"padding": 0}
    return chain(conv(channels, kernel, stride, **padding), nn.BatchNorm(epsilon=0.001), relu())


def _path(*units: tuple[Any, ...]) -> nn.HybridSequential:
    return chain(*(_unit(*unit) for unit in units))


def _pooled(channels: int) -> nn.HybridSequential:
    return chain(nn.AvgPool2D(3, 1, 1), _unit(channels, 1))


def _forked(*units: tuple[Any, ...]) -> nn.HybridSequential:
    return chain(_path(*units), branches(_path((384, (1, 3))), _path((384, (3, 1)))))


def _mixed_a(pooled: int) -> list[Any]:
    return [
        _path((64, 1)),
        _path((48, 1), (64, 5)),
        _path((64, 1), (96, 3), (96, 3)),
        _pooled(pooled),
    ]


def _mixed_b() -> list[Any]:
    return [_path((384, 3, 2)), _path((64, 1), (96, 3), (96, 3, 2)), chain(nn.MaxPool2D(3, 2))]


def _mixed_c(n: int) -> list[Any]:
    first, short = _path((192, 1)), _path((n, 1), (n, _ROW), (192, _COLUMN))
    return [
        first,
        short,
        _path((n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)),
        _pooled(192),
    ]


def _mixed_d() -> list[Any]:
    short = _path((192, 1), (320, 3, 2))
    return [
        short,
        _path((192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _mixed_e() -> list[Any]:
    return [_path((320, 1)), _forked((384, 1)), _forked((448, 1), (384, 3)), _pooled(192)]


class Inception3(Classifier):
    """Szegedy et al. (2016), from images of 299x299 to a score for each of `classes`."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                _unit(32, 3, 2), _unit(32, 3, 1, False), _unit(64, 3), nn.MaxPool2D(3, 2)
            )
            self.features.add(_unit(80, 1), _unit(192, 3, 1, False), nn.MaxPool2D(3, 2))
            for number, pooled in enumerate((32, 64, 64), 1):
                self._mix(f"A{number}_", _mixed_a, pooled)
            self._mix("B_", _mixed_b)
            for number, width in enumerate((128, 160, 160, 192), 1):
                self._mix(f"C{number}_", _mixed_c, width)
            for prefix, paths in (("D_", _mixed_d), ("E1_", _mixed_e), ("E2_", _mixed_e)):
                self._mix(prefix, paths)
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)

    def _mix(self, prefix: str, paths: Callable[..., list[Any]], *sizes: int) -> None:
        block = branches(prefix=prefix)
        with block.name_scope():
            block.add(*paths(*sizes))
        self.features.add(block)
