"""Planning for a GPU, which needs no card."""

import minimx as mx
from minimx.backends import Device
from minimx.backends.cuda import CudaDevice
from minimx.graph.gradient import Seed
from minimx.imperative.traced import Passes, TracedFunction
from minimx.ops.core.kernels import Target
from minimx.ops.core.options import DEFAULT_OPTIONS
from minimx.ops.primitives.fused import Fused
from minimx.ops.primitives.fused_conv import (
    ConvWithSums,
    FusedConv,
    NormalizedConv,
    NormalizedConvWeightGrad,
)
from minimx.ops.primitives.relayout import Repack, SpaceToDepth
from minimx.symbol.infer import infer_specs
from minimx.symbol.lowering import lower

nn = mx.gluon.nn
MADE_BY_PASSES = Fused, FusedConv, ConvWithSums, Repack, SpaceToDepth
MADE_BY_PASSES += NormalizedConv, NormalizedConvWeightGrad


class PlannedGpu(CudaDevice):
    """A GPU's properties, for planning, which needs no card."""

    __init__ = Device.__init__
    captures = False


PLANNED_GPU = Target(PlannedGpu("gpu", 0), DEFAULT_OPTIONS)


def planned(net, shape, trains=True, dtype=None):
    """The titles of the launches that a GPU would make, with each one's largest array."""
    if dtype:
        net.cast(dtype)
    symbol = net(mx.sym.var("data", dtype=dtype))
    _, arguments, states = interface = symbol._interface
    variables = dict(zip(arguments + states, infer_specs(interface, {"data": shape}, {})))
    graph = lower(symbol._heads, variables, trains, DEFAULT_OPTIONS)
    function = TracedFunction(graph, PLANNED_GPU, "", Passes.ALL, range(1, len(variables)))
    if trains:
        parts = function.differentiated(tuple(node in arguments[1:] for node in variables))
        programs = [parts.forward.program, parts.backward((Seed.GIVEN,))[0].program]
    else:
        programs = [function.program]
    return [
        step
        for program in programs
        for step in program.steps[program.constant_steps :]
        if step.plan
    ]


def block(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net
