"""The table behind `Block.summary`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import printable
from ..base.modes import mode_scope
from ..ndarray import NDArray
from .parameter import Parameter

if TYPE_CHECKING:
    from .base import Block

_ROW = "{:>20}  {:>42} {:>15}"


def _shapes(result: Any) -> str:
    if isinstance(result, list | tuple):
        return ", ".join(map(_shapes, result))
    return str(result.shape if isinstance(result, NDArray) else result)


def _count(params: Sequence[Parameter]) -> int:
    return sum(param.list_data()[0].size for param in params if param._replicas)


def summarize(net: Block, inputs: Sequence[Any]) -> str:
    """Run a network on the inputs, and give a table with a row for each call of a block."""
    blocks: dict[Any, None] = {}
    net.apply(blocks.setdefault)
    calls: list[tuple[Block, str]] = []

    def note(block: Block, given: Any, result: Any) -> None:
        is_container = block._children and type(block).__name__.endswith("Sequential")
        is_traced = "Symbol" in _shapes(result)  # to settle the parameters' shapes
        if not (is_container or is_traced):
            calls.append((block, _shapes(result)))

    # A graph calls no hooks, so hybridized blocks run step by step for once.
    graphs = [block for block in blocks if block._children and getattr(block, "_active", False)]
    hooks = [block.register_forward_hook(note) for block in blocks]
    try:
        for block in graphs:
            block._active = False
        with mode_scope(recording=False, training=False):
            net(*inputs)
    finally:
        for block in graphs:
            block._active = True
        for hook in hooks:
            hook.detach()

    lines = ["-" * 80, _ROW.format("Layer (type)", "Output Shape", "Param #"), "=" * 80]
    lines.append(_ROW.format("Input", _shapes(inputs), 0))
    for number, (block, shapes) in enumerate(calls, 1):
        title = f"{printable(type(block).__name__)}-{number}"
        lines.append(_ROW.format(title, shapes, _count(list(block.params.values()))))
    used = [param for block, _ in calls for param in block.params.values()]
    total, unique = _count(used), _count(list(set(used)))
    trained = _count([param for param in used if param.grad_req != "null"])
    lines += ["=" * 80, f"Total params: {total}", f"Trainable params: {trained}"]
    lines += [f"Non-trainable params: {total - trained}", f"Unique params: {unique}", "-" * 80]
    return "\n".join(lines)
