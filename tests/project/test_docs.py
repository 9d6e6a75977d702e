"""The code in the manual runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import minimx as mx

from support.timm_folders import write_model, write_photos

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [page for page in PAGES if "```python" in page.read_text()]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_a_pages_blocks_run_as_one_script(page, ctx, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    if "plot_network" in code:
        pytest.importorskip("graphviz")
    # The checkpoint that the migration page loads.
    pooled = mx.sym.Pooling(mx.sym.var("data"), global_pool=True)
    mx.model.save_checkpoint(tmp_path / "resnet-18", 0, pooled, {}, {})
    if "hub.load" in code:  # a folder of this name stands in for the hub
        write_model(tmp_path / "timm" / "resnet18.a1_in1k")
        write_photos(tmp_path / "photos")
    env = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if ctx.device_type == "cpu" else {})
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
