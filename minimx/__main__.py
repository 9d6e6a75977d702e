"""The `minimx` command."""

import importlib
import importlib.util
import io
import os
import runpy
import signal
import sys

from . import alias
from .base.errors import MXNetError, printable
from .cli.arguments import parser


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
            _run_module(parser().parse_args(sys.argv[1:4]).script)
        else:
            _run_script(parser().parse_args(sys.argv[1:3]).script)
        return
    options = vars(parser().parse_args())
    name = options.pop("command")
    if sys.stderr is None:  # it was closed, and the next file to be opened would take its number
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.stderr = open(2, "w", errors="backslashreplace")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        getattr(importlib.import_module(f".cli.{name}", __package__), name)(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("minimx: interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # such as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)  # as after SIGPIPE: the work may be unfinished
    except (MXNetError, OSError, MemoryError) as error:
        sys.exit(f"minimx: {printable(error) or type(error).__name__}")


if __name__ == "__main__":
    main()
