"""Record files: when a writer replaces them, and which indexes are trusted."""

import os
import subprocess
import sys

import pytest

import minimx as mx
from minimx.gluon.data import RecordFileDataset
from minimx.recordio import MXIndexedRecordIO, MXRecordIO

OLD = [b"zero", b"one", b"two"]


@pytest.fixture(autouse=True)
def old_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with opened("w") as writer:
        for key, record in enumerate(OLD):
            writer.write_idx(key, record)


def opened(flag):
    return MXIndexedRecordIO("a.idx", "a.rec", flag)


def stored():
    return list(RecordFileDataset("a.rec"))


@pytest.mark.parametrize(
    ("ending", "want"),
    [
        ("pass", [b"new"]),
        ("sys.exit()", [b"new"]),
        ("os.fork() or sys.exit(); os.wait(); writer.write_idx(1, b'more')", [b"new", b"more"]),
        ("os._exit(1)", OLD),
        ("1 / 0", OLD),
    ],
)
def test_a_writer_left_open_replaces_the_files_at_a_normal_exit_only(ending, want):
    code = (
        "import os, sys, minimx as mx"
        "; writer = mx.recordio.MXIndexedRecordIO('a.idx', 'a.rec', 'w')"
        f"; writer.write_idx(0, b'new'); {ending}"
    )
    root = os.path.dirname(mx.__path__[0])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": root})
    assert stored() == want


def test_a_reader_sees_a_writer_that_was_never_closed():
    file = opened("w")
    file.write_idx(5, b"new")
    file = opened("r")  # opened before the writer is dropped
    assert (file.keys, file.read_idx(5), stored()) == ([5], b"new", [b"new"])
    assert sorted(os.listdir()) == ["a.idx", "a.rec"]


def test_a_forgotten_writer_does_not_replace_a_later_one():
    forgotten = opened("w")
    with opened("w") as writer:
        writer.write_idx(0, b"later")
    del forgotten
    assert stored() == [b"later"]


def test_a_failed_writer_leaves_the_old_files_and_nothing_else():
    with pytest.raises(ZeroDivisionError), opened("w") as writer:
        writer.write_idx(0, b"new")
        raise ZeroDivisionError
    for paths in [("a.idx", "absent/a.rec"), ("absent/a.idx", "a.rec")]:
        with pytest.raises(mx.MXNetError, match="no folder"):
            MXIndexedRecordIO(*paths, "w")
    assert (stored(), sorted(os.listdir())) == (OLD, ["a.idx", "a.rec"])


def test_a_full_disk_leaves_the_old_files():
    resource = pytest.importorskip("resource")
    writer, limits = opened("w"), resource.getrlimit(resource.RLIMIT_FSIZE)
    writer.write_idx(0, b"new")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            writer.write_idx(1, bytes(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.close()
    assert (stored(), sorted(os.listdir())) == (OLD, ["a.idx", "a.rec"])


@pytest.mark.parametrize("kept", [[], [0, 1], [0, 2], [1, 2]])
def test_an_index_that_leaves_out_records_is_refused(kept, tmp_path):
    lines = (tmp_path / "a.idx").read_text().splitlines(keepends=True)
    (tmp_path / "a.idx").write_text("".join(lines[at] for at in kept))
    files = {"path_imgrec": "a.rec", "path_imgidx": "a.idx", "data_shape": (3, 4, 4)}
    for read in (
        stored,
        lambda: opened("r").keys,
        lambda: mx.image.ImageIter(1, **files),
        lambda: mx.io.ImageRecordIter(batch_size=1, **files),
    ):
        with pytest.raises(mx.MXNetError, match=r"a\.idx has no key for the record at byte"):
            read()
    assert list(iter(opened("r").read, None)) == OLD


def test_the_keys_outlast_the_reader():
    with opened("r") as reader:
        pass
    assert reader.keys == [0, 1, 2]


@pytest.mark.parametrize("lost", [0, 5000, 10_009])
def test_a_large_index_that_lost_a_line_is_refused(lost, tmp_path):
    with MXRecordIO("a.rec", "w") as writer:
        for _ in range(10_010):
            writer.write(b"")
    (tmp_path / "a.idx").write_text("".join(f"{k}\t{8 * k}\n" for k in range(10_010) if k != lost))
    with pytest.raises(mx.MXNetError, match=f"record at byte {8 * lost} "):
        stored()


def test_an_index_with_another_name_chooses_records(tmp_path):
    (tmp_path / "train.idx").write_text("1\t12\n")
    reader = MXIndexedRecordIO("train.idx", "a.rec", "r")
    assert [reader.read_idx(key) for key in reader.keys] == [b"one"]


def test_records_that_share_a_key_each_count_once():
    with opened("w") as writer:
        for record in OLD:
            writer.write_idx(0, record)
    assert stored() == OLD
    with pytest.raises(mx.MXNetError, match="key 0 to two records"):
        opened("r").read_idx(0)
