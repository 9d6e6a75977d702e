"""Running generated loops on all cores: on oneDNN's own threads, so that no two pools compete.

The jobs are one block of words: their number, and for each its length in words, its function, its
number of tasks, and its arguments. Each thread takes an even share of each job's tasks.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import c_char_p, c_int64, c_void_p

from ..base.cache import unique
from ..base.forking import at_fork
from . import llvm, onednn

# The shares rotate from job to job, so that many jobs of one task go to different threads.
_SHARE = """
define void @share(ptr %jobs, i64 %thread, i64 %threads) {
start:
  %count = load i64, ptr %jobs, align 1
  %first_job = getelementptr i64, ptr %jobs, i64 1
  br label %next
next:
  %number = phi i64 [0, %start], [%following, %next]
  %job = phi ptr [%first_job, %start], [%next_job, %next]
  %head = load {i64, ptr, i64}, ptr %job, align 1
  %length = extractvalue {i64, ptr, i64} %head, 0
  %function = extractvalue {i64, ptr, i64} %head, 1
  %tasks = extractvalue {i64, ptr, i64} %head, 2
  %words = getelementptr i64, ptr %job, i64 3
  %turned = add i64 %thread, %number
  %own = urem i64 %turned, %threads
  %before = mul i64 %tasks, %own
  %through = add i64 %before, %tasks
  %first = udiv i64 %before, %threads
  %end = udiv i64 %through, %threads
  call void %function(ptr %words, i64 %first, i64 %end)
  %next_job = getelementptr i64, ptr %job, i64 %length
  %following = add i64 %number, 1
  %goes_on = icmp ult i64 %following, %count
  br i1 %goes_on, label %next, label %done
done:
  ret void
}
"""
_MEMBER = """
declare i32 @omp_get_thread_num()
declare i32 @omp_get_num_threads()
define void @member(ptr %jobs) {
  %own = call i32 @omp_get_thread_num()
  %all = call i32 @omp_get_num_threads()
  %thread = zext i32 %own to i64
  %threads = zext i32 %all to i64
  call void inttoptr (i64 SHARE to ptr)(ptr %jobs, i64 %thread, i64 %threads)
  ret void
}
"""
_Share = ctypes.CFUNCTYPE(None, c_char_p, c_int64, c_int64)


@unique
def _share() -> Callable[[bytes, int, int], None]:
    return _Share(llvm.compiler().address(_SHARE, "share"))


def run_alone(jobs: bytes) -> None:
    _share()(jobs, 0, 1)


@unique
def team(uses_onednn: bool) -> Callable[[bytes], None]:
    """The function that runs jobs on all threads: oneDNN's OpenMP team, or else a pool of ours."""
    library = onednn.load() if uses_onednn else ""
    openmp = None if isinstance(library, str) else library.openmp
    if openmp is None:
        return _run_on_own_threads
    compiler = llvm.compiler()
    for name in ("omp_get_thread_num", "omp_get_num_threads"):
        compiler.add_symbol(name, getattr(openmp, name))
    text = _MEMBER.replace("SHARE", str(compiler.address(_SHARE, "share")))
    member, parallel = c_void_p(compiler.address(text, "member")), openmp.GOMP_parallel
    return lambda jobs: parallel(member, jobs, 0, 0)


@functools.cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = (int(wanted) if wanted.isdecimal() else 0) or cores or 1
    return ThreadPoolExecutor(count, "minimx"), count


at_fork(after_in_child=_pool.cache_clear)


def _run_on_own_threads(jobs: bytes) -> None:
    """Python's threads, which run in parallel since ctypes releases the GIL.

    They are awaited even after Ctrl-C, since they hold bare addresses of the arrays.
    """
    (pool, count), share, started = _pool(), _share(), []
    try:
        with contextlib.suppress(RuntimeError):  # once the main thread has ended, no pool works
            for thread in range(1, count):
                started.append(pool.submit(share, jobs, thread, count))
        for thread in (0, *range(len(started) + 1, count)):
            share(jobs, thread, count)
        wait(started)
    finally:
        wait(started)


def use_one_thread() -> None:
    """Compute on one thread from now on, as a data loader's worker should."""
    os.environ["OMP_NUM_THREADS"] = "1"
    _pool.cache_clear()
    if onednn.loaded and (openmp := onednn.loaded[0].openmp):
        openmp.omp_set_num_threads(1)
