"""What Python costs on the CPU: one eager operator on a tiny array, and the import."""

import os
import subprocess
import sys
import timeit

import numpy as np

import minimx as mx

CALLS = {
    "x + y": "x + y",
    "x * 0.5": "x * 0.5",
    "relu": "relu(x)",
    "sum": "total(x)",
}


def microseconds(statement: str, names: dict[str, object]) -> float:
    return min(timeit.repeat(statement, globals=names, number=2000, repeat=60)) / 2000 * 1e6


def import_seconds(module: str) -> float:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command, env=env)) for _ in range(7))


def main() -> None:
    values = np.ones((4, 4), "float32")
    x = mx.nd.array(values)
    peers = {"minimx": {"x": x, "y": x.copy(), "relu": mx.nd.relu, "total": mx.nd.sum}}
    try:
        import torch

        t = torch.tensor(values)
        peers["torch"] = {"x": t, "y": t.clone(), "relu": torch.relu, "total": torch.sum}
    except ImportError:
        print("PyTorch is not installed, so there is no peer")
    for title, statement in CALLS.items():
        times = {peer: microseconds(statement, names) for peer, names in peers.items()}
        ratio = f"  ratio {times['minimx'] / times['torch']:.1f}" if "torch" in times else ""
        print(f"{title:8}", *(f"{peer} {time:.2f} us " for peer, time in times.items()), ratio)
    print("import  ", *(f"{name} {import_seconds(name):.3f} s " for name in (*peers, "numpy")))


if __name__ == "__main__":
    main()
