"""The Symbol class."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from .. import attribute, name as naming
from ..base import NotImplementedForSymbol
from ..base.attributes import admits_none, parse, to_text
from ..base.dtypes import DType, as_dtype
from ..base.errors import ArgumentError, MXNetError, check, check_argument, suggestion
from ..base.modes import modes
from ..base.unsupported import refused
from ..context import Context
from ..files.access import Path, atomic_writer
from ..ndarray import NDArray
from ..ops.core.namespaces import (
    ARITHMETIC,
    NUMBERS,
    add_methods,
    refuse_numpy,
    split_arguments,
    split_v2_attributes,
)
from ..ops.core.registry import NamedOperator, lookup, parameter_types
from . import serial
from .binding import bind, simple_bind
from .executor import Executor
from .infer import as_partial, complete, infer_dtypes, infer_shapes, to_mxnet_shape
from .node import Interface, Port, SymbolNode, operator_node, stored

if TYPE_CHECKING:
    from ._methods import Methods
else:
    Methods = object

Inferred = tuple[Any, Any, Any]  # a list each for the arguments, outputs and states; or Nones


def make_function(cls: type[NamedOperator], alias: str) -> Callable[..., Any]:
    """`mx.sym.NAME`. Automatic names follow the alias that was called."""

    def function(
        *args: Any,
        name: str | None = None,
        attr: Mapping[str, str] | None = None,
        out: None = None,
        **kwargs: Any,
    ) -> Symbol:
        check(out is None, f"{cls.name}: a symbol takes no `out`")
        refuse_numpy(cls.name, (*args, *kwargs.values()))
        given, named, attributes = split_arguments(cls, args, kwargs, Symbol)
        types = parameter_types(cls)
        texts = {
            key: to_text(value)
            for key, value in attributes.items()
            if value is not None or admits_none(types.get(key))
        }
        node = operator_node(
            cls,
            naming.current().get(name, alias.lower()),
            attribute.current().get(attr) | texts,
            [symbol._port() for symbol in given],
            {key: symbol._port() for key, symbol in named.items()},
        )
        return Symbol(node.outputs())

    return function


@functools.cache
def operator_function(name: str) -> Callable[..., Symbol]:
    return make_function(lookup(name), name)


def arithmetic_method(name: str, reflected: bool = False) -> Callable[[Symbol, Any], Symbol]:
    forms = ARITHMETIC[name]

    def method(self: Symbol, other: Any) -> Symbol:
        if isinstance(other, Symbol):
            return operator_function(forms.alike)(*((other, self) if reflected else (self, other)))
        if isinstance(other, NUMBERS):
            op = forms.reflected if reflected else forms.scalar
            return operator_function(op)(self, scalar=other)
        raise TypeError(f"cannot {name} Symbol and {type(other).__name__}")

    return method


class Symbol(Methods):
    """A graph of named operators over variables, with one or more outputs. It holds no values.

    Make one with `var` and the functions of `mx.sym`, and run it with `bind`, `eval` or a Module.
    `symbol[i]` and `symbol["name"]` choose outputs. `symbol(data=other)` is a copy with a variable
    replaced. `+`, `*` and the comparisons take a number, or a symbol of the same shape.
    """

    __array_priority__ = 1000.0
    is_numpy = False  # whether it is a symbol of `F.np`

    def __init__(self, heads: Sequence[Port]) -> None:
        self._heads = tuple(heads)

    @functools.cached_property
    def _interface(self) -> Interface:
        return Interface.of(self._heads)

    def _port(self) -> Port:
        if len(self._heads) != 1:
            raise MXNetError(f"an input must be one output, but {self} has {len(self)}: index it")
        return self._heads[0]

    def _node(self) -> SymbolNode | None:
        """The node that all outputs belong to, if there is one."""
        nodes = {port.node for port in self._heads}
        return nodes.pop() if len(nodes) == 1 else None

    @property
    def name(self) -> Any:
        """The node's name; None for a group."""
        node = self._node()
        return node.name if node else None

    def __repr__(self) -> str:
        if self.name is None:
            return f"<Symbol group [{', '.join(port.node.name for port in self._heads)}]>"
        return f"<Symbol {self.name}>"

    # Structure.

    def list_arguments(self) -> list[str]:
        """The names of the inputs and the parameters, in the order in which `bind` takes them."""
        return [node.name for node in self._interface.arguments]

    def list_auxiliary_states(self) -> list[str]:
        """The variables that operators update themselves, such as BatchNorm's moving mean."""
        return [node.name for node in self._interface.states]

    def list_inputs(self) -> list[str]:
        """The names of all variables: the arguments and the auxiliary states."""
        return [node.name for node in self._interface.nodes if node.op is None]

    def list_outputs(self) -> list[str]:
        """The names of the outputs, such as "fc1_output"."""
        return [port.name for port in self._heads]

    def get_internals(self) -> Symbol:
        """A group of every variable and every operator's outputs."""
        return Symbol([port for node in self._interface.nodes for port in node.outputs()])

    def get_children(self) -> Symbol | None:
        """A group of the inputs of the outputs' nodes; None for a variable."""
        nodes = dict.fromkeys(port.node for port in self._heads)
        inputs = [port for node in nodes for port in node.inputs]
        return Symbol(inputs) if inputs else None

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        return (Symbol([port]) for port in self._heads)

    def __getitem__(self, index: int | str | slice) -> Symbol:
        if isinstance(index, slice):
            return Symbol(self._heads[index])
        if isinstance(index, str):
            names = self.list_outputs()
            if index not in names:
                raise ArgumentError(f"there is no output {index!r}{suggestion(index, names)}")
            check_argument(names.count(index) == 1, f"several outputs are called {index!r}")
            index = names.index(index)
        return Symbol([self._heads[index]])

    def __call__(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """A copy with symbols in the place of variables, given by name or in their order."""
        variables = [node for node in self._interface.nodes if node.op is None]
        given = self._by_variable(variables, args, kwargs)
        for symbol in given.values():
            if not isinstance(symbol, Symbol):
                raise TypeError(f"a variable is replaced by a Symbol, not {type(symbol).__name__}")
        result = self._rebuilt({node: symbol._port() for node, symbol in given.items()})
        if name and all(port.node.op for port in self._heads) and (node := result._node()):
            node.name = name
        return result

    def _rebuilt(self, replacements: Mapping[SymbolNode, Port], copy: bool = False) -> Symbol:
        """New operator nodes over the replaced variables; with `copy`, new variables too."""
        ports = {Port(node, 0): port for node, port in replacements.items()}
        for node in self._interface.nodes:
            if node not in replacements and (node.op or copy):
                inputs = (ports.get(port, port) for port in node.inputs)
                twin = SymbolNode(node.name, node.attributes, node.op, inputs)
                ports.update(zip(node.outputs(), twin.outputs()))
        return Symbol([ports.get(port, port) for port in self._heads])

    def __copy__(self) -> Symbol:
        return self._rebuilt({}, copy=True)

    def __deepcopy__(self, memo: object) -> Symbol:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return load_json, (self.tojson(remove_amp_cast=False),)

    def to_networkx(self) -> Any:
        """A `networkx.MultiDiGraph` whose nodes are numbered as in the JSON.

        A node has `name`, `op` (None for a variable) and `attrs`. An edge has the positions
        `output` and `input` that it joins.
        """
        import networkx

        graph: Any = networkx.MultiDiGraph()
        numbers = {node: number for number, node in enumerate(self._interface.nodes)}
        for node, number in numbers.items():
            op = node.op.name if node.op else None
            graph.add_node(number, name=node.name, op=op, attrs=dict(node.attributes))
            for index, port in enumerate(node.inputs):
                graph.add_edge(numbers[port.node], number, output=port.position, input=index)
        return graph

    def debug_str(self) -> str:
        """A line for each node."""
        lines = [f"Symbol outputs: {', '.join(self.list_outputs())}"]
        for node in self._interface.nodes:
            if node.op is None:
                lines.append(f"Variable:{node.name}")
            else:
                attributes = [f"{key}={text}" for key, text in sorted(node.attributes.items())]
                arguments = ", ".join([port.name for port in node.inputs] + attributes)
                lines.append(f"Op:{node.op.name}, Name={node.name} ({arguments})")
        return "\n".join(lines) + "\n"

    # Attributes.

    def attr(self, key: str) -> str | None:
        """The text of one of the node's attributes. None if it lacks that, and for a group."""
        node = self._node()
        return node.visible_attributes().get(key) if node else None

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The node's attributes, as text. `recursive` is refused: `attr_dict` has all nodes'."""
        check(not recursive, "list_attr is not recursive: use attr_dict")
        return self._heads[0].node.visible_attributes()

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has any, by its name."""
        nodes = self._interface.nodes
        return {node.name: node.visible_attributes() for node in nodes if node.attributes}

    def _set_attr(self, **attributes: str) -> None:
        node = self._node()
        check_argument(all(isinstance(v, str) for v in attributes.values()), "give only strings")
        if node is None:
            raise MXNetError("a group has no attributes")
        node.attributes.update(stored(attributes))
        if node.op:
            parts = node.name, node.attributes, node.inputs
            node.op = operator_node(type(node.op), *parts, subgraphs=node.subgraphs).op

    # Inference.

    def _by_variable(
        self, order: Sequence[SymbolNode], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[SymbolNode, Any]:
        check_argument(not (args and kwargs), "give them by position or by name, but not both")
        check_argument(len(args) <= len(order), f"there are only {len(order)} arguments")
        names = self.list_inputs()
        for unknown in kwargs.keys() - names:
            hint = suggestion(unknown, names) or f"; there are {', '.join(names[:12])}"
            raise ArgumentError(f"the symbol has no variable {unknown!r}{hint}")
        variables = (n for n in self._interface.nodes if n.op is None and n.name in kwargs)
        given = dict(zip(order, args)) | {node: kwargs[node.name] for node in variables}
        return {node: value for node, value in given.items() if value is not None}

    def _report(self, found: Mapping[Port, Any], blank: Any, what: str | None) -> Inferred:
        """What was found for the arguments, outputs and states, with `blank` for what was not.

        With `what`, which names the thing sought, a gap gives a warning and three Nones instead.
        """
        _, arguments, states = self._interface
        groups = [Port(n, 0) for n in arguments], self._heads, [Port(n, 0) for n in states]
        missing = [port.name for group in groups for port in group if port not in found]
        if what and missing:
            warnings.warn(f"nothing decides the {what} of {', '.join(missing[:10])}", stacklevel=3)
            return None, None, None
        first, second, third = ([found.get(port, blank) for port in group] for group in groups)
        return first, second, third

    def _shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Port, Any]:
        nodes, arguments, _ = self._interface
        given = self._by_variable(arguments, args, kwargs)
        shapes = {node: as_partial(parse(tuple[int | None, ...], s)) for node, s in given.items()}
        return infer_shapes(nodes, shapes, infer_dtypes(nodes, {}, fill=True))

    def infer_shape(self, *args: Any, **kwargs: Any) -> Inferred:
        """Three lists of shapes: those of the arguments, the outputs and the auxiliary states.

        Give known shapes by name, or in the order of `list_arguments` with None for the others. If
        they leave a shape open, it warns and gives three Nones. If they conflict, it raises.
        """
        shapes = self._shapes(args, kwargs)
        found = {port: shape for port, shape in shapes.items() if complete(shape) is not None}
        return self._report(found, None, "shape")

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_shape`, with 0 for each unknown size and () for each unknown shape."""
        found = {port: to_mxnet_shape(shape) for port, shape in self._shapes(args, kwargs).items()}
        return self._report(found, None if modes.np_shape else (), None)

    def _dtypes(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], fill: bool
    ) -> dict[Port, Any]:
        nodes, arguments, _ = self._interface
        given = self._by_variable(arguments, args, kwargs)
        dtypes: dict[SymbolNode, DType] = {node: as_dtype(dtype) for node, dtype in given.items()}
        return {port: dtype.type for port, dtype in infer_dtypes(nodes, dtypes, fill).items()}

    def infer_type(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_shape`, for dtypes. The lists hold NumPy's types."""
        found = self._dtypes(args, kwargs, fill=False)
        if all(port in found for port in self._heads):  # what is left is indices and the like
            found = self._dtypes(args, kwargs, fill=True)
        return self._report(found, None, "dtype")

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_type`, with None for each unknown dtype."""
        return self._report(self._dtypes(args, kwargs, fill=False), None, None)

    # Running and saving.

    def bind(
        self,
        ctx: Context,
        args: Sequence[NDArray] | Mapping[str, NDArray],
        args_grad: Sequence[NDArray | None] | Mapping[str, NDArray] | None = None,
        grad_req: str | Sequence[str] | Mapping[str, str] = "write",
        aux_states: Sequence[NDArray] | Mapping[str, NDArray] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor that reads and writes these very arrays.

        Args:
            ctx: The device that all arrays are on.
            args: An array for each of `list_arguments`: a list in that order, or a dict by name.
            args_grad: Likewise, the arrays that `backward` fills. An argument may have none.
            grad_req: "write", "add" or "null": one for all arguments, a list, or a dict.
            aux_states: Likewise, an array for each of `list_auxiliary_states`.
            group2ctx: Not supported, unless it names only `ctx`.
            shared_exec: Changes nothing; it told MXNet whose memory to reuse.
        """
        return bind(self, ctx, args, args_grad, grad_req, aux_states, group2ctx)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: str | Sequence[str] | Mapping[str, str] = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **shapes: Any,
    ) -> Executor:
        """An executor with zeros for every array, whose shapes follow from the given ones.

        Args:
            ctx, grad_req, group2ctx: As in `bind`.
            type_dict, stype_dict: The dtypes, and the storage types, of some variables by name.
            shared_exec, shared_arg_names: An executor whose auxiliary states this one uses too, and
                the arguments that it shares, with their gradients.
            shared_buffer: Arrays by name. Other arguments are taken from it where they fit, and put
                there otherwise.
            shapes: The shapes of the inputs, by name.
        """
        sharing = shared_arg_names or (), shared_exec, shared_buffer
        dtypes, stypes = type_dict or {}, stype_dict or {}
        return simple_bind(self, ctx, grad_req, shapes, dtypes, stypes, group2ctx, *sharing)

    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """Run once, and return the outputs. The keywords are the arguments' arrays, on `ctx`."""
        return bind(self, ctx, kwargs, None, "null", None, None).forward()

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph as MXNet's JSON. `remove_amp_cast` leaves out the casts of mixed precision."""
        return serial.to_json(self._heads, ("amp_cast", "amp_multicast") if remove_amp_cast else ())

    def save(self, fname: Path, remove_amp_cast: bool = True) -> None:
        """Write `tojson` to a file, which `mx.sym.load` and MXNet read."""
        with atomic_writer(fname) as file:
            file.write(self.tojson(remove_amp_cast).encode())

    optimize_for = refused("subgraph back ends (optimize_for)")
    get_backend_symbol = refused("subgraph back ends (get_backend_symbol)")
    gradient = refused("Symbol.gradient, nor did MXNet; bind the symbol and call backward")

    def as_nd_ndarray(self) -> Symbol:
        """The same graph, as a symbol of `mx.sym`."""
        return self

    def as_np_ndarray(self) -> Any:
        """The same graph, as a symbol of `F.np`."""
        return importlib.import_module("minimx.numpy.symbol")._Symbol(self._heads)

    def astype(self, dtype: Any, **options: Any) -> Symbol:
        """The elements converted to `dtype`, by the operator `cast`."""
        return operator_function("cast")(self, dtype=dtype, **options)

    def reshape(self, *shape: Any, **options: Any) -> Symbol:
        """The elements in another shape, given as a tuple or size by size: see `mx.sym.reshape`."""
        sizes = [shape] if shape and all(isinstance(n, NUMBERS) for n in shape) else shape
        return operator_function("reshape")(self, *sizes, **options)

    def split_v2(
        self, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False, **options: Any
    ) -> Symbol:
        """Cut along `axis` into a number of equal parts, or before each of a tuple of indices.

        Each part is an output. `squeeze_axis` drops that axis from parts of size 1.
        """
        options |= split_v2_attributes(indices_or_sections)
        return operator_function("_split_v2")(self, axis=axis, squeeze_axis=squeeze_axis, **options)

    # Arithmetic. Symbols do not broadcast: that takes `broadcast_add` and the like.

    __add__ = __radd__ = arithmetic_method("add")
    __mul__ = __rmul__ = arithmetic_method("multiply")
    __sub__, __rsub__ = arithmetic_method("subtract"), arithmetic_method("subtract", True)
    __truediv__, __rtruediv__ = arithmetic_method("divide"), arithmetic_method("divide", True)
    __mod__, __rmod__ = arithmetic_method("modulo"), arithmetic_method("modulo", True)
    __pow__, __rpow__ = arithmetic_method("power"), arithmetic_method("power", True)
    __lt__, __le__ = arithmetic_method("lesser"), arithmetic_method("lesser_equal")
    __gt__, __ge__ = arithmetic_method("greater"), arithmetic_method("greater_equal")
    __eq__: Any = arithmetic_method("equal")
    __ne__: Any = arithmetic_method("not_equal")
    __hash__ = object.__hash__

    # MXNet's symbols lack `&`, `|`, `^`, `~` and `@`. These broadcast, as they do on arrays.

    __and__ = __rand__ = arithmetic_method("and")
    __or__ = __ror__ = arithmetic_method("or")
    __xor__ = __rxor__ = arithmetic_method("xor")

    def __invert__(self) -> Symbol:
        return operator_function("_invert")(self)

    def __matmul__(self, other: Symbol) -> Symbol:
        return operator_function("_npi_matmul")(self, other)

    def __pos__(self) -> Symbol:
        return self

    def __neg__(self) -> Symbol:
        return self * -1.0

    def __abs__(self) -> Symbol:
        return self.abs()

    def __bool__(self) -> bool:
        raise NotImplementedForSymbol("a Symbol has no values yet, so it is neither true nor false")

    def item(self, *index: Any) -> NoReturn:
        """Refused: only an array has elements."""
        _refuse_elements("item()")

    def __format__(self, spec: str) -> str:
        if spec:
            _refuse_elements(f"the format {spec!r}")
        return str(self)


def _refuse_elements(reader: str) -> NoReturn:
    raise NotImplementedForSymbol(
        f"a Symbol has no elements for {reader} to read: "
        "return it from the block, or bind it, and read the resulting array"
    )


add_methods(Symbol, operator_function)


def load_json(json_str: str) -> Symbol:
    """The symbol in a JSON text from any version of MXNet."""
    if not isinstance(json_str, str):
        raise TypeError(f"load_json takes a string, not {type(json_str).__name__}")
    return Symbol(serial.from_json(json_str))
