"""Training and inference on the CPU: minimx beside MXNet 1.9.1 and PyTorch.

    python benchmarks/cpu.py MXNET_PYTHON [NAME ...]

MXNET_PYTHON is the interpreter of an environment with MXNet. The frameworks take turns, round by
round, with one thread and with all cores, and each one's best round counts. Memory is the peak
resident size, and in brackets the size after importing.
"""

import argparse
import os
import re
import resource
import sys
from pathlib import Path

import steps
from steps import Case
from workers import Timed, Worker, serve

ROWS = {
    "lenet": Case("lenet", 64),
    "resnet18": Case("resnet18", 32),
    "mobilenetv2": Case("mobilenetv2", 8),
    "infer1": Case("resnet50", 1, trains=False),
}
SECONDS, ROUNDS = 0.3, 5


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


class Runner:
    """What a worker does."""

    def __init__(self, row, framework):
        module, case = __import__(framework), ROWS[row]
        if framework == "torch":
            __import__("torch._dynamo")  # its optimizers do, and that is not the network's memory
        self._before = peak_bytes()
        is_torch = framework == "torch"
        made = steps.pytorch(case, "cpu") if is_torch else steps.gluon(module, case, module.cpu())
        self._timed = Timed(*made, case.trains, warm_steps=1)

    def measure(self):
        return self._timed.milliseconds(SECONDS), peak_bytes() >> 20, self._before >> 20


def compare(row, threads, mxnet_python):
    env = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    # The OpenBLAS in MXNet's wheel does not know newer processors.
    mxnet_env = env | {"OPENBLAS_CORETYPE": "Haswell", "PYTHONPATH": ""}
    workers = {
        "minimx": Worker(__file__, row, "minimx", env=env),
        "NumPy alone": Worker(__file__, row, "minimx", env=env | {"MINIMX_ONEDNN": "0"}),
        "MXNet": Worker(__file__, row, "mxnet", python=mxnet_python, env=mxnet_env),
        "PyTorch": Worker(__file__, row, "torch", env=env),
    }
    rounds = [{name: it.call("measure") for name, it in workers.items()} for _ in range(ROUNDS + 1)]
    for worker in workers.values():
        worker.close()
    times = {name: min(found[name][0] for found in rounds[1:]) for name in workers}
    best = min(times["MXNet"], times["PyTorch"])
    listed = ", ".join(f"{name} {ms:.1f}" for name, ms in times.items())
    sizes = {name: rounds[-1][name][1:] for name in ("minimx", "PyTorch")}
    memory = ", ".join(f"{name} {peak} ({before})" for name, (peak, before) in sizes.items())
    print(
        f"{row:11} {threads} threads: {best / times['minimx']:.2f}x, "
        f"NumPy alone takes {times['NumPy alone'] / best:.2f}x; ms: {listed}; MB: {memory}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mxnet_python")
    parser.add_argument("rows", nargs="*", metavar="NAME", help=f"of {', '.join(ROWS)}")
    args = parser.parse_args()
    if unknown := set(args.rows) - ROWS.keys():
        parser.error(f"there is no {', '.join(unknown)}")
    print(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])
    for row in args.rows or ROWS:
        for threads in (1, len(os.sched_getaffinity(0))):
            compare(row, threads, args.mxnet_python)


if __name__ == "__main__":
    serve(Runner(*sys.argv[2:])) if sys.argv[1:2] == ["--serve"] else main()
