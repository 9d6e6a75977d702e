"""CompileOptions: all that decides how a graph is compiled, apart from the graph and the device.

They are part of every cache's key, so a change of options empties no cache.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import Any

from .precision import Precision


@dataclasses.dataclass(frozen=True, eq=False)
class CompileOptions:
    """Equal options are interned as one object, so that each call's cache key hashes quickly."""

    passes_off: frozenset[str] = frozenset()
    preferred_kernels: tuple[str, ...] = ()
    precision: Precision | None = None
    tf32: bool = True
    deterministic: bool = False
    autotune: bool = True
    cudnn: bool = True
    onednn: bool = True
    llvm: bool = True
    anomalies: tuple[str, ...] = ()  # "NaN" and "infinity", while each call is checked for them
    single_call: bool = False  # one operator alone, whose launches are not replayed

    def replace(self, **changes: Any) -> CompileOptions:
        return _interned(*(vars(self) | changes).values())


_interned = functools.cache(CompileOptions)
DEFAULT_OPTIONS = CompileOptions().replace()

_FLAGS = {
    "tf32": "MXNET_CUDA_ALLOW_TENSOR_CORE",
    "deterministic": "MXNET_ENFORCE_DETERMINISM",
    "autotune": "MXNET_CUDNN_AUTOTUNE_DEFAULT",
    "cudnn": "MINIMX_CUDNN",
    "onednn": "MINIMX_ONEDNN",
    "llvm": "MINIMX_LLVM",
}


class _Process:
    """The options that all threads share.

    Scripts often set environment variables after their imports, yet reading them takes as long
    as a small call. So `update` reads them, and it is called only when something is compiled.
    """

    def __init__(self) -> None:
        self.options = DEFAULT_OPTIONS
        self.passes_off: list[str] = []  # a name for each open scope of `without_passes`

    def update(self, **changes: Any) -> CompileOptions:
        for field, variable in _FLAGS.items():
            text = os.environ.get(variable, "").strip().lower()
            default = getattr(DEFAULT_OPTIONS, field)
            changes[field] = text not in ("0", "false", "off") if text else default
        named = os.environ.get("MINIMX_PASSES_OFF", "").replace(",", " ").split()
        self.options = self.options.replace(
            passes_off=frozenset(named + self.passes_off), **changes
        )
        return self.options


process = _Process()
_scoped: contextvars.ContextVar[CompileOptions] = contextvars.ContextVar("options")


def current_options() -> CompileOptions:
    """Those of this thread's innermost `using_options`, or else the process's."""
    return _scoped.get(None) or process.update()


@contextlib.contextmanager
def using_options(options: CompileOptions) -> Iterator[None]:
    """Use these options for whatever this thread traces or binds inside the scope."""
    token = _scoped.set(options)
    try:
        yield
    finally:
        _scoped.reset(token)
