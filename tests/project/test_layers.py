"""A lower layer never imports a higher one, and importing minimx stays light."""

import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import minimx as mx

PACKAGE = Path(mx.__file__).parent
# Lowest first. The modules of one line may import each other.
LAYERS = [
    "base",
    "files",
    "ir",
    "backends",
    "context",
    "ops.core codegen.scalar codegen.index codegen.loop",
    "ops.primitives",
    "codegen",
    "ops.cpu ops.cuda",
    "graph",
    "execution",
    "onnx.builder onnx.detection onnx.pointwise onnx.rules",
    "ops.library",
    "ops",
    "imperative",
    "name attribute util engine runtime profiler log registry error",
    "ndarray",
    "symbol autograd random",
    "numpy numpy_extension",
    "executor operator initializer lr_scheduler metric recordio executor_manager",
    "optimizer callback monitor",
    "io kvstore contrib.text",
    "module image",
    "model gluon onnx visualization",
    "contrib rnn test_utils",
    "compat",
    "__init__ __main__ cli",
]
HEIGHTS = {name: height for height, line in enumerate(LAYERS) for name in line.split()}


def height(parts):
    """That of the longest name which a module's path starts with."""
    names = (".".join(parts[:length]) for length in (2, 1))
    return next(HEIGHTS[name] for name in names if name in HEIGHTS)


def run_time_imports(tree):
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom):
            yield node
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from run_time_imports(node)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_a_module_imports_nothing_above_it(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    for node in run_time_imports(ast.parse(path.read_text())):
        assert not (node.module or "").startswith("minimx"), "imports are relative"
        if node.level:
            module = (*parts[: -node.level], *(node.module.split(".") if node.module else ()))
            for target in {(*module, name.name) for name in node.names} - {
                ("alias",),
                ("__version__",),
            }:
                assert height(target) <= height(parts), f"line {node.lineno} imports {target}"


def test_the_ir_knows_no_registry_and_ops_has_only_folders():
    assert "import" not in "".join(re.findall(r".*\.ops.*", (PACKAGE / "ir.py").read_text()))
    assert [path.name for path in (PACKAGE / "ops").glob("*.py")] == ["__init__.py"]


def python(code):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=PACKAGE.parent
    )
    return result.stdout + result.stderr


def test_computing_on_the_cpu_loads_no_heavy_library():
    output = python(
        "import sys, minimx as mx; mx.nd.relu(mx.nd.ones(2)); mx.gpu(); mx.mod, mx.io;"
        "heavy = {'cupy', 'cuda.pathfinder', 'networkx', 'scipy', 'cv2'};"
        "print(sorted(heavy & sys.modules.keys()))"
    )
    assert output == "[]\n"


def test_a_gpu_without_cupy_says_what_to_install():
    output = python(
        "import sys; sys.modules['cupy'] = None; import minimx as mx;"
        "print(mx.context.num_gpus()); mx.nd.ones(2, mx.gpu())"
    )
    assert output.startswith("0\n")
    assert '"cu12" or "cu13"' in output.splitlines()[-1]


def test_a_gpu_that_is_not_there_is_refused():
    cause = r"no usable GPU|no gpu\(99\)" if find_spec("cupy") else "a GPU needs CuPy"
    with pytest.raises(mx.MXNetError, match=cause):
        mx.nd.ones(2, mx.gpu(99))
