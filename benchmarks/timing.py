"""What the GPU benchmarks share: timing CUDA graphs, the copy rate, and naming the machine."""

import functools
import statistics
from importlib import metadata

import cupy

import minimx as mx
from minimx.backends import get_device

_ROTATED_BYTES = 400 << 20  # several times any card's L2 cache


def rotations(nbytes):
    """How many sets of buffers of this size to take in turn, so that none stays in the cache."""
    return max(-(-_ROTATED_BYTES // nbytes), 2)


def capture(calls):
    """Record calls that launch on CuPy's current stream. Returns the function that replays."""

    def work():
        for call in calls:
            call()

    work()  # compiles
    return get_device("gpu", 0).capture(work)


def capture_torch(calls):
    """`capture` for PyTorch. Each call's result is held, so each is written to its own memory."""
    import torch

    calls[0]()  # tunes
    graph, results = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        results.extend(call() for call in calls)
    return graph.replay


def seconds(replay, repeats=9):
    """The median time on the device of a function that launches on the default stream."""
    stream = cupy.cuda.Stream.null
    events = [cupy.cuda.Event() for _ in range(repeats + 1)]
    replay()  # warms up, and keeps the device busy while the rest are queued
    events[0].record(stream)
    for event in events[1:]:
        replay()
        event.record(stream)
    stream.synchronize()
    return statistics.median(map(cupy.cuda.get_elapsed_time, events, events[1:])) / 1e3


@functools.cache
def copy_rate():
    """Bytes read plus bytes written in a second, by a large copy within the device."""
    source = cupy.random.random(1 << 28, dtype="float32")
    target = cupy.empty_like(source)
    copy = functools.partial(get_device("gpu", 0).write, target, source)
    return 2 * source.nbytes / seconds(copy)


def share_of_copy_rate(nbytes, time):
    """Raises if it is above 1: then the cache or nothing at all was timed."""
    share = nbytes / time / copy_rate()
    if share > 1:
        raise RuntimeError(f"{nbytes / time / 1e12:.2f} TB/s is above the copy rate")
    return share


def peak_rate():
    """The bytes in a second that the memory's clock and bus allow. Reading alone comes closer to
    it than a copy does.
    """
    attributes = cupy.cuda.Device(0).attributes
    return 2 * attributes["MemoryClockRate"] * 1e3 * attributes["GlobalMemoryBusWidth"] / 8


def machine():
    """One line with the card, its copy rate and the versions of what is installed."""
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    cuda = cupy.cuda.runtime.runtimeGetVersion()
    parts = [card, f"copy rate {copy_rate() / 1e12:.2f} TB/s"]
    parts += [f"minimx {mx.__version__}", f"CUDA {cuda // 1000}.{cuda % 1000 // 10}"]
    parts += [f"CuPy {cupy.__version__}"]
    for package in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13", "torch", "jax"):
        parts += [f"{package} {found.version}" for found in metadata.distributions(name=package)]
    return ", ".join(parts)
