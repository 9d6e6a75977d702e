"""Training and inference on the CPU: minimx beside PyTorch, and MXNet 1.9.1 if it is at hand.

    python benchmarks/cpu.py [NAME ...] [--mxnet PYTHON]

The frameworks take turns on all cores, round by round, and each one's best round counts. A row's
batch is smaller on few cores. Memory is the peak resident size, and in brackets the size after
importing.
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

CORES = len(os.sched_getaffinity(0))
SHARE = 1 if CORES >= 8 else 4
ROWS = {
    "lenet": Case("lenet", 64),
    "resnet18": Case("resnet18", 64 // SHARE),
    "resnet50": Case("resnet50", 16 // SHARE),
    "mobilenetv2": Case("mobilenetv2", 16 // SHARE),
    "convnext": Case("convnext", 8 // SHARE),
    "vit": Case("vit", 8 // SHARE),
    "lstm": Case("lstm", 16 // SHARE),
    "infer1": Case("resnet50", 1, trains=False),
}
SECONDS, ROUNDS = 0.2, 4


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


def compare(row, mxnet_python):
    workers = {"minimx": Worker(__file__, row, "minimx"), "PyTorch": Worker(__file__, row, "torch")}
    if mxnet_python:
        # The OpenBLAS in MXNet's wheel does not know newer processors.
        env = os.environ | {"OPENBLAS_CORETYPE": "Haswell", "PYTHONPATH": ""}
        workers["MXNet"] = Worker(__file__, row, "mxnet", python=mxnet_python, env=env)
    rounds = [{name: it.call("measure") for name, it in workers.items()} for _ in range(ROUNDS + 1)]
    for worker in workers.values():
        worker.close()
    times = {name: min(found[name][0] for found in rounds[1:]) for name in workers}
    best = min(ms for name, ms in times.items() if name != "minimx")
    listed = ", ".join(f"{name} {ms:.1f}" for name, ms in times.items())
    memory = ", ".join(
        f"{name} {peak} ({before})" for name, (_, peak, before) in rounds[-1].items()
    )
    title = f"{row}, batch {ROWS[row].batch_size}"
    print(f"{title:22} {best / times['minimx']:.2f}x; ms: {listed}; MB: {memory}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="NAME", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--mxnet", metavar="PYTHON", help="an interpreter that has MXNet")
    args = parser.parse_args()
    if unknown := set(args.rows) - ROWS.keys():
        parser.error(f"there is no {', '.join(unknown)}")
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"{model}, {CORES} cores")
    for row in args.rows or ROWS:
        compare(row, args.mxnet)


if __name__ == "__main__":
    serve(Runner(*sys.argv[2:])) if sys.argv[1:2] == ["--serve"] else main()
