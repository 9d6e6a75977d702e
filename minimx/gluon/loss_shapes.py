"""Fitting labels and sample weights to a loss, with arrays and with symbols alike.

A symbol has no shapes until it is lowered, so the checks cannot run when the loss is traced.
Its node therefore gets a private operator that checks during lowering. That operator carries the
name of the plain MXNet operator that it replaces, so a saved symbol has only MXNet's operators.
"""

from collections.abc import Mapping
from typing import Any

from .. import symbol as sym
from ..base.attributes import Shape
from ..base.axis_order import check_same_order
from ..base.errors import check_argument
from ..ir import Value
from ..ndarray.ndarray import make_function
from ..ops.core.registry import Composite, lookup
from ..ops.library.tensor.indexing import guard_labels, pick
from ..symbol import Symbol


def _weight_shape(given: Shape, loss: Shape, batch_axis: int) -> Shape:
    """The shape in which a sample weight broadcasts to the loss, and does not enlarge it.

    A weight may differ from the loss by axes of size one, as (N, H, W) does from (N, 1, H, W).
    """
    if [size for size in given if size != 1] == [size for size in loss if size != 1]:
        return loss
    batch_axis %= len(loss)
    per_sample = tuple(size if axis == batch_axis else 1 for axis, size in enumerate(loss))
    aligned = (1,) * (len(loss) - len(given)) + given
    fits = len(aligned) == len(loss) and all(a in (1, b) for a, b in zip(aligned, loss))
    # Broadcasting would put a flat weight for each sample along a last axis of the same length.
    is_misplaced = given == (loss[batch_axis],) and aligned != per_sample
    check_argument(
        fits and not is_misplaced,
        f"sample_weight has shape {given}, but the loss has {loss}: give it as many axes, "
        f"as in {per_sample} for one weight a sample",
    )
    return aligned


class _FitLabel(Composite):
    any_dtype = ("rhs",)

    def lower(self, lhs: Value, rhs: Value) -> Value:
        check_same_order("the label", lhs.shape, rhs.shape)
        return lhs.reshape(rhs.shape)


class _Weigh(Composite):
    batch_axis: int = 0

    def lower(self, lhs: Value, rhs: Value) -> Value:
        return lhs * rhs.reshape(_weight_shape(rhs.shape, lhs.shape, self.batch_axis))


class _PickLabel(Composite):
    axis: int = -1

    any_dtype = any_shape = ("index",)

    def input_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return lookup("pick")(axis=self.axis).input_shapes(data)

    def lower(self, data: Value, index: Value) -> Value:
        picked = pick(data, index, axis=self.axis, keepdims=True)
        return guard_labels(picked, index, data.shape[self.axis])


_FitLabel.name, _Weigh.name, _PickLabel.name = "reshape_like", "broadcast_mul", "pick"


def _lowered_by(op: Composite, symbol: Symbol) -> Symbol:
    """The symbol, with its last operator replaced by `op`."""
    symbol._port().node.op = op
    return symbol


def label_like(label: Any, pred: Any) -> Any:
    """The label in the prediction's shape."""
    if isinstance(label, Symbol):
        return _lowered_by(_FitLabel(), sym.reshape_like(label, pred))
    check_same_order("the label", label.shape, pred.shape)
    return label.reshape(pred.shape)


def pick_label(scores: Any, label: Any, axis: int) -> Any:
    """`pick`, where a label that is no class is an error if it reaches a gradient."""
    if isinstance(scores, Symbol):
        return _lowered_by(_PickLabel(axis=axis), sym.pick(scores, label, axis=axis, keepdims=True))
    return make_function(_PickLabel, "pick")(scores, label, axis=axis)


def weighted(loss: Any, sample_weight: Any, batch_axis: int) -> Any:
    """The loss times its weights, in the loss's shape."""
    if not isinstance(loss, Symbol):
        shape = _weight_shape(sample_weight.shape, loss.shape, batch_axis)
        return loss * sample_weight.reshape(shape)
    product = _lowered_by(_Weigh(batch_axis=batch_axis), sym.broadcast_mul(loss, sample_weight))
    # Read back from a file, the product broadcasts freely. This refuses one that has grown.
    return sym.reshape_like(product, loss)
