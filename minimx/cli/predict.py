"""`minimx predict`: the likeliest class of each picture."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import image, ndarray as nd
from ..base.errors import MXNetError, check, printable
from ..context import Context, cpu
from ..files.access import read_text
from ..gluon.model_zoo import hub
from ..onnx.export import label_names, without_outputs
from ..symbol import Symbol
from ..symbol.executor import Executor
from .decoding import quiet_decoders, read_photo
from .models import Model, choose_context, find_checkpoint, open_model

_BATCH_SIZE = 16
_PROBABILITIES = {
    "SoftmaxOutput", "SoftmaxActivation", "softmax", "sigmoid", "LogisticRegressionOutput",
}  # fmt: skip
_EMBEDDINGS = {"L2Normalization", "BatchNorm"}  # as networks for faces end
_RESHAPES = {"Flatten", "Reshape", "squeeze", "BlockGrad", "_copy"}


class Classifier(NamedTuple):
    read: Callable[[str], nd.NDArray]  # from a path to an input
    probabilities: Callable[[nd.NDArray], nd.NDArray]  # from a batch to (batch, classes)
    classes: int
    names: Sequence[str] | None = None
    batch_size: int = _BATCH_SIZE


class Pixels(NamedTuple):
    """What a checkpoint does not say about its input."""

    size: tuple[int, int] | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    bgr: bool


def _pretrained(name: str, pixels: Pixels, ctx: Context) -> Classifier:
    has_options = pixels.mean or pixels.std or pixels.bgr
    check(not has_options, f"{name} has its own preprocessing: leave out --mean, --std and --bgr")
    height, width = pixels.size or (None, None)
    check(height == width, f"{name} takes square pictures, so --size is one number")
    net = hub.load(name, ctx=ctx, size=height)
    return Classifier(
        lambda path: net.preprocessing(read_photo(path)),
        lambda batch: net(batch.as_in_context(ctx)).softmax(),
        net.head.weight.shape[0],
        net.class_names,
    )


def _last_operator(output: Symbol) -> str:
    """An activation goes by its kind."""
    node = output._port().node
    while node.op and node.op.name in _RESHAPES:
        node = node.inputs[0].node
    return getattr(node.op, "act_type", node.op.name) if node.op else ""


def _gives_probabilities(output: Symbol) -> bool:
    return _last_operator(output) in _PROBABILITIES


def _class_output(model: Model) -> Symbol:
    outputs = list(without_outputs(model.symbol, label_names(model.symbol)))
    chosen = list(filter(_gives_probabilities, outputs)) or outputs
    check(len(chosen) == 1, f"{model.path} is no classifier: it has {len(chosen)} outputs")
    last = _last_operator(chosen[0])
    check(last not in _EMBEDDINGS, f"{model.path} is no classifier: it ends in {last}")
    return chosen[0]


def _bind(model: Model, name: str, size: tuple[int, int], ctx: Context) -> Executor:
    """For colour pictures, or else for grey ones: the weights decide."""
    errors = []
    for kind, channels in ("colour", 3), ("grey", 1):
        try:
            return model.bind(ctx, {name: (1, channels, *size)})
        except MXNetError as error:
            errors.append(f"in {kind}, {error}")
    raise MXNetError(f"{model.path} takes no pictures of {size[0]}x{size[1]}: {'; '.join(errors)}")


def _checkpoint(path: str, pixels: Pixels, ctx: Context) -> Classifier:
    model = open_model(path)
    check(model.path, f"{path} has no weights: there is no file PREFIX-NNNN.params beside it")
    if pixels.size is None:
        raise MXNetError(f"{path} does not say how large its pictures are: add --size")
    model.symbol, (height, width) = _class_output(model), pixels.size
    inputs = [name for name in model.inputs if name in model.symbol.list_arguments()]
    check(inputs, f"{path} has no input")
    executor = _bind(model, inputs[0], pixels.size, ctx)
    channels, (output,) = executor.arg_dict[inputs[0]].shape[1], executor.outputs
    check(
        len(inputs) == 1 and output.ndim > 1 and output.size == output.shape[1],
        f"{path} is no classifier: it takes {', '.join(inputs)}, and gives {output.shape}",
    )
    mean, std = (nd.array(numbers, cpu()) for numbers in (pixels.mean or [0], pixels.std or [1]))
    fits = {mean.size, std.size} <= {1, channels}
    check(fits, f"--mean and --std take one number, or one for each of {channels} channels")
    check(std.min() > 0, "--std must be positive")

    def read(file: str) -> nd.NDArray:
        picture = read_photo(file, flag=int(channels == 3), to_rgb=not pixels.bgr)
        scale = max(height / picture.shape[0], width / picture.shape[1])
        rows, columns = (round(side * scale) for side in picture.shape[:2])
        picture = image.imresize(picture, columns, rows, interp=9)
        picture, _ = image.center_crop(picture, (width, height))
        return ((picture.astype("float32") - mean) / std).transpose((2, 0, 1))

    def probabilities(batch: nd.NDArray) -> nd.NDArray:
        scores = executor.forward(False, **{inputs[0]: batch})[0].reshape(1, -1)
        return scores if _gives_probabilities(model.symbol) else scores.softmax()

    return Classifier(read, probabilities, output.size, batch_size=1)


def _batches(classifier: Classifier, paths: Sequence[str]) -> Iterator[list[tuple[str, Any]]]:
    """Each picture with its input. One that cannot be read is reported, and stops no other."""
    for start in range(0, len(paths), classifier.batch_size):
        batch = []
        for path in paths[start : start + classifier.batch_size]:
            try:
                with quiet_decoders():
                    batch.append((path, classifier.read(path)))
            except (MXNetError, OSError) as error:
                print(f"minimx: {printable(error)}", file=sys.stderr)
        if batch:
            yield batch


def predict(
    model: str, images: Sequence[str], labels: str | None, ctx: str | None, **options: Any
) -> None:
    checkpoint, pixels, context = find_checkpoint(model), Pixels(**options), choose_context(ctx)
    classifier = (_checkpoint if checkpoint else _pretrained)(checkpoint or model, pixels, context)
    names = classifier.names or [str(number) for number in range(classifier.classes)]
    if labels:
        names = [line.strip() for line in read_text(labels).rstrip().splitlines()]
        fits = len(names) == classifier.classes
        check(fits, f"{labels} has {len(names)} lines, but there are {classifier.classes} classes")
    done = 0
    for batch in _batches(classifier, images):
        paths, inputs = zip(*batch)
        for path, row in zip(paths, classifier.probabilities(nd.stack(*inputs)).asnumpy()):
            check(np.isfinite(row).all(), f"the model gives no finite scores for {path}")
            print(printable(path), printable(names[row.argmax()]), f"{row.max():.4f}", sep="\t")
        done += len(paths)
    if done < len(images):
        sys.exit(1)
