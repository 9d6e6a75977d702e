"""An optimizer together with its states, and how they are saved."""

import copy
import pickle
from collections.abc import Mapping
from typing import Any

from ..context import Context
from ..ndarray import NDArray
from ..random import random_state, restore_random_state
from .optimizer import COUNTS, Optimizer
from .scaler import LossScaler
from .states import read_states


class Updater:
    """An `optimizer` together with the `states` of its parameters, which it makes as needed.

    `updater(index, grad, weight)` takes a step in place. It also takes a list of each.
    """

    loads = 0  # how often it has been given states
    rank = 0  # in a job, whose ranks have random numbers of their own

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self._unplaced: set[Any] = set()  # loaded states that may be on another device
        self.scaler: LossScaler | None = None

    @property
    def confirmed_optimizer(self) -> Optimizer:
        """The optimizer, whose counts leave out the steps that are known to have been skipped."""
        self.optimizer._confirm()
        return self.optimizer

    def use_scaler(self, scaler: LossScaler | None) -> None:
        """Use a loss scaler, which resumes from a scale that was saved with the optimizer."""
        self.scaler = scaler
        if scaler and (saved := vars(self.optimizer).pop("_loss_scale", None)):
            scaler.values = saved

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, (list, tuple)):
            self.optimizer.update_multi_precision(index, weight, grad, self._state(index, weight))
            return
        states = list(map(self.states.get, index))
        if self._unplaced or not all(map(self.states.__contains__, index)):
            states = list(map(self._state, index, weight))
        self.optimizer._update_all([*zip(index, weight, grad, states, strict=True)], self.scaler)
        if self.scaler:
            self.scaler.is_applied = False

    def _state(self, index: Any, weight: NDArray) -> Any:
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif index in self._unplaced:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
            self._unplaced.remove(index)
        return self.states[index]

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """A state, which may be nested, with its arrays on `context`."""
        if isinstance(state, list | tuple):
            return type(state)(self.sync_state_context(part, context) for part in state)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False, **notes: Any) -> bytes:
        """A pickle of the states, and with `dump_optimizer` of all else that a step changes.

        That is the optimizer, with the loss scale, the random state and `notes` as attributes.
        """
        if not dump_optimizer:
            return pickle.dumps(self.states, 4)
        optimizer = copy.copy(self.optimizer)
        if self.scaler:
            vars(optimizer)["_loss_scale"] = self.scaler.values
        vars(optimizer).update(notes, _random_state=(self.rank, random_state()))
        return pickle.dumps((self.states, optimizer), 4)

    def set_states(self, states: bytes) -> None:
        """Load the bytes of `get_states`, ours or MXNet's. No code from the pickle runs."""
        self._adopt(*read_states(states))

    def progress(self) -> tuple[dict[Any, Any], dict[str, Any]]:
        """What `resume` takes: the states, and all else that changes with each step."""
        self.optimizer._confirm(wait=True)
        counts, _ = self.optimizer._counts()
        return self.states, counts | ({"_loss_scale": self.scaler.values} if self.scaler else {})

    def resume(self, states: dict[Any, Any], attributes: Mapping[str, Any]) -> None:
        """Continue from another updater's `progress`. The optimizer keeps its own settings."""
        self.optimizer._confirm(wait=True)
        kept = *COUNTS, "_loss_scale", "_random_state"
        vars(self.optimizer).update({n: v for n, v in attributes.items() if n in kept})
        self._adopt(states, None)

    def _adopt(self, states: dict[Any, Any], optimizer: Optimizer | None) -> None:
        self.states, self._unplaced = states, set(states)
        self.optimizer = optimizer or self.optimizer
        self.use_scaler(self.scaler)
        self.loads += 1
        if saved := vars(self.optimizer).pop("_random_state", None):
            restore_random_state(saved[1], with_seeds=saved[0] == self.rank)


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` for this optimizer, with no states yet."""
    return Updater(optimizer)
