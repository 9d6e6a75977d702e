"""`foreach`, `while_loop` and `cond` on arrays: Python's own, in a form that symbols have too."""

from collections.abc import Callable, Sequence
from typing import Any

from ..base.errors import ArgumentTypeError, check, check_argument
from ..base.lists import as_list
from ..base.nesting import leaves, nested_like
from . import op
from .creation import zeros
from .ndarray import NDArray


def _arrays(nested: Any, what: str) -> list[NDArray]:
    for leaf in leaves(nested):
        if not isinstance(leaf, NDArray):
            raise ArgumentTypeError(f"{what} must be NDArrays, not {type(leaf).__name__}")
    return leaves(nested)


def _holds(condition: Any) -> bool:
    if isinstance(condition, NDArray):
        check_argument(condition.size == 1, f"a condition must be one number, not {condition.spec}")
    return bool(condition)


def _stacked(steps: Sequence[Any], length: int) -> Any:
    """The outputs of all steps in rows, and then zeros up to this length."""

    def stack(rows: Sequence[NDArray]) -> NDArray:
        taken: NDArray = op.stack(*rows)
        if len(rows) == length:
            return taken
        rest = zeros((length - len(rows), *taken.shape[1:]), taken.context, taken.dtype)
        return op.concat(taken, rest, dim=0)

    outputs = [_arrays(step, "a step's outputs") for step in steps]
    check_argument(len(set(map(len, outputs))) <= 1, "every step must give as many outputs")
    return nested_like(steps[0], map(stack, zip(*outputs))) if steps else []


def foreach(
    body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Call `outputs, states = body(row, states)` for each row of the data's first axis.

    The data, the states and the outputs may each be an array or nested lists of them.

    Args:
        body: One step. It gets `data[t]`, and the states that the step before returned.
        data: Has shape (steps, ...).
        init_states: The states for the first step; `[]` for none.
        name: The node's name, for symbols.

    Returns:
        The outputs, stacked along a new first axis, and the last states.
    """
    arrays, states, steps = _arrays(data, "the data"), init_states, []
    _arrays(states, "the states")
    lengths = sorted({len(array) for array in arrays})
    check(len(lengths) == 1, f"the data have different lengths: {lengths}")
    check(lengths[0], "the data are empty")
    for index in range(lengths[0]):
        outputs, states = body(nested_like(data, (array[index] for array in arrays)), states)
        steps.append(outputs)
    return _stacked(steps, len(steps)), states


def loop_limit(loop_vars: Any, max_iterations: Any) -> int:
    """Check the arguments of a `while_loop`, and give the limit as a number."""
    check_argument(leaves(loop_vars), "there must be at least one loop variable")
    check_argument(max_iterations is not None, "max_iterations must be given")
    is_array = isinstance(max_iterations, NDArray)
    return int(max_iterations.asscalar() if is_array else max_iterations)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Call `outputs, loop_vars = func(*loop_vars)` for as long as `cond(*loop_vars)` is not zero.

    Args:
        cond: Gives an array of one element.
        func: One step. Its outputs have the same shapes in each step.
        loop_vars: The first values: an array, or a list of them.
        max_iterations: The most steps to take. It must be given.
        name: The node's name, for symbols.

    Returns:
        The outputs, stacked along a new first axis of length `max_iterations`, and the last loop
        variables. The rows of steps that were not taken are zeros; if none was taken, the outputs
        are an empty list.
    """
    limit, variables = loop_limit(loop_vars, max_iterations), as_list(loop_vars)
    steps: list[Any] = []
    while len(steps) < limit and _holds(cond(*variables)):
        outputs, following = func(*variables)
        found, wanted = len(as_list(following)), len(variables)
        check_argument(
            found == wanted, f"the body gives {found} loop variables, but takes {wanted}"
        )
        variables = as_list(following)
        steps.append(outputs)
    return _stacked(steps, limit), variables[0] if isinstance(loop_vars, NDArray) else variables


def cond(
    pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """`then_func()` if `pred`, an array of one element, is not zero, or else `else_func()`.

    Only that one function is called. `name` is for symbols.
    """
    return then_func() if _holds(pred) else else_func()
