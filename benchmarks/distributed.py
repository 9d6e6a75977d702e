"""How much faster two single-threaded CPU ranks train ResNet-18 than one, at 32 images a rank.

It also times two processes that exchange nothing: the most that this machine's cores allow.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time

import steps

CASE, STEPS, ROUNDS = steps.Case("resnet18", 32), 3, 3


def rank(store):
    import minimx as mx

    step, _ = steps.gluon(mx, CASE, mx.cpu(), store)
    step()
    mx.kv.create("dist_sync").barrier()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    print((time.perf_counter() - start) / STEPS)


def images_a_second(ranks, store):
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [shutil.which("mpiexec"), "-n", str(ranks), sys.executable, __file__, store]
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    return ranks * CASE.batch_size / max(map(float, output.split()))


def main():
    jobs = (1, "dist_sync"), (2, "dist_sync"), (2, "local")
    rounds = [[images_a_second(*job) for job in jobs] for _ in range(ROUNDS)]
    one, two, apart = map(statistics.median, zip(*rounds))
    print(f"one rank {one:.1f} images a second, two {two:.1f}: {two / one:.2f}x")
    print(f"two processes that exchange nothing: {apart / one:.2f}x")


if __name__ == "__main__":
    rank(sys.argv[1]) if sys.argv[1:] else main()
