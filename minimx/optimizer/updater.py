"""An optimizer together with its states, and how they are saved."""

import copy
import io
import os
import pickle
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.errors import MXNetError, check
from ..base.files import Path, read_bytes
from ..base.lists import as_list
from ..context import Context
from ..lr_scheduler import LRScheduler
from ..ndarray import NDArray
from ..ndarray.serial import restore_array
from .optimizer import Optimizer
from .scaler import LossScaler

_COUNTS = "num_update", "_index_update_count", "m_schedule", "_loss_scale"


class Updater:
    """Call it with an index, a gradient and a weight, or with a list of each, to take a step."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self._unplaced: set[Any] = set()  # loaded states that may be on another device
        self.scaler: LossScaler | None = None

    def use_scaler(self, scaler: LossScaler | None) -> None:
        """It goes on from a loss scale that was saved with the optimizer."""
        self.scaler = scaler
        if scaler and (saved := vars(self.optimizer).pop("_loss_scale", None)):
            scaler.values = saved

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        states, unplaced = self.states, self._unplaced
        parameters = [
            (key, w, g, states[key] if key in states and not unplaced else self._state(key, w))
            for key, g, w in zip(*map(as_list, (index, grad, weight)), strict=True)
        ]
        if isinstance(index, (list, tuple)):
            self.optimizer._update_all(parameters, self.scaler)
            if self.scaler:
                self.scaler.is_applied = False
        else:
            self.optimizer.update_multi_precision(*parameters[0])

    def _state(self, index: Any, weight: NDArray) -> Any:
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif index in self._unplaced:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
            self._unplaced.remove(index)
        return self.states[index]

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """A state with its arrays on a device."""
        if isinstance(state, list | tuple):
            return type(state)(self.sync_state_context(part, context) for part in state)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """A pickle of the states, and with `dump_optimizer` of the optimizer and its counts."""
        if not dump_optimizer:
            return pickle.dumps(self.states, 4)
        optimizer = copy.copy(self.optimizer)
        if self.scaler:
            vars(optimizer)["_loss_scale"] = self.scaler.values
        return pickle.dumps((self.states, optimizer), 4)

    def set_states(self, states: bytes) -> None:
        """Take what `get_states` gave, here or in MXNet. It runs no code that the pickle names."""
        self._adopt(*read_states(states))

    def progress(self) -> tuple[dict[Any, Any], dict[str, Any]]:
        """What `resume` takes: the states, and all else that changes with each step."""
        counts = {name: value for name, value in vars(self.optimizer).items() if name in _COUNTS}
        return self.states, counts | ({"_loss_scale": self.scaler.values} if self.scaler else {})

    def resume(self, states: dict[Any, Any], attributes: Mapping[str, Any]) -> None:
        """Go on from another optimizer's steps. This one's settings stay as they are."""
        vars(self.optimizer).update({n: v for n, v in attributes.items() if n in _COUNTS})
        self._adopt(states, None)

    def _adopt(self, states: dict[Any, Any], optimizer: Optimizer | None) -> None:
        self.states, self._unplaced = states, set(states)
        self.optimizer = optimizer or self.optimizer
        self.use_scaler(self.scaler)


def get_updater(optimizer: Optimizer) -> Updater:
    return Updater(optimizer)


def read_states(content: bytes) -> tuple[dict[Any, Any], Optimizer | None]:
    try:
        loaded = _Unpickler(io.BytesIO(content), encoding="latin1").load()
    except MXNetError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise MXNetError(f"these are not optimizer states: {error!r:.200}") from None
    states, optimizer = loaded if isinstance(loaded, tuple) and len(loaded) == 2 else (loaded, None)
    is_valid = isinstance(states, dict) and isinstance(optimizer, Optimizer | None)
    check(is_valid, "these are not optimizer states")
    return states, optimizer


def load_states(path: Path) -> tuple[dict[Any, Any], Optimizer | None]:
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
    ("builtins", "bytearray"): lambda text, *code: text.encode("latin1") if code else text[:],
    ("_codecs", "encode"): lambda text, code: text.encode("latin1"),
    ("numpy", "dtype"): _Dtype,
    ("numpy._core.multiarray", "scalar"): lambda kind, raw: np.frombuffer(raw, kind.dtype)[0],
}
_RENAMED = {"numpy.core.multiarray": "numpy._core.multiarray", "__builtin__": "builtins"}


class _Unpickler(pickle.Unpickler):
    """Admits arrays, numbers, and optimizers and schedules whose classes are already imported."""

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
