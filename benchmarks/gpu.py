"""Training and inference on a GPU: minimx beside PyTorch, `torch.compile` and `jax.jit`.

    python benchmarks/gpu.py [--json FILE] [NAME ...]

Batches are random and already on the device. The peers tune cuDNN one at a time, compile side by
side, and then all are timed one at a time. Every loss must fall.
"""

import argparse
import gc
import json
import os
import sys
import tempfile
from pathlib import Path

import steps
from steps import Case
from workers import Timed, Worker, serve

IMAGENET = (3, 224, 224)
# For each: the case, and the peers. "default" is eager PyTorch with no setting changed.
ROWS = {
    "resnet50": (Case("resnet50", (128, *IMAGENET), "mixed"), ["eager", "compile", "jax"]),
    "mobilenet": (Case("mobilenet_v2", (128, *IMAGENET), "mixed"), ["eager", "compile"]),
    "resnet18": (Case("resnet18", (128, 3, 32, 32), "mixed"), ["eager", "compile", "jax"]),
    "unet": (Case("unet", (32, 3, 128, 128), "mixed"), ["eager", "compile"]),
    "infer128": (Case("resnet50", (128, *IMAGENET), "float16", False), ["eager", "compile"]),
    "infer1": (Case("resnet50", (1, *IMAGENET), "float16", False), ["eager", "compile"]),
    "lenet": (Case("lenet", (64, 1, 28, 28)), ["eager", "compile", "jax"]),
    "resnet50-float32": (Case("resnet50", (128, *IMAGENET)), ["default"]),
}
SECONDS, ROUNDS = 0.15, 5


class Runner:
    """What a worker does."""

    def __init__(self, row, framework):
        self._case, self._timed = ROWS[row][0], None
        self._module = __import__(framework)

    def load(self):
        if self._module.__name__ == "torch":
            __import__("torch._dynamo")  # its optimizers would, while the others wait

    def release(self):
        self._timed = None
        gc.collect()
        self._module.cuda.empty_cache()

    def warm_up(self, kind):
        """Returns the seconds of the first step, and of the first four."""
        case = self._case
        if kind == "minimx":
            made = steps.gluon(self._module, case, self._module.gpu())
        elif kind == "jax":
            made = steps.jax_jit(case)
        else:
            made = steps.pytorch(case, "cuda", kind == "compile", kind == "default")
        self._timed = Timed(*made, case.trains)
        if self._module.__name__ == "torch":  # tuning's scratch memory does not count
            self._module.cuda.empty_cache()
            self._module.cuda.reset_peak_memory_stats()
        return self._timed.first_seconds, self._timed.warm_up_seconds

    def measure(self):
        result = {"ms": self._timed.milliseconds(SECONDS, ROUNDS)}
        if self._module.__name__ == "torch":
            cuda = self._module.cuda
            result |= {"held": cuda.max_memory_reserved(), "used": cuda.max_memory_allocated()}
        elif self._module.__name__ == "minimx":
            import cupy

            result["held"] = cupy.get_default_memory_pool().total_bytes()  # it never shrinks
        return result | {"first_step": self._timed.first_seconds}


def start(row, framework, **variables):
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **variables}
    worker = Worker(__file__, row, framework, env=env)
    worker.send("load")
    return worker


def first_steps():
    """ResNet-50's first step in a new process: with empty caches, and with what that left."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"), folder)
        workers = {state: start("resnet50", "minimx", **caches) for state in ("empty", "warm")}
        for state, worker in workers.items():
            yield state, worker.call("warm_up", "minimx")
            worker.close()


def measure(rows):
    results = {row: {} for row in rows}

    def record(row, kind, worker):
        results[row][kind] = worker.call("measure")
        print(row, kind, results[row][kind], file=sys.stderr, flush=True)

    ours = {row: start(row, "minimx") for row in rows}
    torch = {row: start(row, "torch") for row in rows}
    jax = {row: start(row, "jax") for row in rows if "jax" in ROWS[row][1]}
    for worker in (*ours.values(), *torch.values(), *jax.values()):
        worker.wait()
    for row in rows:
        kind = ROWS[row][1][0]
        torch[row].call("warm_up", kind)
        record(row, kind, torch[row])
        if "compile" not in ROWS[row][1]:  # done at once, to leave the others its memory
            torch.pop(row).close()
            ours[row].call("warm_up", "minimx")
            record(row, "minimx", ours[row])
            ours.pop(row).close()
        else:
            torch[row].call("release")
    groups = {"minimx": ours, "jax": jax, "compile": torch}
    for kind, workers in groups.items():
        for worker in workers.values():
            worker.send("warm_up", kind)
    for worker in (*ours.values(), *torch.values(), *jax.values()):
        worker.wait()
    for row in rows:
        for kind, workers in groups.items():
            if row in workers:
                record(row, kind, workers[row])
                workers[row].close()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="NAME", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--json", type=Path, help="where to save the figures, for chart.py")
    args = parser.parse_args()
    if unknown := set(args.rows) - ROWS.keys():
        parser.error(f"there is no {', '.join(unknown)}")
    results = measure(args.rows or list(ROWS))
    starts = dict(first_steps()) if "resnet50" in results else {}

    from timing import machine

    report = {"machine": machine(), "results": results, "first_step": starts}
    if args.json:
        args.json.write_text(json.dumps(report, indent=1))
    print(report["machine"])
    for row, found in results.items():
        times = {kind: figures["ms"] for kind, figures in found.items()}
        ours = times.pop("minimx")
        peers = ", ".join(f"{kind} {ms:.3f}" for kind, ms in times.items())
        eager = found[ROWS[row][1][0]]
        print(f"{row:17} {min(times.values()) / ours:.2f}x  minimx {ours:.3f} ms, {peers}")
        print(
            f"{'':17} memory: minimx holds {found['minimx']['held'] / 1e9:.2f} GB; "
            f"eager PyTorch holds {eager['held'] / 1e9:.2f} and uses {eager['used'] / 1e9:.2f}"
        )
    for state, (first, four) in starts.items():
        print(f"ResNet-50 with {state} caches: first step {first:.1f} s, first four {four:.1f} s")


if __name__ == "__main__":
    serve(Runner(*sys.argv[2:])) if sys.argv[1:2] == ["--serve"] else main()
