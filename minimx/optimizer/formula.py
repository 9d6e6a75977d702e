"""Optimizers that are a formula on Values, which is applied to all tensors in one launch."""

import functools
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..base.cache import Cache
from ..base.dtypes import float64, widened
from ..base.errors import MXNetError
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..graph.frame import Frame
from ..graph.program import Program
from ..imperative.dispatch import evaluate
from ..ir import NUMBER, Spec, Value, trace, write_back
from ..ndarray import NDArray, zeros
from ..ops.update import ForEach
from .optimizer import Optimizer

Step = Callable[..., Sequence[Value]]


class _Form(NamedTuple):
    """What decides the graph of a step, apart from its arrays' specs."""

    step: Step
    names: tuple[str, ...]  # of its numbers
    has_master: bool


def _apply_step(*arguments: Any) -> tuple[()]:
    """Takes the numbers, the weight, the gradient, the states, any master, and a _Form."""
    *values, form = arguments
    numbers = SimpleNamespace(**dict(zip(form.names, values)))
    weight, grad, *states = values[len(form.names) :]
    master = states.pop() if form.has_master else weight
    wide = [value.astype(widened(value.dtype)) for value in (master, grad, *states)]
    new_weight, *new_states = form.step(numbers, *wide)
    for state, value in zip((master, weight, *states), (new_weight, new_weight, *new_states)):
        write_back(state, value.astype(state.dtype))
    return ()


class _Batch:
    """A step bound to the arrays of many parameters that have the same dtypes."""

    def __init__(self, form: _Form, groups: Sequence[Sequence[NDArray]]) -> None:
        specs = [NUMBER] * len(form.names) + [array.spec.with_shape([1]) for array in groups[0]]
        op = ForEach(trace(lambda *values: _apply_step(*values, form), specs))

        def function(table: Value, *values: Value) -> tuple[()]:
            updated = (group[at] for group in op.groups(values) for at in op.updated)
            for state, value in zip(updated, op.outputs(table, *values)):
                write_back(state, value)
            return ()

        self.arrays = [array for group in groups for array in group]
        self._written = [group[at].storage for group in groups for at in op.updated]
        table = Spec((len(groups), len(form.names)), float64)
        graph = trace(function, [table, *(array.spec for array in self.arrays)])
        program = Program(graph, self.arrays[0].device)
        self.frame = Frame(program, [None, *(array.buffer for array in self.arrays)], [])
        self._rows: object = None

    def run(self, rows: list[tuple[float, ...]]) -> None:
        if rows != self._rows:
            self.frame.program.device.write(self.frame.inputs[0], np.array(rows, float64))
            self._rows = rows
        self.frame.run()
        for storage in self._written:
            storage.version += 1


class Formula(Optimizer):
    """Defines `step(n, weight, grad, *states)`, which gives the new weight and states.

    `n` has the numbers lr, wd, rescale and clip, and those of `_numbers`. They are operands at
    run time, so changing one costs nothing.
    """

    step: ClassVar[Step]
    _states = 0  # how many arrays of zeros each parameter starts with
    _is_pointwise = True

    def _numbers(self, count: int) -> dict[str, float]:
        """The formula's own numbers, for a parameter's `count`-th step."""
        return {}

    def create_state(self, index: Any, weight: NDArray) -> Any:
        arrays = tuple(
            zeros(weight.shape, weight.context, weight.dtype) for _ in range(self._states)
        )
        return arrays[0] if len(arrays) == 1 else arrays or None

    def _prepare(
        self, index: Any, weight: NDArray, grad: NDArray, state: Any, has_master: bool
    ) -> tuple[_Form, tuple[float, ...], list[NDArray]]:
        """Count a step, and gather its numbers and arrays."""
        if has_master:
            master, state = self._master_and_state(state)
        arrays = [weight, grad, *as_list(state), *([master] if has_master else ())]
        for array in arrays:
            if array.spec.shape != weight.spec.shape or array.device is not weight.device:
                raise MXNetError(
                    f"parameter {self.idx2name.get(index, index)} is {weight.spec} on "
                    f"{weight.device}, but its gradient or state is {array.spec} on {array.device}"
                )
        self._update_count(index)
        numbers = {
            "lr": self._get_lr(index),
            "wd": self._get_wd(index),
            "rescale": self.rescale_grad,
            "clip": self.clip_gradient or -1,
            **self._numbers(self._index_update_count[index]),
        }
        return _Form(type(self).step, tuple(numbers), has_master), tuple(numbers.values()), arrays

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        form, numbers, arrays = self._prepare(index, weight, grad, state, has_master=False)
        with mode_scope(recording=False):
            operands: list[NDArray | float] = [*numbers]
            evaluate(_apply_step, operands + list(arrays), form)

    @functools.cached_property
    def _batches(self) -> Cache[_Batch]:
        return Cache("optimizer steps", 8)

    def _update_all(self, *parameters: tuple[Any, NDArray, NDArray, Any]) -> None:
        cls = type(self)
        inherited = Formula.update, Optimizer.update_multi_precision
        if not self._is_pointwise or (cls.update, cls.update_multi_precision) != inherited:
            super()._update_all(*parameters)
            return
        alike: dict[Hashable, tuple[_Form, list[Any], list[Any]]] = {}
        for index, weight, grad, state in parameters:
            form, numbers, arrays = self._prepare(
                index, weight, grad, state, self._has_master(weight)
            )
            key = form, weight.device, weight.spec.dtype, grad.spec.dtype, len(arrays)
            if weight.buffer.size:
                _, rows, groups = alike.setdefault(key, (form, [], []))
                rows.append(numbers)
                groups.append(arrays)
        for form, rows, groups in alike.values():
            # The batch holds these arrays, so their ids stay theirs.
            identity = form, *(id(array) for group in groups for array in group)
            batch = self._batches.get(identity) or self._batches.put(identity, _Batch(form, groups))
            batch.run(rows)
