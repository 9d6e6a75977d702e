"""Hard use and damaged input: the cases in stress/, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parents[1] / "stress"


@pytest.mark.parametrize("module", sorted(path.name for path in HERE.glob("cases_*.py")))
def test_every_case_holds(module, ctx):
    command = [sys.executable, HERE / "run.py", "--ctx", ctx.device_type, "--cases", HERE / module]
    result = subprocess.run([*command, "--jobs", "1"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
