"""Images a second from ImageRecordIter, beside MXNet 1.9.1 on the same JPEG records.

usage: image_records.py PYTHON, where PYTHON is the interpreter of an environment with MXNet.
"""

import subprocess
import sys
import tempfile

import numpy as np

import minimx as mx

IMAGES, THREADS, ROUNDS = 512, (1, 2), 9

TIMING = """
import sys, time
mx = __import__(sys.argv[1])
images = mx.io.ImageRecordIter(
    path_imgrec=sys.argv[2], preprocess_threads=int(sys.argv[3]), batch_size=32, verbose=False,
    data_shape=(3, 224, 224), rand_crop=True, rand_mirror=True, mean_r=124, mean_g=117, mean_b=104,
)
for batch in images:  # an epoch that is not timed, in which libraries load
    batch.data[0].wait_to_read()
start, count = time.perf_counter(), 0
for epoch in range(8):
    images.reset()
    for batch in images:
        batch.data[0].wait_to_read()
        count += 32
print(count / (time.perf_counter() - start))
"""


def write_records(path: str) -> None:
    rng, writer = np.random.default_rng(0), mx.recordio.MXRecordIO(path, "w")
    for at in range(IMAGES):
        patches = rng.integers(0, 230, (32, 42, 3)).repeat(8, 0).repeat(8, 1)
        image = (patches + rng.integers(0, 25, patches.shape)).astype("uint8")
        writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, at, at, 0), image, 90))
    writer.close()


def rate(python: str, module: str, path: str, threads: int) -> float:
    return float(subprocess.check_output([python, "-c", TIMING, module, path, str(threads)]))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    peers = (sys.executable, "minimx"), (sys.argv[1], "mxnet")
    with tempfile.TemporaryDirectory() as folder:
        write_records(path := f"{folder}/images.rec")
        for threads in THREADS:
            rounds = [[rate(*peer, path, threads) for peer in peers] for _ in range(ROUNDS)]
            ours, theirs = np.max(rounds, axis=0)
            print(f"{threads} threads: minimx {ours:.0f}, MXNet {theirs:.0f}, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
