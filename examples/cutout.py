"""Train a small convolutional network on digits, with random rectangles erased from each batch."""

import argparse
from pathlib import Path

import numpy as np
from digits import load_digits
from matplotlib.figure import Figure
from train_mnist import BATCH_SIZE, network

import minimx as mx

MOST_REGIONS = 3
SIDES = (0.15, 0.4)  # the shortest and the longest, as fractions of the image's


class RandomErasing(mx.io.DataIter):
    """Another iterator's batches on a device, with new regions erased every time."""

    def __init__(self, source: mx.io.DataIter, ctx: mx.Context) -> None:
        super().__init__(source.batch_size)
        self.source, self.ctx = source, ctx
        self.provide_data, self.provide_label = source.provide_data, source.provide_label

    def reset(self) -> None:
        self.source.reset()

    def next(self) -> mx.io.DataBatch:
        batch = self.source.next()
        counts = np.random.randint(MOST_REGIONS + 1, size=self.batch_size)
        images = mx.nd.erase(
            batch.data[0].as_in_context(self.ctx),
            anchor=[np.random.uniform(0, 1, (count, 2)) for count in counts],
            shape=[np.random.uniform(*SIDES, (count, 2)) for count in counts],
            fill_value=np.random.uniform(0.2, 0.8),
            normalized_anchor=True,
            normalized_shape=True,
            centered_anchor=True,
        )
        return mx.io.DataBatch([images], batch.label, batch.pad)


def save_picture(batch: mx.io.DataBatch, path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    figure.suptitle("A training batch after random erasing")
    cells = figure.subplots(5, BATCH_SIZE // 5).flat
    for cell, image, label in zip(cells, batch.data[0].asnumpy(), batch.label[0].asnumpy()):
        cell.imshow(image[0], cmap="gray", vmin=0, vmax=1)
        cell.set_title(f"{label:.0f}", fontsize=10)
        cell.set_axis_off()
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot write the picture: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], help="default: the GPU, if there is one")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--picture", type=Path, default=Path("cutout.png"), metavar="PATH")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    ctx = mx.Context(args.ctx or ("gpu" if mx.context.num_gpus() else "cpu"))
    mx.random.seed(0)
    np.random.seed(0)

    images, labels, test_images, test_labels = load_digits()
    train = RandomErasing(mx.io.NDArrayIter(images, labels, BATCH_SIZE, shuffle=True), ctx)
    save_picture(train.next(), args.picture)
    print(f"saved an augmented batch as {args.picture}")
    train.reset()

    steps = args.epochs * -(-len(images) // BATCH_SIZE)
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=0.05)
    module = mx.mod.Module(network(), context=ctx)
    module.fit(
        train,
        num_epoch=args.epochs,
        initializer=mx.init.Xavier(),
        optimizer_params={"lr_scheduler": schedule, "momentum": 0.9, "wd": 1e-4},
        epoch_end_callback=lambda epoch, *_: print(f"epoch {epoch + 1} of {args.epochs}"),
    )
    scores = module.predict(mx.io.NDArrayIter(test_images, test_labels, BATCH_SIZE))
    print(f"accuracy {np.mean(scores.asnumpy().argmax(axis=1) == test_labels):.3f}")


if __name__ == "__main__":
    try:
        main()
    except mx.MXNetError as error:
        raise SystemExit(str(error)) from None
