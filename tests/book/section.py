"""Run one section, in its chapter's folder. `run.py` starts this, and reads its exit status."""

import ast
import socket
import sys
from pathlib import Path

from sections import Tab, cells_of

NEEDS_DOWNLOAD = 3


def refuse_the_network(event, arguments):
    """It exits, since downloaders catch an exception and try again."""
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
    if is_lookup or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        print(f"these checks use no network: {event}")
        raise SystemExit(NEEDS_DOWNLOAD)


def accept_old_stem_option():
    """The book was written for Matplotlib 3.7, and later ones lack this option."""
    from matplotlib import pyplot

    stem = pyplot.stem
    pyplot.stem = lambda *args, use_line_collection=True, **options: stem(*args, **options)


def run_cell(path, cell, names):
    """As in a notebook, the value of a last expression is shown."""
    module = ast.increment_lineno(ast.parse(cell.code), cell.line)
    last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, path, "exec"), names)
    if (
        last
        and (value := eval(compile(ast.Expression(last.value), path, "eval"), names)) is not None
    ):
        print(repr(value))


def report_curves(names):
    """The last point of each curve that a model drew while it trained."""
    board = getattr(names.get("model"), "board", None)
    for label, points in getattr(board, "data", {}).items():
        if points:
            print(f"final {label}: {float(points[-1].y):.4f}")


def main():
    path, framework = Path(sys.argv[1]), sys.argv[2]
    sys.addaudithook(refuse_the_network)
    if framework == "minimx":
        import minimx

        minimx.alias()
    accept_old_stem_option()
    names = {"__name__": "__main__", "tab": Tab}
    for cell in cells_of(path):
        run_cell(path, cell, names)
    report_curves(names)


if __name__ == "__main__":
    main()
