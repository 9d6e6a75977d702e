"""Real jobs under mpiexec, on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minimx as mx

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("scripts") / "ranks.py"
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")


def launch(ranks, *arguments, succeeds=True):
    """With no ranks, a plain process."""
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    env |= {"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"}
    env |= dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
    command = [*([MPIEXEC, "-n", str(ranks)] if ranks else ()), sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=100)
    assert (result.returncode == 0) == succeeds, result.stderr
    return result.stdout + result.stderr


def trained(ranks, folder, device):
    launch(ranks, SCRIPT, "train", folder, device)
    return [dict(np.load(folder / f"{ranks or 1}-{rank}.npz")) for rank in range(ranks or 1)]


@needs_mpi
def test_ranks_end_as_one_process_does_on_the_whole_batch(ctx, tmp_path):
    device = ctx.device_type
    (alone,) = trained(0, tmp_path, device)
    for ranks in (2, 3) if device == "cpu" else (1, 2):
        results = trained(ranks, tmp_path, device)
        uses_nccl = device == "gpu" and ranks <= mx.context.num_gpus()
        for result in results:
            assert result["transport"] == uses_nccl
            for name in ("module", "gluon", "short module", "short gluon"):
                np.testing.assert_equal(result[name], results[0][name])
                if "short" not in name or ranks == 3:
                    np.testing.assert_allclose(result[name], alone[name], rtol=0, atol=1e-5)
            assert result["exchange"].tolist() == [5, ranks * (ranks + 1), ranks]
            assert result["overflow"].T.tolist() == [[1, 1, 0, 1, 1, 1], [2**16] * 2 + [2**15] * 4]
    assert np.abs(alone["gluon"] - alone["short gluon"]).max() > 0.01


@needs_mpi
@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ("exception", "rank 1 ends the job: KeyError: 'no such key'"),
        ("exit", "rank 1 ends the job: it exited with 3"),
        ("SystemExit", "rank 1 ends the job: it raised SystemExit"),
        ("kill", "signal 9"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job_and_leaves_a_whole_checkpoint(scene, cause, tmp_path):
    assert cause in launch(2, SCRIPT, scene, tmp_path, succeeds=False)
    assert not list(tmp_path.glob("*.npz"))
    assert mx.model.load_checkpoint(tmp_path / "model", 0)[1]["dense_weight"].shape == (3, 64)


@needs_mpi
@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ("module shapes", "conv_weight is float32[4, 2, 3, 3] on rank 0, but float32[5, 2, 3, 3]"),
        ("gluon shapes", "conv_bias is float32[4] on rank 0, but float32[5] on rank 1"),
        ("momentum", "momentum differs between rank 0 and rank 1"),
        ("lone push", "rank 0 is waiting for a push of [0], but rank 1 for the end of the program"),
    ],
)
def test_ranks_that_disagree_get_an_error(scene, cause, tmp_path):
    assert cause in launch(2, SCRIPT, scene, tmp_path, succeeds=False)


@needs_mpi
def test_ranks_agree_on_what_they_were_given_differently(tmp_path):
    launch(2, SCRIPT, "agreement", tmp_path)
    first, second = (
        {n: float(v) for n, v in np.load(tmp_path / f"2-{r}.npz").items()} for r in (0, 1)
    )
    assert first.pop("draw") != second.pop("draw")
    assert first == second == {"batch sizes": 1, "schedules": 3, "states": 3, "weights": 13.5}
    assert mx.nd.load(tmp_path / "last.params")["weight"] == 5


@needs_mpi
def test_slurms_tasks_do_not_train_alone(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    code = "import minimx as mx; mx.kv.create('dist_sync')"
    assert "started 4 processes, but MPI sees 1" in launch(0, "-c", code, succeeds=False)


@needs_mpi
def test_the_example_trains():
    output = launch(2, ROOT / "examples" / "train_distributed.py", "--ctx", "cpu", "--epochs", "2")
    assert float(output.split("accuracy ")[1].split()[0]) > 0.9


def test_without_a_launcher_there_is_one_worker():
    store = mx.kv.create("dist_sync")
    assert (store.rank, store.num_workers, store.type) == (0, 1, "dist_sync")
    assert mx.kv.worker_gpu() == mx.gpu(0)
    with pytest.raises(mx.MXNetError, match="does not support dist_async"):
        mx.kv.create("dist_async")


def test_shards_cover_the_data_in_equal_parts():
    samplers = [mx.gluon.data.ShardSampler(10, 3, part, shuffle=True) for part in range(3)]
    epochs = [[list(sampler) for sampler in samplers] for _ in range(2)]
    assert epochs[0] != epochs[1]
    for parts in epochs:
        assert [len(part) for part in parts] == [4, 4, 4]
        assert set().union(*parts) == set(range(10))


def test_iterators_read_their_part(tmp_path):
    values = np.arange(7.0).reshape(7, 1)
    np.savetxt(path := tmp_path / "rows.csv", values)
    for index, wanted in enumerate(([0, 1, 2], [3, 4, 5, 6])):
        part = {"num_parts": 2, "part_index": index, "batch_size": 1}
        for data in (
            mx.io.NDArrayIter(values, **part),
            mx.io.CSVIter(data_csv=path, data_shape=(1,), **part),
        ):
            assert [batch.data[0].asscalar() for batch in data] == wanted
