"""The passes in their order, and the switch for each."""

import contextlib
import functools
from collections.abc import Collection, Iterator

from ..base.errors import check, suggestion
from ..ir import Graph
from ..ops.core.kernels import Target
from ..ops.core.options import process
from ..ops.primitives.conv import BiasAdd
from .passes.folding import drop_bias_before_norm, fold_batch_norm
from .passes.layout import channel_last
from .passes.operators import fuse_into_convolution, record_maxima
from .passes.packing import batch_repacking
from .passes.pointwise import fuse_pointwise, plain_forms
from .passes.prologue import normalize_on_load
from .passes.statistics import statistics_in_one_pass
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


def _checked(names: Collection[str]) -> Collection[str]:
    for name in set(names) - {"all", *PASSES}:
        known = suggestion(name, PASSES) or f"; the passes are {', '.join(PASSES)}"
        check(name in PASSES, f"there is no pass {name!r}{known}")
    return PASSES if "all" in names else names


def is_on(name: str, target: Target) -> bool:
    return name not in _checked(target.options.passes_off)


@contextlib.contextmanager
def without_passes(*names: str) -> Iterator[None]:
    """Leave out these passes, or "all", in what any thread binds or calls meanwhile."""
    own = _checked(names)
    process.passes_off.extend(own)
    process.update()
    try:
        yield
    finally:
        for name in own:  # other threads' scopes may still be open
            process.passes_off.remove(name)
        process.update()


def generates_kernels(target: Target) -> bool:
    """Whether a fused group becomes compiled code, which makes recomputing cheaper than reading."""
    return target.device.compiles_kernels and is_on("pointwise", target)


def before_gradient(graph: Graph, target: Target, trains: bool) -> Graph:
    """The passes that come before the gradient; `trains` says whether one is taken."""
    if is_on("folding", target) and not trains:
        graph = rewrite(graph, fold_batch_norm)
    if is_on("layout", target):
        graph = channel_last(graph, target.device.channel_bytes if is_on("padding", target) else 0)
    if is_on("folding", target) and any(isinstance(node.op, BiasAdd) for node in graph.nodes):
        graph = rewrite(graph, drop_bias_before_norm)
    rules: list[Rule] = [statistics_in_one_pass] if generates_kernels(target) else []
    if is_on("operators", target):
        rules.append(functools.partial(fuse_into_convolution, trains=trains))
        if trains:
            rules.append(record_maxima)
    graph = rewrite(graph, *rules)
    if is_on("operators", target) and generates_kernels(target):
        graph = rewrite(graph, functools.partial(normalize_on_load, target=target))
    return expand(graph, target)


def after_gradient(graph: Graph, target: Target, has_constants: bool = False) -> Graph:
    """The passes for a graph that is not differentiated any further."""
    rules: list[Rule] = [drop_gradient_rules]
    if is_on("pointwise", target):
        rules.append(plain_forms)
    graph = rewrite(expand(graph, target), *rules)
    # Constants are packed only when they change, so their launches need no saving.
    if is_on("packing", target) and target.device.has_costly_launches and not has_constants:
        graph = batch_repacking(graph)
    if generates_kernels(target):
        return fuse_pointwise(graph)
    if is_on("pointwise", target):
        return fuse_pointwise(graph, target.device.cached_elements, repeats=False)
    return graph
