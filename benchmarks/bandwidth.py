"""Erase, bias add and bias gradient beside the card's copy rate: python bandwidth.py.

A rate counts the bytes that must move: the array read once and, unless it is summed, written once.
"""

import functools

import cupy
import numpy as np
import timing

from minimx.ndarray.erasing import ROOM
from minimx.ops import Call, Decline, Spec, kernels_of
from minimx.ops.library.vision.erase import region_arrays
from minimx.ops.primitives.conv import BiasAdd, BiasGrad
from minimx.ops.primitives.erase import Erase

LAYOUTS = ("NCHW", "NHWC")
TARGET = 0.75  # of the copy rate, for our own kernels


def draw(shape, dtype):
    return (cupy.random.random(shape, dtype="float32") * 200).astype(dtype)


def arranged(layout, *sizes):
    return tuple(sizes["NCHW".index(letter)] for letter in layout)


def measure(op, name, inputs, in_place=False):
    """The seconds that the kernel of this name takes. Raises Decline if it does."""
    specs = tuple(Spec(array.shape, array.dtype) for array in inputs)
    result = op.infer(*specs)
    (kernel,) = (k for k in kernels_of(type(op), "gpu") if k.__name__ == name)
    plan = kernel(op, Call(specs, (result,), "gpu"))
    workspace = [cupy.empty(plan.workspace_bytes, "uint8")] if plan.workspace_bytes else []
    calls = []
    for _ in range(timing.rotations(inputs[0].nbytes)):
        data = inputs[0].copy()
        out = data if in_place else cupy.empty(*result)
        calls.append(functools.partial(plan.run, data, *inputs[1:], out, *workspace))
    return timing.seconds(timing.capture(calls)) / len(calls)


def report(op, name, layout, inputs, passes, note=""):
    """One line. Where the array is also written, the time in place follows."""
    print(f"{name:21} {layout} {inputs[0].dtype.name:8}{note:10}", end="")
    try:
        time, nbytes = measure(op, name, inputs), passes * inputs[0].nbytes
    except Decline as refusal:
        print(f" declines: {refusal}")
        return
    print(f"{time * 1e6:7.1f} us {nbytes / time / 1e12:5.2f} TB/s", end="")
    share = nbytes / time / timing.copy_rate()
    print(f" {share:6.1%}", end=" MISSED" * (share < TARGET and not name.startswith("cudnn")))
    if passes == 2:
        print(f"  in place {measure(op, name, inputs, in_place=True) * 1e6:6.1f} us", end="")
    try:
        timing.share_of_copy_rate(nbytes, time)
        print()
    except RuntimeError as doubt:  # a kernel as fast as the copy lands on either side of it
        print(f"  SUSPECT: {doubt}")


def erase():
    print("\nErase on 256x3x224x224: 0 to 8 regions a sample, with sides of 10% to 50%")
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 8, 256, endpoint=True)
    shapes = [rng.uniform(0.1, 0.5, (count, 2)) for count in counts]
    anchors = [rng.uniform(0, 1 - sides) for sides in shapes]
    # Padded as `mx.nd.erase` pads them.
    regions = region_arrays({"anchor": anchors, "shape": shapes}, 2, ROOM).values()
    for dtype in ("uint8", "float32"):
        for layout in LAYOUTS:
            op = Erase(layout, "HW", True, True, False)
            data = draw(arranged(layout, 256, 3, 224, 224), dtype)
            for fills in (1, 3):
                inputs = [data, *map(cupy.asarray, regions), draw(fills, dtype)]
                report(op, "cuda_erase", layout, inputs, passes=2, note=f"fill of {fills}")


def bias():
    print("\nBias on 128x256x56x56")
    for dtype in ("float32", "float16"):
        for layout in LAYOUTS:
            axis, data = layout.index("C"), draw(arranged(layout, 128, 256, 56, 56), dtype)
            for name in ("broadcast_add_bias", "cudnn_add_bias"):
                report(BiasAdd(axis), name, layout, [data, draw(256, dtype)], passes=2)
            for name in ("reduce_bias_gradient", "cudnn_bias_gradient"):
                report(BiasGrad(axis), name, layout, [data], passes=1)


if __name__ == "__main__":
    print(timing.machine())
    erase()
    bias()
