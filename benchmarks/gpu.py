"""Training and inference on a GPU: minimx beside PyTorch, `torch.compile` and `jax.jit`.

    python benchmarks/gpu.py [NAME ...] [--peers [PEER ...]] [--first-steps] [--json FILE]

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

PEERS = EAGER, COMPILE, JAX, DEFAULT = "eager", "compile", "jax", "default"
# For each: the case, and the peers. DEFAULT is eager PyTorch with no setting changed.
ROWS = {
    "lenet": (Case("lenet", 64), [EAGER, COMPILE, JAX]),
    "resnet18": (Case("resnet18", 128, "mixed"), [EAGER, COMPILE, JAX]),
    "resnet50": (Case("resnet50", 128, "mixed"), [EAGER, COMPILE, JAX]),
    "mobilenetv2": (Case("mobilenetv2", 128, "mixed"), [EAGER, COMPILE]),
    "efficientnet": (Case("efficientnet", 64, "mixed"), [EAGER, COMPILE]),
    "convnext": (Case("convnext", 64, "mixed"), [EAGER, COMPILE]),
    "vit": (Case("vit", 64, "mixed"), [EAGER, COMPILE]),
    "deeplab": (Case("deeplab", 8, "mixed"), [EAGER, COMPILE]),
    "generator": (Case("generator", 4, "mixed"), [EAGER, COMPILE]),
    "lstm": (Case("lstm", 64), [EAGER, COMPILE]),
    "infer128": (Case("resnet50", 128, "float16", trains=False), [EAGER, COMPILE]),
    "infer1": (Case("resnet50", 1, "float16", trains=False), [EAGER, COMPILE]),
    "resnet18-imperative": (Case("resnet18", 128, "mixed", is_hybridized=False), [EAGER]),
    "resnet50-imperative": (Case("resnet50", 64, "mixed", is_hybridized=False), [EAGER]),
    "resnet50-float32": (Case("resnet50", 128), [DEFAULT]),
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
        elif kind == JAX:
            made = steps.jax_jit(case)
        else:
            made = steps.pytorch(case, "cuda", kind == COMPILE, kind == DEFAULT)
        # Imperative calls are replayed once their buffers recur, which takes a few more steps.
        self._timed = Timed(*made, case.trains, 3 if case.is_hybridized else 10)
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


def first_steps(row):
    """The first step in a new process: with empty caches, and with what that left."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"), folder)
        workers = {state: start(row, "minimx", **caches) for state in ("empty", "warm")}
        for state, worker in workers.items():
            yield state, worker.call("warm_up", "minimx")
            worker.close()


def measure(rows, peers):
    results = {row: {} for row in rows}
    chosen = {row: set(ROWS[row][1]) & set(peers) for row in rows}

    def record(row, kind, worker):
        results[row][kind] = worker.call("measure")
        print(row, kind, results[row][kind], file=sys.stderr, flush=True)

    ours = {row: start(row, "minimx") for row in rows}
    torch = {row: start(row, "torch") for row in rows if chosen[row] - {JAX}}
    jax = {row: start(row, "jax") for row in rows if JAX in chosen[row]}
    for worker in (*ours.values(), *torch.values(), *jax.values()):
        worker.wait()
    for row in rows:
        for kind in chosen[row] & {EAGER, DEFAULT}:
            torch[row].call("warm_up", kind)
            record(row, kind, torch[row])
            if COMPILE in chosen[row]:
                torch[row].call("release")
            else:
                torch.pop(row).close()
        if not chosen[row] & {COMPILE, JAX}:  # done at once, to leave the others its memory
            ours[row].call("warm_up", "minimx")
            record(row, "minimx", ours[row])
            ours.pop(row).close()
    groups = {"minimx": ours, JAX: jax, COMPILE: torch}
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


def show(row, found):
    ours = found["minimx"]
    peers = {kind: figures["ms"] for kind, figures in found.items() if kind != "minimx"}
    speed_up = f"{min(peers.values()) / ours['ms']:.2f}x" if peers else ""
    listed = "".join(f", {kind} {ms:.3f}" for kind, ms in peers.items())
    print(f"{row:19} {speed_up:6} minimx {ours['ms']:.3f} ms{listed}")
    memory = f"{'':19} memory: minimx holds {ours['held'] / 1e9:.2f} GB"
    if eager := found.get(EAGER, found.get(DEFAULT)):
        held, used = eager["held"] / 1e9, eager["used"] / 1e9
        memory += f"; eager PyTorch holds {held:.2f} and uses {used:.2f}"
    print(memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="NAME", help=f"of {', '.join(ROWS)}")
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="only these of a row's peers"
    )
    parser.add_argument(
        "--first-steps", action="store_true", help="also time each row's first step, alone"
    )
    parser.add_argument("--json", type=Path, help="where to save the figures, for chart.py")
    args = parser.parse_args()
    if unknown := set(args.rows) - ROWS.keys():
        parser.error(f"there is no {', '.join(unknown)}")
    results = measure(list(dict.fromkeys(args.rows or ROWS)), args.peers)
    starts = {row: dict(first_steps(row)) for row in results if args.first_steps}

    from timing import machine

    report = {"machine": machine(), "results": results, "first_step": starts}
    if args.json:
        args.json.write_text(json.dumps(report, indent=1))
    print(report["machine"])
    for row, found in results.items():
        show(row, found)
        for state, (first, four) in starts.get(row, {}).items():
            print(f"{'':19} with {state} caches: first step {first:.1f} s, first four {four:.1f} s")


if __name__ == "__main__":
    serve(Runner(*sys.argv[2:])) if sys.argv[1:2] == ["--serve"] else main()
