"""The name `mxnet`, for one process and its workers. Nothing is ever installed under it."""

import importlib
import importlib.abc
import importlib.machinery
import multiprocessing.spawn
import sys
import types
from typing import Any

import numpy as np

from ..base.errors import check
from ..base.unsupported import FEATURES, UnsupportedError

MXNET_VERSION = "1.9.1"

# Where MXNet had a module whose contents are in another one here.
_MOVED = {
    "kvstore.kvstore": "kvstore",
    "optimizer.optimizer": "optimizer",
    "gluon.nn.basic_layers": "gluon.nn",
    "gluon.contrib.nn.basic_layers": "gluon.contrib.nn",
    "gluon.contrib.cnn.conv_layers": "gluon.contrib.cnn",
    "contrib.ndarray": "ndarray.contrib",
    "contrib.symbol": "symbol.contrib",
    "ndarray.utils": "ndarray",
    "ndarray.ndarray": "ndarray",
    "symbol.symbol": "symbol",
    "image.image": "image",
    "io.io": "io",
    "contrib.amp.amp": "contrib.amp",
    "contrib.onnx": "onnx",
    "contrib.onnx.mx2onnx": "onnx",
    "contrib.onnx.onnx2mx": "onnx",
    "contrib.onnx.onnx2mx.import_model": "onnx",
    "contrib.onnx.onnx2mx.import_to_gluon": "onnx",
    "onnx.mx2onnx": "onnx",
    **{
        f"gluon.model_zoo.vision.{family}": "gluon.model_zoo.vision"
        for family in ("densenet", "inception", "mobilenet", "resnet", "squeezenet", "vgg")
    },
}


class _Package(types.ModuleType):
    """`mxnet`: minimx with another version number."""

    __version__ = MXNET_VERSION

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["minimx"], name)

    def __dir__(self) -> list[str]:
        return dir(sys.modules["minimx"])


class _Absent(types.ModuleType):
    """What is not supported can be imported, since libraries do so for parts that go unused."""

    def __getattr__(self, name: str) -> Any:
        feature = FEATURES[self.__name__.partition(".")[2]]
        raise UnsupportedError(f"{self.__name__}.{name}: minimx does not support {feature}")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives `mxnet.x` the very module `minimx.x`, so that nothing is loaded twice."""

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        top, _, inner = fullname.partition(".")
        if top != "mxnet":
            return None
        if inner and inner not in FEATURES:
            try:
                importlib.import_module(f"minimx.{_MOVED.get(inner, inner)}")
            except ModuleNotFoundError:
                return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType | None:
        inner = spec.name.partition(".")[2]
        if not inner:
            return _Package(spec.name)
        return _Absent(spec.name) if inner in FEATURES else None  # None asks for a plain module

    def exec_module(self, module: types.ModuleType) -> None:
        inner = module.__name__.partition(".")[2]
        if not inner:
            importlib.import_module(".private", __package__)
        elif inner in _MOVED:
            _forward(module, inner)
        elif inner not in FEATURES:
            _substitute(module.__name__, inner)

    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _forward(module: types.ModuleType, inner: str) -> None:
    """Let a module give the names of the one that its contents have moved to."""
    # The import sets it on minimx's own package, where it may hide a module of the same name.
    if (hidden := sys.modules.get(f"minimx.{inner}")) is not None:
        vars(module).update({k: v for k, v in vars(hidden).items() if not k.startswith("__")})
    real = sys.modules[f"minimx.{_MOVED[inner]}"]
    vars(module)["__getattr__"] = lambda name: getattr(real, name)


def _substitute(fullname: str, inner: str) -> None:
    """Let an import end with minimx's own module."""
    real = sys.modules[fullname] = sys.modules[f"minimx.{inner}"]
    if any(path.startswith(f"{inner}.") for path in _MOVED):
        vars(real).setdefault("__path__", [])  # only a package can have modules
    if inner == "gluon.model_zoo.vision":
        # If it were imported later, the module would displace the function `alexnet`.
        sys.modules[f"{fullname}.alexnet"] = real


def install() -> _Finder:
    finder = next((item for item in sys.meta_path if isinstance(item, _Finder)), None)
    if finder is None:
        check("mxnet" not in sys.modules, "another mxnet has been imported already")
        sys.meta_path.insert(0, finder := _Finder())
        _pass_on_to_spawned_processes(finder)
        for kind in (bool, int, float, object):  # NumPy 1.24 dropped `np.int` and its like
            vars(np).setdefault(kind.__name__, kind)
    return finder


def _pass_on_to_spawned_processes(finder: _Finder) -> None:
    """A spawned child unpickles its parent's preparation data before it imports the script."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {**prepare(name), "alias": finder}
