"""What the CUDA wheels can check on a machine that has no card."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import numpy as np
import pytest

import minimx as mx
from minimx.backends import cudnn, nvjpeg, nvrtc
from minimx.base.dtypes import bool_, float16
from minimx.gluon import nn
from minimx.io import gpu_decoder
from minimx.ops import Call, Spec
from minimx.ops.cuda import launch
from minimx.ops.primitives.multi_tensor import AllFinite

from support.calling import TYPED_SAMPLES, eager, inputs_of, watching_choices
from support.planning import block, planned

pytest.importorskip("cupy", reason="needs the cu12 or cu13 extra")


def plan_for_the_gpu(seen):
    """Ask every GPU kernel to plan each call that the CPU has seen."""
    for op, call, _ in seen:
        if all(spec.size for spec in call.inputs + call.outputs):
            for kernel in mx.ops.kernels_of(type(op), "gpu"):
                with contextlib.suppress(mx.ops.Decline):
                    kernel(op, call._replace(device="gpu"))


def test_nvrtc_compiles_every_kernel():
    with watching_choices() as seen:
        for name, sample, dtype in TYPED_SAMPLES:
            eager(name, sample, inputs_of(name, sample, dtype))
        for name in ("sgd", "adam"):
            update = mx.optimizer.get_updater(mx.optimizer.create(name, multi_precision=True))
            update(0, mx.nd.ones(3, dtype="float16"), mx.nd.ones(3, dtype="float16"))
    plan_for_the_gpu(seen)
    mx.ops.core.kernels.choose(AllFinite(), Call((Spec((3,), float16),), (Spec((), bool_),), "gpu"))
    layers = nn.Conv2D(5, 7, 2), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(3, 2)
    planned(block(*layers, nn.Conv2D(8, 1), nn.GlobalAvgPool2D()), (4, 3, 64, 64))
    layers = nn.Conv2D(8, 1), nn.BatchNorm(), nn.Conv2D(8, 3, groups=8), nn.BatchNorm()
    planned(block(*layers), (2, 8, 9, 9), dtype="float16")
    launch.kernel("gather.cu", "put_rows", float16)  # which is no operator's
    kernels = nvrtc.known_kernels()
    files = [f for f in resources.files("minimx.ops.cuda").iterdir() if f.name.endswith(".cu")]
    pattern = r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\("
    written = {name for file in files for name in re.findall(pattern, file.read_text())}
    assert written <= {kernel.name.partition("<")[0] for kernel in kernels}
    # The generated kernels differ in a line or two, so one for each function and type will do.
    generated = {
        word: k
        for k in kernels
        if "void body(" in k.source
        for word in re.findall(
            r"\w+(?=[(<])|\b(?:b?f16|double|bool)\b", k.source.rpartition("Batch<")[2] + k.name
        )
    }
    chosen = {k for k in kernels if "void body(" not in k.source} | set(generated.values())
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda kernel: kernel.compile("sm_90"), chosen))


@pytest.mark.parametrize("dtype, channels", [("float32", 3), ("uint8", 1), ("float64", 3)])
def test_nvrtc_compiles_the_decoders_kernel(dtype, channels):
    assert gpu_decoder.batch_kernel(np.dtype(dtype), channels).compile("sm_90")


def test_nvjpeg_has_the_calls_that_we_make():
    calls = (
        "CreateEx JpegStateCreate DecodeBatchedInitialize DecodeBatched JpegStateDestroy Destroy"
    )
    assert all(hasattr(nvjpeg.library(), f"nvjpeg{name}") for name in calls.split())


def problem(ndim, dtype="float32", channel_last=False, output=4):
    sizes = {"x": (2, 6) + (9,) * ndim, "w": (8, 3) + (3,) * ndim, "y": (2, 8) + (output,) * ndim}
    steps = {"stride": (2,) * ndim, "pad": (1,) * ndim, "dilate": (2,) * ndim}
    dtype = mx.base.dtypes.as_dtype(dtype)
    return cudnn.Problem(**sizes, **steps, dtype=dtype, channel_last=channel_last)


def describe(direction, convolution, fusion=None):
    handle = cudnn.current_handle().pointer if mx.context.num_gpus() else None
    return cudnn.operation_graph(direction, convolution, handle, fusion)


@pytest.mark.parametrize("direction", ["forward", "data", "weight"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("channel_last", [False, True])
def test_cudnn_accepts_our_descriptors(direction, ndim, dtype, channel_last):
    assert describe(direction, problem(ndim, dtype, channel_last)).pointer


@pytest.mark.parametrize(
    "fusion", [{"bias": True, "residual": True, "ceiling": 6.0}, {"sums": True}]
)
def test_cudnn_accepts_our_fusions(fusion):
    assert describe("forward", problem(2, "float16", True), cudnn.Fusion(**fusion)).pointer


def test_cudnn_rejects_a_wrong_output_shape():
    with pytest.raises(cudnn.CudnnError, match="BAD_PARAM"):
        describe("forward", problem(2, output=5))


def test_cudnn_accepts_our_legacy_descriptors():
    assert cudnn.LegacyTensor(mx.ops.Spec((2, 3, 4, 1), np.dtype("float32"))).pointer
