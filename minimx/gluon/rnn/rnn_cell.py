"""Recurrent cells, which take one step: (input, states) to (output, new states)."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ... import ndarray as nd
from ...base.attributes import Shape
from ...base.errors import MXNetError
from ...base.lists import as_list
from ...base.modes import modes
from ..block import Block, HybridBlock
from .unrolling import States, Unrolling, is_merged


def _inner_cells(cell: Block) -> list["RecurrentCell"]:
    return [child for child in cell._children.values() if isinstance(child, RecurrentCell)]


def _all_cells(cell: "RecurrentCell") -> list["RecurrentCell"]:
    return [cell, *(inner for child in _inner_cells(cell) for inner in _all_cells(child))]


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some built-in functions do not say
        return {}


class RecurrentCell(Block):
    """The base of cells. `cell(x, states)` takes one step, and gives (output, new states).

    x is (N, input_size), and the states are a list of arrays, at first from `begin_state`.
    `unroll` runs a whole sequence. A subclass defines `state_info` and `forward`.
    """

    # The numbers of the last step and of the last state that it made, which go into their names.
    _counter = _init_counter = -1

    def reset(self) -> None:
        """Start a new sequence: forget the step count, dropout masks and the last output."""
        self._counter = self._init_counter = -1
        self._step_memory.clear()
        for cell in _inner_cells(self):
            cell.reset()

    def _has_step_memory(self) -> bool:
        """Whether training needs its `_step_memory`, which a graph cannot keep."""
        return False

    @functools.cached_property
    def _step_memory(self) -> dict[str, Any]:
        """What it keeps from step to step besides its states."""
        return {}

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """A dict for each state, with its "shape" for `batch_size` and its "__layout__".

        By default these are the states of the cells inside it.
        """
        return [info for cell in _inner_cells(self) for info in cell.state_info(batch_size)]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any
    ) -> States:
        """The list of states to start from.

        Args:
            batch_size: N.
            func: Makes each state, as `func(shape=..., **kwargs)`, with a `name` if it takes one.
            **kwargs: Such as `ctx` and `dtype`.
        """
        states, is_named = [], "name" in _parameters(func)
        for info in self.state_info(batch_size):
            self._init_counter += 1
            naming = {"name": f"{self.prefix}begin_state_{self._init_counter}"} if is_named else {}
            states.append(func(shape=info["shape"], **naming | kwargs))
        return states

    def __call__(self, *args: Any) -> Any:
        self._counter += 1
        return super().__call__(*args)

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        """Run a sequence, and give its outputs and the last states.

        Args:
            length: The number of steps, T.
            inputs: One array in `layout`, such as (N, T, C), or a list of T arrays (N, C).
            begin_state: The first states. By default they are zeros.
            layout: The order of the axes in a merged sequence: "NTC" or "TNC".
            merge_outputs: True for one array in `layout`, and False for a list. With None they stay
                as they were computed: a list, unless `valid_length` or a DropoutCell merged them.
            valid_length: Each sample's length, (N,). Its outputs after that are zero, and its last
                states are those at that length.
        """
        self.reset()
        call = Unrolling.of(inputs, length, layout, valid_length)
        states = begin_state or call.first_states(self, inputs)
        outputs, states = self._run(call, inputs, states, merge_outputs)
        return call.formed(outputs, merge_outputs), states

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        """The part of `unroll` that subclasses replace. The outputs may be merged or a list."""
        outputs = []
        for index, step in enumerate(call.formed(inputs, False)):
            output, states = call.advance(self, index, step, states)
            outputs.append(output)
        return call.masked(outputs), states


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, x, states)`, so that a step can be hybridized."""

    def _forward_graph(self, first: nd.NDArray, args: Sequence[Any]) -> Any:
        if not (modes.training and any(cell._has_step_memory() for cell in _all_cells(self))):
            return super()._forward_graph(first, args)
        self._traced(args)  # for `export`
        return self._forward_arrays(first, args)

    def _trace(self, structure: Any, count: int) -> Any:
        """A trace neither sees nor changes what the cells remember of the sequence under way."""
        memories = {cell: vars(cell).pop("_step_memory", {}) for cell in _all_cells(self)}
        try:
            return super()._trace(structure, count)
        finally:
            for cell, memory in memories.items():
                cell._step_memory = memory


class _GatedCell(HybridRecurrentCell):
    """Its gates are linear in the input and in the last output: by default, dense layers."""

    _gates, _states, _channel_axis = 1, 1, 1
    _activation: Any = "tanh"
    _name_prefix = ""  # set by mx.rnn's cells, which call it outside any name scope

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, rows = hidden_size, self._gates * hidden_size
        for name, shape, init in (
            ("i2h_weight", self._weight_shape("i2h", rows, input_size), i2h_weight_initializer),
            ("h2h_weight", self._weight_shape("h2h", rows, hidden_size), h2h_weight_initializer),
            ("i2h_bias", (rows,), i2h_bias_initializer),
            ("h2h_bias", (rows,), h2h_bias_initializer),
        ):
            setattr(
                self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True)
            )

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"}] * self._states

    def _named(self, part: str) -> str:
        return f"{self._name_prefix}t{self._counter}_{part}"

    def _weight_shape(self, side: str, rows: int, channels: int) -> Shape:
        return rows, channels

    def _layer(self, F: Any, side: str, x: Any, weight: Any, bias: Any) -> Any:
        rows = self._gates * self._hidden_size
        return F.FullyConnected(x, weight, bias, num_hidden=rows, name=self._named(side))

    def _linear(self, F: Any, inputs: Any, state: Any, params: dict[str, Any]) -> list[Any]:
        """What the input and the state each add to all the gates."""
        return [
            self._layer(F, side, x, params[f"{side}_weight"], params[f"{side}_bias"])
            for side, x in (("i2h", inputs), ("h2h", state))
        ]

    def _by_gate(self, F: Any, x: Any) -> Any:
        return F.split(x, num_outputs=self._gates, axis=self._channel_axis)

    def _settings(self) -> str:
        channels = self._reg_params["i2h_weight"].shape[self._channel_axis]
        return f"{channels or None} -> {self._hidden_size}"


def _activate(F: Any, x: Any, activation: Any, name: str | None = None) -> Any:
    if isinstance(activation, str):
        return F.Activation(x, act_type=activation, name=name)
    return activation(x, name=name) if "name" in _parameters(activation) else activation(x)


class RNNCell(_GatedCell):
    """The plain recurrent cell: h' = activation(x @ W.T + b + h @ U.T + c).

    It takes x (N, input_size) and the states [h], each (N, hidden_size), and gives (h', [h']).

    Args:
        hidden_size: The size of the state and the output.
        activation: A name that `Activation` takes, or a function such as a block.
        i2h_weight_initializer, h2h_weight_initializer: For W and U. None is the network's.
        i2h_bias_initializer, h2h_bias_initializer: For b and c.
        input_size: The size of x. If 0, the first batch settles it.
    """

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(
            hidden_size, i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer, input_size, prefix, params,
        )  # fmt: skip
        self._activation = activation

    def _alias(self) -> str:
        return "rnn"

    def hybrid_forward(self, F: Any, inputs: Any, states: States, **params: Any) -> Any:
        from_input, from_state = self._linear(F, inputs, states[0], params)
        output = _activate(F, from_input + from_state, self._activation, self._named("out"))
        return output, [output]


class LSTMCell(_GatedCell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997).

        i, f, g, o = the four parts of x @ W.T + b_i2h + h @ U.T + b_h2h
        c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h' = sigmoid(o) * tanh(c')

    It takes x (N, input_size) and the states [h, c], each (N, hidden_size), and gives
    (h', [h', c']). The other arguments are those of `RNNCell`.

    Args:
        activation, recurrent_activation: What stands in the place of tanh, and of sigmoid.
    """

    _gates, _states = 4, 2

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(
            hidden_size, i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer, input_size, prefix, params,
        )  # fmt: skip
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def _alias(self) -> str:
        return "lstm"

    def hybrid_forward(self, F: Any, inputs: Any, states: States, **params: Any) -> Any:
        output, cell = self._step(F, inputs, states, params, "out")
        return output, [output, cell]

    def _step(
        self, F: Any, inputs: Any, states: States, params: dict[str, Any], name: str
    ) -> tuple[Any, Any]:
        from_input, from_state = self._linear(F, inputs, states[0], params)
        gates = self._by_gate(F, from_input + from_state)
        input_gate, forget_gate, output_gate = (
            _activate(F, gates[index], self._recurrent_activation) for index in (0, 1, 3)
        )
        written = input_gate * _activate(F, gates[2], self._activation)
        cell = F.elemwise_add(forget_gate * states[1], written, name=self._named("state"))
        output = F.elemwise_mul(
            output_gate, _activate(F, cell, self._activation), name=self._named(name)
        )
        return output, cell


class GRUCell(_GatedCell):
    """A gated recurrent unit (Cho et al., 2014), in cuDNN's form.

        xr, xz, xn = the three parts of x @ W.T + b_i2h
        hr, hz, hn = the three parts of h @ U.T + b_h2h
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h' = (1 - z) * tanh(xn + r * hn) + z * h

    The shapes and the arguments are those of `RNNCell`, without `activation`.
    """

    _gates = 3

    def _alias(self) -> str:
        return "gru"

    def hybrid_forward(self, F: Any, inputs: Any, states: States, **params: Any) -> Any:
        x, h = (self._by_gate(F, part) for part in self._linear(F, inputs, states[0], params))
        reset, update = F.sigmoid(x[0] + h[0]), F.sigmoid(x[1] + h[1])
        written = (1 - update) * _activate(F, x[2] + reset * h[2], self._activation)
        output = F.elemwise_add(written, update * states[0], name=self._named("out"))
        return output, [output]


class _Composite(RecurrentCell):
    """Its states are those of the cells inside it."""

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any
    ) -> States:
        if type(self).state_info is not RecurrentCell.state_info:  # it has states of its own
            return super().begin_state(batch_size, func, **kwargs)
        states = []
        for cell in _inner_cells(self):
            takes_more = any(
                p.kind is p.VAR_KEYWORD for p in _parameters(cell.begin_state).values()
            )
            make, more = (func, kwargs) if takes_more else (functools.partial(func, **kwargs), {})
            states += cell.begin_state(batch_size=batch_size, func=make, **more)
        return states


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top."""
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._children)

    def __getitem__(self, index: int) -> Any:
        return list(self._children.values())[index]

    def _shares(self, states: States) -> Iterator[tuple[Any, States]]:
        """Each cell, with its own states."""
        rest = iter(states)
        for cell in map(self.__getitem__, range(len(self))):
            yield cell, list(itertools.islice(rest, len(cell.state_info())))

    def _step(self, inputs: Any, states: States) -> tuple[Any, States]:
        new_states = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            new_states += own
        return inputs, new_states

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        new_states = []
        for count, (cell, own) in enumerate(self._shares(states), 1):
            inputs, own = call.through(cell, inputs, own, merge if count == len(self) else None)
            new_states += own
        return inputs, new_states


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which takes the output of the one below.

    `add(cell)` puts one on top. The states are those of all the cells, in one flat list.
    """

    def forward(self, inputs: Any, states: States) -> Any:
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A `SequentialRNNCell` of hybrid cells, whose step can be hybridized as one graph."""

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> Any:
        return self._step(inputs, states)


class BidirectionalCell(_Stack, HybridRecurrentCell):
    """Runs one cell forward and one backward in time. It can only be unrolled.

    A step's output has the features of both, and the states are those of both in one list.

    Args:
        l_cell, r_cell: The forward cell and the backward cell.
        output_prefix: What the names of the output symbols start with.
    """

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def __call__(self, *args: Any) -> Any:
        raise MXNetError("a BidirectionalCell needs the whole sequence: call unroll")

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        steps, prefix = list(call.formed(inputs, False)), self._output_prefix
        (left, left_states), (right, right_states) = self._shares(states)
        ahead, left_states = call.through(left, steps, left_states, merge)
        behind, right_states = call.through(right, call.reversed(steps), right_states, False)
        behind = call.formed(call.reversed(behind), is_merged(ahead))
        if is_merged(ahead):
            features = 2 if call.axis < 2 else 1
            outputs = call.F.concat(ahead, behind, dim=features, name=f"{prefix}out")
        else:
            pairs = enumerate(zip(ahead, behind))
            outputs = [call.F.concat(*pair, name=f"{prefix}t{index}") for index, pair in pairs]
        return outputs, left_states + right_states


class DropoutCell(HybridRecurrentCell):
    """`nn.Dropout(rate, axes)` on the input, as a cell without states, for use in a stack."""

    def __init__(
        self, rate: float, axes: Any = (), prefix: str | None = None, params: Any = None
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> Any:
        return F.Dropout(inputs, p=self._rate, axes=self._axes), states

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        """A merged sequence is dropped in one call, so that `axes` can name its time axis."""
        inputs = call.formed(inputs, merge)
        if is_merged(inputs):
            return call.masked(self(inputs, [])[0]), []
        dropped = [self(step, [])[0] for step in inputs]
        return call.formed(call.masked(dropped), False), []


class ModifierCell(_Composite, HybridRecurrentCell):
    """The base of cells that wrap `base_cell`, and have its states and parameters."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell

    @property
    def params(self) -> Any:
        """The parameters of `base_cell`."""
        return self.base_cell.params


class ResidualCell(ModifierCell):
    """output = x + the output of `base_cell`, which must have the shape of x."""

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> Any:
        output, states = self.base_cell(inputs, states)
        return output + inputs, states

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        outputs, states = call.through(self.base_cell, inputs, states, merge)
        inputs = call.formed(call.masked(inputs), is_merged(outputs))
        if is_merged(outputs):
            return outputs + inputs, states
        return [output + step for output, step in zip(outputs, inputs)], states


class ZoneoutCell(ModifierCell):
    """In training, leaves random elements at their values of the last step (Krueger et al., 2016).

    Args:
        base_cell: A cell that can be stepped.
        zoneout_outputs: The probability for an element of the output.
        zoneout_states: The probability for an element of a state.
    """

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _has_step_memory(self) -> bool:
        return bool(self.zoneout_outputs)

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> Any:
        def mixed(rate: float, new: Any, old: Any) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, old) if rate else new

        output, new_states = self.base_cell(inputs, states)
        last = self._step_memory.get("output")
        if type(last) is not type(output):  # none yet, or that of an outer block's trace
            last = F.zeros_like(output)
        output = self._step_memory["output"] = mixed(self.zoneout_outputs, output, last)
        pairs = zip(as_list(new_states), states)
        return output, [mixed(self.zoneout_states, *pair) for pair in pairs]
