"""The symbolic cells. Each holds variables, and hands them to the Gluon cell of its kind."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import ndarray as nd, symbol as sym
from ..base.attributes import Shape
from ..base.errors import check_argument
from ..gluon import rnn as gluon
from ..gluon.contrib import rnn as contrib
from ..gluon.rnn.rnn_cell import _GatedCell
from ..gluon.rnn.unrolling import States, Unrolling
from ..initializer import GATE_NAMES, FusedRNN, LSTMBias
from ..symbol import Symbol
from .base import BaseRNNCell, Inner, RNNParams, Weights

__all__ = [
    "BaseConvRNNCell", "BaseRNNCell", "BidirectionalCell", "ConvGRUCell", "ConvLSTMCell",
    "ConvRNNCell", "DropoutCell", "FusedRNNCell", "GRUCell", "LSTMCell", "ModifierCell", "RNNCell",
    "RNNParams", "ResidualCell", "SequentialRNNCell", "ZoneoutCell",
]  # fmt: skip


class _Gated(BaseRNNCell):
    """Scripts' subclasses read its variables as `_iW`, `_hW`, `_iB` and `_hB`."""

    _mode: ClassVar[str] = "rnn_tanh"

    def __init__(
        self, cell: _GatedCell, prefix: str, params: RNNParams | None, **initializers: Any
    ) -> None:
        super().__init__(prefix, params)
        self._gluon, self._num_hidden, self._activation = cell, cell._hidden_size, cell._activation
        self._iW, self._hW, self._iB, self._hB = (
            self.params.get(name, init=initializers.get(name))
            for name in ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")
        )

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return self._gluon.state_info()

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATE_NAMES[self._mode]

    def __call__(self, inputs: Symbol, states: States) -> Any:
        self._counter += 1
        self._gluon._name_prefix, self._gluon._counter = self._prefix, self._counter
        weights = {"i2h_weight": self._iW, "h2h_weight": self._hW}
        biases = {"i2h_bias": self._iB, "h2h_bias": self._hB}
        return self._gluon.hybrid_forward(sym, inputs, states, **weights, **biases)


class RNNCell(_Gated):
    """The plain recurrent cell: h' = activation(x @ W.T + b + h @ U.T + c).

    The output and the one state are (N, num_hidden). See `BaseRNNCell` for the other arguments.

    Args:
        activation: A name that `sym.Activation` takes, or a function of a symbol.
    """

    def __init__(
        self,
        num_hidden: int,
        activation: Any = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(gluon.RNNCell(num_hidden, activation, prefix=""), prefix, params)


class LSTMCell(_Gated):
    """Long short-term memory, with the formula of `gluon.rnn.LSTMCell`.

    The states are [h, c], each (N, num_hidden). See `BaseRNNCell` for the other arguments.

    Args:
        forget_bias: The first value of the forget gate's bias.
    """

    _mode = "lstm"

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        cell = gluon.LSTMCell(num_hidden, prefix="")
        super().__init__(cell, prefix, params, i2h_bias=LSTMBias(forget_bias))


class GRUCell(_Gated):
    """A gated recurrent unit, with the formula of `gluon.rnn.GRUCell`.

    The output and the one state are (N, num_hidden). See `BaseRNNCell` for the other arguments.
    """

    _mode = "gru"

    def __init__(
        self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None
    ) -> None:
        super().__init__(gluon.GRUCell(num_hidden, prefix=""), prefix, params)


class BaseConvRNNCell(_Gated):
    """The base of cells with 2-D convolutions in the place of matrix products.

    A step takes (N, C, H, W), and gives (N, num_hidden, H', W'), the shape of each state.
    The other arguments are those of `gluon.contrib.rnn.Conv2DRNNCell` and of `BaseRNNCell`.

    Args:
        input_shape: That of one step, with its batch axis.
        num_hidden: The channels of the states.
        activation: By default a leaky ReLU with the slope 0.2.
    """

    _kind: ClassVar[Callable[..., _GatedCell]] = contrib.Conv2DRNNCell
    _usual_prefix = ""

    def __init__(
        self,
        input_shape: Shape,
        num_hidden: int,
        h2h_kernel: Shape = (3, 3),
        h2h_dilate: Shape = (1, 1),
        i2h_kernel: Shape = (3, 3),
        i2h_stride: Shape = (1, 1),
        i2h_pad: Shape = (1, 1),
        i2h_dilate: Shape = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2),  # noqa: B008
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        cell = type(self)._kind(
            input_shape[1:], num_hidden, i2h_kernel, h2h_kernel, i2h_pad, i2h_dilate, h2h_dilate,
            conv_layout=conv_layout, activation=activation, prefix="", i2h_stride=i2h_stride,
        )  # fmt: skip
        super().__init__(
            cell,
            self._usual_prefix if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )


class ConvRNNCell(BaseConvRNNCell):
    """`RNNCell` with 2-D convolutions. `BaseConvRNNCell` has the shapes and the arguments."""

    _usual_prefix = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell):
    """`LSTMCell` with 2-D convolutions. `BaseConvRNNCell` has the shapes and the arguments."""

    _kind, _mode, _usual_prefix = contrib.Conv2DLSTMCell, "lstm", "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell):
    """`GRUCell` with 2-D convolutions. `BaseConvRNNCell` has the shapes and the arguments."""

    _kind, _mode, _usual_prefix = contrib.Conv2DGRUCell, "gru", "ConvGRU_"


class FusedRNNCell(BaseRNNCell):
    """Layers that run as one RNN operator, with one parameter vector. It can only be unrolled.

    With D = 2 if it is bidirectional and else 1, (N, T, C) gives (N, T, D * num_hidden), and each
    state is (num_layers * D, N, num_hidden).

    Args:
        num_hidden, num_layers: The size of a state, and how many layers are stacked.
        mode: "lstm", "gru", "rnn_tanh" or "rnn_relu".
        bidirectional: Whether each layer also runs backward in time.
        dropout: The dropout rate between layers.
        get_next_state: Whether `unroll` gives the last states, and not an empty list.
        forget_bias: The first value of the biases of an LSTM's forget gate.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._num_layers, self._mode = num_hidden, num_layers, mode
        self._bidirectional, self._dropout = bidirectional, dropout
        self._get_next_state, self._forget_bias = get_next_state, forget_bias
        self._vector = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=self._vector)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        shape = (1 + self._bidirectional) * self._num_layers, 0, self._num_hidden
        return [{"shape": shape, "__layout__": "LNC"}] * (2 if self._mode == "lstm" else 1)

    def unpack_weights(self, args: Weights) -> Weights:
        args = dict(args)
        views = self._vector.views(args.pop(str(self._parameter.name)))
        return args | {self._prefix + name: view.copy() for name, view in views.items()}

    def pack_weights(self, args: Weights) -> Weights:
        args, parts = dict(args), []
        features = args[self._prefix + next(iter(self._vector.shapes(0)))].shape[1]
        for name, shape in self._vector.shapes(features).items():
            part = args.pop(self._prefix + name)
            check_argument(
                part.shape == shape, f"{self._prefix}{name} is {part.shape}, not {shape}"
            )
            parts.append(part.reshape((-1,)))
        return args | {str(self._parameter.name): nd.concat(*parts, dim=0)}

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, States]:
        check_argument(layout in ("TNC", "NTC"), f"layout must be TNC or NTC, not {layout!r}")
        self.reset()
        call = Unrolling.of(inputs, length, layout, None)
        states = self.begin_state() if begin_state is None else begin_state

        def swapped(sequence: Symbol) -> Symbol:
            return sym.swapaxes(sequence, 0, 1) if call.axis else sequence

        outputs, *last = call.F.RNN(
            swapped(call.formed(inputs, True)), self._parameter, *states,
            state_size=self._num_hidden, num_layers=self._num_layers, mode=self._mode,
            bidirectional=self._bidirectional, p=self._dropout, state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )  # fmt: skip
        for state in last:  # so that a Module joins its devices' states along their batch axis
            state._set_attr(__layout__="LNC")
        return call.formed(swapped(outputs), merge_outputs), last

    def unfuse(self) -> "SequentialRNNCell":
        """Cells that can be stepped. They take this one's weights, once those are unpacked."""

        def cell(side: str, layer: int) -> BaseRNNCell:
            prefix = f"{self._prefix}{side}{layer}_"
            if self._mode == "lstm":
                return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
            if self._mode == "gru":
                return GRUCell(self._num_hidden, prefix)
            return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            if self._bidirectional:
                pair = cell("l", layer), cell("r", layer)
                stack.add(BidirectionalCell(*pair, output_prefix=f"{self._prefix}bi_l{layer}_"))
            else:
                stack.add(cell("l", layer))
        return stack


class _Composite(BaseRNNCell):
    """Its states and its variables are those of the cells inside it."""

    _cells: list[BaseRNNCell]

    def __init__(self, params: RNNParams | None = None) -> None:
        self._cells = []
        super().__init__("", params)

    def _add(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell.params._params)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> States:
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]


class SequentialRNNCell(_Composite):
    """A stack of cells, each of which takes the output of the one below.

    The states are those of all the cells, in one flat list.
    """

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._add(cell)

    def _unroller(self) -> gluon.RecurrentCell:
        stack = gluon.SequentialRNNCell(prefix="")
        for cell in self._cells:
            stack.add(Inner(cell))
        return stack

    def __call__(self, inputs: Symbol, states: States) -> Any:
        return self._unroller()(inputs, states)


class BidirectionalCell(_Composite):
    """Runs `l_cell` forward and `r_cell` backward in time. It can only be unrolled.

    A step's output has the features of both, and a name that starts with `output_prefix`. The last
    states are a list for each cell.
    """

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__(params)
        self._add(l_cell)
        self._add(r_cell)
        self._pair, self._output_prefix = (Inner(l_cell), Inner(r_cell)), output_prefix

    def _unroller(self) -> gluon.RecurrentCell:
        return gluon.BidirectionalCell(*self._pair, self._output_prefix)

    def unroll(self, *args: Any, **kwargs: Any) -> tuple[Any, States]:
        outputs, _ = super().unroll(*args, **kwargs)
        return outputs, [cell.last_states for cell in self._pair]


class DropoutCell(_Composite):
    """Dropout at the rate `dropout` on the input, as a cell without states, for use in a stack."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(params)
        self._prefix, self.dropout = prefix, dropout

    def _unroller(self) -> gluon.RecurrentCell:
        return gluon.DropoutCell(self.dropout, prefix="")

    def __call__(self, inputs: Symbol, states: States) -> Any:
        return self._unroller()(inputs, states)


class ModifierCell(_Composite):
    """The base of cells that wrap `base_cell`, and have its states and variables."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(base_cell.params)
        self._add(base_cell)
        self.base_cell = base_cell


class ResidualCell(ModifierCell):
    """output = x + the output of `base_cell`, which must have the shape of x."""

    def _unroller(self) -> gluon.ResidualCell:
        return gluon.ResidualCell(Inner(self.base_cell))

    def __call__(self, inputs: Symbol, states: States) -> Any:
        return self._unroller().hybrid_forward(sym, inputs, states)


class ZoneoutCell(ModifierCell):
    """In training, leaves random elements at their values of the last step (Krueger et al., 2016).

    Args:
        base_cell: A cell that can be stepped.
        zoneout_outputs, zoneout_states: The probabilities for an element of each.
    """

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        is_whole = isinstance(base_cell, FusedRNNCell | BidirectionalCell)
        check_argument(
            not is_whole, f"zoneout needs steps, and a {type(base_cell).__name__} has none"
        )
        super().__init__(base_cell)
        self._gluon = gluon.ZoneoutCell(Inner(base_cell), zoneout_outputs, zoneout_states)

    def reset(self) -> None:
        super().reset()
        self._gluon.reset()

    def __call__(self, inputs: Symbol, states: States) -> Any:
        return self._gluon.hybrid_forward(sym, inputs, states)
