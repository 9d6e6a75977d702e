"""Storage types in a symbol: where sparse arrays come from, and which gradients are sparse."""

from collections.abc import Mapping, Sequence

from ..base.errors import check
from ..ndarray.ndarray import STYPES
from ..ops.core.namespaces import SPARSE_SWITCHES
from .node import SymbolNode


def asks_for_sparse(node: SymbolNode) -> bool:
    """Whether it may give a sparse result or gradient, though its inputs are dense."""
    chosen = (vars(node.op).get(name) for name in SPARSE_SWITCHES if node.op)
    return any(value not in (None, False, "default") for value in chosen)


def declared_stype(node: SymbolNode) -> str:
    number = node.attributes.get("__storage_type__", "0")
    check(number in ("-1", "0", "1", "2"), f"{node.name} has the storage type {number!r}")
    return STYPES[max(int(number), 0)]


def _is_csr(node: SymbolNode, stypes: Mapping[str, str]) -> bool:
    """Whether a node's output is `csr`, through elementwise operators. A wrong guess only slows."""
    while node.op and node.op.same_shape and node.inputs and "stype" not in vars(node.op):
        node = node.inputs[0].node
    return (vars(node.op).get("stype") if node.op else stypes[node.name]) == "csr"


def _reads_some_rows(node: SymbolNode, position: int, stypes: Mapping[str, str]) -> bool:
    assert node.op is not None
    options = vars(node.op)
    if node.op.name == "dot":
        is_plain = not (options["transpose_a"] or options["transpose_b"])
        return position == 1 and is_plain and _is_csr(node.inputs[0].node, stypes)
    if node.op.name in ("_square_sum", "_sparse_retain"):
        return position == 0
    return position == 1 and bool(options.get("sparse_grad"))


def storage_types(
    nodes: Sequence[SymbolNode], given: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Those of the variables, and of their gradients, by name.

    A gradient is `row_sparse` if every use of its variable reads only some of the rows.
    """
    stypes = {node.name: declared_stype(node) for node in nodes if node.op is None} | dict(given)
    is_sparse: dict[str, bool] = {}
    for node in nodes:
        for position, (source, _) in enumerate(node.inputs):
            if source.op is None and is_sparse.get(source.name, True):
                is_sparse[source.name] = _reads_some_rows(node, position, stypes)
    return stypes, {name: "row_sparse" if is_sparse.get(name) else "default" for name in stypes}
