"""Depthwise convolution on MobileNetV2's layers, and 7x7 on ConvNeXt's, beside cuDNN and PyTorch.

    python benchmarks/depthwise.py [--all]

The target, for 3x3: over layers and directions, the geometric mean is 1.5 times as fast as the
faster peer in float32 NCHW and 1.2 times in 16-bit NHWC, and maps of 56x56 and larger reach 60%
of the copy rate. `--all` adds the other types and layouts, in which cuDNN is asked first.

A time that implies more than the copy rate is rejected: it is marked *, and the copy's time counts
in its place. Kernels that mostly read do get there. One above the memory's peak ends the run.
"""

import argparse
import functools
import math
import statistics
import sys

import cupy
import timing
import torch

from minimx.base.dtypes import as_dtype
from minimx.ops import Call, Spec, kernels_of
from minimx.ops.primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from minimx.ops.primitives.window import Window

BATCH = 128
LAYERS = [  # channels, the input's side, stride
    (32, 112, 1), (96, 112, 2), (144, 56, 1), (144, 56, 2), (192, 28, 1),
    (192, 28, 2), (384, 14, 1), (576, 14, 1), (576, 14, 2), (960, 7, 1),
]  # fmt: skip
LAYERS_7X7 = [(96, 56, 1), (192, 28, 1), (384, 14, 1), (768, 7, 1)]
TARGETS = {("float32", "NCHW"): 1.5, ("float16", "NHWC"): 1.2, ("bfloat16", "NHWC"): 1.2}
OTHERS = [("float32", "NHWC"), ("float16", "NCHW"), ("bfloat16", "NCHW")]
OTHERS += [("float64", "NCHW"), ("float64", "NHWC")]
DIRECTIONS = {  # the operator, its inputs, its output
    "conv": (Conv, "xw", "y"),
    "data_gradient": (ConvDataGrad, "yw", "x"),
    "weight_gradient": (ConvWeightGrad, "xy", "w"),
}
TOLERANCES = {"float16": 3e-3, "bfloat16": 2e-2, "float32": 1e-3, "float64": 1e-10}


class Layer:
    """Random x, w and y in several sets. PyTorch owns the memory, and minimx sees the same."""

    def __init__(self, channels, side, stride, size, dtype, layout):
        window = Window.of((size,) * 2, (stride,) * 2, (size // 2,) * 2, (), layout)
        shapes = {
            "x": window.join(BATCH, channels, (side, side)),
            "w": window.join(channels, 1, window.kernel),
            "y": window.join(BATCH, channels, window.slide((side, side))),
        }
        self.dtype, self.window = dtype, window
        self.geometry = Geometry(window, channels, **shapes, workspace_bytes=1 << 30)
        self.specs = {name: Spec(shape, as_dtype(dtype)) for name, shape in shapes.items()}
        self.nbytes = sum(spec.nbytes for spec in self.specs.values())
        draw = functools.partial(torch.randn, dtype=getattr(torch, dtype), device="cuda")
        self.sets = [
            {name: draw(shape) for name, shape in shapes.items()}
            for _ in range(timing.rotations(min(self.specs[name].nbytes for name in "xy")))
        ]

    def as_nchw(self, tensor):
        return tensor.permute(0, 3, 1, 2) if self.window.channel_last else tensor

    def minimx(self, kernel_name, direction):
        """The seconds that one of the listed kernels takes, and its result for the first set."""
        cls, inputs, output = DIRECTIONS[direction]
        kernel = next(k for k in kernels_of(cls, "gpu") if k.__name__ == kernel_name)
        call = Call(tuple(self.specs[name] for name in inputs), (self.specs[output],), "gpu")
        geometry = self.geometry._replace(cudnn_off=not kernel_name.startswith("cudnn"))
        plan = kernel(cls(geometry), call)
        workspace = [cupy.empty(plan.workspace_bytes, "uint8")] if plan.workspace_bytes else []
        results = [torch.full_like(tensors[output], math.nan) for tensors in self.sets]
        calls = []
        for tensors, result in zip(self.sets, results):
            operands = [*(tensors[name] for name in inputs), result]
            buffers = [cupy.from_dlpack(tensor.view(-1).view(torch.uint8)) for tensor in operands]
            calls.append(functools.partial(plan.run, *buffers, *workspace))
        return timing.seconds(timing.capture(calls)) / len(calls), self.as_nchw(results[0])

    def pytorch(self, direction):
        output, window = DIRECTIONS[direction][2], self.window
        settings = window.stride, window.pad, window.dilate, False, (0, 0), self.geometry.groups

        def run(tensors):
            x, w, y = (self.as_nchw(tensors[name]) for name in "xwy")
            if output == "y":
                return torch.convolution(x, w, None, *settings)
            wanted = output == "x", output == "w", False
            gradients = torch.ops.aten.convolution_backward(y, x, w, None, *settings, wanted)
            return gradients[wanted.index(True)]

        calls = [functools.partial(run, tensors) for tensors in self.sets]
        return timing.seconds(timing.capture_torch(calls)) / len(calls), calls[0]()

    def compare(self, direction):
        """The seconds of ours, cuDNN and PyTorch, and whether their results agree."""
        size, is_dense = self.window.kernel[0], self.window.stride[0] == 1
        has_strips = size == 7 or (size == 5 and is_dense and self.window.channel_last)
        family = "strip" if has_strips else "tiled"
        ours, result = self.minimx(f"{family}_depthwise_{direction}", direction)
        peers = self.minimx(f"cudnn_{direction}", direction), self.pytorch(direction)
        errors = [(result - other).double().norm() / other.double().norm() for _, other in peers]
        agrees = all(error < TOLERANCES[self.dtype] for error in errors)
        return (ours, *(time for time, _ in peers)), agrees


def table(size, dtype, layout):
    """Print the figures, and return whether all results agreed."""
    print(f"\n{size}x{size} {dtype} {layout}: microseconds of ours, cuDNN, PyTorch; our copy share")
    print(" " * 11 + "".join(f"{direction:>28}" for direction in DIRECTIONS))
    gains, cudnn_gains, large_shares, wrong = [], [], [], []
    for channels, side, stride in LAYERS_7X7 if size == 7 else LAYERS:
        layer = Layer(channels, side, stride, size, dtype, layout)
        line = f"{channels}x{side} s{stride}".ljust(11)
        for direction in DIRECTIONS:
            times, agrees = layer.compare(direction)
            copy = layer.nbytes / timing.copy_rate()
            wrong += [] if agrees else [f"{line[:11].strip()} {direction}"]
            assert layer.nbytes / min(times) < timing.peak_rate(), "the memory was not timed"
            ours, cudnn, pytorch = (max(time, copy) for time in times)
            gains.append(min(cudnn, pytorch) / ours)
            cudnn_gains.append(cudnn / ours)
            large_shares += [copy / ours] if side >= 56 else []
            line += "".join(f"{time * 1e6:7.1f}{'*' if time < copy else ' '}" for time in times)
            line += f"{copy / ours:4.0%}"
        print(line, flush=True)
    mean, target = statistics.geometric_mean(gains), TARGETS.get((dtype, layout))
    print(
        f"{mean:.2f}x the faster peer; {statistics.geometric_mean(cudnn_gains):.2f}x cuDNN, "
        f"at worst {min(cudnn_gains):.2f}x; large maps reach {min(large_shares):.0%} or more"
    )
    if target and size == 3:
        is_met = mean >= target and min(large_shares) >= 0.6 and not wrong
        print(f"The target of {target}x and 60% is {'met' if is_met else 'MISSED'}.")
    print(f"Results DIFFER from a peer's: {wrong}" if wrong else "All results agree.")
    return not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--all", action="store_true", help="every type and layout")
    parser.add_argument("--size", type=int, choices=(3, 5, 7), help="only windows of this size")
    args = parser.parse_args()
    kinds = [*TARGETS, *(OTHERS if args.all else [])]
    torch.backends.cudnn.benchmark = True
    print(timing.machine())
    agreed = [
        table(size, dtype, layout)
        for size in ([args.size] if args.size else (3, 5, 7))
        for dtype, layout in kinds
        if size < 7 or (as_dtype(dtype).itemsize == 2 and layout == "NHWC")
    ]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
