"""`mx.operator.CustomOp`: an operator written on NDArrays, in MXNet's way.

Such an operator runs Python on every call, so a CUDA graph is split around it. `minimx.ops` is
the way to add one that is planned, and replayed, like the built-in ones.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, get_args, get_origin

import numpy as np

from .backends import Buffer, get_device
from .base.attributes import Shape, describe, to_text
from .base.cache import clear_caches
from .base.dtypes import DType, as_dtype
from .base.errors import MXNetError, check, suggestion
from .base.modes import mode_scope
from .base.unsupported import refused, refusing
from .context import Context
from .ir import REQUIRED, Spec, Value, is_training, write_back
from .ndarray import NDArray
from .ops.core.primitive import Primitive
from .ops.core.registry import (
    Composite,
    declared_inputs,
    lookup,
    operator,
    parameter_types,
    registered,
)

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "OperatorArguments",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]

__getattr__ = refusing(__name__)


class CustomOp:
    """The computation of a custom operator, which its CustomOpProp creates.

    Subclasses define `forward` and `backward`, and put their results in place with `assign`.
    """

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        """Compute the outputs.

        Args:
            is_train: Whether this is training.
            req: For each output, what to give `assign`.
            in_data, out_data, aux: Lists of NDArrays: the arguments, the outputs to fill, and the
                auxiliary states, which may be changed in place.
        """

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        """Compute the gradients of the arguments.

        Args:
            req: For each argument, what to give `assign`.
            out_grad: The gradient of each output.
            in_data, out_data, aux: As `forward` left them.
            in_grad: An array to fill for each argument, of its shape. It starts as zeros.
        """

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """`dst[:] = src` if `req` is "write" or "inplace", `dst += src` for "add"; else nothing."""
        if req in ("write", "inplace"):
            dst[...] = src
        elif req == "add":
            dst += src


class CustomOpProp:
    """Describes a custom operator: its inputs, outputs, shapes and types. See `register`.

    A subclass's constructor gets the keywords of the call of `Custom`, as strings. `need_top_grad`
    is False for a loss, whose `backward` does not read `out_grad`.
    """

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the inputs that `forward` updates itself, and that get no gradient."""
        return []

    def infer_shape(self, in_shape: Any) -> Any:
        """Three lists of shapes: those of the arguments, the outputs and the auxiliary states.

        `in_shape` has a list of sizes for each argument, which is empty where that is unknown. By
        default, every output has the shape of the first argument.
        """
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: Any) -> Any:
        """Three such lists of NumPy types, from the arguments'. By default all follow the first."""
        counts = len(self.list_outputs()), len(self.list_auxiliary_states())
        return in_type, *([in_type[0]] * count for count in counts)

    infer_storage_type = refused("infer_storage_type: a CustomOp gets and gives dense arrays")

    def declare_backward_dependency(self, out_grad: Any, in_data: Any, out_data: Any) -> Any:
        """Which arrays `backward` reads. It is given them all, whatever this says."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        """The CustomOp for a device, and for arguments of these shapes and types."""
        return CustomOp()


_props: dict[str, type[CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[type[CustomOpProp]], type[CustomOpProp]]:
    """Decorate a CustomOpProp class, to make it `Custom(..., op_type=reg_name)`."""

    def add(prop: type[CustomOpProp]) -> type[CustomOpProp]:
        _props[reg_name] = prop
        clear_caches()
        return prop

    return add


def get_all_registered_operators() -> list[str]:
    """The names of the built-in operators, and those under which CustomOps were registered."""
    from .symbol.serial import SYMBOL_ONLY

    return [*registered(), *SYMBOL_ONLY, *_props]


class OperatorArguments(NamedTuple):
    """An operator's inputs and parameters: their number, their names, and their types as text."""

    narg: int
    names: list[str]
    types: list[str]


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """An operator's inputs and parameters, with their types in MXNet's notation."""
    from .symbol.serial import SYMBOL_ONLY

    cls = SYMBOL_ONLY.get(op_name) or lookup(op_name)
    types = {
        item.name: "NDArray-or-Symbol" + ("[]" if item.kind is item.VAR_POSITIONAL else "")
        for item in declared_inputs(cls)
    }
    for name, hint in parameter_types(cls).items():
        choices = sorted(map(repr, get_args(hint))) if get_origin(hint) is Literal else []
        kind = "{" + ", ".join(choices) + "}" if choices else describe(hint)
        default = cls.defaults[name]
        need = "required" if default is REQUIRED else f"optional, default={to_text(default)}"
        types[name] = f"{kind}, {need}"
    return OperatorArguments(len(types), list(types), list(types.values()))


@operator("Custom")
class Custom(Composite):
    """Call a CustomOp.

    data: Its arguments, and then its auxiliary states.
    op_type: The name under which it was registered.
    options: Any other keywords go to its CustomOpProp.
    """

    op_type: str
    options: tuple[tuple[str, str], ...] = ()

    is_pure = False

    @functools.cached_property
    def prop(self) -> CustomOpProp:
        hint = suggestion(self.op_type, _props) or "; import the module that registers it"
        check(self.op_type in _props, f"there is no CustomOp {self.op_type!r}{hint}")
        return _props[self.op_type](**dict(self.options))  # type: ignore[arg-type]

    states: ClassVar[Any] = property(lambda self: tuple(self.prop.list_auxiliary_states()))
    any_shape: ClassVar[Any] = property(lambda self: self.input_names())
    any_dtype: ClassVar[Any] = property(lambda self: self.input_names()[1:])

    def input_names(self) -> tuple[str, ...]:
        return (*self.prop.list_arguments(), *self.states)

    def output_names(self) -> tuple[str, ...]:
        return tuple(self.prop.list_outputs())

    def _shapes(self, arguments: Sequence[Shape]) -> tuple[list[Shape], list[Shape]]:
        """Those of the arguments and the states, and those of the outputs."""
        inputs, outputs, *states = self.prop.infer_shape([list(shape) for shape in arguments])
        inputs = [*inputs, *(states[0] if states else ())]
        return [tuple(map(int, s)) for s in inputs], [tuple(map(int, s)) for s in outputs]

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        try:
            inputs = self._shapes([data] + [()] * (len(self.prop.list_arguments()) - 1))[0]
        except (IndexError, ValueError, AssertionError):  # it needs more than the first shape
            return {}
        return {name: shape for name, shape in zip(self.input_names(), inputs) if shape}

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        given = [shared.type] * len(self.prop.list_arguments())
        return list(map(as_dtype, self.prop.infer_type(given)[1]))

    def lower(self, *data: Value) -> Sequence[Value]:
        count = len(self.prop.list_arguments())
        inputs, outputs = self._shapes([value.shape for value in data[:count]])
        for name, value, shape in zip(self.input_names(), data, inputs):
            check(value.shape == shape, f"{name} has shape {value.shape}, but must have {shape}")
        dtypes = self.prop.infer_type([value.dtype.type for value in data[:count]])[1]
        specs = tuple(Spec(s, as_dtype(t)) for s, t in zip(outputs, dtypes, strict=True))
        results = _Forward(_Use(self, count, specs, is_training())).outputs(*data)
        for state, value in zip(data[count:], results[len(specs) :]):
            write_back(state, value)
        return results[: len(specs)]


class _Use:
    """One use of a CustomOp, whose forward and backward share an instance.

    `count` is the number of its arguments; the inputs after those are auxiliary states.
    """

    def __init__(self, op: Custom, count: int, outputs: tuple[Spec, ...], training: bool) -> None:
        self.op, self.count, self.outputs, self.training = op, count, outputs, training
        self.instance: CustomOp | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """The scope of the user's code. As in MXNet, whatever it raises becomes an MXNetError."""
        try:
            with mode_scope(recording=False, training=self.training):
                yield
        except MXNetError:
            raise
        except Exception as error:
            raise MXNetError(f"the CustomOp {self.op.op_type!r} raised {error!r}") from error


def _arrays(xp: Any, buffers: Sequence[Buffer]) -> list[NDArray]:
    places = (("cpu", 0) if xp is np else ("gpu", buffer.device.id) for buffer in buffers)
    return [NDArray.own(buffer, get_device(*place)) for buffer, place in zip(buffers, places)]


class _Step(Primitive):
    use: _Use

    is_pure, may_be_loss = False, True

    @property
    def title(self) -> str:
        return f"Custom ({self.use.op.op_type})"


class _Forward(_Step):
    """From the arguments and states to the outputs and the new states."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return self.use.outputs + inputs[self.use.count :]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        use, count = self.use, len(self.use.outputs)
        for output in outputs[:count]:
            output[...] = 0
        for new_state, state in zip(outputs[count:], inputs[use.count :]):
            new_state[...] = state
        given, results = _arrays(xp, inputs[: use.count]), _arrays(xp, outputs)
        if use.instance is None:
            facts = [list(x.shape) for x in given], [x.dtype for x in given]
            use.instance = use.op.prop.create_operator(results[0].context, *facts)
        with use.running():
            use.instance.forward(
                use.training, ["write"] * count, given, results[:count], results[count:]
            )

    def gradient(self, dy: Any, y: Any, *inputs: Value) -> Sequence[Value]:
        dy, y = ((dy,), (y,)) if isinstance(y, Value) else (dy, y)
        return _Backward(self.use).outputs(
            *inputs[: self.use.count], *dy[: len(self.use.outputs)], *y
        )


class _Backward(_Step):
    """From the arguments, the outputs' gradients, the outputs and the states."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return inputs[: self.use.count]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        use, count = self.use, len(self.use.outputs)
        assert use.instance is not None
        for output in outputs:
            output[...] = 0
        given, rest = _arrays(xp, inputs[: use.count]), _arrays(xp, inputs[use.count :])
        heads, results, states = rest[:count], rest[count : 2 * count], rest[2 * count :]
        with use.running():
            grads = _arrays(xp, outputs)
            use.instance.backward(["write"] * use.count, heads, given, results, grads, states)
