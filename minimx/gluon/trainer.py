"""Trainer: applies an optimizer to parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import kvstore as kv, optimizer as opt
from ..base.errors import MXNetError, check_argument
from ..base.files import Path, atomic_writer
from ..imperative.tape import Variable
from ..ndarray import NDArray
from ..optimizer.updater import load_states
from .parameter import Parameter
from .parameter_dict import ParameterDict


class _StaleGradientError(MXNetError, UserWarning):
    """MXNet raises `UserWarning` here."""


def _variable(array: NDArray) -> Variable:
    return array.origin[0]  # type: ignore[index, return-value]


class Trainer:
    """Unlike Module, it decays every parameter, unless that has `wd_mult` 0.

    With several contexts the gradients are summed, the first context takes the step, and its
    weights go to the others. So `update_on_kvstore` changes nothing.
    """

    _amp_loss_scaler: object  # `amp.init_trainer` sets it

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: str | opt.Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | kv.KVStore | None = "device",
        compression_params: dict[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if isinstance(params, ParameterDict | Mapping):
            params = [params[name] for name in sorted(params)]  # saved states are in this order
        is_valid = isinstance(params, list | tuple) and all(
            isinstance(p, Parameter) for p in params
        )
        check_argument(is_valid, "Trainer takes a ParameterDict, or a list or dict of Parameters")
        kv.check_no_compression(compression_params)
        if kvstore is not None:
            kv.create(kvstore)  # all stores sum alike, so it only has to exist
        self._params = list(dict.fromkeys(params))
        self._updater = opt.Updater(opt.create(optimizer, **optimizer_params or {}))
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._scale = self._optimizer.rescale_grad

    @property
    def optimizer(self) -> opt.Optimizer:
        return self._updater.optimizer

    _optimizer = optimizer

    @property
    def learning_rate(self) -> float:
        return self.optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over the contexts, and update with them divided by `batch_size`.

        A gradient that backward has not written since the last step is an error. With
        `ignore_stale_grad`, its parameter is passed over.
        """
        trained = self._fresh(ignore_stale_grad)
        self.allreduce_grads()
        self._update(trained, batch_size)

    def allreduce_grads(self) -> None:
        """The first half of `step`: afterwards each context has the sum of the gradients."""
        for param in self._params:
            if len(param._replicas) > 1 and param.grad_req != "null":
                kv.spread(kv.total(param.list_grad()), param.list_grad())

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`."""
        self._update(self._fresh(ignore_stale_grad), batch_size)

    def _fresh(self, ignore_stale_grad: bool) -> dict[int, list[NDArray]]:
        """The copies of each parameter that takes a step, by its index."""
        trained = {}
        for index, param in enumerate(self._params):
            if param._grad_req == "null" or (ignore_stale_grad and param._deferred_init):
                continue
            arrays = [*param._replicas.values()] or param.list_data()
            if len(arrays) == 1 and _variable(arrays[0]).is_fresh:
                trained[index] = arrays
                continue
            stale = [array for array in arrays if not _variable(array).is_fresh]
            if stale and not ignore_stale_grad:
                raise _StaleGradientError(
                    f"backward has not written the gradient of {param.name} on {stale[0].device} "
                    "since the last step; if that is meant, pass ignore_stale_grad=True"
                )
            if len(stale) < len(arrays):
                trained[index] = arrays
            for array in stale if index in trained and param.grad_req == "write" else ():
                array.grad[...] = 0  # or an old gradient would be summed in
        return trained

    def _update(self, trained: dict[int, list[NDArray]], batch_size: float) -> None:
        self.optimizer.rescale_grad = self._scale / batch_size
        firsts = [arrays[0] for arrays in trained.values()]
        variables = list(map(_variable, firsts))
        self._updater(list(trained), [variable.grad for variable in variables], firsts)
        for arrays in trained.values():
            if len(arrays) > 1:
                kv.spread(arrays[0], arrays)
                variables += map(_variable, arrays)
        for variable in variables:
            variable.is_fresh = False

    def save_states(self, fname: Path) -> None:
        """Save the optimizer, with its schedule, its counts and its arrays."""
        with atomic_writer(fname) as file:
            file.write(self._updater.get_states(dump_optimizer=True))

    def load_states(self, fname: Path) -> None:
        self._updater._adopt(*load_states(fname))
        self.optimizer.param_dict = dict(enumerate(self._params))
