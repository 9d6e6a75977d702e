"""The passes in their order, and the switch for each."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from functools import partial

from ..backends import llvm
from ..base.errors import check, suggestion
from ..codegen.lowering import is_fusible
from ..ir import Graph, Node, Op
from ..ops.core.kernels import Target
from ..ops.core.options import process
from ..ops.core.primitive import Compound, Substitute
from ..ops.primitives.conv import BiasAdd, Conv, ConvDataGrad
from ..ops.primitives.movement import Transpose
from ..ops.primitives.reduction import Softmax
from .passes.attention import fuse_attention
from .passes.dense import fuse_into_product, pad_product
from .passes.folding import drop_bias_before_norm, fold_batch_norm
from .passes.layout import cancel_transposes, choose_layouts
from .passes.operators import fuse_into_convolution, record_maxima
from .passes.packing import batch_repacking
from .passes.pointwise import fuse_loops
from .passes.prologue import normalize_on_load
from .passes.simplify import (
    blocks_as_axes,
    long_runs_first,
    open_softmax,
    plain_forms,
    strides_as_slices,
    variance_in_one_pass,
)
from .passes.statistics import statistics_in_one_pass
from .rewrite import Rule, drop_gradient_rules, drop_substitutes, expand, rewrite

PASSES = {
    "folding": "BatchNorm goes into the weights before it in inference; in training, the bias goes",
    "layout": "convolutions and what follows them run channel-last, and transposes cancel",
    "padding": "channels and matrices are padded for tensor cores, and a stem is rewritten",
    "operators": "convolutions and products take in their neighbours; attention is one kernel",
    "pointwise": "pointwise functions, movements and reductions become few loops",
    "packing": "weights are packed in one launch; in inference, only when they have changed",
    "overlap": "weight gradients run beside the rest of backward",
}
_LAUNCHED_BY_HOST = 6  # a launch from Python costs this many times one in a CUDA graph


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


def generates_kernels(graph: Graph, target: Target) -> bool:
    """Whether a fused group becomes compiled code, which makes recomputing cheaper than reading."""
    if not is_on("pointwise", target):
        return False
    if target.device.compiles_kernels:
        return True
    loops = (node for node in graph.nodes if is_fusible(node) or isinstance(node.op, Compound))
    sizes = (value.size for node in loops for value in (*node.inputs, *node.outputs))
    is_large = max(sizes, default=0) >= target.device.least_compiled
    return is_large and target.options.llvm and not isinstance(llvm.load(), str)


def _fusible(target: Target) -> Callable[[Node], bool]:
    """The test of whether this device can generate code for a node."""
    if target.device.compiles_kernels:
        return is_fusible
    from ..ops.cpu.loops import is_compilable

    return is_compilable


def for_single_call(graph: Graph, target: Target) -> Target | None:
    """The target for compiling one imperative call; None if the passes would gain nothing."""
    if not generates_kernels(graph, target):
        return None
    # A lone convolution would have to convert its operands and its result, so it keeps its layout.
    off = {"overlap", "layout"} if _has(graph, Conv) or _has(graph, ConvDataGrad) else {"overlap"}
    passes_off = target.options.passes_off | off
    return target._replace(options=target.options.replace(passes_off=passes_off, single_call=True))


def _has(graph: Graph, kind: type[Op]) -> bool:
    return any(isinstance(node.op, kind) for node in graph.nodes)


def _rewritten(graph: Graph, kind: type[Op], *rules: Rule) -> Graph:
    """`rewrite`, skipped unless the graph has a node of this kind."""
    return rewrite(graph, *rules) if _has(graph, kind) else graph


def before_gradient(graph: Graph, target: Target, trains: bool) -> Graph:
    """The passes that come before the gradient; `trains` says whether one is taken."""
    graph = _rewritten(graph, Substitute, partial(drop_substitutes, target=target))
    if is_on("folding", target) and not trains:
        graph = _rewritten(graph, Conv, fold_batch_norm)
    if is_on("operators", target):
        graph = _rewritten(graph, Softmax, partial(fuse_attention, target=target, trains=trains))
    if is_on("layout", target):
        alignment = target.device.channel_bytes if is_on("padding", target) else 0
        graph = choose_layouts(graph, alignment)
    if is_on("folding", target):
        graph = _rewritten(graph, BiasAdd, drop_bias_before_norm)
    generates = generates_kernels(graph, target)
    rules: list[Rule] = [statistics_in_one_pass, open_softmax] if generates else []
    if is_on("operators", target):
        rules.append(partial(fuse_into_convolution, trains=trains))
        if trains:
            rules.append(record_maxima)
    graph = rewrite(graph, *rules)
    if is_on("operators", target) and generates:
        graph = rewrite(graph, partial(normalize_on_load, target=target))
    return expand(graph, target)


def after_gradient(graph: Graph, target: Target, has_constants: bool = False) -> Graph:
    """The passes for a graph that is not differentiated any further."""
    rules: list[Rule] = [drop_gradient_rules, partial(drop_substitutes, target=target)]
    if is_on("pointwise", target):
        rules.append(plain_forms)
    if is_on("padding", target):
        rules.append(partial(pad_product, target=target))
    if is_on("operators", target):
        rules.append(partial(fuse_into_product, target=target))
    graph = rewrite(expand(graph, target), *rules)
    if is_on("layout", target) and _has(graph, Transpose):
        graph = cancel_transposes(graph)
    generates = target.device.compiles_kernels or generates_kernels(graph, target)
    # Constants are packed only when they change, so merging their launches would gain nothing.
    if is_on("packing", target) and generates and not has_constants:
        graph = batch_repacking(graph)
    if generates_kernels(graph, target):
        graph = rewrite(graph, variance_in_one_pass, blocks_as_axes, strides_as_slices)
        launch_bytes, least_bytes = target.device.launch_bytes, 0
        if target.options.single_call:
            launch_bytes *= _LAUNCHED_BY_HOST
            least_bytes = 2 * launch_bytes  # of a reduction that is worth a second launch
        graph = rewrite(graph, partial(long_runs_first, least_bytes=least_bytes))
        return fuse_loops(graph, _fusible(target), launch_bytes)
    return graph
