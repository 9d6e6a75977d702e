"""`minimx info`: the devices, and which libraries load."""

import os
import platform
from collections.abc import Callable
from importlib import metadata

from .. import __version__
from ..backends import cuda, cudnn, llvm, onednn
from ..base.errors import MXNetError, check
from ..ops.core.options import current_options

_PACKAGES = (
    "numpy", "opencv-python-headless", "huggingface_hub", "mpi4py", "onnx", "onnxruntime",
    "graphviz",
)  # fmt: skip


def _gpus() -> str:
    count, cupy = cuda.device_count(), cuda.import_cupy()
    cards = map(cupy.cuda.runtime.getDeviceProperties, range(count))
    names = [f"{card['name'].decode()} ({card['totalGlobalMem'] >> 30} GB)" for card in cards]
    major, minor = divmod(cupy.cuda.runtime.runtimeGetVersion() // 10, 100)
    return f"{', '.join(names)}; CuPy {cupy.__version__}, CUDA {major}.{minor}"


def _onednn() -> str:
    check(current_options().onednn, "MINIMX_ONEDNN is 0")
    library = onednn.library()
    return f"{library.version}, from {library.path}"


def _llvm() -> str:
    check(current_options().llvm, "MINIMX_LLVM is 0")
    compiler = llvm.compiler()
    return f"{compiler.version}, for {compiler.processor}"


def _cudnn() -> str:
    check(current_options().cudnn, "MINIMX_CUDNN is 0")
    return cudnn.version()


def info() -> None:
    print(f"minimx {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(f"CPU: {os.cpu_count()} cores, {platform.machine()}")
    reports: dict[str, Callable[[], str]] = {
        "oneDNN": _onednn,
        "LLVM": _llvm,
        "GPU": _gpus,
        "cuDNN": _cudnn,
    }
    for name, report in reports.items():
        try:
            print(f"{name}: {report()}")
        except MXNetError as error:
            print(f"{name}: not in use: {error}")
    for package in _PACKAGES:
        found = next(iter(metadata.distributions(name=package)), None)
        print(f"{package}: {found.version if found else 'not installed'}")
