"""`mx.explain`: which kernel runs each node, and why the ones before it declined."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..base.errors import check, printable
from .frame import Frame

_WIDEST = 28  # a longer cell pushes the rest of its own row only


class Row(NamedTuple):
    """One kernel launch."""

    part: str  # such as "forward" or "backward"
    node: str
    operator: str
    result: str
    kernel: str
    declined: tuple[tuple[str, str], ...]  # (kernel, reason)


class Explanation:
    """Print it, or read its `rows`. `graphs` counts the CUDA graphs that each part replays."""

    def __init__(self, frames: Mapping[str, Frame]) -> None:
        self.rows = [row for part, frame in frames.items() for row in _rows(part, frame)]
        self.graphs = {part: frame.captured_graphs for part, frame in frames.items()}
        self._headings = {part: _heading(part, frame) for part, frame in frames.items()}

    def __repr__(self) -> str:
        widths = [
            max((len(str(row[index])) for row in self.rows), default=0) for index in (1, 2, 3)
        ]
        widths = [min(width, _WIDEST) for width in widths]
        lines = []
        for part, heading in self._headings.items():
            lines.append(heading)
            for row in (row for row in self.rows if row.part == part):
                cells = "  ".join(printable(cell).ljust(n) for cell, n in zip(row[1:4], widths))
                on_host = row.kernel.endswith("_on_host")
                lines.append(f"  {cells}  {row.kernel}{' (copies to the host and back)' * on_host}")
                lines += [f"      {name} declined: {reason}" for name, reason in row.declined]
        return "\n".join(lines)


def _rows(part: str, frame: Frame) -> Iterable[Row]:
    for node, _, choice in frame.program.steps:
        if choice is not None:
            specs = [str(value.spec) for value in node.outputs]
            result = ", ".join(specs) if len(specs) <= 2 else f"{len(specs)} arrays"
            yield Row(part, node.label, node.op.title, result, choice.kernel, choice.declined)


def _heading(part: str, frame: Frame) -> str:
    device, count = frame.program.device, frame.captured_graphs
    text = f"{part} on {device}, with {frame.arena_bytes / 2**20:.1f} MB of temporaries"
    if count:
        return f"{text}, replayed as {count} CUDA graph{'s' * (count > 1)}"
    return f"{text}, not captured yet" if device.captures else text


def explain(target: Any) -> Explanation:
    """The kernels of an Executor, a Module, or the last call of what is hybridized or compiled."""
    check(
        hasattr(target, "_frames"),
        "explain takes an Executor, a Module, a HybridBlock or a result of mx.compile, "
        f"not a {type(target).__name__}",
    )
    return Explanation(target._frames())
