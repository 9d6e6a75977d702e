"""Trainer: applies an optimizer to parameters."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .. import kvstore as kv, optimizer as opt
from ..base.errors import UsageError, check, check_argument
from ..files.access import Path, atomic_writer
from ..files.saves import repeatable
from ..imperative.tape import Variable
from ..kvstore import replicas
from ..kvstore.job import Job, Replicas
from ..kvstore.kvstore import check_no_compression
from ..ndarray import NDArray
from ..optimizer.states import load_states
from .parameter import Parameter, after_first_value
from .parameter_dict import ParameterDict


def _variable(array: NDArray) -> Variable:
    return array.origin[0]  # type: ignore[index, return-value]


def _share(job: Job, *params: Parameter) -> None:
    """Broadcast rank 0's values of those parameters that are initialized."""
    job.broadcast({param.name: param._arrays() for param in params if param._replicas})


def _renumbered(by_index: Mapping[Any, Any], indices: Mapping[int, int]) -> dict[Any, Any]:
    return {indices.get(key, key): value for key, value in by_index.items()}


class Trainer:
    """Updates parameters from their gradients: call `step` after each `backward`.

    With several contexts the gradients are summed, the first context takes the step, and its
    weights go to the others. With a distributed store they are summed over the ranks too, and
    every rank starts from rank 0's weights. Unlike a Module, it decays every parameter whose
    `wd_mult` is not 0.

    Args:
        params: What to train, usually `net.collect_params()`.
        optimizer: An Optimizer, or the name of one, such as "sgd" or "adam".
        optimizer_params: The arguments for a name, such as `{"learning_rate": 0.1}`.
        kvstore: A store or its name. "dist_sync" trains on all ranks of an MPI job.
        compression_params: Gradient compression, which is refused.
        update_on_kvstore: It has no effect, since there is no parameter server.
    """

    _amp_loss_scaler: object  # `amp.init_trainer` sets it
    _places: Sequence[int] = ()  # each parameter's position in the order that was given
    _update_on_kvstore = False  # scripts read it, and then find the states in `_updaters`

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: str | opt.Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | kv.KVStoreBase | None = "device",
        compression_params: dict[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if isinstance(params, ParameterDict):
            params._check_complete(for_training=True)
        given: Any = params
        if isinstance(params, ParameterDict | Mapping):
            # States are numbered by sorted name, as in MXNet's files. A network that is built
            # again has other names, which may sort differently ("dense10" < "dense9"). So
            # `save_states` also saves the order that was given, and `load_states` matches by it.
            given = [params[name] for name in params]
            params = [params[name] for name in sorted(params)]
        is_valid = isinstance(params, list | tuple) and all(
            isinstance(p, Parameter) for p in params
        )
        check_argument(is_valid, "Trainer takes a ParameterDict, or a list or dict of Parameters")
        check_no_compression(compression_params)
        job = kv.create(kvstore or "local")._job
        self._params = list(dict.fromkeys(params))
        places = {param: place for place, param in enumerate(dict.fromkeys(given))}
        self._places = [places[param] for param in self._params]
        self._updater = opt.Updater(opt.create(optimizer, **optimizer_params or {}))
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._scale = self._optimizer.rescale_grad
        self._ranks = job.replicas(self._updater, self._weights_by_index) if job else None
        self._has_shared_weights = False
        if job:
            _share(job, *self._params)
            deferred = (param for param in self._params if not param._replicas)
            after_first_value.update(dict.fromkeys(deferred, functools.partial(_share, job)))

    def _weights_by_index(self) -> dict[int, list[NDArray]]:
        return {
            index: param._arrays() for index, param in enumerate(self._params) if param._replicas
        }

    @property
    def optimizer(self) -> opt.Optimizer:
        """The optimizer, which `load_states` replaces with the saved one."""
        return self._updater.confirmed_optimizer

    _optimizer = optimizer

    @property
    def _updaters(self) -> list[opt.Updater]:
        return [self._updater]

    @property
    def learning_rate(self) -> float:
        """The current learning rate: the schedule's, if the optimizer has one."""
        return self.optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Use the rate `lr` from the next step on. The optimizer must have no schedule."""
        self.optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over the contexts and ranks, and update the parameters.

        Args:
            batch_size: What the gradients are divided by: 1 if the loss is a mean already.
            ignore_stale_grad: Whether to skip a parameter whose gradient backward has not written
                since the last step. Otherwise that is an error.
        """
        trained = self._fresh(ignore_stale_grad)
        self.allreduce_grads()
        self._update(self._fresh(ignore_stale_grad) if self._ranks else trained, batch_size)

    def allreduce_grads(self) -> None:
        """The first half of `step`: afterwards each context has the sum of the gradients.

        Call it, and then `update`, to clip or inspect the sums in between.
        """
        replicated = [p for p in self._params if len(p._replicas) > 1 and p.grad_req != "null"]
        if replicated:
            replicas.sum_over_devices(param._grads() for param in replicated)
        if self._ranks:
            self._sum_over_ranks(self._ranks)

    def _sum_over_ranks(self, ranks: Replicas) -> None:
        if not self._has_shared_weights:  # one rank may have loaded a checkpoint meanwhile
            _share(ranks.job, *self._params)
            self._has_shared_weights = True
        weights = self._weights_by_index()
        trained = (index for index in weights if self._params[index].grad_req != "null")
        fresh = [index for index in trained if any(_variable(w).is_fresh for w in weights[index])]
        for index in ranks.sum_gradients(fresh, lambda index: weights[index][0].grad):
            for array in weights[index]:
                _variable(array).is_fresh = True
            replicas.spread(weights[index][0].grad, self._params[index]._grads())

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, with the same arguments: update from the summed gradients."""
        self._update(self._fresh(ignore_stale_grad), batch_size)

    def _fresh(self, ignore_stale_grad: bool) -> dict[int, list[NDArray]]:
        """The copies of each parameter that takes a step, by its index."""
        trained = {}
        for index, param in enumerate(self._params):
            if param._grad_req == "null" or (ignore_stale_grad and param._deferred_init):
                continue
            # The usual case, one fresh copy, avoids calls: this runs for every parameter.
            arrays = [*param._replicas.values()] or param._arrays()
            if len(arrays) == 1 and arrays[0].origin[0].is_fresh:  # type: ignore[index, union-attr]
                trained[index] = arrays
                continue
            stale = [array for array in arrays if not _variable(array).is_fresh]
            if stale and not ignore_stale_grad:
                raise UsageError(
                    f"backward has not written the gradient of {param.name} on {stale[0].device} "
                    "since the last step; if that is meant, pass ignore_stale_grad=True"
                )
            if len(stale) < len(arrays):
                trained[index] = arrays
                if param.grad_req == "write":
                    for array in stale:
                        array.grad[...] = 0  # or an old gradient would be summed in
        return trained

    def _update(self, trained: dict[int, list[NDArray]], batch_size: float) -> None:
        self._updater.optimizer.rescale_grad = self._scale / batch_size
        variables: list[Any] = [arrays[0].origin[0] for arrays in trained.values()]  # type: ignore[index]
        replicas.update(self._updater, self._ranks, trained, [v.grad for v in variables])
        if sum(map(len, trained.values())) > len(trained):  # there are several contexts
            variables = [_variable(array) for arrays in trained.values() for array in arrays]
        for variable in variables:
            variable.is_fresh = False

    @repeatable
    def save_states(self, fname: Path) -> None:
        """Save the optimizer to a file: its schedule, its counts, and states such as momenta."""
        with atomic_writer(fname) as file:
            order = [param.name for param in self._params], list(self._places)
            file.write(self._updater.get_states(dump_optimizer=True, _order=order))

    def load_states(self, fname: Path) -> None:
        """Resume from a file of `save_states`, whose optimizer and schedule replace ours."""
        states, optimizer = load_states(fname)
        if optimizer and (order := vars(optimizer).pop("_order", None)):
            indices = self._indices_for(order[0], order[1], fname)
            for name in ("_index_update_count", "lr_mult", "wd_mult"):
                setattr(optimizer, name, _renumbered(getattr(optimizer, name), indices))
            states = _renumbered(states, indices)
        self._updater._adopt(states, optimizer)
        self.optimizer.param_dict = dict(enumerate(self._params))

    def _indices_for(
        self, names: Sequence[str], places: Sequence[int], path: Path
    ) -> dict[int, int]:
        """Our index for each saved index: by name if we have all their names, else by position."""
        own = [param.name for param in self._params]
        if names == own or not (places and self._places):
            return {}
        if len(set(own)) == len(own) and set(names) <= set(own):
            return {index: own.index(name) for index, name in enumerate(names)}
        check(
            len(names) == len(own),
            f"{path} has the states of {len(names)} parameters, not {len(own)}",
        )
        at_place = {place: index for index, place in enumerate(self._places)}
        return {index: at_place[place] for index, place in enumerate(places)}
