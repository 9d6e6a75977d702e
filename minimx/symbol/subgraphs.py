"""The control-flow operators of symbols, with the attributes that MXNet's files give them.

The variables of a subgraph stand for inputs of its node. They are numbered in the order in which
`list_inputs` would give them, and the attributes that end in `_locs` pair them with the inputs.
"""

from collections.abc import Iterable, Iterator, Sequence

from ..base.attributes import NonNegative, Positive, Shape
from ..base.errors import check
from ..base.modes import modes
from ..ir import REQUIRED, Value
from ..ops.library.control_flow import cond, conformed, while_loop
from ..ops.primitives.movement import stack
from .lowering import evaluate
from .node import Link, Nested, Port


def _call(op: Nested, number: int, inputs: Sequence[Value]) -> list[Value]:
    """The outputs of a subgraph, given a value for each of the node's inputs."""
    pairs = zip(op.variables[number], op.wiring()[number])
    return evaluate(op.subgraphs[number], {variable: inputs[place] for variable, place in pairs})


def _input_links(op: Nested, stacked: int = 0) -> Iterator[Link]:
    for variables, places in zip(op.variables, op.wiring()):
        for variable, place in zip(variables, places):
            yield Link(place, Port(variable, 0), place < stacked)


def _loop_links(op: Nested, heads: Sequence[Port], carried: Sequence[int]) -> Iterator[Link]:
    """A body gives a row of each output, and then the next value of each carried input."""
    rows = len(heads) - len(carried)
    for number, head in enumerate(heads):
        yield Link(op.input_count + number, head, number < rows)
    yield from (Link(place, head) for place, head in zip(carried, heads[rows:]))


def _replaced(values: Sequence[Value], changes: Iterable[tuple[int, Value]]) -> list[Value]:
    new = dict(changes)
    return [new.get(place, value) for place, value in enumerate(values)]


class Foreach(Nested):
    """Its inputs are the data, the states, and what else the body reads. It is unrolled."""

    num_out_data: NonNegative = REQUIRED
    in_data_locs: Shape = REQUIRED
    in_state_locs: Shape = REQUIRED
    remain_locs: Shape = REQUIRED

    def wiring(self) -> Sequence[Shape]:
        numbers = self.in_data_locs + self.in_state_locs + self.remain_locs
        check(self.in_data_locs, "it has no data to loop over")
        check(
            sorted(numbers) == list(range(len(numbers))), f"{numbers} skips or repeats a variable"
        )
        return [tuple(map(numbers.index, range(len(numbers))))]

    def head_counts(self) -> Sequence[int]:
        fits = self.num_outputs == self.num_out_data + len(self.in_state_locs)
        check(fits, "it must have an output for each state")
        return [self.num_outputs]

    def carried(self) -> Sequence[int]:
        """The positions of the states among the inputs."""
        return range(len(self.in_data_locs), len(self.in_data_locs + self.in_state_locs))

    def links(self) -> list[Link]:
        inputs = _input_links(self, len(self.in_data_locs))
        return [*inputs, *_loop_links(self, self.subgraphs[0], self.carried())]

    def lower(self, *inputs: Value) -> list[Value]:
        first, end = len(self.in_data_locs), len(self.in_data_locs + self.in_state_locs)
        data, states, rest = inputs[:first], inputs[first:end], inputs[end:]
        lengths = sorted({x.shape[0] if x.ndim else 0 for x in data})
        check(len(lengths) == 1, f"the data have different lengths: {lengths}")
        check(lengths[0], "the data are empty")
        steps = []
        for rows in zip(*map(_rows, data)):
            results = _call(self, 0, [*rows, *states, *rest])
            steps.append(results[: self.num_out_data])
            states = tuple(
                conformed(new, old.spec, f"the next value of state {number}")
                for number, (new, old) in enumerate(zip(results[self.num_out_data :], states))
            )
        return [*map(stack, zip(*steps)), *states]


def _rows(x: Value) -> list[Value]:
    """By halving, so that the rows' gradients are not each padded to the size of the whole."""
    if x.shape[0] == 1:
        return [x.reshape(x.shape[1:] or (() if modes.np_shape else (1,)))]
    half = x.shape[0] // 2
    return _rows(x[:half]) + _rows(x[half:])


class WhileLoop(Nested):
    """Its subgraphs are the condition and the body."""

    num_out_data: NonNegative = REQUIRED
    max_iterations: Positive = REQUIRED
    cond_input_locs: Shape = REQUIRED
    func_input_locs: Shape = REQUIRED
    func_var_locs: Shape = REQUIRED

    def wiring(self) -> Sequence[Shape]:
        return self.cond_input_locs, self.func_input_locs

    def head_counts(self) -> Sequence[int]:
        fits = self.num_outputs == self.num_out_data + len(self.carried())
        check(fits, "it must have an output for each loop variable")
        return 1, self.num_outputs

    def row_count(self) -> int:
        return self.max_iterations

    def carried(self) -> list[int]:
        """The positions of the loop variables among the inputs."""
        numbers, places = self.func_var_locs, self.func_input_locs
        check(all(0 <= n < len(places) for n in numbers), f"the body has no variables {numbers}")
        return [places[number] for number in numbers]

    def links(self) -> list[Link]:
        return [*_input_links(self), *_loop_links(self, self.subgraphs[1], self.carried())]

    def lower(self, *inputs: Value) -> list[Value]:
        carried, rows = self.carried(), self.num_out_data
        fixed = [place for place in range(len(inputs)) if place not in carried]

        def step(*values: Value) -> list[Value]:
            current = _replaced(inputs, zip(carried + fixed, values))
            condition, results = _call(self, 0, current), _call(self, 1, current)
            return [*condition, *results[rows:], *results[:rows]]

        initial, operands = ([inputs[place] for place in part] for part in (carried, fixed))
        last, stacks = while_loop(step, initial, operands, self.max_iterations)
        return [*stacks, *last]


class Cond(Nested):
    """Its subgraphs are the condition and the two branches."""

    cond_input_locs: Shape = REQUIRED
    then_input_locs: Shape = REQUIRED
    else_input_locs: Shape = REQUIRED

    def wiring(self) -> Sequence[Shape]:
        return self.cond_input_locs, self.then_input_locs, self.else_input_locs

    def head_counts(self) -> Sequence[int]:
        return 1, self.num_outputs, self.num_outputs

    def links(self) -> list[Link]:
        outputs = (enumerate(heads, self.input_count) for heads in self.subgraphs[1:])
        return [*_input_links(self), *(Link(*pair) for branch in outputs for pair in branch)]

    def lower(self, *inputs: Value) -> Sequence[Value]:
        (condition,) = _call(self, 0, inputs)
        return cond(condition, lambda *x: _call(self, 1, x), lambda *x: _call(self, 2, x), inputs)


Foreach.name, WhileLoop.name, Cond.name = "_foreach", "_while_loop", "_cond"
