"""The name `mxnet`. Each test runs a script of its own, since the alias is for a whole process."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

NAMES = Path(__file__).with_name("names.toml")


@pytest.fixture
def run(tmp_path):
    def run_script(code, *arguments):
        (tmp_path / "script.py").write_text(dedent(code))
        command = [sys.executable, "-m", "minimx", "run", tmp_path / "script.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=NAMES.parents[1])
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run_script


def test_every_name_that_scripts_use_is_there(run):
    code = """
        import operator, sys, tomllib
        import mxnet as mx

        for places, names in tomllib.loads(open(sys.argv[1]).read()).items():
            for path in [f"{p}.{n}" for p in places.split(" ") for n in names.split()]:
                try:
                    operator.attrgetter(path.strip("."))(mx)
                except AttributeError:
                    print(path)
        executor = mx.sym.var("x").simple_bind(mx.cpu(), x=(1,))
        executor.outputs, executor.arg_dict, executor.grad_arrays, executor.grad_dict
        executor.output_dict, executor.aux_dict, executor.arg_arrays, executor.copy_params_from
    """
    assert run(code, NAMES) == ""


def test_a_script_gets_its_arguments_and_the_old_version(run):
    code = "import sys, mxnet; print(__name__, mxnet.__version__, *sys.argv[1:])"
    assert run(code, "--help", "-x", "1") == "__main__ 1.9.1 --help -x 1"


def test_a_module_runs_as_under_python_m(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__init__.py").write_text("import mxnet\nNAME = 'tool'")
    (tmp_path / "tool" / "__main__.py").write_text(
        "import sys\nfrom . import NAME\n"
        "print(NAME, __name__, sys.argv[0] == __file__, sys.argv[1:])"
    )

    def run_module(*arguments):
        command = [sys.executable, "-m", "minimx", "run", "-m", *arguments]
        variables = os.environ | {"PYTHONPATH": str(NAMES.parents[2])}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=variables)
        return (done.stdout + done.stderr).strip()

    assert run_module("tool", "-m", "--help") == "tool __main__ True ['-m', '--help']"
    assert run_module("tool.absent.inner") == "minimx: there is no module tool.absent.inner"


def test_numpy_has_its_old_names(run):
    code = """
        import numpy as np
        print(np.int is int, np.float is float, np.object is object, np.ones(1, np.bool).dtype)
    """
    assert run(code) == "True True True bool"


def test_deep_imports_give_the_same_classes(run):
    code = """
        import minimx, mxnet.initializer, mxnet.ndarray, mxnet.symbol
        from mxnet.context import cpu
        from mxnet.executor_manager import _split_input_slice
        from mxnet.gluon.block import HybridBlock
        from mxnet.gluon.data.dataset import Dataset
        from mxnet.gluon.model_zoo.vision.resnet import BasicBlockV1
        from mxnet.module.base_module import BaseModule
        from mxnet.module.module import Module
        from mxnet.ndarray.ndarray import NDArray

        print(HybridBlock is minimx.gluon.HybridBlock, Module is minimx.mod.Module)
        print(NDArray is minimx.nd.NDArray, Dataset is minimx.gluon.data.Dataset)
    """
    assert run(code).split() == ["True"] * 4


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_have_the_alias(run, method):
    code = """
        import multiprocessing, sys
        import mxnet as mx

        def double(x):
            return x * 2

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply_async(double, [mx.nd.array([21])]).get(60).asscalar())
    """
    assert run(code, method) == "42.0"


def test_a_pickle_may_name_mxnet_classes(run):
    code = r"""
        import pickle
        print(pickle.loads(b"cmxnet.optimizer.optimizer\nSGD\n.").__name__)
    """
    assert run(code) == "SGD"


@pytest.mark.parametrize(
    ("use", "feature"),
    [
        ("mx.contrib.tensorboard.LogMetricsCallback", "TensorBoard"),
    ],
)
def test_what_is_left_out_is_named(run, use, feature):
    code = f"""
        import mxnet as mx
        try:
            {use}()
        except mx.MXNetError as error:
            print(error)
    """
    assert feature in run(code)


@pytest.mark.parametrize("name", ["module_curve", "gluon_curve"])
def test_a_script_trains_as_it_does_on_mxnet(run, name):
    """The .txt file is what the script prints on MXNet 1.9.1."""
    script = NAMES.with_name("scripts") / f"{name}.py"
    losses = [float(line) for line in run(script.read_text()).split()]
    expected = [float(line) for line in script.with_suffix(".txt").read_text().split()]
    assert len(expected) == 50
    assert losses == pytest.approx(expected, abs=1e-3)


def test_the_imports_of_mxnets_own_tests_work(run):
    code = """
        import mxnet.ndarray.sparse, mxnet.numpy
        from mxnet import engine, runtime
        from mxnet.base import NotImplementedForSymbol, _as_list, data_dir, py_str
        from mxnet.ndarray.ndarray import _STORAGE_TYPE_STR_TO_ID, py_slice
        from mxnet.test_utils import *

        print(mx.__version__, np.__name__, sys.__name__, array is mx.nd.array, py_str(b"x"))
    """
    assert run(code) == "1.9.1 numpy sys True x"
