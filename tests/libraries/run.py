"""Check that GluonCV, GluonNLP, GluonTS and Sockeye run unchanged, in an environment of their own.

Options that are not listed here go to pytest, as in `-k sockeye`.
"""

import argparse
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# They are installed without their dependencies, since Sockeye's would bring the real `mxnet`.
LIBRARIES = ["gluoncv==0.10.5.post0", "gluonnlp==0.10.0", "gluonts==0.14.4", "sockeye==2.3.24"]
MXNET = ["mxnet==1.9.1", "numpy==1.23.5"]
NONE_SELECTED = 5  # pytest's exit status


def make_environment(folder: Path, framework: list[str]) -> Path:
    """Returns its Python. One that has the same packages already is left as it is."""
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    requirements = HERE / "requirements.txt"
    wanted = "\n".join([requirements.read_text(), *framework, *LIBRARIES])
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "-r", requirements, *framework], check=True)
        subprocess.run([*install, "--no-deps", "--no-build-isolation", *LIBRARIES], check=True)
        stamp.write_text(wanted)
    return python


def run(command: list[str | Path], **variables: str) -> int:
    variables["PYTHONPATH"] = f"{HERE}{os.pathsep}{ROOT}"
    return subprocess.run(command, cwd=HERE, env=os.environ | variables).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--gluoncv", type=Path, help="a checkout of dmlc/gluon-cv, for its scripts")
    parser.add_argument("--record", action="store_true", help="run MXNet, and store its results")
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="for the environment")
    options, for_pytest = parser.parse_known_args()
    if options.gluoncv:
        if not (options.gluoncv / "scripts" / "detection").is_dir():
            parser.error(f"{options.gluoncv} has no scripts/detection")
        for_pytest.append(f"--gluoncv={options.gluoncv.resolve()}")

    folder = options.folder.resolve()
    if not options.record:
        needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        python = make_environment(folder / "libraries", needs)
        return run([python, "-m", "minimx", "run", "-m", "pytest", *for_pytest])
    pytest = [make_environment(folder / "libraries-on-mxnet", MXNET), "-m", "pytest", *for_pytest]
    statuses = {
        run([*pytest, "-m", marks], MXNET_MKLDNN_ENABLED=onednn, MXNET_SUBGRAPH_BACKEND="NONE")
        for marks, onednn in [("not mxnet_without_onednn", "1"), ("mxnet_without_onednn", "0")]
    }
    return max(statuses - {NONE_SELECTED}, default=NONE_SELECTED)


if __name__ == "__main__":
    sys.exit(main())
