"""Run the MXNet code of Dive into Deep Learning 1.0.3, unchanged and without a network.

It takes a checkout of d2l-ai/d2l-en at v1.0.3, and needs the book's package without its pins:

    pip install --no-deps d2l==1.0.3 && pip install ipython matplotlib pandas requests scipy

Sections on Fashion-MNIST run too if its files are in ~/.mxnet/datasets/fashion-mnist.
channels.md fails for one draw in ten: it asserts a bound that a fused multiply-add can exceed.
"""

import argparse
import collections
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from section import NEEDS_DOWNLOAD
from sections import sections_of

HERE = Path(__file__).resolve().parent
TWO_GPUS = "auto-parallelism.md", "multiple-gpus.md"  # they index the list of GPUs
OUTCOMES = {0: "passed", NEEDS_DOWNLOAD: "download", None: "timeout"}


def run_section(section: str, options: argparse.Namespace) -> str:
    """It runs in a folder of its own, beside the book's pictures, since sections write files."""
    if section.endswith(TWO_GPUS):
        print(f"{'two GPUs':15}  {section}", flush=True)
        return "need two GPUs"
    log = options.logs / f"{section.removeprefix('chapter_').replace('/', '.')}.log"
    framework = "mxnet" if options.mxnet else "minimx"
    command = [options.mxnet or sys.executable, "-u", HERE / "section.py", options.book / section]
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as root, log.open("w") as output:
        Path(root, "img").symlink_to(options.book / "img")
        Path(root, "chapter").mkdir()
        process = subprocess.Popen(
            [*command, framework],
            cwd=Path(root, "chapter"),
            env=os.environ | {"MPLBACKEND": "Agg"},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait(options.timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with its loaders' workers
            process.wait()
            status = None
    outcome, lines = OUTCOMES.get(status, "failed"), log.read_text(errors="replace").splitlines()
    remarks = lines[-1:] if outcome == "failed" else [s for s in lines if s.startswith("final ")]
    seconds = time.monotonic() - started
    print(f"{outcome:8} {seconds:4.0f} s  {section}  {'; '.join(remarks)[:300]}", flush=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("book", type=Path, help="the checkout")
    parser.add_argument("-k", default="", help="a regular expression for the sections' paths")
    parser.add_argument("--jobs", type=int, default=1, help="how many run side by side")
    parser.add_argument("--timeout", type=float, help="the most seconds for a section")
    parser.add_argument("--logs", type=Path, default=HERE.parents[1] / "build" / "book")
    parser.add_argument("--mxnet", help="a Python that has MXNet, to run that instead")
    options = parser.parse_args()
    options.book = options.book.resolve()
    chosen = [section for section in sections_of(options.book) if re.search(options.k, section)]
    if not chosen:
        parser.error(f"{options.book} has no section with MXNet code that matches {options.k!r}")
    options.logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        counts = collections.Counter(
            pool.map(lambda section: run_section(section, options), chosen)
        )
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return int(counts["failed"] + counts["timeout"] > 0)


if __name__ == "__main__":
    sys.exit(main())
