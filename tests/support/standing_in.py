"""Letting the CPU take Compounds that only a GPU has kernels for, so that passes make them."""

import contextlib

from minimx.backends import get_device
from minimx.base.cache import clear_caches
from minimx.execution.program import Program
from minimx.ir import trace
from minimx.ops.core import kernels


@contextlib.contextmanager
def kernels_by_definition(*compounds):
    """Gives the list of the operators that have run."""
    ran = []

    def by_definition(op, call):
        target = kernels.Target(get_device("cpu", 0), call.options)
        program = Program(trace(op.definition, call.inputs), target)

        def run(*buffers):
            ran.append(op)
            program.run(buffers)

        return kernels.Plan(run)

    for compound in compounds:
        kernels.implement(compound, "cpu", by_definition)
    try:
        yield ran
    finally:
        for compound in compounds:
            del kernels._lists[compound, "cpu"]
        clear_caches()
