"""Environment variables. They are read when a kernel is planned."""

import os


def _flag(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    return text not in ("0", "false", "off") if text else default


def tf32_allowed() -> bool:
    return _flag("MXNET_CUDA_ALLOW_TENSOR_CORE", True)


def determinism_enforced() -> bool:
    return _flag("MXNET_ENFORCE_DETERMINISM", False)


def onednn_enabled() -> bool:
    return _flag("MINIMX_ONEDNN", True)


def onednn_library() -> str:
    return os.environ.get("MINIMX_ONEDNN_LIBRARY", "")


def autotune() -> bool:
    return _flag("MXNET_CUDNN_AUTOTUNE_DEFAULT", True)


def passes_off() -> list[str]:
    return os.environ.get("MINIMX_PASSES_OFF", "").replace(",", " ").split()


def cudnn_enabled() -> bool:
    return _flag("MINIMX_CUDNN", True)
