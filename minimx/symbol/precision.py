"""Writing mixed precision into a symbol, as `amp_cast` nodes."""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

from ..base.dtypes import CODES, DType
from ..ops.core.precision import Precision
from ..ops.core.registry import lookup
from .infer import infer_dtypes
from .node import Port, SymbolNode, operator_node
from .symbol import Symbol


class _Typed(NamedTuple):
    """As much of a Value as `Precision.convert` needs."""

    port: Port
    dtype: DType

    def astype(self, dtype: DType) -> _Typed:
        return _Typed(self.port, dtype)


def _output_dtypes(node: SymbolNode, given: list[DType]) -> list[DType]:
    alone = copy.copy(node)
    variables = [SymbolNode(port.name, {}) for port in node.inputs]
    alone.inputs = tuple(Port(variable, 0) for variable in variables)
    dtypes = infer_dtypes([*variables, alone], dict(zip(variables, given)), fill=True)
    return [dtypes[port] for port in alone.outputs()]


def with_casts(
    symbol: Symbol,
    precision: Precision,
    excluded: Collection[str],
    data: Collection[str],
    narrowable: Collection[str],
) -> Symbol:
    """A copy in which each operator gets its inputs in the types that `precision` gives them.

    excluded: The nodes that keep the types they had.
    data: The variables whose types are left open.
    narrowable: The variables to declare in 16 bits, if they are read only in those.
    """
    nodes = symbol._interface.nodes
    before = infer_dtypes(nodes, {}, fill=True)
    after: dict[Port, _Typed] = {}
    casts: dict[_Typed, Port] = {}
    read_as = {port: {before[port]} for port in symbol._heads}

    def read(old: Port, dtype: DType) -> Port:
        read_as.setdefault(old, set()).add(dtype)
        if after[old].dtype == dtype:
            return after[old].port
        if (key := after[old].astype(dtype)) not in casts:
            name, attributes = f"{old.name}_amp_cast_{dtype.name}", {"dtype": dtype.name}
            casts[key] = Port(operator_node(lookup("amp_cast"), name, attributes, [key.port]), 0)
        return casts[key]

    for node in nodes:
        new, dtypes = copy.copy(node), [before[port] for port in node.outputs()]
        new.attributes = dict(node.attributes)
        if node.op and node.inputs:
            wanted = [before[port] for port in node.inputs]
            if node.name not in excluded:
                given: Any = {name: after[port] for name, port in node.named_inputs().items()}
                wanted = [value.dtype for value in precision.convert(node.op, given).values()]
                dtypes = _output_dtypes(node, wanted)
            new.inputs = tuple(map(read, node.inputs, wanted))
        after.update(zip(node.outputs(), map(_Typed, new.outputs(), dtypes)))
    for port, wanted_as in read_as.items():
        # Inference does not pass backward through a cast, so the variable says what it is.
        if port.node.op is None and port.name not in data and wanted_as != {before[port]}:
            is_narrow = port.name in narrowable and wanted_as == {precision.dtype}
            dtype = precision.dtype if is_narrow else before[port]
            after[port].port.node.attributes["__dtype__"] = str(CODES[dtype.name])
    return Symbol([after[port].port for port in symbol._heads])
