"""Draw the figures that `gpu.py --json` saved. A later file's rows replace an earlier one's.

python benchmarks/chart.py docs/speed.svg FILE ...
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

ROWS = {
    "lenet": "LeNet, float32",
    "resnet18": "ResNet-18, mixed",
    "resnet50": "ResNet-50, mixed",
    "mobilenetv2": "MobileNetV2, mixed",
    "efficientnet": "EfficientNet-B0, mixed",
    "convnext": "ConvNeXt-T, mixed",
    "vit": "ViT-S, mixed",
    "deeplab": "DeepLabV3, mixed",
    "generator": "Style-transfer generator, mixed",
    "lstm": "LSTM, float32",
    "infer1": "ResNet-50 inference, batch 1",
    "infer128": "ResNet-50 inference, batch 128",
}
BARS = {
    "minimx": ("minimx", "#1b6ca8"),
    "compile": ("torch.compile", "#e08a2e"),
    "jax": ("JAX", "#5aa469"),
    "eager": ("eager PyTorch", "#b5b5b5"),
}
HEIGHT = 0.21


def draw(results):
    rows, legend = [row for row in ROWS if len(results.get(row, ())) > 1], {}  # those with a peer
    figure, axes = plt.subplots(figsize=(8, 1 + 0.65 * len(rows)), layout="constrained")
    for place, row in enumerate(rows):
        times = {kind: results[row][kind]["ms"] for kind in BARS if kind in results[row]}
        best_peer = min(ms for kind, ms in times.items() if kind != "minimx")
        for at, (kind, ms) in enumerate(times.items()):
            name, color = BARS[kind]
            middle = place + (at - (len(times) - 1) / 2) * HEIGHT
            legend[name] = axes.barh(middle, best_peer / ms, HEIGHT * 0.9, color=color)
            axes.bar_label(legend[name], fmt="%.2f", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [ROWS[row] for row in rows])
    axes.set_xlabel("Speed, with the fastest peer as 1 (longer is faster)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=4, frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()
    results = {}
    for file in args.files:
        results |= json.loads(file.read_text())["results"]
    plt.rcParams["svg.fonttype"] = "none"
    draw(results).savefig(args.picture)


if __name__ == "__main__":
    main()
