"""Wherever a save is interrupted or killed, its files are the old ones or the new ones, whole."""

import contextlib
import itertools
import os
import random
import sys

import pytest

import minimx as mx
from minimx import gluon, nd

WRITERS = tuple(
    os.path.join(mx.__path__[0], *name.split("/"))
    for name in ("files/", "recordio.py", "ndarray/serial.py")
)


def parameters(version):
    arrays = {str(count): nd.full(count, version) for count in range(1, 2 + version)}
    return lambda: nd.save("a.params", arrays)


def read_parameters():
    return {name: array.asnumpy().tolist() for name, array in nd.load("a.params").items()}


def symbol(version):
    return lambda: mx.sym.var(f"x{version}").save("a.json")


def read_symbol():
    return mx.sym.load("a.json").name


def states(version):
    weight = gluon.Parameter("weight", shape=(2,))
    weight.initialize(mx.init.One())
    trainer = gluon.Trainer([weight], "adam")
    for _ in range(version + 1):
        trainer.step(1, ignore_stale_grad=True)
    trainer.set_learning_rate(version + 1)
    return lambda: trainer.save_states("a.states")


def read_states():
    return mx.optimizer.states.load_states("a.states")[1].learning_rate


def records(version):
    """Both versions have records of the same sizes, so only their keys show a wrong index."""

    def save():
        with mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
            for key in range(2):
                writer.write_idx(10 * version + key, bytes([version, key]))

    return save


def read_records():
    reader = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r")
    return {key: reader.read_idx(key) for key in reader.keys}


def run_until(save, stop_at, stop):
    """Call `stop` before that line of the writing code. Returns how many lines were reached."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and frame.f_code.co_name != "__del__" and next(lines) == stop_at:
            stop()
        return trace if frame.f_code.co_filename.startswith(WRITERS) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        save()
    finally:
        sys.settrace(before)
    return next(lines)


def raise_interrupt():
    raise KeyboardInterrupt


def interrupt(save, line):
    with contextlib.suppress(KeyboardInterrupt):
        run_until(save, line, raise_interrupt)


def kill(save, line):
    if not (child := os.fork()):
        try:
            run_until(save, line, lambda: os._exit(1))
        finally:
            os._exit(0)
    os.waitpid(child, 0)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("end", [interrupt, kill])
@pytest.mark.parametrize(
    ("saver", "read"),
    [
        (parameters, read_parameters),
        (symbol, read_symbol),
        (states, read_states),
        (records, read_records),
    ],
)
def test_files_are_whole_after_a_stop_at_any_line(saver, read, end, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_old, save_new = saver(0), saver(1)
    save_old()
    old, count, new = read(), run_until(save_new, -1, None), read()
    # All of the last lines, where the files change places, and a seeded choice of the others.
    first = range(max(count - 50, 0))
    chosen = random.Random(0).sample(first, min(len(first), int(os.getenv("MINIMX_FUZZ", 20))))
    found = []
    for line in [*chosen, *range(len(first), count)]:
        save_old()
        end(save_new, line)
        found.append(read())
        assert found[-1] in (old, new), f"stopped at line {line} of {count}"
    assert old != new and old in found and new in found
