"""Run the stress cases, each in its own process under a cap on time and resident memory."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import importlib.util
import os
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

# One math thread per case keeps timings comparable. This must precede the import of NumPy.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import kit

HERE = Path(__file__).resolve().parent
SECONDS = {"cpu": 30.0, "gpu": 120.0}
MEGABYTES = {"cpu": 2048, "gpu": 8192}


@dataclass
class Child:
    """One running case. Its process leads a process group of its own."""

    name: str
    pid: int
    folder: Path
    started: float


def load_cases(files: list[Path]) -> dict[str, kit.Case]:
    """Import the case modules; each registers its cases as it loads."""
    for file in files:
        spec = importlib.util.spec_from_file_location(file.stem, file)
        if spec is None or spec.loader is None or not file.is_file():
            raise SystemExit(f"not a Python file: {file}")
        sys.modules[file.stem] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return kit.CASES


def execute(case: kit.Case, folder: Path, package: str, device: str) -> NoReturn:
    """The body of a child process: run one case and leave its verdict in a file."""
    try:
        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        try:
            mx = importlib.import_module(package)
            work = folder / "work"
            work.mkdir()
            os.chdir(work)
            case(kit.Bench(mx, getattr(mx, device)(0), work))
            verdict = "ok"
        except BaseException as error:
            traceback.print_exc()
            verdict = kit.describe(error)
        sys.stdout.flush()
        sys.stderr.flush()
        (folder / "verdict").write_text(verdict, encoding="utf-8", errors="replace")
    finally:
        os._exit(0)


def stop(child: Child) -> None:
    """End the case's process and every worker that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def poll(child: Child, seconds: float, megabytes: int) -> str | None:
    """Return "ok", the reason for failure, or None while the case is still running."""
    pid, status = os.waitpid(child.pid, os.WNOHANG)
    if pid:
        stop(child)
        verdict = child.folder / "verdict"
        if verdict.exists():
            return verdict.read_text(encoding="utf-8")
        if os.WIFSIGNALED(status):
            return f"crashed with {signal.Signals(os.WTERMSIG(status)).name}"
        return f"the process exited with status {os.WEXITSTATUS(status)}"
    if time.monotonic() - child.started > seconds:
        reason = f"still running after {seconds:.0f} s"
    elif kit.resident_mb(child.pid) > megabytes:
        reason = f"used more than {megabytes} MB"
    else:
        return None
    stop(child)
    os.waitpid(child.pid, 0)
    return reason


def run_all(cases: dict[str, kit.Case], args: argparse.Namespace, root: Path) -> int:
    """Run the cases a few at a time and return how many hold."""
    waiting, held = list(cases), 0
    running: list[Child] = []
    try:
        while waiting or running:
            while waiting and len(running) < args.jobs:
                name = waiting.pop(0)
                folder = root / name
                folder.mkdir()
                sys.stdout.flush()
                pid = os.fork()
                if pid == 0:
                    execute(cases[name], folder, args.package, args.ctx)
                running.append(Child(name, pid, folder, time.monotonic()))
            time.sleep(0.02)
            for child in list(running):
                verdict = poll(child, args.seconds, args.megabytes)
                if verdict is None:
                    continue
                running.remove(child)
                took = f" ({time.monotonic() - child.started:.1f} s)" if args.verbose else ""
                if verdict == "ok":
                    held += 1
                    if args.verbose:
                        print(f"ok   {child.name}{took}")
                    continue
                print(f"FAIL {child.name}: {verdict}{took}")
                if args.verbose > 1:
                    print((child.folder / "log").read_text(errors="replace")[-4000:])
    finally:
        for child in running:
            stop(child)
    return held


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", default="minimx", help="the package to import as mx")
    parser.add_argument("--ctx", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("-k", dest="pattern", default="", help="regular expression on case names")
    parser.add_argument("--cases", type=Path, action="append", help="run this module's cases only")
    parser.add_argument("--jobs", type=int, help="cases at a time (cpu 2, gpu 1)")
    parser.add_argument("--seconds", type=float, help="time cap for each case")
    parser.add_argument("--megabytes", type=int, help="resident memory cap for each case")
    parser.add_argument("-v", dest="verbose", action="count", default=0, help="-vv: tracebacks")
    args = parser.parse_args()
    args.jobs = args.jobs or (2 if args.ctx == "cpu" else 1)
    args.seconds = args.seconds or SECONDS[args.ctx]
    args.megabytes = args.megabytes or MEGABYTES[args.ctx]
    return args


def main() -> int:
    args = parse_arguments()
    found = load_cases(args.cases or sorted(HERE.glob("cases_*.py")))
    cases = {name: case for name, case in found.items() if re.search(args.pattern, name)}
    sys.path.append(os.getcwd())
    if args.ctx == "cpu":  # A CUDA context does not survive fork, so GPU cases import afresh.
        try:
            importlib.import_module(args.package)
        except Exception as error:
            print(f"FAIL import {args.package}: {kit.describe(error)}")
            print(f"0 of {len(cases)} cases hold")
            return 1
        gc.freeze()
    with tempfile.TemporaryDirectory(prefix="stress-") as root:
        held = run_all(cases, args, Path(root))
    print(f"{held} of {len(cases)} cases hold")
    return 0 if cases and held == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
