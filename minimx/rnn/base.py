"""The base of the symbolic cells, and adapters that let Gluon's cells unroll them."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from .. import ndarray as nd, symbol as sym
from ..base.errors import check_argument
from ..gluon.rnn import HybridRecurrentCell, RecurrentCell
from ..gluon.rnn.unrolling import States
from ..ndarray import NDArray
from ..symbol import Symbol

Weights = dict[str, NDArray]


class RNNParams:
    """Variables by name, after `prefix`. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable prefix + `name`. A new one is made with these keywords of `sym.var`."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """The base of cells for symbols. `cell(x, states)` takes one step: (output, new states).

    x is (N, C), and the states are a list. A subclass defines `state_info` and `__call__`.

    Args:
        prefix: What the names of its variables and nodes start with.
        params: Another cell's `params`, to share its weights.
    """

    _cells: Sequence["BaseRNNCell"] = ()  # those inside it

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params = prefix, RNNParams(prefix) if params is None else params
        self._counter = self._init_counter = -1

    def reset(self) -> None:
        """Start a new sequence, whose steps and states are numbered from 0 again."""
        self._counter = self._init_counter = -1
        for cell in self._cells:
            cell.reset()

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        raise NotImplementedError(f"{type(self).__name__} cannot take single steps")

    @property
    def params(self) -> RNNParams:
        """Its variables, which another cell can be given to share."""
        return self._params

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """Each state's "shape", with 0 for the batch size, and its "__layout__"."""
        raise NotImplementedError

    @property
    def state_shape(self) -> list[Any]:
        """Each state's shape, with 0 for the batch size."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> States:
        """The list of states to start from, each `func(name=..., shape=..., **kwargs)`.

        With `func=mx.sym.Variable` they are inputs of the graph.
        """
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(func(name=name, **kwargs | (info or {})))
        return states

    def _gate_weights(self) -> dict[str, list[str]]:
        """The name of each weight and bias, with those of its gates' parts."""
        return {
            f"{self._prefix}{side}_{kind}": [
                f"{self._prefix}{side}{gate}_{kind}" for gate in self._gate_names
            ]
            for side in ("i2h", "h2h")
            for kind in ("weight", "bias")
            if self._gate_names
        }

    def unpack_weights(self, args: Weights) -> Weights:
        """A copy of the arrays by name, with this cell's weights split into one for each gate.

        In that form, fused and plain cells can exchange them.
        """
        args = dict(args)
        for name, parts in self._gate_weights().items():
            whole = args.pop(name)
            rows = len(whole) // len(parts)
            args |= {part: whole[i * rows : (i + 1) * rows].copy() for i, part in enumerate(parts)}
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return args

    def pack_weights(self, args: Weights) -> Weights:
        """Undo `unpack_weights`: a copy of the dict, with the arrays that its graph reads."""
        args = dict(args)
        for name, parts in self._gate_weights().items():
            args[name] = nd.concat(*map(args.pop, parts), dim=0)
        for cell in self._cells:
            args = cell.pack_weights(args)
        return args

    def _unroller(self) -> RecurrentCell:
        """The Gluon cell that unrolls it."""
        return Stepped(self)

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, States]:
        """Run a sequence, and give its outputs and the last states.

        Args:
            length: The number of steps, T.
            inputs: One symbol in `layout`, such as (N, T, C), or a list of T symbols (N, C).
            begin_state: The first states. By default they are zeros.
            layout: The order of the axes in a merged sequence: "NTC" or "TNC".
            merge_outputs: True for one symbol in `layout`, False for a list, and None for
                whichever needs no conversion.
        """
        check_argument(
            inputs is not None, "unroll needs its inputs: a symbol, or one for each step"
        )
        self.reset()
        states = self.begin_state() if begin_state is None else begin_state
        return self._unroller().unroll(length, inputs, states, layout, merge_outputs)

    def _get_activation(self, inputs: Symbol, activation: Any, **kwargs: Any) -> Any:
        """For subclasses: apply an activation that is a name or a function."""
        if isinstance(activation, str):
            return sym.Activation(inputs, act_type=cast(Any, activation), **kwargs)
        return activation(inputs, **kwargs)


class Stepped(HybridRecurrentCell):
    """A symbolic cell as a Gluon cell, which is unrolled step by step."""

    def __init__(self, cell: BaseRNNCell) -> None:
        super().__init__(prefix="")
        self.cell = cell

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return self.cell.state_info

    def forward(self, *args: Any) -> Any:
        return self.cell(*args)


class Inner(Stepped):
    """A symbolic cell as the child of a Gluon container. Its own `unroll` runs the sequence."""

    last_states: States

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        outputs, self.last_states = self.cell.unroll(
            length, inputs, begin_state=begin_state, layout=layout, merge_outputs=merge_outputs
        )
        return outputs, self.last_states
