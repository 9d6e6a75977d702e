"""`minimx train`: fine-tune a pretrained model on a folder with a subfolder for each class."""

import contextlib
import itertools
import math
import signal
import sys
import threading
from collections.abc import Iterator
from importlib import util
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import autograd, gluon, lr_scheduler, ndarray as nd, random
from ..base.errors import check, import_extra, printable
from ..context import Context
from ..contrib import amp
from ..gluon.model_zoo import hub
from . import charts, photos
from .export import export
from .models import choose_context
from .runs import RunFolder

_HEAD_RATE, _WEIGHT_DECAY, _WARM_UP = 1e-3, 0.05, 0.1


def _trainer(net: hub.Pretrained, steps: int, rate: float | None) -> gluon.Trainer:
    """AdamW, with a warm-up and a cosine decay."""
    params = net.collect_params()
    # BatchNorm's networks take large steps well. Transformers and ConvNeXt forget what they know.
    has_batch_norm = any(name.endswith("running_mean") for name in params)
    rate = rate or (1e-3 if has_batch_norm else 1e-4)
    net.head.collect_params().setattr("lr_mult", max(_HEAD_RATE / rate, 1))
    for name, param in params.items():
        param.wd_mult = float(name.endswith("weight"))
    schedule = lr_scheduler.CosineScheduler(steps + 1, rate, warmup_steps=int(steps * _WARM_UP))
    return gluon.Trainer(params, "adamw", {"lr_scheduler": schedule, "wd": _WEIGHT_DECAY})


@contextlib.contextmanager
def _asked_to_stop() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, waits for the end of the step. A second one does not."""
    asked, before = threading.Event(), dict[int, Any]()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    for number in (signal.SIGINT, signal.SIGTERM):
        before[number] = signal.signal(number, ask)
    try:
        yield asked
    finally:
        restore()


class FineTuning:
    def __init__(
        self, net: hub.Pretrained, batches: photos.Batches, folder: RunFolder, ctx: Context
    ) -> None:
        self._net, self._batches, self._folder, self._ctx = net, batches, folder, ctx
        self._run, settings = folder.run, folder.run.settings
        self._epochs = settings["epochs"]
        self._trainer = _trainer(net, self._epochs * batches.per_epoch, settings["lr"])
        self._loss = gluon.loss.SoftmaxCrossEntropyLoss()
        self._is_mixed = ctx.device_type == "gpu"
        if self._is_mixed:
            amp.init()
            amp.init_trainer(self._trainer)
        net.hybridize()
        self._loss.hybridize()
        folder.restore(net, self._trainer)
        self._confusion: Any = None  # of the last epoch that ended in this process

    def _step(self, images: nd.NDArray, labels: nd.NDArray) -> nd.NDArray:
        """The mean loss. It stays on the device, so that no step waits for the one before."""
        images, labels = images.as_in_context(self._ctx), labels.as_in_context(self._ctx)
        with autograd.record():
            losses = self._loss(self._net(images), labels)
            if self._is_mixed:
                with amp.scale_loss(losses, self._trainer) as scaled:
                    scaled.backward()
            else:
                losses.backward()
        self._trainer.step(len(images))
        return nd.mean(losses)

    def _train_epoch(self, epoch: int, stop: threading.Event) -> None:
        run, count = self._run, self._batches.per_epoch
        done = run.step - epoch * count
        batches = itertools.islice(self._batches.of_epoch(epoch), done, None)
        loss_sum, title = nd.array([run.loss_sum], self._ctx), f"epoch {epoch + 1}/{self._epochs}"
        with tqdm(batches, title, count, leave=False, initial=done, disable=None) as progress:
            for images, labels in progress:
                loss_sum += self._step(images, labels)
                run.step += 1
                if stop.is_set():
                    break
        run.loss_sum = loss_sum.item()
        check(math.isfinite(run.loss_sum), f"the loss is not finite in {title}: try a lower --lr")

    def _validate(self) -> tuple[float, Any]:
        """The mean loss, and the confusion matrix."""
        classes = len(self._net.class_names or ())
        loss_sum, matrix = 0.0, np.zeros((classes, classes), int)
        for images, labels in self._batches.validation:
            logits = self._net(images.as_in_context(self._ctx))
            loss_sum += self._loss(logits, labels.as_in_context(self._ctx)).sum().item()
            np.add.at(matrix, (labels.asnumpy(), logits.asnumpy().argmax(1)), 1)
        return loss_sum / matrix.sum(), matrix

    def _end_epoch(self) -> None:
        run = self._run
        loss, run.loss_sum = run.loss_sum / self._batches.per_epoch, 0
        validation_loss, self._confusion = self._validate()
        accuracy = float(self._confusion.trace() / self._confusion.sum())
        run.history.append({"loss": loss, "validation_loss": validation_loss, "accuracy": accuracy})
        is_sound = math.isfinite(validation_loss) or len(run.history) < self._epochs
        check(is_sound, "the last validation loss is not finite: try a lower --lr")
        self._folder.save(self._net, self._trainer)  # first, since a closed pipe ends the program
        print(
            f"epoch {len(run.history)}/{self._epochs}: loss {loss:.3f}, "
            f"validation loss {validation_loss:.3f}, accuracy {accuracy:.1%}",
            flush=True,
        )

    def fit(self) -> Any:
        """Train what is left, and return the confusion matrix. If asked to stop, save and exit."""
        with _asked_to_stop() as stop:
            for epoch in range(len(self._run.history), self._epochs):
                self._train_epoch(epoch, stop)
                if stop.is_set():
                    self._folder.save(self._net, self._trainer)
                else:
                    self._end_epoch()
                if stop.is_set():
                    where = f"after step {self._run.step} in {printable(self._folder.path)}"
                    print(f"minimx: saved {where}; the same command resumes", file=sys.stderr)
                    sys.exit(128 + signal.SIGINT)
        return self._validate()[1] if self._confusion is None else self._confusion


def train(folder: str, out: str | None, ctx: str | None, **settings: Any) -> None:
    for module in ("cv2", "filelock", "matplotlib"):  # now, and not after hours of training
        import_extra(module, "train")
    pictures, root = photos.open_folder(folder), Path(folder).resolve()
    out = out or f"{root.name}-model"
    is_inside = Path(out).resolve().is_relative_to(root)
    check(not is_inside, f"{out} would be taken for a class of {folder}: give an --out outside it")
    target = RunFolder(out, settings | {"photos": pictures.fingerprint()})
    if target.run.is_finished:
        print(f"{printable(out)} already holds this run, finished")
        return
    context = choose_context(ctx)
    random.seed(settings["seed"])
    net = hub.load(settings["model"], pictures.synsets, context, settings["size"])
    options = {name: settings[name] for name in ("batch_size", "mirror", "seed")}
    batches = photos.Batches(pictures, net.preprocessing, **options)
    with target.claimed():
        verb = f"Resuming after step {target.run.step}" if target.run.step else "Training"
        print(
            f"{verb} on {context}: {len(pictures.synsets)} classes, "
            f"{batches.counts[0]} photos to train on and {batches.counts[1]} to validate",
            flush=True,
        )
        confusion = FineTuning(net, batches, target, context).fit()
        hub.save(net, out)
        charts.draw_curves(target.run.history, target.path / "curves.svg")
        charts.draw_confusion(confusion, pictures.synsets, target.path / "confusion.svg")
        if util.find_spec("onnx"):
            export(out, shape=(), output=str(target.path / "model.onnx"), dynamic=True)
        target.finish()
    print(f"The model is in {printable(out)}")
