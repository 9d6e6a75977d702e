"""The `minimx` command."""

import argparse
import importlib.util
import os
import runpy
import sys

from . import alias
from .base.errors import MXNetError, printable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minimx")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a script that says `import mxnet`")
    run.add_argument("-m", action="store_true", help="the script is a module, as for `python -m`")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    commands.add_parser("info", help="show the devices, and which libraries load")
    inspect = commands.add_parser("inspect", help="show a model's layers, sizes and kernels")
    export = commands.add_parser("export", help="write a model as ONNX, and check the file")
    for command in (inspect, export):
        command.add_argument(
            "model", metavar="MODEL", help="a prefix, a symbol file or a params file"
        )
        shape = "an input's shape, as in data=1,3,224,224; with one input the name may be left out"
        command.add_argument(
            "--shape", action="append", default=[], metavar="NAME=SIZES", help=shape
        )
    inspect.add_argument(
        "--ctx", choices=["cpu", "gpu"], default="cpu", help="whose kernels to show"
    )
    export.add_argument("-o", "--output", metavar="FILE", help="default: PREFIX.onnx")
    export.add_argument("--dynamic", action="store_true", help="leave the batch size open")
    return parser


def _run_module(name: str) -> None:
    alias()
    sys.argv[:] = sys.argv[3:]
    sys.path.insert(0, os.getcwd())
    parts = name.split(".")
    for count in range(1, len(parts) + 1):
        try:
            is_found = all(parts) and importlib.util.find_spec(".".join(parts[:count]))
        except ModuleNotFoundError as error:
            if error.name != ".".join(parts[:count]):  # a package's own import has failed
                raise
            is_found = False
        if not is_found:
            sys.exit(f"minimx: there is no module {name}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(script: str) -> None:
    if not os.path.isfile(script):
        sys.exit(f"minimx: there is no script {script}")
    alias()
    sys.argv[:] = sys.argv[2:]
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    runpy.run_path(script, run_name="__main__")


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # Only the script's name is parsed, so that its own options reach it untouched.
        if sys.argv[2:3] == ["-m"]:
            _run_module(_parser().parse_args(sys.argv[1:4]).script)
        else:
            _run_script(_parser().parse_args(sys.argv[1:3]).script)
        return
    options = vars(_parser().parse_args())
    from . import cli

    try:
        getattr(cli, options.pop("command"))(**options)
    except BrokenPipeError:  # such as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MXNetError, OSError) as error:
        sys.exit(f"minimx: {printable(error)}")


if __name__ == "__main__":
    main()
