"""Reading pickled optimizer states without running code from the file."""

import io
import os
import pickle
import pickletools
import random
import sys
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.errors import MXNetError, check
from ..files.access import Path, read_bytes
from ..lr_scheduler import LRScheduler
from ..ndarray import NDArray
from ..ndarray.serial import restore_array
from .optimizer import Optimizer


def read_states(content: bytes) -> tuple[dict[Any, Any], Optimizer | None]:
    """The states by index in a pickle of `Updater.get_states`, and its optimizer if it has one."""
    try:
        for _ in pickletools.genops(content):  # checks each length against what is left
            pass
        loaded = _Unpickler(io.BytesIO(content), encoding="latin1").load()
    except MXNetError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise MXNetError(f"these are not optimizer states: {error!r:.200}") from None
    states, optimizer = loaded if isinstance(loaded, tuple) and len(loaded) == 2 else (loaded, None)
    is_valid = isinstance(states, dict) and isinstance(optimizer, Optimizer | None)
    check(is_valid, "these are not optimizer states")
    if hasattr(optimizer, "_random_state"):
        check(_is_random_state(vars(optimizer)["_random_state"]), "the random state is damaged")
    return states, optimizer


def _is_random_state(saved: Any) -> bool:
    """Tried on spare generators, so that a damaged file changes none of the real ones."""
    try:
        _, state = saved
        random.Random().setstate(state["epochs"])
        pairs = [np.array(pair, np.int64) for pair in state["devices"].values()]
        return all(pair.shape == (2,) for pair in pairs) and all(map(str.strip, state["devices"]))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        return False


def load_states(path: Path) -> tuple[dict[Any, Any], Optimizer | None]:
    """`read_states` of a file."""
    content = read_bytes(path)
    try:
        return read_states(content)
    except MXNetError as error:
        raise MXNetError(f"cannot load {os.fspath(path)}: {error}") from None


class _Dtype:
    """Stands for a NumPy dtype, whose own pickled state could make it hold objects."""

    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = as_dtype(code)

    def __setstate__(self, state: object) -> None:
        pass


_HARMLESS: dict[tuple[str, str], Any] = {
    ("minimx.ndarray.serial", "restore_array"): restore_array,
    ("minimx.ndarray.ndarray", "NDArray"): lambda handle: NDArray.__new__(NDArray),
    ("minimx.ndarray.sparse", "RowSparseNDArray"): lambda handle: NDArray.__new__(NDArray),
    ("builtins", "bytearray"): lambda text, *code: text.encode("latin1") if code else text[:],
    ("_codecs", "encode"): lambda text, code: text.encode("latin1"),
    ("numpy", "dtype"): _Dtype,
    ("numpy._core.multiarray", "scalar"): lambda kind, raw: np.frombuffer(raw, kind.dtype)[0],
}
_RENAMED = {"numpy.core.multiarray": "numpy._core.multiarray", "__builtin__": "builtins"}


class _Unpickler(pickle._Unpickler):
    """Admits arrays, numbers, and optimizers and schedules whose classes are already imported.

    The unpickler in C allocates for the largest memo index in a file, and has no hook for BUILD.
    """

    stack: list[Any]

    def _build(self) -> None:
        is_instance = isinstance(self.stack[-2], NDArray | Optimizer | LRScheduler | _Dtype)
        check(is_instance, "the states would change something that is not their own")
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]

    dispatch: Any = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _build}  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Any:
        module = _RENAMED.get(module, module)
        if module.startswith("mxnet."):
            module = "minimx" + module.removeprefix("mxnet").replace(
                ".optimizer.optimizer", ".optimizer"
            )
        if (module, name) in _HARMLESS:
            return _HARMLESS[module, name]
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type) and issubclass(found, Optimizer | LRScheduler):
            return found
        raise MXNetError(
            f"the states name {module}.{name}; only arrays, and Optimizer and LRScheduler "
            "classes that are already imported, may be loaded"
        )
