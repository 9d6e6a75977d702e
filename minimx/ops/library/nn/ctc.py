"""Connectionist temporal classification.

A label of n classes becomes a track of 2n + 1 places, with a blank around each class. At every
step a path stays, advances, or skips a blank between two classes that differ. The loss sums the
probabilities of all paths that reach the end, as logarithms.
"""

import math
from typing import Any, Literal

from ....base.attributes import Shape
from ....base.dtypes import check_float, int64, widened
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite, numbered
from ...primitives.alignment import NEVER, sum_paths
from ...primitives.gather import take, take_along
from ...primitives.movement import iota, pad_zeros
from ...primitives.pointwise import equal, minimum, where
from ...primitives.reduction import softmax


def _input_names(op: Any) -> tuple[str, ...]:
    lengths = {"data_lengths": op.use_data_lengths, "label_lengths": op.use_label_lengths}
    return ("data", "label", *(name for name, is_used in lengths.items() if is_used))


def _input_shapes(op: Any, data: Shape) -> dict[str, Shape]:
    check(len(data) == 3, f"data must be (steps, batch, classes), not {data}")
    return {"data_lengths": data[1:2], "label_lengths": data[1:2]}


@composite(
    "CTCLoss",
    "ctc_loss",
    "_contrib_CTCLoss",
    "_contrib_ctc_loss",
    any_dtype=("label", "data_lengths", "label_lengths"),
    input_names=_input_names,
    input_shapes=_input_shapes,
    output_names=lambda op: numbered(1),
)
def ctc_loss(
    data: Value,
    label: Value,
    data_lengths: Value | None = None,
    label_lengths: Value | None = None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Value:
    """For each sequence, minus the logarithm of the probability that it spells its label.

    This is the loss of connectionist temporal classification. A path takes one class at each step,
    and spells what is left after merging repeats and dropping blanks. The result is (batch,).

    A label that is too long to be spelt has a loss of zero. One with a class that does not exist,
    or with a length that its row cannot have, has NaN.

    data: Scores before the softmax, of shape (steps, batch, classes).
    label: Classes, of shape (batch, most). Without lengths, a label ends at its first padding.
    data_lengths: The number of steps in each sequence.
    label_lengths: The number of classes in each label.
    use_data_lengths: Whether `data_lengths` is given.
    use_label_lengths: Whether `label_lengths` is given.
    blank_label: Which class is the blank. Labels are padded with 0 if "first", and -1 if "last".
    """
    steps, batch, classes = data.shape
    check_float(data.dtype)
    fits = label.ndim == 2 and label.shape[0] == batch and label.shape[1] > 0
    check(fits, f"label has shape {label.shape}, but must be {batch} rows of classes")
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    label, most = label.astype(int64), label.shape[1]
    if label_lengths is None:
        label_lengths = where(equal(label, padding), iota(most), most).min(1)
    end, places = 2 * label_lengths.astype(int64)[:, None], iota(2 * most + 1)
    is_class = equal(places % 2, 1) & (places < end)
    track = where(is_class, take(label, places / 2, axis=1), blank)

    stop = steps if data_lengths is None else minimum(data_lengths.astype(int64)[:, None], steps)
    if data_lengths is not None:  # NaN in the padding would reach the softmax's gradient
        data = where(iota(steps, 0, 3) < stop, data, 0)
    logs = softmax(data.astype(widened(data.dtype)), log=True)
    is_length = (end >= 0) & (end <= 2 * most)
    exists = (track >= 0) & (track < classes) & is_length
    scores = where(exists, take_along(logs, where(exists, track, 0)[None], 2), math.nan)
    # After its last step a sequence may only rest on its last blank. One more step gathers the
    # paths there, and so all sequences can run for equally long.
    resting = where(equal(places, end), 0, NEVER, dtype=logs.dtype)
    scores = pad_zeros(scores, [(0, 1), (0, 0), (0, 0)])
    scores = where(iota(steps + 1, 0, 3) < stop, scores, resting)

    total = sum_paths(scores, track, end)[:, 0]
    loss = where(equal(total, NEVER), 0, -total)
    return where(is_length[:, 0], loss, math.nan, dtype=data.dtype)
