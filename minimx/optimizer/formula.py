"""Optimizers that are a formula on Values, which is applied to all tensors in one launch."""

import functools
import weakref
from collections.abc import Hashable, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..backends import Buffer
from ..base.attributes import Shape
from ..base.cache import Cache
from ..base.dtypes import float64, int64, widened
from ..base.errors import MXNetError, check
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..imperative.bound import BoundGraph
from ..imperative.dispatch import evaluate
from ..imperative.traced import Passes, TracedFunction
from ..ir import Spec, Value, trace, write_back
from ..ndarray import NDArray, zeros
from ..ndarray.ndarray import as_ndarray, sparse_module
from ..ops.core.kernels import Target
from ..ops.core.options import process
from ..ops.library.updates.formulas import Step
from ..ops.primitives.gather import take
from ..ops.primitives.movement import iota
from ..ops.primitives.multi_tensor import for_each
from ..ops.primitives.pointwise import equal, isnan, where
from .optimizer import Optimizer, ParamUpdate, newest
from .scaler import LossScaler, adapt
from .skipping import MOST_UNCONFIRMED, Unconfirmed

Row = tuple[float, ...]

_hooks = attrgetter("_update_count", "_get_lr", "_get_wd")  # which some subclasses override


class _Form(NamedTuple):
    """What decides the graph of a step, apart from its arrays' specs."""

    step: Step
    names: tuple[str, ...]  # of its numbers
    has_master: bool


def with_numbers(hyper: Any, **changes: Any) -> SimpleNamespace:
    """For a step that hands on to another's formula."""
    return SimpleNamespace(**vars(hyper) | changes)


def _apply_step_of(form: _Form, *values: Value) -> tuple[()]:
    """Takes the numbers, the weight, the gradient, the states and any master."""
    numbers = SimpleNamespace(**dict(zip(form.names, values)))
    weight, grad, *states = values[len(form.names) :]
    master = states.pop() if form.has_master else weight
    start = newest(master, weight) if form.has_master else weight
    wide = [value.astype(widened(value.dtype)) for value in (start, grad, *states)]
    new_weight, *new_states = form.step(numbers, *wide)
    for state, value in zip((master, weight, *states), (new_weight, new_weight, *new_states)):
        value = value.astype(state.dtype)
        write_back(
            state, where(numbers.is_finite, value, state) if "is_finite" in form.names else value
        )
    return ()


def _apply_step(*values_and_form: Any) -> tuple[()]:
    return _apply_step_of(values_and_form[-1], *values_and_form[:-1])


def _has_sparse(parameter: ParamUpdate) -> bool:
    arrays = *parameter[1:3], *as_list(parameter[3])
    return any(getattr(array, "is_sparse", False) for array in arrays)


def _scaled_table(
    table: Value, counted: Value, names: Sequence[str], unscale: Value | None, is_finite: Value
) -> Value:
    """The table of numbers, with what only the device knows. `counted` is for its own count."""
    column = iota(len(names))
    table = where(isnan(table), counted, table)
    if unscale is not None:
        table = where(equal(column, names.index("rescale")), table / unscale, table)
    return where(equal(column, names.index("is_finite")), is_finite, table)


class _Batch:
    """A step bound to the arrays of many parameters on one device."""

    def __init__(
        self,
        parameters: Sequence[tuple[_Form, Sequence[NDArray]]],
        scaler: LossScaler | None,
        updates: Sequence[ParamUpdate],
    ) -> None:
        # The ids of these are its key. It is of no more use once a weight or a gradient has gone.
        self._states = [state for _, _, _, state in updates]
        self.lost: list[object] = []
        self._watched = [weakref.ref(a, self.lost.append) for u in updates for a in u[1:3]]
        alike: dict[Hashable, list[int]] = {}
        for index, (form, group) in enumerate(parameters):
            if group[0].size:
                alike.setdefault((form, *(array.spec.dtype for array in group)), []).append(index)
        self._order = [index for members in alike.values() for index in members]
        first, names = parameters[0][1][0], parameters[0][0].names
        state = scaler.state(first.context) if scaler else []
        check(
            all(array.device is first.device for array in state),
            f"the loss scale is not on {first.device}, as the first copy of the parameters is",
        )
        arrays = [*state, *(array for index in self._order for array in parameters[index][1])]

        def function(table: Value, *values: Value) -> Sequence[Value]:
            rest = iter(values[len(values) - len(arrays) + len(state) :])
            groups = {index: [next(rest) for _ in parameters[index][1]] for index in self._order}
            results = []
            if scaler:
                ring, taken, scale, good_steps = values[:4]
                is_finite = adapt(scale, good_steps, *(group[1] for group in groups.values()))
                unscale = scale if scaler.is_applied else None
                table = _scaled_table(table, take(ring, taken), names, unscale, is_finite)
                write_back(taken, (taken + is_finite) % MOST_UNCONFIRMED)
                results.append(is_finite)
            start = 0
            for members in alike.values():
                step = functools.partial(_apply_step_of, parameters[members[0]][0])
                for_each(step, table[start : start + len(members)], [groups[i] for i in members])
                start += len(members)
            return results

        own = [Spec((len(self._order), len(names)), float64)]
        if scaler:
            own += [own[0].with_shape((MOST_UNCONFIRMED, *own[0].shape)), Spec((), int64)]
        graph = trace(function, own + [array.spec for array in arrays])
        target = Target(first.device, process.options)
        traced = TracedFunction(graph, target, "a step", Passes.AFTER_GRADIENT)
        self.bound = BoundGraph(traced, [*[None] * len(own), *arrays], (), NDArray)
        self.unconfirmed = Unconfirmed()
        self._sent: dict[int, Any] = {}  # the rows in each slot of the ring; the table's are at -1
        if scaler:
            self.bound.inputs[2].write(np.zeros((), int64))

    def _send(self, rows: list[Row], buffer: Buffer, blank: Sequence[int] = ()) -> None:
        table = np.zeros(buffer.shape)
        table[:, : len(rows[0])] = np.array(rows, float64)[self._order]
        table[:, list(blank)] = np.nan
        self.bound.inputs[0].device.write(buffer, table)

    def run(self, rows: list[Row]) -> None:
        if rows != self._sent.get(-1):
            self._send(rows, self.bound.inputs[0].buffer)
            self._sent[-1] = rows
        self.bound.run()

    def run_unless_overflow(
        self, rows: list[Row], has_schedule: bool, counts_before: Any
    ) -> NDArray:
        """Returns whether it did, on the device. What follows from the count goes to the ring."""
        (table, ring, taken), slot = self.bound.inputs[:3], self.unconfirmed.next_slot
        first = 1 if has_schedule else 0  # lr, wd, rescale and clip lead
        current = [row[first:4] for row in rows]
        if current != self._sent.get(-1):
            self._send(rows, table.buffer, [*range(first), *range(4, len(rows[0]))])
            self._sent[-1] = current
        if rows != self._sent.get(slot):
            self._send(rows, ring.buffer[slot])
            self._sent[slot] = rows
        self.bound.run()
        self.unconfirmed.note_step(counts_before, taken.device.read_later(taken.buffer))
        return as_ndarray(self.bound.outputs[0])


class TracedOptimizer(Optimizer):
    """Defines `step(hyper, weight, grad, *states)`, which gives the new weight and states.

    `hyper` has the numbers lr, wd, rescale and clip, and those of `_numbers`. They are operands at
    run time, so changing one costs nothing.
    """

    step: ClassVar[Step]
    _states = 0  # how many arrays of zeros each parameter starts with
    _is_pointwise = True
    lazy_update = False
    _unconfirmed_batch: _Batch | None = None
    _shares_numbers = True  # whether `_numbers` depends on nothing but the count

    @property
    def _is_lazy(self) -> bool:
        is_own = type(self).update is TracedOptimizer.update
        return self.lazy_update and self._is_pointwise and is_own

    def _numbers(self, count: int) -> dict[str, float]:
        """The formula's own numbers, for a parameter's `count`-th step."""
        return {}

    def _state_shape(self, weight: NDArray) -> Shape:
        return weight.shape

    def create_state(self, index: Any, weight: NDArray) -> Any:
        shape = self._state_shape(weight)
        arrays = tuple(zeros(shape, weight.context, weight.dtype) for _ in range(self._states))
        return arrays[0] if len(arrays) == 1 else arrays or None

    def _arrays(self, parameter: ParamUpdate, has_master: bool) -> list[NDArray]:
        """The weight, the gradient, the states and any master."""
        index, weight, grad, state = parameter
        if has_master:
            master, state = self._master_and_state(state)
        states = [part for part in as_list(state) if part is not None]
        arrays = [weight, grad, *states, *([master] if has_master else ())]
        for array in arrays:
            shape = self._state_shape(weight) if any(array is s for s in states) else weight.shape
            if array.spec.shape != shape or array.device is not weight.device:
                raise MXNetError(
                    f"parameter {self.idx2name.get(index, index)} is {weight.spec} on "
                    f"{weight.device}, but its gradient or state is {array.spec} on {array.device}"
                )
        return arrays

    def _count_step(self, index: Any) -> dict[str, float]:
        """Count a parameter's step, and give its numbers."""
        self._update_count(index)
        return {
            "lr": self._get_lr(index),
            "wd": self._get_wd(index),
            "rescale": self.rescale_grad,
            "clip": self.clip_gradient or -1,
            **self._numbers(self._index_update_count[index]),
        }

    def _count_steps(self, indices: Sequence[Any]) -> tuple[tuple[str, ...], list[Row]]:
        """`_count_step` for each: the numbers' names, and a row of them for each parameter."""
        counts, cls = self._index_update_count, type(self)
        is_even = len(set(map(counts.get, indices))) == 1 and self._shares_numbers
        if not is_even or _hooks(cls) != _hooks(Optimizer):
            steps = [self._count_step(index) for index in indices]
            return tuple(steps[0]), [tuple(step.values()) for step in steps]
        # All are at the same step, so their numbers differ only by their factors.
        first = self._count_step(indices[0])
        counts.update(dict.fromkeys(indices, counts[indices[0]]))
        lr, wd, (_, _, *rest) = self.learning_rate, self.wd, first.values()
        factors = list(map(self._factors, indices))
        rows = {pair: (lr * pair[0], wd * pair[1], *rest) for pair in set(factors)}
        return tuple(first), list(map(rows.__getitem__, factors))

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        if isinstance(index, list | tuple):
            for parameter in zip(index, weight, grad, state, strict=True):
                self.update(*parameter)
            return
        arrays = self._arrays((index, weight, grad, state), has_master=False)
        numbers = self._count_step(index)
        form = _Form(type(self).step, tuple(numbers), False)

        def step(dense: Sequence[NDArray]) -> None:
            operands: list[NDArray | float] = [*numbers.values(), *dense]
            evaluate(_apply_step, operands, form)

        with mode_scope(recording=False):
            if any(array.is_sparse for array in arrays):
                sparse_module("updates").take_step(step, arrays, self._is_lazy)
            else:
                step(arrays)

    @functools.cached_property
    def _batches(self) -> Cache[_Batch]:
        return Cache("optimizer steps", 8)

    def _update_all(self, parameters: Sequence[ParamUpdate], scaler: LossScaler | None) -> None:
        if not parameters:
            return
        cls, (indices, weights, grads, states) = type(self), zip(*parameters)
        identity = (
            process.options,
            scaler,
            scaler and scaler.is_applied,
            *map(id, weights + grads + states),
        )
        batch = self._batches.get(identity)
        if batch is None or batch.lost:
            batch = None
            for key in [key for key, old in self._batches.items() if old.lost]:
                del self._batches[key]
            inherited = TracedOptimizer.update, Optimizer.update_multi_precision
            is_own = self._is_pointwise and (cls.update, cls.update_multi_precision) == inherited
            devices = {weight.device for weight in weights if weight.size}
            sparse = list(filter(_has_sparse, parameters))
            if sparse and not scaler:
                self._update_all([p for p in parameters if not _has_sparse(p)], None)
                super()._update_all(sparse, None)
                return
            if sparse or not is_own or len(devices) != 1:
                self._confirm(wait=True)
                super()._update_all(parameters, scaler)
                return
            masters = list(map(self._has_master, weights))
            groups = list(map(self._arrays, parameters, masters))
        if self._unconfirmed_batch:
            self._confirm(wait=batch is not self._unconfirmed_batch)
        before = self._counts() if scaler else None
        names, rows = self._count_steps(indices)
        if batch is None:
            names += ("is_finite",) if scaler else ()
            forms = (_Form(cls.step, names, has_master) for has_master in masters)
            batch = self._batches.put(identity, _Batch([*zip(forms, groups)], scaler, parameters))
        if scaler is None:
            batch.run(rows)
            return
        self._unconfirmed_batch = batch
        scaler.states.settle(batch.run_unless_overflow(rows, self.lr_scheduler is not None, before))
        self._confirm()

    def _confirm(self, wait: bool = False) -> None:
        if self._unconfirmed_batch:
            self._unconfirmed_batch.unconfirmed.confirm(self._restore_counts, wait)
