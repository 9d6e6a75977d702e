"""Run one section, in its chapter's folder. `run.py` starts this, and reads its exit status."""

import ast
import socket
import sys
from pathlib import Path

import numpy
from matplotlib import pyplot
from sections import Tab, cells_of

NEEDS_DOWNLOAD = 3


def refuse_the_network(event, arguments):
    """It exits, since downloaders catch an exception and try again."""
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
    if is_lookup or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        print(f"these checks use no network: {event}")
        raise SystemExit(NEEDS_DOWNLOAD)


def plot_as_in_2023():
    """The book relies on two things that Matplotlib 3.8 and NumPy 1.24 dropped."""
    stem, plot = pyplot.stem, pyplot.plot

    def even(points):  # a tuple of numbers and of arrays with one element
        is_ragged = isinstance(points, tuple) and len(set(map(numpy.shape, points))) > 1
        return [numpy.asarray(point).item() for point in points] if is_ragged else points

    pyplot.stem = lambda *args, use_line_collection=True, **options: stem(*args, **options)
    pyplot.plot = lambda *args, **options: plot(*map(even, args), **options)


def run_cell(path, cell, names):
    """As in a notebook, the value of a last expression is shown, and figures are closed."""
    module = ast.increment_lineno(ast.parse(cell.code), cell.line)
    last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, path, "exec"), names)
    if (
        last
        and (value := eval(compile(ast.Expression(last.value), path, "eval"), names)) is not None
    ):
        print(repr(value))
    pyplot.close("all")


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
        plot_as_in_2023()
    names = {"__name__": "__main__", "tab": Tab}
    for cell in cells_of(path):
        run_cell(path, cell, names)
        if ".fit(" in cell.code:
            report_curves(names)


if __name__ == "__main__":
    main()
