"""Loaders and record files when things go wrong. Their results are in the conformance suites."""

import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import minimx as mx
from minimx import gluon
from minimx.gluon.data import DataLoader, SimpleDataset, vision


def failing_at_five(number):
    if number == 5:
        raise KeyError("sample five is bad")
    return number


@pytest.mark.parametrize("thread_pool", [False, True])
def test_a_workers_exception_reaches_the_caller(thread_pool):
    numbers = SimpleDataset(range(9)).transform(failing_at_five)
    before = multiprocessing.active_children()
    with pytest.raises(KeyError, match="sample five is bad"):
        list(DataLoader(numbers, 2, num_workers=2, thread_pool=thread_pool))
    assert multiprocessing.active_children() == before


def test_a_dead_worker_is_reported():
    numbers = SimpleDataset(range(9)).transform(lambda _: os._exit(1))
    with pytest.raises(mx.MXNetError, match="worker died"):
        list(DataLoader(numbers, 2, num_workers=1))


def test_ctrl_c_leaves_no_worker():
    code = """if True:
        import multiprocessing, signal, time
        from minimx.gluon.data import DataLoader, SimpleDataset

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in DataLoader(SimpleDataset(range(99)), 2, num_workers=2):
            print(*(child.pid for child in multiprocessing.active_children()), flush=True)
            time.sleep(60)
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as script:
        workers = [int(pid) for pid in script.stdout.readline().split()]
        script.send_signal(signal.SIGINT)
    assert len(workers) == 2
    for pid in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.fixture
def damaged_records(tmp_path):
    """Four records, of which the one with the key 2 holds no image."""
    path = str(tmp_path / "x.rec")
    writer = mx.recordio.MXIndexedRecordIO(str(tmp_path / "x.idx"), path, "w")
    for key in range(4):
        header = mx.recordio.IRHeader(0, key, key, 0)
        image = mx.recordio.pack_img(header, np.zeros((8, 8, 3), "uint8"))
        writer.write_idx(key, mx.recordio.pack(header, b"not an image") if key == 2 else image)
    writer.close()
    return path


READERS = {
    "ImageRecordIter": lambda path: mx.io.ImageRecordIter(
        path_imgrec=path, data_shape=(3, 8, 8), batch_size=2
    ),
    "ImageIter": lambda path: mx.image.ImageIter(2, (3, 8, 8), path_imgrec=path),
    "DataLoader": lambda path: DataLoader(vision.ImageRecordDataset(path), 2, num_workers=1),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_corrupt_record_is_named(damaged_records, reader):
    with pytest.raises(mx.MXNetError, match=r"x\.rec.*record 2|record 2.*x\.rec"):
        list(READERS[reader](damaged_records))


def test_a_corrupt_file_is_named(tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats" / "tom.jpg").write_bytes(b"not an image")
    with pytest.raises(mx.MXNetError, match=r"tom\.jpg"):
        vision.ImageFolderDataset(tmp_path)[0]


def test_a_data_sets_stop_iteration_does_not_end_the_epoch_quietly():
    data = gluon.data.SimpleDataset(range(4)).transform(lambda _: next(iter(())))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(gluon.data.DataLoader(data, 2))


def test_interval_sampler():
    assert list(gluon.contrib.data.IntervalSampler(7, 3)) == [0, 3, 6, 1, 4, 2, 5]
    assert list(gluon.contrib.data.IntervalSampler(7, 3, rollover=False)) == [0, 3, 6]


@pytest.mark.parametrize("part", ["a name", {"label": 1}])
def test_samples_that_are_no_numbers_ask_for_a_batchify_fn(part):
    with pytest.raises(ValueError, match=f"a {type(part).__name__} .* give a batchify_fn"):
        next(iter(DataLoader([(1, part)] * 2, 2)))
