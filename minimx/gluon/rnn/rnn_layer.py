"""Recurrent layers, which run a whole sequence in one operator."""

import functools
import re
from collections.abc import Callable
from typing import Any

from ... import ndarray as nd, symbol as sym
from ...base.errors import check, check_argument
from ...base.lists import as_list
from ...base.modes import unknown_size
from ...ops.core.by_name import build, naming_errors
from ...ops.library.nn.rnn import RNN as RNNOperator
from ...ops.primitives.recurrence import GATES
from ..block import HybridBlock
from ..parameter import Parameter
from . import rnn_cell


class _RNNLayer(HybridBlock):
    """What RNN, LSTM and GRU share. `RNN` and `LSTM` describe the arguments."""

    _mode: str

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        *,
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_argument(layout in ("TNC", "NTC"), f"layout must be TNC or NTC, not {layout!r}")
        self._hidden_size, self._num_layers, self._layout = hidden_size, num_layers, layout
        self._dir, self._dtype = 1 + bidirectional, dtype
        self._output_size = projection_size or hidden_size
        self._kwargs = {
            "mode": self._mode, "state_size": hidden_size, "num_layers": num_layers,
            "bidirectional": bidirectional, "p": dropout, "state_outputs": True,
            "projection_size": projection_size, "use_sequence_length": use_sequence_length,
            "lstm_state_clip_min": state_clip_min, "lstm_state_clip_max": state_clip_max,
            "lstm_state_clip_nan": state_clip_nan,
        }  # fmt: skip
        with naming_errors(RNNOperator, self.name):
            build(RNNOperator, self._kwargs)  # refuses too many layers, before any is made
        rows = GATES[self._mode] * hidden_size
        for layer in range(num_layers):
            width = self._dir * self._output_size if layer else input_size
            parts = {
                "i2h_weight": ((rows, width), i2h_weight_initializer),
                "h2h_weight": ((rows, self._output_size), h2h_weight_initializer),
                "i2h_bias": ((rows,), i2h_bias_initializer),
                "h2h_bias": ((rows,), h2h_bias_initializer),
            }
            if projection_size:
                parts["h2r_weight"] = (projection_size, hidden_size), h2r_weight_initializer
            for side in "lr"[: self._dir]:
                for part, (shape, init) in parts.items():
                    name = f"{side}{layer}_{part}"
                    options = {"dtype": dtype, "allow_deferred_init": True}
                    setattr(self, name, self.params.get(name, shape=shape, init=init, **options))

    def _settings(self) -> str:
        width = self._reg_params["l0_i2h_weight"].shape[1] or None
        return f"{width} -> {self._hidden_size}, {self._layout}, num_layers={self._num_layers}"

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """MXNet's files name them as the parameters of cells: "_unfused.0.l_cell.i2h_weight"."""
        start, found = f"{prefix}." if prefix else "", {}
        for path, param in super()._collect_params_with_prefix().items():
            if match := re.fullmatch(r"([lr])(\d+)_(\w+)", path):
                side = f"{match[1]}_cell." if self._dir == 2 else ""
                path = f"_unfused.{match[2]}.{side}{match[3]}"
            found[start + path] = param
        return found

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """A dict for each state, with its "shape" for `batch_size`, "__layout__" and "dtype"."""
        sizes = [self._output_size] + [self._hidden_size] * (self._mode == "lstm")
        count = self._num_layers * self._dir
        return [
            {"shape": (count, batch_size, n), "__layout__": "LNC", "dtype": self._dtype}
            for n in sizes
        ]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any
    ) -> list[Any]:
        """The list of states for a batch to start from, each `func(shape=..., **kwargs)`."""
        return [
            func(
                shape=info["shape"],
                name=f"{self.prefix}h0_{index}",
                **{"dtype": self._dtype} | kwargs,
            )
            for index, info in enumerate(self.state_info(batch_size))
        ]

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """Cells that share its parameters, and can be stepped."""
        options: dict[str, Any] = self._kwargs
        is_plain = options["projection_size"] is None and options["lstm_state_clip_min"] is None
        check(is_plain, "a layer that projects or clips its state cannot be made into cells")
        make: Any = {"lstm": rnn_cell.LSTMCell, "gru": rnn_cell.GRUCell}.get(self._mode)
        make = make or functools.partial(rnn_cell.RNNCell, activation=self._mode[len("rnn_") :])
        stack = rnn_cell.HybridSequentialRNNCell(self.prefix, self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and options["p"]:
                    stack.add(rnn_cell.DropoutCell(options["p"]))
                prefixes = [f"{side}{layer}_" for side in "lr"[: self._dir]]
                cells = [make(self._hidden_size, prefix=prefix) for prefix in prefixes]
                stack.add(rnn_cell.BidirectionalCell(*cells) if self._dir == 2 else cells[0])
        return stack

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def infer_shape(self, *args: Any) -> None:
        for side in "lr"[: self._dir]:
            self._reg_params[f"{side}0_i2h_weight"].shape = (0, args[0].shape[-1])

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        wanted = self._kwargs["use_sequence_length"]
        check(
            wanted == (sequence_length is not None), "sequence_length goes with use_sequence_length"
        )
        return super().__call__(
            inputs, None if states is None else as_list(states), sequence_length
        )

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any = None, sequence_length: Any = None, **params: Any
    ) -> Any:
        swap = functools.partial(F.swapaxes, dim1=0, dim2=1) if self._layout == "NTC" else None
        inputs = swap(inputs) if swap else inputs
        first = states or self.begin_state(unknown_size() if F is sym else inputs.shape[1], F.zeros)
        # The operator takes all weights and then all biases, as one vector.
        names = sorted(self._reg_params, key=lambda name: name.endswith("bias"))
        packed = F._internal._rnn_param_concat(*(params[n].reshape((-1,)) for n in names), dim=0)
        given = dict(zip(("state", "state_cell"), first)) | {"sequence_length": sequence_length}
        output, *last = F.RNN(inputs, packed, **given, **self._kwargs)
        output = swap(output) if swap else output
        return output if states is None else (output, last)


class RNN(_RNNLayer):
    """Layers of `RNNCell` over a whole sequence: h' = activation(x @ W.T + b + h @ U.T + c).

    With D = 2 if it is bidirectional and else 1, `layer(x)` takes (T, N, input_size), and gives the
    last layer's outputs (T, N, D * hidden_size). `layer(x, states)` gives (outputs, last states).
    The states are a list with one array (num_layers * D, N, hidden_size), in either layout;
    `begin_state(batch_size)` makes zeros.

    Args:
        hidden_size: The size of a state.
        num_layers: How many layers are stacked.
        activation: "relu" or "tanh".
        layout: That of the inputs and outputs: "TNC" or "NTC".
        dropout: The dropout rate between layers, in training.
        bidirectional: Whether each layer also runs backward in time, with weights of its own.
        i2h_weight_initializer, h2h_weight_initializer: For W and U. None is the network's.
        i2h_bias_initializer, h2h_bias_initializer: For b and c.
        input_size: The size of a step's input. If 0, the first batch settles it.
        dtype: That of the parameters and the states.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        check_argument(activation in ("relu", "tanh"), "activation must be relu or tanh")
        self._mode = f"rnn_{activation}"
        super().__init__(
            hidden_size, num_layers, layout, dropout, bidirectional, input_size,
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer, dtype=dtype, **kwargs,
        )  # fmt: skip


class LSTM(_RNNLayer):
    """Layers of `LSTMCell` over a whole sequence, in one operator.

    The calls, the shapes and the other arguments are those of `RNN`. There are two states, [h, c].

    Args:
        projection_size: If given, h is multiplied by a matrix that gives it this size.
        h2r_weight_initializer: For that matrix.
        state_clip_min, state_clip_max: Bounds for c, which are given together.
        state_clip_nan: Whether clipping replaces NaN too.
        use_sequence_length: Whether it is called as `layer(x, states, sequence_length)`, with the
            samples' lengths (N,).
    """

    _mode = "lstm"

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        *,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            hidden_size, num_layers, layout, dropout, bidirectional, input_size,
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer, dtype, projection_size=projection_size,
            h2r_weight_initializer=h2r_weight_initializer, state_clip_min=state_clip_min,
            state_clip_max=state_clip_max, state_clip_nan=state_clip_nan,
            use_sequence_length=use_sequence_length, **kwargs,
        )  # fmt: skip


class GRU(_RNNLayer):
    """Layers of `GRUCell` over a whole sequence, in one operator.

    The calls, the shapes and the arguments are those of `RNN`, without `activation`. It also takes
    `use_sequence_length`, as `LSTM` does.
    """

    _mode = "gru"
