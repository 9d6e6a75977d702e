"""What this installation can do, under the names of MXNet's build options."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from .backends import onednn
from .base.errors import MXNetError, check, suggestion
from .context import num_gpus
from .ops.core.options import current_options

__all__ = ["Feature", "Features", "feature_list"]

_NAMES = """
CUDA CUDNN NCCL CUDA_RTC TENSORRT CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2 CPU_SSE4A CPU_AVX
CPU_AVX2 OPENMP SSE F16C JEMALLOC BLAS_OPEN BLAS_ATLAS BLAS_MKL BLAS_APPLE LAPACK MKLDNN OPENCV
CAFFE PROFILER DIST_KVSTORE CXX14 INT64_TENSOR_SIZE SIGNAL_HANDLER DEBUG TVM_OP
"""


def _has_cudnn() -> bool:
    if not (num_gpus() and current_options().cudnn):
        return False
    from .backends import cudnn

    try:
        return bool(cudnn.version())
    except MXNetError:
        return False


def _has_nccl() -> bool:
    if not num_gpus():
        return False
    try:
        from cupy.cuda import nccl

        return bool(nccl.available)
    except ImportError:
        return False


# The other names are switches of MXNet's C++ build, or parts that minimx does not have.
_PROBES: dict[str, Callable[[], object]] = {
    "CUDA": num_gpus,
    "CUDNN": _has_cudnn,
    "NCCL": _has_nccl,
    "MKLDNN": lambda: current_options().onednn and isinstance(onednn.load(), onednn.Library),
    "OPENCV": lambda: find_spec("cv2"),
    "PROFILER": lambda: True,
    "DIST_KVSTORE": lambda: find_spec("mpi4py"),
}


class Feature(NamedTuple):
    """One option, and whether it can be used in this process."""

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature. CUDA, CUDNN and NCCL are enabled only where there is a usable GPU."""
    return [Feature(name, name in _PROBES and bool(_PROBES[name]())) for name in _NAMES.split()]


class Features(dict[str, Feature]):
    """The features by name. There is one instance, which each call brings up to date."""

    _instance: "Features | None" = None

    def __new__(cls) -> "Features":
        if cls._instance is None:
            cls._instance = super().__new__(cls)
        return cls._instance

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether a feature is enabled. Its name may be in either case."""
        name = feature_name.upper()
        check(name in self, f"there is no feature {feature_name!r}{suggestion(name, self)}")
        return self[name].enabled
