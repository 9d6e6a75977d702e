"""Errors that depend on an array's elements, and so can only be found while a graph runs."""

from typing import Any

from ...backends import Buffer
from ...base.errors import check_argument
from ...ir import Spec, Value
from ..core.primitive import Primitive


class Guard(Primitive):
    """`x` as it is; but an error if any of the booleans, which are as many, is set.

    A GPU does not stop for it: there the error comes at the next wait.
    """

    message: str

    def infer(self, x: Spec, is_wrong: Spec) -> Spec:
        assert x.shape == is_wrong.shape
        return x

    def reference(self, xp: Any, x: Buffer, is_wrong: Buffer) -> Buffer:
        check_argument(not is_wrong.any(), self.message)
        return x

    def gradient(self, dy: Value, y: Value, x: Value, is_wrong: Value) -> Value:
        return dy
