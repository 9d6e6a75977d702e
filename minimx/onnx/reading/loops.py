"""Scan, as `foreach`."""

from collections.abc import Callable, Sequence

from ...symbol import Symbol, contrib
from ...symbol.node import topological
from .operands import Operand, axes_of, call, sized


def _moved(x: Operand, source: int, destination: int) -> Operand:
    source, destination = axes_of([source, destination], x.ndim)
    if source == destination:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    shape = tuple((x.shape or ())[axis] for axis in order)
    return Operand(call("transpose", x, axes=order), x.dtype, shape)


def _using(results: list[Symbol], arguments: Sequence[Symbol]) -> list[Symbol]:
    """`foreach` wants its body to use all its arguments. It is enough to read their shapes."""
    used = set(topological([y._port() for y in results]))
    if unused := [x for x in arguments if x._port().node not in used]:
        results[0] = sized(results[0], *unused, operator="_copy")
    return results


def scan(
    step: Callable[..., list[Operand]],
    states: Sequence[Operand],
    data: Sequence[Operand],
    input_axes: Sequence[int],
    output_axes: Sequence[int],
) -> list[Operand]:
    """The last states, and then the other outputs of `step(*states, *rows)`, stacked."""
    data = [_moved(x, axis, 0) for x, axis in zip(data, input_axes or [0] * len(data))]
    rows: list[Operand] = []

    def body(given: list[Symbol], current: list[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
        results = step(
            *(Operand(symbol, x.dtype, x.shape) for symbol, x in zip(current, states)),
            *(Operand(symbol, x.dtype, (x.shape or ())[1:]) for symbol, x in zip(given, data)),
        )
        rows.extend(results[len(states) :])
        symbols = _using([y.symbol for y in results], given + current)
        return symbols[len(states) :], symbols[: len(states)]

    stacks, last = contrib.foreach(body, [x.symbol for x in data], [x.symbol for x in states])
    results = [Operand(symbol, x.dtype, x.shape) for symbol, x in zip(last, states)]
    for stack, row, axis in zip(stacks, rows, output_axes or [0] * len(rows)):
        shape = (*(data[0].shape or ())[:1], *(row.shape or ())) if row.shape is not None else None
        y = Operand(
            call("Reshape", stack, shape=[-1]) if row.shape == () else stack, row.dtype, shape
        )
        results.append(_moved(y, 0, axis) if axis else y)
    return results
