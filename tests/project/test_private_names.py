"""What libraries reach for behind MXNet's public names. tests/libraries runs the libraries."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("scripts") / "private_names.py"


def python(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=SCRIPT.parents[3])
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_they_work_under_the_alias():
    assert python("-m", "minimx", "run", SCRIPT) == ["done"]


def test_a_plain_import_adds_none_and_leaves_numpy_alone():
    code = (
        "import numpy as np; import minimx as mx;"
        "print(hasattr(mx.gluon.Trainer, '_kv_initialized'), {'int', 'float'} & set(vars(np)))"
    )
    assert python("-c", code) == ["False", "set()"]
