"""Showing a callback the arrays of each operator in a hybridized block."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..ndarray import NDArray
from ..symbol.node import SymbolNode


class OpHook(NamedTuple):
    """The arguments of `Block.register_op_hook`."""

    callback: Callable[[bytes, bytes, NDArray], Any]
    monitor_all: bool

    def report(
        self, node: SymbolNode, inputs: Sequence[NDArray], outputs: Sequence[NDArray]
    ) -> None:
        assert node.op is not None
        given = zip(node.named_inputs(), inputs) if self.monitor_all else ()
        for name, array in (*given, *zip(node.op.output_names(), outputs)):
            self.callback(f"{node.name}_{name}".encode(), node.op.name.encode(), array.detach())
