"""The passes in their order, and the switch for each."""

import contextlib
import functools
import gc
from collections.abc import Collection, Iterator, Sequence

from ..backends import Device
from ..base.cache import clear_caches
from ..base.errors import check, suggestion
from ..base.settings import passes_off
from ..execution.program import Program
from ..ir import Graph
from ..ops.primitives.conv import BiasAdd
from .gradient import Derivative
from .passes.folding import drop_bias_before_norm, fold_batch_norm
from .passes.layout import channel_last
from .passes.operators import fuse_into_convolution, record_maxima
from .passes.packing import batch_repacking
from .passes.pointwise import fuse_pointwise, plain_forms, statistics_in_one_pass
from .rewrite import Rule, drop_gradient_rules, expand, rewrite

PASSES = {
    "folding": "BatchNorm goes into the weights before it in inference; in training, the bias goes",
    "layout": "convolutions and what follows them run channel-last",
    "padding": "channels are padded for tensor cores, and a stem is rewritten by space-to-depth",
    "operators": "a convolution takes in its bias, residual and ReLU; max pooling records its taps",
    "pointwise": "chains of pointwise functions and their sums become one kernel",
    "packing": "weights are packed in one launch; in inference, only when they have changed",
    "overlap": "weight gradients run beside the rest of backward",
}

_CACHED_ELEMENTS = 1 << 16  # on a CPU, fusion gains nothing on arrays that stay in the cache

_switched_off: list[str] = []


def _checked(names: Collection[str]) -> Collection[str]:
    for name in set(names) - {"all"}:
        known = suggestion(name, PASSES) or f"; the passes are {', '.join(PASSES)}"
        check(name in PASSES, f"there is no pass {name!r}{known}")
    return PASSES if "all" in names else names


def is_on(name: str) -> bool:
    return name not in _switched_off and name not in _checked(passes_off())


@contextlib.contextmanager
def without_passes(*names: str) -> Iterator[None]:
    """Leave out the passes with these names, or "all", in what any thread compiles meanwhile."""
    own = _checked(names)
    _switched_off.extend(own)
    clear_caches()
    try:
        yield
    finally:
        for name in own:  # other threads' scopes may still be open
            _switched_off.remove(name)
        clear_caches()


def _generates_kernels(device: Device) -> bool:
    return device.kind == "gpu" and is_on("pointwise")


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Passes make so many objects that looking for garbage among them would double their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def prepare(graph: Graph, device: Device, trains: bool) -> Graph:
    """The passes that come before the gradient; `trains` says whether one is taken."""
    if is_on("folding") and not trains:
        graph = rewrite(graph, fold_batch_norm)
    if is_on("layout"):
        graph = channel_last(graph, 16 * (device.kind == "gpu" and is_on("padding")))
    if is_on("folding") and any(isinstance(node.op, BiasAdd) for node in graph.nodes):
        graph = rewrite(graph, drop_bias_before_norm)
    rules: list[Rule] = [statistics_in_one_pass] * _generates_kernels(device)
    if is_on("operators"):
        rules.append(functools.partial(fuse_into_convolution, trains=trains))
        rules += [record_maxima] * trains
    return expand(rewrite(graph, *rules), device)


@_without_collections()
def for_inference(graph: Graph, device: Device, constants: Collection[int]) -> Program:
    return finish(prepare(graph, device, trains=False), device, constants)


@_without_collections()
def for_training(graph: Graph, device: Device, wanted: Sequence[bool]) -> Derivative:
    """Each of its parts is still to be finished."""
    return Derivative(prepare(graph, device, trains=True), wanted, _generates_kernels(device))


@_without_collections()
def finish(graph: Graph, device: Device, constants: Collection[int] = ()) -> Program:
    """The passes that come after the gradient. `constants` are inputs that seldom change."""
    rules = [drop_gradient_rules, *[plain_forms] * is_on("pointwise")]
    graph = rewrite(expand(graph, device), *rules)
    if not is_on("packing"):
        constants = ()
    elif device.kind == "gpu" and not constants:
        graph = batch_repacking(graph)
    if _generates_kernels(device):
        graph = fuse_pointwise(graph)
    elif is_on("pointwise"):
        graph = fuse_pointwise(graph, _CACHED_ELEMENTS, repeats=False)
    return Program(graph, device, constants, overlaps=device.captures and is_on("overlap"))
