"""The `minimx` command."""

import argparse
import os
import runpy
import sys

from . import alias


def main() -> None:
    parser = argparse.ArgumentParser(prog="minimx")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a script that says `import mxnet`")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    # Only the script's path is parsed, so that its own options reach it untouched.
    script = parser.parse_args(sys.argv[1:3]).script
    if not os.path.isfile(script):
        sys.exit(f"minimx: there is no script {script}")
    alias()
    sys.argv[:] = sys.argv[2:]
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
