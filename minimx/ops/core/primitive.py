"""Primitives: the operators that become nodes of a graph."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ...backends import Buffer
from ...base.errors import MXNetError
from ...ir import Node, Op, Spec, Value, as_values


class Primitive(Op):
    """An operator that is one node: it defines its shapes, a reference kernel and its gradient."""

    host_only: ClassVar[bool] = False  # `reference` needs NumPy, so a GPU copies to the host
    may_be_loss: ClassVar[bool] = False  # its gradient need not be in proportion to `dy`

    # (*inputs: Spec) -> the Spec of the output, or a tuple of them
    infer: ClassVar[Callable[..., Any]]
    # (xp, *inputs: Buffer) -> the output, or a tuple of them; `xp` is NumPy or CuPy
    reference: ClassVar[Callable[..., Any]]
    # (dy, y, *inputs: Value) -> a Value or None for each input; with several outputs, `dy` and
    # `y` are tuples. What nobody asks for is pruned, and only what is read gets saved.
    gradient: ClassVar[Any] = None

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        """Fill the outputs. Override this instead of `reference` to spare a copy."""
        results = self.reference(xp, *inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            if result.shape != output.shape:
                raise MXNetError(f"{self.name} computed shape {result.shape}, not {output.shape}")
            output[...] = result

    def outputs(self, *inputs: Value) -> tuple[Value, ...]:
        specs = self.infer(*(value.spec for value in inputs))
        return Node(self, inputs, [specs] if isinstance(specs, Spec) else specs).outputs


class Compound(Primitive):
    """Several operators as one node, for passes to match and for a kernel to run as a whole.

    Where no kernel takes it, its `definition` runs. That also gives its gradient, unless it has a
    rule of its own, which gets None for each output that no gradient reaches.
    """

    # (*inputs: Value) -> the output, or a sequence of them
    definition: ClassVar[Callable[..., Any]]

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [value.spec for value in as_values(self.definition(*map(Value, inputs)))]


class Substitute(Primitive):
    """Offers a composite's own kernel in the place of its definition, while keeping both.

    Its inputs are the `count` outputs of the definition, and then the composite's inputs. If a
    kernel takes the call, it computes the outputs from the latter, and the definition runs only
    as far as the gradient needs it. If none does, the former pass through.
    """

    op: Op
    count: int
    training: bool

    @property
    def title(self) -> str:
        return self.op.name

    def infer(self, *specs: Spec) -> tuple[Spec, ...]:
        return specs[: self.count]
