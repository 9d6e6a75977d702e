"""The pictures of a training run. They are SVG, where a class's name in any script stays text."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..base.errors import import_extra, printable
from ..files.access import Path, atomic_writer

_MOST_CLASSES, _LONGEST_NAME = 30, 40


def _figure(width: float, height: float) -> Any:
    """In inches."""
    return import_extra("matplotlib.figure", "train").Figure((width, height), layout="constrained")


def _save(picture: Any, path: Path) -> None:
    settings = import_extra("matplotlib", "train").rc_context({"svg.fonttype": "none"})
    with settings, warnings.catch_warnings(), atomic_writer(path) as file:
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the viewer has the fonts
        picture.savefig(file, format="svg")


def draw_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    picture, epochs = _figure(9, 3.5), range(1, len(history) + 1)
    losses, accuracy = picture.subplots(1, 2)
    for key, label in (("loss", "training"), ("validation_loss", "validation")):
        losses.plot(epochs, [row[key] for row in history], marker="o", label=label)
    losses.set(title="Cross-entropy", ylim=(0, None))
    losses.legend()
    accuracy.plot(epochs, [100 * row["accuracy"] for row in history], "C1", marker="o")
    accuracy.set(title="Validation accuracy, in percent")
    for axes in (losses, accuracy):
        axes.set_xlabel("epoch")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.grid(alpha=0.3)
    _save(picture, path)


def draw_confusion(matrix: Any, names: Sequence[str], path: Path) -> None:
    """`matrix[true, predicted]` counts photos. Of many classes it shows those most confused."""
    mistakes = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    shares = (matrix / np.maximum(matrix.sum(1, keepdims=True), 1))[np.ix_(shown, shown)]
    counts = matrix[np.ix_(shown, shown)]
    labels = [printable(names[index]) for index in shown]
    labels = [f"{x[: _LONGEST_NAME - 1]}…" if len(x) > _LONGEST_NAME else x for x in labels]
    longest = max(map(len, labels))
    side = 3 + 0.3 * len(shown) + 0.09 * longest
    picture = _figure(side, side)
    axes = picture.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero()):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column + 0.5, row + 0.5, counts[row, column], c=colour, ha="center", va="center")
    middles = np.arange(len(shown)) + 0.5
    axes.set_xticks(middles, labels, rotation=90 if longest > 3 else 0, parse_math=False)
    axes.set_yticks(middles, labels, parse_math=False)
    part = f": the {len(shown)} most confused classes" if len(shown) < len(names) else ""
    axes.set(title=f"Validation photos{part}", xlabel="predicted", ylabel="true", aspect=1)
    axes.invert_yaxis()
    _save(picture, path)
