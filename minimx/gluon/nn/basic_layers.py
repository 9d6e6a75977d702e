"""Containers, and the layers without a window or a normalization."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ... import ndarray as nd
from ...base.attributes import Shape, parse_argument
from ...base.errors import check_argument
from ...base.faces import in_nd
from ..block import Block, HybridBlock
from .activations import Activation


class _Chain(Block):
    """What Sequential and HybridSequential share: children that are called in order."""

    def add(self, *blocks: Block) -> None:
        """Append blocks to the end."""
        for block in blocks:
            self.register_child(block)

    def _through(self, x: Any, *others: Any) -> Any:
        for block in self._children.values():
            x = block(x, *others)
            others = ()
        return x

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        """The block at an index; for a slice, a new sequence that shares those blocks."""
        found = list(self._children.values())[key]
        if not isinstance(found, list):
            return found
        chain = self._emptied()
        chain.add(*found)
        return chain

    def _emptied(self) -> Any:
        """An empty container of this kind, for a slice."""
        return (HybridSequential if isinstance(self, HybridBlock) else Sequential)(self._prefix)


class Sequential(_Chain):
    """Calls blocks one after another, each on the output of the one before.

    `add(*blocks)` appends blocks. It has a length, and can be iterated, indexed and sliced.
    Further arguments of a call go to the first block.
    """

    def forward(self, x: Any, *others: Any) -> Any:
        return self._through(x, *others)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and len(self) and all(isinstance(block, HybridBlock) for block in self):
            warnings.warn(
                f"each block of {self.name} becomes a graph of its own; "
                "a HybridSequential would run them as one",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Chain, HybridBlock):
    """A `Sequential` of HybridBlocks, which `hybridize` compiles as one graph.

    net = nn.HybridSequential()
    net.add(nn.Dense(64, "relu"), nn.Dense(10))
    """

    _passes_arrays_on = True

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        return self._through(x, *others)


class Weighted(HybridBlock):
    """A layer with a weight, and perhaps a bias and an activation."""

    weight: Any
    bias: Any
    act: Any

    def _build(
        self,
        shapes: tuple[Shape, Shape | None],
        initializers: tuple[Any, Any],
        activation: str | None,
        dtype: Any = "float32",
    ) -> None:
        """Make the weight and the bias from their shapes and initializers, and the activation."""
        with self.name_scope():
            for name, shape, init in zip(("weight", "bias"), shapes, initializers):
                options = {
                    "shape": shape,
                    "init": init,
                    "dtype": dtype,
                    "allow_deferred_init": True,
                }
                setattr(self, name, None if shape is None else self.params.get(name, **options))
            self.act = (
                None if activation is None else Activation(activation, prefix=f"{activation}_")
            )

    def _activated(self, x: Any) -> Any:
        return x if self.act is None else self.act(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._settings()}, {self.act or 'linear'})"


class Dense(Weighted):
    """The fully connected layer: y = activation(x @ weight.T + bias).

    (N, in_units) gives (N, units). The weight is (units, in_units), and the bias (units,).

    Args:
        units: The number of outputs.
        activation: A name that `Activation` takes, or None.
        use_bias: Whether there is a bias.
        flatten: Whether all axes but the first are merged into the features. If not, only the
            last axis has features: (..., in_units) gives (..., units).
        dtype: That of the parameters.
        weight_initializer, bias_initializer: Initializers or their names. None is the network's.
        in_units: The number of features. If 0, the first batch settles it.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        units = parse_argument("Dense's units", int, units)
        in_units = parse_argument("Dense's in_units", int, in_units)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        shapes = (units, in_units), (units,) if use_bias else None
        self._build(shapes, (weight_initializer, bias_initializer), activation, dtype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        options = {"num_hidden": self._units, "no_bias": bias is None, "flatten": self._flatten}
        return self._activated(F.FullyConnected(x, weight, bias, name="fwd", **options))

    def _settings(self) -> str:
        return f"{self.weight.shape[1] or None} -> {self._units}"


class Dropout(HybridBlock):
    """In training, sets elements to zero at random, and divides the others by 1 - rate.

    Outside training it returns its input. The shape stays the same.

    Args:
        rate: The probability that an element is dropped.
        axes: The axes along which one mask is shared: (2, 3) drops whole channels of NCHW.
    """

    def __init__(self, rate: float, axes: Shape = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return (
            F.Dropout(x, p=self._rate, axes=self._axes, name="fwd") if self._rate else F.identity(x)
        )

    def _settings(self) -> str:
        return f"p = {self._rate}, axes={self._axes}"


class Embedding(HybridBlock):
    """A table of learnt vectors: y[...] = weight[x[...]].

    Indices of any shape give (*shape, output_dim). The weight is (input_dim, output_dim).

    Args:
        input_dim: The number of rows, such as the size of the vocabulary.
        output_dim: The length of a vector.
        dtype, weight_initializer: Those of the weight.
        sparse_grad: Whether the gradient is `row_sparse`, with just the rows that were read.
            SGD, Adam, AdaGrad and Ftrl then update only those.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype}
        options = {"shape": (input_dim, output_dim), "init": weight_initializer, "dtype": dtype}
        if sparse_grad:
            self._kwargs["sparse_grad"], options["grad_stype"] = True, "row_sparse"
        self.weight = self.params.get("weight", **options)

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def _settings(self) -> str:
        return "{input_dim} -> {output_dim}, {dtype}".format(**self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes but the first: (N, A, B, ...) gives (N, A * B * ...)."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)


def _resolved(function: str | Callable[..., Any]) -> Any:
    found = getattr(nd, function) if isinstance(function, str) else function
    check_argument(callable(found), f"{function!r} is neither a function nor the name of one")
    return found


class Lambda(Block):
    """A block without parameters that returns `function(*inputs)`.

    Args:
        function: A function of arrays, or the name of one in `mx.nd`, such as "tanh".
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        found = _resolved(function)
        self._function, self._is_named = found, found is not function

    def forward(self, *args: Any) -> Any:
        return (in_nd(self._function) if self._is_named else self._function)(*args)

    def _settings(self) -> str:
        return str(getattr(self._function, "__name__", self._function))


class HybridLambda(HybridBlock):
    """A HybridBlock without parameters that returns `function(F, *inputs)`.

    Args:
        function: Such as `lambda F, x: F.clip(x, 0, 6)`, or the name of an operator.
    """

    _passes_arrays_on = True

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        _resolved(function)  # to refuse a wrong one now
        self._function = function

    def hybrid_forward(self, F: Any, *args: Any) -> Any:
        function = self._function
        if isinstance(function, str):
            return in_nd(getattr(F, function))(*args)
        return function(F, *args)

    def _settings(self) -> str:
        return str(getattr(self._function, "__name__", self._function))
