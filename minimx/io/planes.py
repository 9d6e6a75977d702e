"""The last step of an image pipeline: from interleaved pixels to normalized planes, in one pass.

A uint8 pixel has only 256 values, so any pointwise function of it is a table. The kernel loads a
run of whole pixels and shuffles each channel out of it, so mirroring and BGR cost nothing. It is no
`Loop`, whose printer would gather those bytes one by one.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import llvm
from ..backends.device import host_address
from ..ops.core.options import current_options

_LANES = 16
# A row's last run overlaps the one before it, so there is no remainder to mask.
_KERNEL = """
declare <{n} x {type}> @llvm.masked.gather.v{n}{type}.v{n}p0(
    <{n} x ptr>, i32, <{n} x i1>, <{n} x {type}>)
define void @run(ptr %pixels, ptr %tables, ptr %planes, i64 %height, i64 %width, i64 %stride) {{
start:
  %last = sub i64 %width, {n}
  %area = mul i64 %height, %width
  br label %row
row:
  %above = phi i64 [0, %start], [%through, %row_end]
  %row_start = phi ptr [%pixels, %start], [%next_row, %row_end]
  br label %run
run:
  %wanted = phi i64 [0, %row], [%next, %run]
  %is_last = icmp sge i64 %wanted, %last
  %x = select i1 %is_last, i64 %last, i64 %wanted
  %offset = mul i64 %x, {step}
  %pixel = getelementptr i8, ptr %row_start, i64 %offset
  %lowest = getelementptr i8, ptr %pixel, i64 {lowest}
  %bytes = load <{size} x i8>, ptr %lowest, align 1
  %at = add i64 %above, %x
  {channels}
  %next = add i64 %x, {n}
  br i1 %is_last, label %row_end, label %run
row_end:
  %through = add i64 %above, %width
  %next_row = getelementptr i8, ptr %row_start, i64 %stride
  %is_done = icmp eq i64 %through, %area
  br i1 %is_done, label %done, label %row
done:
  ret void
}}
"""
_CHANNEL = """
  %channel{c} = shufflevector <{size} x i8> %bytes, <{size} x i8> poison, <{n} x i32> <{places}>
  %index{c} = zext <{n} x i8> %channel{c} to <{n} x i32>
  %table{c} = getelementptr [256 x {type}], ptr %tables, i64 {c}
  %entries{c} = getelementptr {type}, ptr %table{c}, <{n} x i32> %index{c}
  %values{c} = call <{n} x {type}> @llvm.masked.gather.v{n}{type}.v{n}p0(
      <{n} x ptr> %entries{c}, i32 1, <{n} x i1> splat (i1 true), <{n} x {type}> poison)
  %before{c} = mul i64 %area, {c}
  %plane{c} = getelementptr {type}, ptr %planes, i64 %before{c}
  %target{c} = getelementptr {type}, ptr %plane{c}, i64 %at
  store <{n} x {type}> %values{c}, ptr %target{c}, align 1
"""
_Run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)


@functools.cache
def _kernel(order: tuple[int, ...], step: int, itemsize: int) -> Callable[..., None] | None:
    """`step` is the bytes from one pixel to the next, which are negative in a mirrored view."""
    if not current_options().llvm or isinstance(compiler := llvm.load(), str):
        return None
    lowest = min(step, 0) * (_LANES - 1)
    terms = {"n": _LANES, "size": _LANES * abs(step), "type": f"i{8 * itemsize}"}
    channels = ""
    for plane, source in enumerate(order):
        places = ", ".join(f"i32 {lane * step + source - lowest}" for lane in range(_LANES))
        channels += _CHANNEL.format(c=plane, places=places, **terms)
    text = _KERNEL.format(channels=channels, step=step, lowest=lowest, **terms)
    return _Run(compiler.address(text))


def look_up(pixels: Any, order: tuple[int, ...], tables: Any, planes: Any) -> Any:
    """Set planes[c, y, x] = tables[c, pixels[y, x, order[c]]], and return the planes.

    `pixels` is any view of uint8. The tables and the planes are contiguous, and of one dtype.
    """
    (height, width, channels), (stride, step, inner) = pixels.shape, pixels.strides
    assert pixels.dtype == np.uint8 and planes.shape == (channels, height, width)
    assert planes.dtype == tables.dtype and planes.flags.c_contiguous and tables.flags.c_contiguous
    is_dense = abs(step) == channels and (inner == 1 or channels == 1)
    has_runs = is_dense and height > 0 and width >= _LANES
    if has_runs and (run := _kernel(order, step, planes.itemsize)):
        run(*map(host_address, (pixels, tables, planes)), height, width, stride)
    else:
        for source, table, plane in zip(order, tables, planes):
            table.take(pixels[..., source], out=plane, mode="wrap")  # "raise" would buffer
    return planes
