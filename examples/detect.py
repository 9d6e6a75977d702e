"""Train a small single-shot detector (SSD) to find digits in pictures, and draw what it finds."""

import argparse

import cv2
import numpy as np
from digits import load_digits

import minimx as mx
from minimx import autograd, gluon, nd
from minimx.gluon import nn

SIDE, MOST_DIGITS, CLASSES = 64, 4, 10
ANCHOR_SIZES = (0.2, 0.26), (0.33, 0.42)  # on the fine map and on the coarse one


def make_pictures(digits, classes, count, rng) -> tuple[np.ndarray, np.ndarray]:
    """Pictures, and for each the rows (class, left, top, right, bottom), padded with -1."""
    pictures = 0.2 * rng.random((count, 1, SIDE, SIDE), "float32")
    labels = np.full((count, MOST_DIGITS, 5), -1, "float32")
    for picture, rows in zip(pictures, labels):
        taken, placed = np.zeros((SIDE, SIDE), bool), 0
        for chosen in rng.integers(len(digits), size=MOST_DIGITS):
            size = rng.integers(12, 29)
            left, top = rng.integers(SIDE - size + 1, size=2)
            place = np.s_[top : top + size, left : left + size]
            if not taken[place].any():
                picture[0][place] += 0.8 * cv2.resize(digits[chosen, 0, 3:25, 3:25], (size, size))
                corners = np.array([left, top, left + size, top + size]) / SIDE
                rows[placed] = classes[chosen], *corners
                taken[place], placed = True, placed + 1
    return pictures, labels


def stage(*widths: int) -> nn.HybridSequential:
    """Convolutions, of which the first halves the map."""
    layers = nn.HybridSequential()
    for at, width in enumerate(widths):
        layers.add(nn.Conv2D(width, 3, strides=1 if at else 2, padding=1, use_bias=False))
        layers.add(nn.BatchNorm(), nn.Activation("relu"))
    return layers


class SSD(nn.HybridBlock):
    """Gives the anchors, and for each a score for every class and the shifts of its box."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.HybridSequential()
        self.stem.add(stage(width), stage(2 * width, 2 * width))
        self.stages, self.heads = nn.HybridSequential(), nn.HybridSequential()
        for sizes in ANCHOR_SIZES:
            self.stages.add(stage(4 * width, 4 * width))
            self.heads.add(nn.Conv2D(len(sizes) * (4 + 1 + CLASSES), 3, padding=1))

    def hybrid_forward(self, F, x):
        x, anchors, rows = self.stem(x), [], []
        for layers, head, sizes in zip(self.stages, self.heads, ANCHOR_SIZES):
            x = layers(x)
            anchors.append(F.contrib.MultiBoxPrior(x, sizes=sizes))
            rows.append(head(x).transpose((0, 2, 3, 1)).reshape((0, -1, 4 + 1 + CLASSES)))
        rows = F.concat(*rows, dim=1)
        scores = rows.slice_axis(2, 4, None).transpose((0, 2, 1))  # class 0 is the background
        return F.concat(*anchors, dim=1), scores, rows.slice_axis(2, 0, 4).flatten()


class MultiBoxLoss(nn.HybridBlock):
    """Over the anchors that match a digit, and three times as many of the hardest others."""

    def hybrid_forward(self, F, anchors, scores, shifts, labels):
        true_shifts, is_matched, classes = F.contrib.MultiBoxTarget(
            anchors, labels, scores, negative_mining_ratio=3
        )
        class_loss = -F.pick(F.log_softmax(scores, axis=1), classes, axis=1) * (classes >= 0)
        box_loss = F.smooth_l1((shifts - true_shifts) * is_matched, scalar=1)
        return (class_loss.sum() + box_loss.sum()) / (classes > 0).sum()


def train(net: SSD, pictures: nd.NDArray, labels: nd.NDArray, steps: int, batch_size: int) -> None:
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=0.01, warmup_steps=steps // 20)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})
    multibox_loss = MultiBoxLoss()
    multibox_loss.hybridize()
    for step in range(1, steps + 1):
        chosen = nd.random.randint(0, len(pictures), batch_size)
        with autograd.record():
            loss = multibox_loss(*net(pictures.take(chosen)), labels.take(chosen))
        loss.backward()
        trainer.step(1)
        if step % 500 == 0:  # only this waits for the device
            print(f"step {step} loss {loss.asscalar():.3f}")


def detect(net: SSD, pictures: nd.NDArray) -> nd.NDArray:
    """For each picture, rows of (class, score, left, top, right, bottom). Class -1 is nothing."""
    anchors, scores, shifts = net(pictures)
    return nd.contrib.MultiBoxDetection(scores.softmax(axis=1), shifts, anchors, nms_threshold=0.4)


def average_precision(found: np.ndarray, labels: np.ndarray, digit: int) -> float:
    """As in PASCAL VOC: a box is right if it is the first to overlap a true one by half."""
    scores, hits = [], []
    for rows, truth in zip(found, labels):
        rows, truth = rows[rows[:, 0] == digit], truth[truth[:, 0] == digit]
        is_hit = np.zeros(len(rows), bool)
        if len(rows) and len(truth):
            boxes = (nd.array(x[:, -4:], mx.cpu()) for x in (truth, rows))
            is_close = nd.contrib.box_iou(*boxes).asnumpy() >= 0.5
            is_hit[is_close.argmax(1)[is_close.any(1)]] = True  # the best score comes first
        scores.extend(rows[:, 1])
        hits.extend(is_hit)
    ranked = np.array(hits, bool)[np.argsort(scores)[::-1]]
    precision = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return best_from_here[ranked].sum() / (labels[..., 0] == digit).sum()


def draw(picture: np.ndarray, rows: np.ndarray, side: int = 4 * SIDE) -> np.ndarray:
    canvas = cv2.cvtColor(cv2.resize(picture[0] * 255, (side, side)), cv2.COLOR_GRAY2BGR)
    canvas, green = canvas.astype("uint8"), (80, 255, 80)
    for digit, score, *corners in rows[(rows[:, 0] >= 0) & (rows[:, 1] > 0.3)]:
        left, top, right, bottom = (int(x * side) for x in corners)
        cv2.rectangle(canvas, (left, top), (right, bottom), green)
        text = f"{digit:.0f}: {score:.0%}"
        cv2.putText(canvas, text, (left + 2, top + 11), cv2.FONT_HERSHEY_PLAIN, 0.8, green)
    return cv2.copyMakeBorder(canvas, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--width", type=int, default=16, help="channels of the first layer")
    parser.add_argument("--picture", default="detections.png", help="where to save the drawing")
    args = parser.parse_args()
    if not cv2.haveImageWriter(args.picture):
        parser.error(f"{args.picture} does not end as a picture's name does, such as in .png")
    mx.random.seed(0)
    rng = np.random.default_rng(0)
    digits, classes, test_digits, test_classes = load_digits()
    test_pictures, test_labels = make_pictures(test_digits, test_classes, 500, rng)
    training_set = make_pictures(digits, classes, min(args.steps * args.batch_size, 10000), rng)

    with mx.Context(args.ctx):
        net = SSD(args.width)
        net.initialize(mx.init.Xavier())
        net.hybridize()
        train(net, *map(nd.array, training_set), args.steps, args.batch_size)
        found = detect(net, nd.array(test_pictures)).asnumpy()

    drawn = [draw(picture, rows) for picture, rows in zip(test_pictures[:8], found)]
    if not cv2.imwrite(args.picture, np.vstack([np.hstack(drawn[:4]), np.hstack(drawn[4:])])):
        raise SystemExit(f"cannot write {args.picture}")
    precisions = [average_precision(found, test_labels, digit) for digit in range(CLASSES)]
    print(f"mean average precision {np.mean(precisions):.3f}")


if __name__ == "__main__":
    main()
