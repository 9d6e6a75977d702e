"""Suppression and matching on the GPU."""

import numpy as np

from ...backends import Buffer
from ..core.kernels import Call, Plan, implement
from ..primitives.suppression import Match, Suppress
from .launch import THREADS, blocks, kernel, require_int32, struct

_PANEL = 1024  # boxes, as in suppression.cu
_PAIR_BYTES = 16  # as in matching.cu


def cuda_suppress(op: Suppress, call: Call) -> Plan:
    require_int32(call)
    (batch, count, _), dtype = call.inputs[0]
    find = kernel("suppression.cu", "find_overlaps", dtype)
    keep = kernel("suppression.cu", "keep_survivors")
    rule = dtype.type(op.threshold), np.int32(op.inclusive)
    most, words = min(op.most_survivors or count, count), blocks(min(count, _PANEL), 32)
    panels = []
    for start in range(0, count, _PANEL):
        size = min(count - start, _PANEL)
        grid = batch * blocks(start + size), blocks(size)
        panels.append((grid, struct([count, start, size, most])))

    def run(boxes: Buffer, classes: Buffer, eligible: Buffer, *results: Buffer) -> None:
        for grid, panel in panels:
            find.launch(grid, THREADS, (boxes, classes, eligible, *results, panel, *rule))
            keep.launch(batch, 32 * words, (eligible, *results, panel))

    return Plan(run, batch * 4 * (1 + (1 + words) * 32 * words), capturable=True)


def cuda_match(op: Match, call: Call) -> Plan:
    require_int32(call)
    (batch, rows, columns), dtype = call.inputs[0]
    find = kernel("matching.cu", "find_best_pairs", dtype)
    take = kernel("matching.cu", "take_best_pairs", dtype)
    lines, partners = sorted((rows, columns))
    by_rows = rows <= columns
    steps = (columns, 1) if by_rows else (1, columns)
    table = struct([lines, partners, *steps]), dtype.type(op.threshold)
    most = np.int32(min(op.most_pairs or lines, lines))
    threads = 32 * min(max(lines, 4), 32)  # a warp for each line that must look again

    def run(scores: Buffer, of_rows: Buffer, of_columns: Buffer, pairs: Buffer) -> None:
        results = (of_rows, of_columns) if by_rows else (of_columns, of_rows)
        find.launch(batch * lines, THREADS, (scores, pairs, *table))
        take.launch(batch, threads, (scores, pairs, *results, *table, most))

    return Plan(run, batch * lines * _PAIR_BYTES, capturable=True)


implement(Suppress, "gpu", cuda_suppress)
implement(Match, "gpu", cuda_match)
