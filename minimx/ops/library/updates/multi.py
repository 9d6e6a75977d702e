"""MXNet's operators that take a step, or gather what a step needs, for many weights at once."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from ....base.attributes import Few, Positive
from ....base.dtypes import DType, float32, is_float, widened
from ....base.errors import check
from ....ir import REQUIRED, Value
from ...core.docs import explanations
from ...core.registry import (
    Composite,
    Scalar,
    composite,
    declared_inputs,
    lookup,
    numbered,
    operator,
    parameter_types,
)
from ...primitives.movement import stack
from ...primitives.multi_tensor import AllFinite
from ...primitives.pointwise import sqrt
from ..tensor.unary import as_float
from .formulas import lars_trust
from .single import Update


class MultiUpdate(Composite):
    """An operator for one weight, applied to several.

    data: Its inputs for each weight in turn, and then the arrays that all weights share.
    num_weights: The number of weights.
    num_tensors: The number of weights.
    lrs: The learning rate of each weight.
    learning_rates: The learning rate of each weight.
    wds: The weight decay of each weight.
    etas: The schedule's factor for each weight's whole step.
    step_count: The number of each weight's step, from 1.
    """

    single: ClassVar[type[Update]]
    counter: ClassVar[str]  # the parameter that has the number of weights
    lists: ClassVar[Mapping[str, str]]  # which parameter of `single` each list has the values of
    is_preloaded: ClassVar[bool]  # whether the lists are the last inputs, and not parameters

    any_dtype = ("rescale_grad", "lrs", "wds")

    def _group(self, index: int) -> list[str]:
        """The names of one weight's inputs."""
        names = (item.name for item in declared_inputs(self.single))
        return [name if name in self.any_dtype else f"{name}_{index}" for name in names]

    def input_names(self) -> tuple[str, ...]:
        groups = map(self._group, range(vars(self)[self.counter]))
        own = (name for group in groups for name in group if name not in self.any_dtype)
        shared = (name for name in self._group(0) if name in self.any_dtype)
        return (*own, *shared, *(self.lists if self.is_preloaded else ()))

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(n for n in self.input_names() if n.rpartition("_")[0] in self.single.states)

    def output_names(self) -> tuple[str, ...]:
        count = vars(self)[self.counter]
        return numbered(count) if count > 1 else ("output",)

    def input_dtype(self, name: str, shared: DType) -> DType:
        is_mixed = "weight32" in self.single.states
        return widened(shared) if is_mixed and name in self.states else shared

    def lower(self, *data: Value) -> list[Value]:
        named, count = dict(zip(self.input_names(), data)), vars(self)[self.counter]
        source: Mapping[str, Any] = named if self.is_preloaded else vars(self)
        lists = {name: source[name] for name in self.lists}
        for name, values in lists.items():
            shape = values.shape if self.is_preloaded else (len(values),)
            check(shape == (count,), f"{name} has shape {shape}, but there are {count} weights")
        shared = {n: x for n, x in self.parameters().items() if n in self.single.defaults}
        results: list[Value] = []
        for index in range(count):
            own = {self.lists[name]: values[index] for name, values in lists.items()}
            step, names = self.single(**shared, **own), self._group(index)
            for name, shape in zip(names, step.input_shapes(named[names[0]].shape).values()):
                check(named[name].shape == shape, f"{name} must have shape {shape}")
            results.append(step(*(named[name] for name in names)))
        return results


def _register(
    name: str,
    single: str,
    lists: Mapping[str, str],
    counter: str = "num_weights",
    is_preloaded: bool = False,
) -> None:
    cls = lookup(single)
    fields: dict[str, tuple[Any, Any]] = {}  # each parameter's type and default
    if not is_preloaded:
        fields |= dict.fromkeys(lists, (tuple[float, ...], REQUIRED))
    for field, hint in parameter_types(cls).items():
        if field not in (*lists.values(), "lazy_update"):
            fields[field] = hint, cls.defaults[field]
    fields[counter] = Few, 1
    source = f", with {' and '.join(lists)} as the last inputs" if is_preloaded else ""
    entries = (f"{field}: {text}" for field, text in explanations(cls).items() if field in fields)
    members = {
        "__doc__": "\n".join([f"`{single}` for several weights{source}.\n", *entries]),
        "__module__": __name__,
        "__annotations__": {field: hint for field, (hint, _) in fields.items()},
        **{field: default for field, (_, default) in fields.items()},
    }
    traits = {"single": cls, "counter": counter, "lists": lists, "is_preloaded": is_preloaded}
    operator(name)(type(name, (MultiUpdate,), members | traits))


_RATES = {"lrs": "lr", "wds": "wd"}
for _mp in ("", "mp_"):
    for _sgd in (f"{_mp}sgd_update", f"{_mp}sgd_mom_update"):
        _register(f"multi_{_sgd}", _sgd, _RATES)
        _register(f"preloaded_multi_{_sgd}", _sgd, _RATES, is_preloaded=True)
    _register(f"_multi_{_mp}adamw_update", f"_{_mp}adamw_update", _RATES | {"etas": "eta"})
    _register(
        f"_multi_{_mp}lamb_update",
        f"_{_mp}lamb_update",
        {"learning_rates": "lr", "wds": "wd", "step_count": "t"},
        counter="num_tensors",
    )


def _check_count(data: Sequence[Value], count: int) -> None:
    check(len(data) == count, f"num_arrays is {count}, but there are {len(data)} inputs")


@composite("multi_sum_sq", output_dtypes=lambda op, shared: [float32])
def multi_sum_sq(*data: Value, num_arrays: Positive) -> Value:
    """The sum of the squares of each array, in float32.

    data: The arrays.
    num_arrays: Their number.
    """
    _check_count(data, num_arrays)
    return stack([(x * x).sum() for x in map(as_float, data)]).astype(float32)


@composite("multi_lars", same_shape=True)
def multi_lars(
    lrs: Value,
    weights_sum_sq: Value,
    grads_sum_sq: Value,
    wds: Value,
    *,
    eta: Scalar,
    eps: Scalar,
    rescale_grad: Scalar = 1.0,
) -> Value:
    """The learning rates of LARS, which keep each layer's step in proportion to its weight.

    lrs: The learning rate of each layer.
    weights_sum_sq: The sum of each layer's squared weights.
    grads_sum_sq: The sum of each layer's squared gradients.
    wds: The weight decay of each layer.
    eta: The length of a step at a rate of 1, as a share of the weight's norm.
    eps: Added to the divisor, against division by zero.
    """
    hyper = SimpleNamespace(eta=eta, eps=eps, rescale=rescale_grad, wd=wds)
    return lrs * lars_trust(hyper, sqrt(weights_sum_sq), sqrt(grads_sum_sq))


@composite("multi_all_finite", output_dtypes=lambda op, shared: [float32])
def multi_all_finite(*data: Value, num_arrays: Positive = 1, init_output: bool = True) -> Value:
    """1 if no array holds an infinity or a NaN, and otherwise 0, in float32.

    data: The arrays.
    num_arrays: Their number.
    init_output: If false, a 0 that is in `out` stays. Only `mx.nd` has that.
    """
    _check_count(data, num_arrays)
    check(init_output, "init_output=False needs an `out` with the answer so far")
    floats = [x if is_float(x.dtype) else x.astype(float32) for x in data]
    return AllFinite()(*floats).astype(float32).reshape((1,))


@composite("all_finite", output_dtypes=lambda op, shared: [float32])
def all_finite(data: Value, *, init_output: bool = True) -> Value:
    """1 if the array holds neither an infinity nor a NaN, and otherwise 0, in float32.

    init_output: If false, a 0 that is in `out` stays. Only `mx.nd` has that.
    """
    return multi_all_finite(data, init_output=init_output)
