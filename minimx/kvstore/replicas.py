"""Data parallelism, for a Trainer and a Module alike.

Gradients are summed over a process's devices and then over the ranks. The first device takes the
step, and sends its weights to the others.
"""

from collections.abc import Iterable, Mapping, Sequence

from .. import ndarray as nd
from ..backends import backlog
from ..base.modes import mode_scope
from ..ndarray import NDArray
from ..ndarray.ndarray import sparse_module
from ..optimizer import Updater
from .job import Replicas

Copies = Sequence[NDArray]  # of one array, each on its own device


def total(replicas: Copies) -> NDArray:
    """The sum of arrays from any devices, on the first one's."""
    home = replicas[0].context
    with mode_scope(recording=False):
        result: NDArray = nd.add_n(*(array.as_in_context(home) for array in replicas))
    return result


def spread(source: NDArray, replicas: Copies) -> None:
    with mode_scope(recording=False):
        for array in replicas:
            if array is not source:
                source.copyto(array)


def sum_over_devices(gradients: Iterable[Copies]) -> None:
    backlog.finish(ends_step=True)
    for copies in gradients:
        if len(copies) > 1:
            spread(total(copies), copies)


def update(
    updater: Updater,
    ranks: Replicas | None,
    weights: Mapping[int, Copies],
    grads: Sequence[NDArray],
) -> None:
    """`grads` has the summed gradient of each weight's first copy."""
    backlog.finish(ends_step=True)
    step = ranks.update if ranks else updater
    step(list(weights), grads, [copies[0] for copies in weights.values()])
    for copies, grad in zip(weights.values(), grads):
        if len(copies) == 1:
            continue
        if grad.stype == "row_sparse" and updater.optimizer._is_lazy:
            sparse_module("updates").spread_rows(copies, grad)
        else:
            spread(copies[0], copies)
