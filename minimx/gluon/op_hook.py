"""Running a hybridized block operator by operator, so that a callback sees each one's arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..base.errors import check
from ..base.faces import in_face
from ..base.modes import modes
from ..ndarray import NDArray
from ..symbol.dynamic import interpret
from ..symbol.node import SymbolNode
from .hybrid_cache import TracedBlock, regroup


class OpHook(NamedTuple):
    """The arguments of `Block.register_op_hook`."""

    callback: Callable[[bytes, bytes, NDArray], Any]
    monitor_all: bool

    def run(self, traced: TracedBlock, arrays: Sequence[NDArray]) -> Any:
        """The block's outputs for these inputs."""
        check(not modes.tracer, "an op hook needs elements, which arrays lack under mx.compile")
        values = [*arrays, *(param.data(arrays[0].context) for param in traced.params)]
        variables = dict(zip([*traced._input_nodes, *traced._params], in_face(values, False)))
        outputs = interpret(traced.symbol._heads, variables, arrays[0].device, self._report)
        return regroup(traced.structure, iter(outputs))

    def _report(
        self, node: SymbolNode, inputs: Sequence[NDArray], outputs: Sequence[NDArray]
    ) -> None:
        assert node.op is not None
        given = zip(node.named_inputs(), inputs) if self.monitor_all else ()
        for name, array in (*given, *zip(node.op.output_names(), outputs)):
            self.callback(f"{node.name}_{name}".encode(), node.op.name.encode(), array.detach())
