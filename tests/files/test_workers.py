"""The workers and the ring behind DataLoader and ImageRecordIter."""

import gc
import json
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import minimx as mx
from minimx.gluon.data import DataLoader, SimpleDataset
from minimx.io import prefetch, workers

SIDE = 64  # a batch of 32 such pictures is too large to be copied out of its slot


def picture(number):
    return mx.nd.full((SIDE, SIDE), number, mx.cpu()), number


def pictures(count=320):
    return SimpleDataset(range(count)).transform(picture)


def numbers(batch):
    """The number that fills each picture."""
    values = batch.asnumpy().reshape(len(batch), -1)
    assert (values == values[:, :1]).all()
    return values[:, 0].astype(int).tolist()


@pytest.fixture
def records(tmp_path):
    with mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        for number in range(250):
            image = np.full((SIDE, SIDE, 3), number, "uint8")
            writer.write(mx.recordio.pack_img((0, number, number, 0), image, 1, ".png"))
    return {"path_imgrec": str(tmp_path / "a.rec"), "data_shape": (3, SIDE, SIDE)}


class Epochs:
    def __init__(self, **options):
        self.iterator = mx.io.ImageRecordIter(batch_size=25, preprocess_threads=2, **options)

    def __iter__(self):
        self.iterator.reset()
        return ((batch.data[0], batch.label[0]) for batch in self.iterator)


@pytest.fixture(params=["DataLoader", "ImageRecordIter"])
def make_loader(request, records):
    """Both give the pictures 0 to 249, in ten batches."""
    if request.param == "DataLoader":
        return lambda: DataLoader(pictures(250), 25, num_workers=2)
    return lambda: Epochs(**records)


def epoch(loader):
    return [number for x, _ in loader for number in numbers(x)]


WHOLE = list(range(250))


def test_after_a_loop_that_is_left_the_next_epoch_is_whole(make_loader):
    loader = make_loader()
    for _ in range(5):
        assert numbers(next(iter(loader))[0]) == WHOLE[:25]
    assert epoch(loader) == WHOLE


def test_kept_batches_are_never_overwritten(make_loader, ctx):
    loader = make_loader()
    kept = [(x, x.as_in_context(ctx)) for _ in range(3) for x, _ in loader]
    for arrays in zip(*kept):
        assert [number for x in arrays for number in numbers(x)] == WHOLE * 3


@pytest.mark.gpu
def test_uploads_beside_a_busy_gpu_equal_those_without_workers():
    def large(number):
        return np.random.default_rng(number).random((3, 128, 128), "float32")

    samples, busy = SimpleDataset(range(640)).transform(large), mx.nd.ones((4096, 4096), mx.gpu())
    loader, kept = DataLoader(samples, 32, num_workers=4), []
    for _ in range(2):
        for x in loader:
            mx.nd.dot(busy, busy)
            kept.append(x.as_in_context(mx.gpu()))
    for got, expected in zip(kept, list(DataLoader(samples, 32)) * 2, strict=True):
        np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy())


@pytest.mark.parametrize("hold", [lambda x: x[1:3].reshape(2, -1), np.from_dlpack])
def test_a_view_holds_its_batch(make_loader, hold):
    loader = make_loader()
    view = hold(next(iter(loader))[0])
    before = np.array(view)
    assert epoch(loader) == epoch(loader) == WHOLE
    np.testing.assert_array_equal(np.array(view), before)


def test_the_tape_holds_its_batch(make_loader):
    loader = make_loader()
    x = next(iter(loader))[0]
    weight = mx.nd.ones_like(x)
    weight.attach_grad()
    with mx.autograd.record():
        product = weight * x
    del x
    epoch(loader)
    product.backward()
    assert numbers(weight.grad) == WHOLE[:25]


def test_a_forked_child_holds_the_batch_that_it_was_given(make_loader):
    loader, context = make_loader(), multiprocessing.get_context("fork")
    may_look = context.Event()

    def look(x):
        may_look.wait()
        os._exit(numbers(x) != WHOLE[:25])

    child = context.Process(target=look, args=next(iter(loader))[:1])
    child.start()
    epoch(loader), epoch(loader)
    may_look.set()
    child.join()
    assert child.exitcode == 0


def test_a_kept_batch_outlives_its_loader(make_loader):
    x = next(iter(make_loader()))[0]
    gc.collect()
    assert numbers(x) == WHOLE[:25]


def test_two_loops_can_share_a_loader():
    loader = DataLoader(pictures(), 32, num_workers=2)
    for first, second, third in zip(loader, loader, loader, strict=True):
        assert numbers(first[0]) == numbers(second[0]) == numbers(third[0]) == numbers(first[1])


def children():
    return {child.pid for child in multiprocessing.active_children()}


def test_workers_last_across_epochs_and_end_with_the_loader(make_loader):
    gc.collect()
    before, loader = children(), make_loader()
    gc.disable()
    try:
        epoch(loader)
        workers = children() - before
        next(iter(loader))
        assert workers and children() - before == workers
        del loader
        assert children() == before
    finally:
        gc.enable()


def test_a_killed_worker_is_an_error_within_seconds(make_loader):
    before, loader = children(), make_loader()
    epoch(loader)
    os.kill(min(children() - before), signal.SIGKILL)
    with pytest.raises(mx.MXNetError, match="worker died"):
        epoch(loader)
    assert epoch(loader) == WHOLE


@pytest.mark.parametrize("thread_pool", [False, True])
def test_the_timeout_is_honoured(thread_pool):
    slow = SimpleDataset([2]).transform(time.sleep)
    with pytest.raises(mx.MXNetError, match=r"timeout of 0\.1 s"):
        list(DataLoader(slow, 1, num_workers=1, timeout=0.1, thread_pool=thread_pool))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_script_leaves_no_worker(records, number):
    code = f"""if True:
        import multiprocessing, signal, time, minimx as mx

        signal.signal(signal.SIGINT, signal.default_int_handler)
        records = mx.io.ImageRecordIter(batch_size=2, preprocess_threads=1, **{records})
        for _ in zip(records, mx.gluon.data.DataLoader(range(99), 2, num_workers=2)):
            print(*(child.pid for child in multiprocessing.active_children()), flush=True)
            time.sleep(60)
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as script:
        workers = script.stdout.readline().decode().split()
        script.send_signal(number)
    assert len(workers) == 3
    deadline = time.monotonic() + 20
    while any(map(is_running, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_ring_has_its_stated_size_and_no_file(make_loader):
    loader = make_loader()
    epoch(loader)
    prefetcher = getattr(loader, "iterator", loader)._prefetcher
    slots, descriptors = prefetcher._running._slots, len(os.listdir("/proc/self/fd"))
    # Two parts in a batch and two for each worker make 2 batches; 2 more are ahead, 3 are spare.
    assert len(slots) == 2 * prefetcher._workers // 2 + 2 + 3
    resident = []
    for _ in range(100):
        assert sum(len(x) for x, _ in loader) == 250
        resident.append(mx.context.device_of(mx.cpu()).memory_in_use())
    assert max(resident[10:]) - resident[10] < 8 << 20
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert prefetcher._running._slots is slots
    # Nothing is in /dev/shm, so its size does not matter.
    maps = Path("/proc/self/maps").read_text().splitlines()
    for slot in slots:
        start = f"{np.frombuffer(slot, 'uint8').ctypes.data:x}-"
        assert not any(line.startswith(start) and "/dev/shm" in line for line in maps)


def test_without_fork_threads_serve(make_loader, monkeypatch):
    monkeypatch.delattr(os, "fork")
    before, loader = children(), make_loader()
    assert epoch(loader) == epoch(loader) == WHOLE
    assert children() <= before


@pytest.mark.parametrize("is_pure", [False, True])
def test_only_a_pure_job_passes_over_a_busy_worker(is_pure):
    release = multiprocessing.get_context("fork").Event()

    def job(part, arena):
        assert part.samples or release.wait(60)
        return os.getpid()

    def submit(*samples):
        return pool.submit(workers.Part(samples, 0, 1, 0), None, np.empty(0, "uint8"))

    pool = workers.WorkerPool(job, 2, [], is_pure)
    tickets = [submit(), submit(1)]
    while not pool._done.any():
        time.sleep(0.01)
    tickets.append(submit(2))
    release.set()
    busy, free, third = (pool.result(it, 60).unpack(it.memory, copy=True) for it in tickets)
    assert busy != free and third == (free if is_pure else busy)


def test_a_batch_that_does_not_fit_a_slot_takes_the_pipe(monkeypatch):
    monkeypatch.setattr(prefetch, "SLOT_BYTES", 1 << 12)
    assert epoch(DataLoader(pictures(250), 50, num_workers=2)) == WHOLE


SAMPLES = {
    "a float among integers": lambda n: n + 0.5 if n == 40 else n,
    "nested": lambda n: (np.full(3, n, "int8"), (n, [n, -n]), n > 3),
    "a shape for each batch": lambda n: np.full((n // 48 + 1, 999), n),
    "bfloat16": lambda n: mx.nd.full(2, n, dtype="bfloat16"),
    "empty": lambda n: (np.zeros((0, 2)), n),
}


def described(batch):
    if isinstance(batch, list):
        return [described(item) for item in batch]
    return batch.dtype, batch.shape, batch.context, batch.asnumpy().tolist()


@pytest.mark.parametrize("kind", SAMPLES)
def test_workers_stack_as_a_loader_without_them_does(kind):
    samples = SimpleDataset(range(100)).transform(SAMPLES[kind])
    expected = described(list(DataLoader(samples, 48)))
    assert described(list(DataLoader(samples, 48, num_workers=2))) == expected


def test_samples_of_unlike_shapes_are_refused():
    samples = SimpleDataset(range(64)).transform(lambda n: np.zeros(1 + n // 16))
    with pytest.raises(mx.MXNetError, match="do not make a batch"):
        list(DataLoader(samples, 32, num_workers=2))


def test_a_users_batches_arrive_as_they_were_made():
    def batchify(numbers):
        image = np.full((300, 200), numbers[0], "float32")
        return {"names": [str(n) for n in numbers], "turned": image.T, "x": mx.nd.array(image)}

    batches = list(DataLoader(range(20), 2, batchify_fn=batchify, num_workers=2))
    for first, batch in zip(range(0, 20, 2), batches, strict=True):
        assert batch["names"] == [str(first), str(first + 1)]
        assert batch["turned"].shape == (200, 300)
        assert (batch["turned"] == first).all() and (batch["x"].asnumpy() == first).all()


@pytest.mark.parametrize("draw", [random.random, np.random.random, np.random.default_rng().random])
def test_a_users_draws_differ_between_epochs(draw):
    loader = DataLoader(SimpleDataset(range(64)).transform(lambda _: draw()), 32, num_workers=1)
    assert len({value for _ in range(2) for x in loader for value in x.asnumpy()}) == 128


def test_workers_leave_the_scripts_generators_alone():
    state = random.getstate(), np.random.get_state()[1].tolist()
    epoch(DataLoader(pictures(), 32, num_workers=2))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == state


def test_a_running_loader_can_be_pickled():
    loader = DataLoader(pictures(250), 25, num_workers=1)
    assert epoch(loader) == epoch(pickle.loads(pickle.dumps(loader))) == WHOLE


def test_the_profiler_shows_the_wait_for_data(make_loader):
    mx.profiler.set_state("run")
    try:
        epoch(make_loader())
    finally:
        mx.profiler.set_state("stop")
    table = json.loads(mx.profiler.dumps(reset=True, format="json"))
    assert table["Time"]["data"]["waiting for a batch"]["Count"] == 10
