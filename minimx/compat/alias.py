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
        raise UnsupportedError(
            f"minimx does not support {FEATURES[self.__name__.partition('.')[2]]}"
        )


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
        return _Absent(spec.name) if inner in FEATURES else None if inner else _Package(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        inner = module.__name__.partition(".")[2]
        if not inner:
            importlib.import_module(".private", __package__)
        elif inner not in FEATURES:
            real = sys.modules[f"minimx.{_MOVED.get(inner, inner)}"]
            if inner in _MOVED:  # a module of its own: the import sets it on the real parent
                own = sys.modules.get(f"minimx.{inner}")
                if own is not None:
                    vars(module).update({k: v for k, v in vars(own).items() if k[:2] != "__"})
                vars(module)["__getattr__"] = lambda name: getattr(real, name)
            else:
                sys.modules[module.__name__] = real
                if any(path.startswith(f"{inner}.") for path in _MOVED):
                    vars(real).setdefault("__path__", [])  # only a package can have modules
                if inner == "gluon.model_zoo.vision":
                    # If it were imported later, the module would displace the function `alexnet`.
                    sys.modules[f"{module.__name__}.alexnet"] = real

    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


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
