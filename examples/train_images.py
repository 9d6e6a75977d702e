"""Train a network of the model zoo on a .rec file, or on a folder with a folder for each class."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from tqdm import tqdm

import minimx as mx
from minimx import autograd, gluon
from minimx.contrib import amp
from minimx.gluon.data.vision import ImageFolderDataset, transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def from_folder(path, args, is_training):
    """A function that gives an epoch's (images, labels); the number of images; and the classes."""
    if is_training:
        crop = transforms.RandomResizedCrop(args.size, (args.min_area, 1))
        steps = [crop, transforms.RandomFlipLeftRight()]
    else:
        steps = [transforms.Resize(args.size, keep_ratio=True), transforms.CenterCrop(args.size)]
    augment = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    pictures = ImageFolderDataset(path)
    loader = gluon.data.DataLoader(
        pictures.transform_first(augment), args.batch_size, is_training, num_workers=args.workers
    )
    return lambda: loader, len(pictures), pictures.synsets


def from_records(path, args, is_training):
    """The same for a .rec file, whose classes are numbers."""
    with mx.recordio.MXRecordIO(path, "r") as reader:
        labels = [mx.recordio.unpack(record)[0].label for record in iter(reader.read, None)]
    options = {"resize": args.size}
    if is_training:
        options = {"shuffle": True, "rand_mirror": True, "random_resized_crop": True}
        options.update(
            min_random_area=args.min_area, min_aspect_ratio=3 / 4, max_aspect_ratio=4 / 3
        )
    for channel, mean, deviation in zip("rgb", MEAN, STD):
        options |= {f"mean_{channel}": 255 * mean, f"std_{channel}": 255 * deviation}
    records = mx.io.ImageRecordIter(
        path_imgrec=path,
        data_shape=(3, args.size, args.size),
        batch_size=args.batch_size,
        preprocess_threads=args.workers,
        decoder=args.decoder,
        round_batch=False,
        **options,
    )

    def epoch():
        records.reset()
        for batch in records:
            count = args.batch_size - batch.pad
            yield batch.data[0][:count], batch.label[0][:count]

    return epoch, len(labels), range(int(np.max(labels)) + 1)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a .rec file or a folder")
    parser.add_argument("--val", type=Path, help="more of the same kind, to measure accuracy on")
    parser.add_argument("--model", default="resnet18_v1", help="default: %(default)s")
    parser.add_argument("--size", type=int, default=224, help="of the network's square input")
    parser.add_argument(
        "--min-area", type=float, default=0.35, help="of a random crop, from 0 to 1"
    )
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--lr", type=float, default=0.05, help="the learning rate at its peak")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--decoder", choices=["opencv", "nvjpeg"], default="opencv")
    parser.add_argument("--ctx", choices=["cpu", "gpu"], help="default: the GPU, if there is one")
    parser.add_argument("--save", metavar="FILE", help="where to write the parameters")
    args = parser.parse_args()
    if args.train.is_dir() and args.decoder != "opencv":
        parser.error("--decoder nvjpeg reads .rec files only")
    if args.val and args.val.is_dir() != args.train.is_dir():
        parser.error("give two folders, or two .rec files")
    return args


def main() -> None:
    args = parse_arguments()
    ctx = mx.Context(args.ctx or ("gpu" if mx.context.num_gpus() else "cpu"))
    is_mixed = ctx.device_type == "gpu"
    if is_mixed:
        amp.init()
    mx.random.seed(0)
    np.random.seed(0)

    read = from_folder if args.train.is_dir() else from_records
    train, count, classes = read(args.train, args, is_training=True)
    if args.val:
        val, _, val_classes = read(args.val, args, is_training=False)
        if list(val_classes) != list(classes[: len(val_classes)]):
            raise SystemExit(f"{args.val} has other classes than {args.train}")

    net = gluon.model_zoo.vision.get_model(args.model, classes=len(classes))
    net.initialize(mx.init.MSRAPrelu(), ctx)
    net.hybridize()
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    cross_entropy.hybridize()
    steps = args.epochs * -(-count // args.batch_size)
    schedule = mx.lr_scheduler.CosineScheduler(steps, args.lr, warmup_steps=steps // 10)
    options = {"learning_rate": args.lr, "lr_scheduler": schedule, "momentum": 0.9, "wd": 5e-4}
    trainer = gluon.Trainer(net.collect_params(), "nag", options)
    if is_mixed:
        amp.init_trainer(trainer)

    for epoch in range(args.epochs):
        total_loss = mx.nd.zeros(1, ctx)
        with tqdm(total=count, desc=f"epoch {epoch}", unit=" images") as progress:
            for x, y in train():
                with autograd.record():
                    loss = cross_entropy(net(x.as_in_context(ctx)), y.as_in_context(ctx))
                    with amp.scale_loss(loss, trainer) if is_mixed else nullcontext(loss) as scaled:
                        scaled.backward()
                trainer.step(len(x))
                total_loss += loss.sum()  # stays on the device, so no step waits for it
                progress.update(len(x))
            progress.set_postfix(loss=f"{total_loss.asscalar() / count:.3f}")
    if args.save:
        net.save_parameters(args.save)
    if args.val:
        accuracy = mx.metric.Accuracy()
        for x, y in val():
            accuracy.update(y, net(x.as_in_context(ctx)))
        print(f"accuracy {accuracy.get()[1]:.3f}")


if __name__ == "__main__":
    main()
