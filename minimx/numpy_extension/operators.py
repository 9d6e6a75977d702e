"""The functions of `mx.npx`. Most are operators of `mx.nd`, under their names in symbol files."""

from collections.abc import Callable
from typing import Any

from ..base.attributes import Shape
from ..base.dtypes import bool_, int64
from ..base.errors import check
from ..ir import Value
from ..numpy.dynamic import argwhere
from ..numpy.face import function, function_of
from ..ops.core.registry import lookup
from ..ops.library.tensor.shapes import Code, decode_shape
from ..ops.primitives.guard import Guard

__all__ = [
    "activation", "arange_like", "batch_dot", "batch_flatten", "batch_norm", "cast",
    "constraint_check", "convolution", "deconvolution", "dropout", "embedding", "erf", "erfinv",
    "fully_connected", "gamma", "gammaln", "gather_nd", "layer_norm", "leaky_relu", "log_softmax",
    "multibox_detection", "multibox_prior", "multibox_target", "nonzero", "one_hot", "pick",
    "pooling", "relu", "reshape", "reshape_like", "rnn", "roi_pooling", "sequence_mask",
    "shape_array", "sigmoid", "slice", "smooth_l1", "softmax", "topk",
]  # fmt: skip

_RESHAPE_CODES = {-2: Code.KEEP, -3: Code.DROP, -4: Code.REST, -5: Code.MERGE, -6: Code.SPLIT}


def _shared(name: str, operator: str = "") -> Callable[..., Any]:
    return function_of(lookup(operator or name), name)


activation = _shared("activation", "Activation")
arange_like = _shared("arange_like", "_contrib_arange_like")
batch_dot = _shared("batch_dot")
batch_flatten = _shared("batch_flatten", "Flatten")
batch_norm = _shared("batch_norm", "BatchNorm")
cast = _shared("cast", "Cast")
convolution = _shared("convolution", "Convolution")
deconvolution = _shared("deconvolution", "Deconvolution")
dropout = _shared("dropout", "Dropout")
embedding = _shared("embedding", "Embedding")
erf = _shared("erf")
erfinv = _shared("erfinv")
fully_connected = _shared("fully_connected", "FullyConnected")
gamma = _shared("gamma")
gammaln = _shared("gammaln")
gather_nd = _shared("gather_nd")
layer_norm = _shared("layer_norm", "LayerNorm")
leaky_relu = _shared("leaky_relu", "LeakyReLU")
log_softmax = _shared("log_softmax")
multibox_detection = _shared("multibox_detection", "_contrib_MultiBoxDetection")
multibox_prior = _shared("multibox_prior", "_contrib_MultiBoxPrior")
multibox_target = _shared("multibox_target", "_contrib_MultiBoxTarget")
nonzero = argwhere
one_hot = _shared("one_hot")
pick = _shared("pick")
pooling = _shared("pooling", "Pooling")
reshape_like = _shared("reshape_like")
rnn = _shared("rnn", "RNN")
roi_pooling = _shared("roi_pooling", "ROIPooling")
sequence_mask = _shared("sequence_mask", "SequenceMask")
shape_array = _shared("shape_array")
slice = _shared("slice")
smooth_l1 = _shared("smooth_l1")
softmax = _shared("softmax")
topk = _shared("topk")


@function("_npx_relu", same_shape=True)
def relu(data: Value) -> Value:
    """max(x, 0), for each element x."""
    return lookup("relu")()(data)


@function("_npx_sigmoid", same_shape=True)
def sigmoid(data: Value) -> Value:
    """1 / (1 + exp(-x)), for each element x."""
    return lookup("sigmoid")()(data)


@function("_npx_reshape")
def reshape(a: Value, *, newshape: Shape, reverse: bool = False, order: str = "C") -> Value:
    """The same elements in another shape, which may refer to the old one.

    For shape (2, 3, 4), `newshape=(-2, -1)` gives (2, 12) and `(-5, -4)` gives (6, 4).

    newshape: The new sizes. -1 is inferred, -2 keeps the input's size at that place, -3 drops an
        axis of size one, -4 keeps all the remaining ones, -5 merges two, and -6 splits one into
        the two sizes that follow.
    reverse: Whether the codes are matched from the last axis backward.
    order: Only "C".
    """
    check(order == "C", f"order must be 'C', not {order!r}")
    return a.reshape(decode_shape(a.shape, newshape, reverse, _RESHAPE_CODES))


@function("_npx_constraint_check")
def constraint_check(input: Value, *, msg: str = "Constraint violated.") -> Value:
    """True if all elements are, and otherwise a ValueError; on a GPU, at the next wait.

    input: The conditions.
    msg: The error's text.
    """
    is_wrong = (~input.astype(bool_)).astype(int64).sum() > 0
    return Guard(msg)(~is_wrong, is_wrong)
