"""The base class of optimizers: what a step's rate, decay and count are for each parameter."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

from ..base.class_registry import ClassRegistry
from ..base.dtypes import widened
from ..base.errors import UsageError
from ..base.faces import in_face, in_np, is_built_in
from ..base.modes import mode_scope, modes
from ..imperative.dispatch import evaluate
from ..ir import Value
from ..lr_scheduler import DefaultRate, LRScheduler
from ..ndarray import NDArray
from ..ops.primitives.pointwise import equal, where
from .scaler import LossScaler

ParamUpdate = tuple[Any, NDArray, NDArray, Any]  # a parameter's index, weight, gradient and state


# The attributes that a step changes, which a skipped step restores and a resumed run adopts.
COUNTS = "num_update", "_index_update_count", "m_schedule", "_last_rates", "_pending"


def newest(master: Value, weight: Value) -> Value:
    """The float32 master copy, except where the 16-bit weight was set since, as by a load."""
    return where(equal(master.astype(weight.dtype), weight), master, weight.astype(master.dtype))


class Optimizer:
    """The base of optimizers, whose keywords they all take.

    A subclass defines `create_state` and `update`. A parameter is known by its index.

    In the subclasses' formulas, w is a weight, t its number of steps, and lr and wd include its
    `lr_mult` and `wd_mult`. States have the weight's shape and start at zero, and

        g = clip(rescale_grad * gradient)
        gw = clip(rescale_grad * gradient + wd * w)

    Args:
        rescale_grad: A factor for each gradient. Trainer and Module divide by the batch size here.
        param_idx2name: The parameters' names. Given these, weight decay applies only to names that
            end in "_weight" or "_gamma".
        wd: The weight decay.
        clip_gradient: The largest magnitude of a gradient's elements, or None.
        learning_rate: lr: by default 0.01, unless a subclass has another. It becomes the `base_lr`
            of a schedule.
        lr_scheduler: A schedule, which gives the rate for each number of updates.
        sym: A symbol whose variables may have `lr_mult` and `wd_mult`.
        begin_num_update: The number of updates that were made before, for resuming.
        multi_precision: Whether 16-bit weights get a float32 master copy, which is what is updated.
        param_dict: Gluon's parameters by index, whose `lr_mult` and `wd_mult` come first.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]]
    allow_np_array = False  # whether a subclass's own methods get the arrays of `mx.np`
    _master_first = True  # where the float32 copy stands in a state, as in MXNet's files
    _decaying: tuple[str, ...] = ("_weight", "_gamma")  # how the names with weight decay end

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: LRScheduler | None = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr = 0.01 if learning_rate is None else learning_rate
        self.lr_scheduler, self.multi_precision = lr_scheduler, multi_precision
        if isinstance(learning_rate, DefaultRate):
            self.lr = float(learning_rate)
            learning_rate = self.lr if getattr(lr_scheduler, "has_default_rate", False) else None
        if lr_scheduler is not None and learning_rate is not None:
            lr_scheduler.base_lr = learning_rate
        self.begin_num_update = self.num_update = begin_num_update
        self._index_update_count: dict[Hashable, int] = {}
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.allow_np_array = modes.np_array
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: type[Optimizer]) -> type[Optimizer]:
        """A decorator that makes a subclass known to `create` by its name."""
        return registry.register(klass)

    @staticmethod
    def create_optimizer(name: str | Optimizer, **kwargs: Any) -> Optimizer:
        """The optimizer of a name such as "sgd", in any case, made with these keywords."""
        return registry.create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The current learning rate: the schedule's, if there is one."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Use the rate `lr` from the next step on. There must be no schedule."""
        if self.lr_scheduler is not None:
            raise UsageError("the optimizer has an lr_scheduler, which sets the rate")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set factors for the learning rate, by name or by index."""
        self.lr_mult = self._declared("__lr_mult__") | dict(args_lr_mult)

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set factors for the weight decay, by name or by index."""
        spared = (n for n in self.idx2name.values() if not n.endswith(self._decaying))
        self.wd_mult = (
            dict.fromkeys(spared, 0.0) | self._declared("__wd_mult__") | dict(args_wd_mult)
        )

    def _learn_symbol(self, sym: Any) -> None:
        """Take the `lr_mult` and `wd_mult` of a symbol's variables, unless they are set."""
        if not self.sym_info:
            self.sym_info = sym.attr_dict(), sym.list_arguments()
            self.lr_mult = self._declared("__lr_mult__") | self.lr_mult
            self.wd_mult = self._declared("__wd_mult__") | self.wd_mult

    def _declared(self, key: str) -> dict[Any, float]:
        attributes, names = self.sym_info or ({}, ())
        return {n: float(attributes[n][key]) for n in names if key in attributes.get(n, ())}

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """What the optimizer keeps for a parameter between steps: an array, a tuple or None."""

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Take a step for parameter `index` from `grad`: change `weight` and `state` in place."""
        raise NotImplementedError

    def _call(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call a method with arrays of `mx.np` if a subclass is written so, and give NDArrays."""
        if self.allow_np_array and not is_built_in(method):
            return in_np(method, *args)
        return method(*in_face(args, False))

    def _has_master(self, weight: NDArray) -> bool:
        return self.multi_precision and widened(weight.spec.dtype) != weight.spec.dtype

    def _master_and_state(self, state: Any) -> tuple[NDArray, Any]:
        return (state[0], state[1]) if self._master_first else (state[1], state[0])

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """`create_state`, paired with a float32 master copy if `multi_precision` calls for one."""
        if not self._has_master(weight):
            return self._call(self.create_state, index, weight)
        master = weight.detach().astype("float32")
        return self._master_and_state((master, self._call(self.create_state, index, master)))

    def update_multi_precision(
        self, index: Any, weight: NDArray, grad: NDArray, state: Any
    ) -> None:
        """`update`, on the float32 copy if the weight has one. It also takes a list of each."""
        if isinstance(index, list | tuple):
            for parameter in zip(index, weight, grad, state, strict=True):
                self.update_multi_precision(*parameter)
            return
        if not self._has_master(weight):
            self._call(self.update, index, weight, grad, state)
            return
        master, state = self._master_and_state(state)
        with mode_scope(recording=False):
            evaluate(newest, [master, weight], out=[master])
        self._call(self.update, index, master, grad.astype("float32"), state)
        master.copyto(weight)

    def _update_all(self, parameters: Sequence[ParamUpdate], scaler: LossScaler | None) -> None:
        """Take one step for each parameter, or none if the scaler finds an overflow."""
        if scaler and parameters and not scaler.admits([grad for _, _, grad, _ in parameters]):
            return
        for parameter in parameters:
            self.update_multi_precision(*parameter)

    @property
    def _is_lazy(self) -> bool:
        """Whether a step with a `row_sparse` gradient changes only the rows that this has."""
        return False

    def _confirm(self, wait: bool = False) -> None:
        """Uncount the steps that are known to have overflowed; with `wait`, all of them."""

    def _counts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy of all that a step changes on the host: its own, and its schedule's."""
        own = {name: copy.copy(vars(self)[name]) for name in COUNTS if name in vars(self)}
        return own, dict(getattr(self.lr_scheduler, "__dict__", {}))

    def _restore_counts(self, counts: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(counts[0])
        getattr(self.lr_scheduler, "__dict__", {}).update(counts[1])

    def _next_rate(self, indices: Sequence[Any]) -> float:
        """The learning rate that a step of these parameters would have."""
        counts = (self._index_update_count.get(i, self.begin_num_update) + 1 for i in indices)
        count = max([self.num_update, *counts])
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(count)

    def _settings(self, indices: Sequence[Any]) -> dict[str, Any]:
        """All that must be equal for two optimizers to take the same step, given rate and scale."""
        numbers = {n: v for n, v in vars(self).items() if isinstance(v, int | float | None)}
        agreed = "lr", "lr_scheduler", "rescale_grad", "_unconfirmed_batch", *COUNTS
        factors = {
            "class": type(self).__name__,
            "lr_mult or wd_mult": tuple(map(self._factors, indices)),
        }
        return {name: value for name, value in numbers.items() if name not in agreed} | factors

    def _update_count(self, index: Any) -> None:
        counts = self._index_update_count
        for each in index if isinstance(index, (list, tuple)) else (index,):
            counts[each] = count = counts.get(each, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def _factors(self, index: Any) -> tuple[float, float]:
        """A parameter's `lr_mult` and `wd_mult`."""
        if index in self.param_dict:
            param = self.param_dict[index]
            return param.lr_mult, param.wd_mult
        name, for_lr, for_wd = self.idx2name.get(index), self.lr_mult, self.wd_mult
        return for_lr.get(index, for_lr.get(name, 1.0)), for_wd.get(index, for_wd.get(name, 1.0))

    def _get_lr(self, index: Any) -> float:
        return self.learning_rate * self._factors(index)[0]

    def _get_wd(self, index: Any) -> float:
        return self.wd * self._factors(index)[1]

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        return [self._get_wd(index) for index in indices]

    def __getstate__(self) -> dict[str, Any]:
        self._confirm(wait=True)
        dropped = "param_dict", "_batches", "_unconfirmed_batch"
        return {name: value for name, value in vars(self).items() if name not in dropped}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, param_dict={})


registry = ClassRegistry(Optimizer, "optimizer")
Optimizer.opt_registry = registry.classes
