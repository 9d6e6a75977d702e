"""Guards: the Python state that a trace may have read, so that a change makes a new trace.

From a function, the walk follows what its code names: globals, closure cells, attributes, the
items of containers and the children of blocks. So after `net.rate = 0.2` or `w = w - step`, the
old number or array does not live on in the graph.
"""

import dis
import functools
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from ..ndarray import NDArray
from .base import Block
from .parameter import Parameter

_MOST_ITEMS, _MOST_BYTES = 1024, 1 << 16  # beyond these, it is data that a call cannot compare
_LIBRARIES = {"minimx", "numpy", *sys.stdlib_module_names}
_ENTRIES = {"__call__", "__getitem__", "forward", "hybrid_forward", "_children"}
_HOOKS = "_forward_hooks", "_forward_pre_hooks"
_GENERATORS = random.Random, RandomState, Generator
_PLAIN = int, float, str, bytes, np.generic


class Guard(NamedTuple):
    """Holds while `read()` still gives the `value` that it gave when the function was traced."""

    name: str
    read: Callable[[], Any]
    value: Any

    @staticmethod
    def of(name: str, read: Callable[[], Any]) -> "Guard":
        return Guard(name, read, read())


def broken(guards: Iterable[Guard]) -> list[Guard]:
    """The guards whose values have changed."""
    return [g for g in guards if (now := g.read()) is not g.value and not _is_same(now, g.value)]


def _is_same(new: Any, old: Any) -> bool:
    if type(new) is not type(old):
        return False
    if type(new) is tuple:
        return len(new) == len(old) and all(a is b or _is_same(a, b) for a, b in zip(new, old))
    return isinstance(new, _PLAIN) and bool(new == old)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


def _contents(cell: types.CellType) -> Any:
    return cell.cell_contents if cell != types.CellType() else None


def _items(container: Any) -> tuple[Any, ...]:
    if len(container) > _MOST_ITEMS:
        return (len(container),)
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


class Reach:
    """Walks all that some functions and objects can reach, and collects `guards` for it.

    `generators` has the guards for the states of Python's and NumPy's random generators.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.guards: list[Guard] = []
        self.generators: list[Guard] = []
        self._names = set(_ENTRIES)
        self._seen: dict[int, Any] = {}
        self._unread: list[tuple[Any, set[str]]] = []  # objects, and their attributes' names
        self._pending = [("an argument", root) for root in roots]
        while self._pending:
            while self._pending:
                name, item = self._pending.pop()
                if id(item) not in self._seen:
                    self._seen[id(item)] = item
                    self._visit(name, item)
            for item, names in self._unread:
                for name in sorted(names & self._names):
                    names.remove(name)
                    self._attribute(item, name)

    def _guard(self, name: str, read: Callable[[], Any]) -> None:
        self.guards.append(Guard.of(name, read))
        self._pending.append((name, self.guards[-1].value))

    def _visit(self, name: str, item: Any) -> None:
        if isinstance(item, types.FunctionType):
            self._function(item)
        elif isinstance(item, types.MethodType | types.BuiltinMethodType):
            self._pending += [(name, item.__self__), (name, getattr(item, "__func__", None))]
        elif isinstance(item, functools.partial):
            self._pending += [(name, part) for part in (item.func, item.args, item.keywords)]
        elif isinstance(item, _GENERATORS):
            self.generators.append(Guard.of(name, functools.partial(pickle.dumps, item)))
        elif isinstance(item, np.ndarray) and item.nbytes <= _MOST_BYTES:
            self._guard(name, item.tobytes)
        elif isinstance(item, tuple | frozenset):
            self._pending += [(name, part) for part in _items(item)]
        elif isinstance(item, list | dict | set):
            self._guard(name, functools.partial(_items, item))
        elif isinstance(item, Parameter):
            self._guard(item.name, functools.partial(getattr, item, "_replicas"))
        elif isinstance(item, NDArray):
            self._unread.append((item, {"grad"}))
        elif isinstance(item, types.ModuleType):
            self._unread.append((item, set() if item.__name__ == "minimx" else set(vars(item))))
        elif not isinstance(item, (*_PLAIN, np.ndarray, type(None))):
            self._pending.append((name, getattr(item, "__dict__", {}).get("__wrapped__")))
            self._unread.append((item, set(dir(item))))
            for hooks in _HOOKS if isinstance(item, Block) else ():
                self._guard("a hook", vars(item)[hooks].__len__)

    def _function(self, function: types.FunctionType) -> None:
        """Guard the globals and closure cells of a user's function, and note the names it uses.

        Library code is skipped, except that the names in a layer's `hybrid_forward` count.
        """
        is_foreign = _is_library(function.__globals__.get("__name__"))
        self._pending.append((function.__name__, vars(function).get("__wrapped__")))
        if is_foreign and function.__name__ != "hybrid_forward":
            return
        codes = list(_codes(function.__code__))
        self._names.update(name for code in codes for name in code.co_names)
        if is_foreign:
            return
        loads = (it for code in codes for it in dis.get_instructions(code))
        for name in {it.argval for it in loads if it.opname == "LOAD_GLOBAL"}:
            self._guard(name, functools.partial(function.__globals__.get, name))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self._guard(name, functools.partial(_contents, cell))
        self._pending += [
            ("a default", function.__defaults__),
            ("a default", function.__kwdefaults__),
        ]

    def _attribute(self, item: Any, name: str) -> None:
        """Guard an attribute's value, and follow the methods and properties of that name."""
        if isinstance(item, NDArray):  # the `grad` of mx.np is a new view each time
            self._guard(name, functools.partial(vars(NDArray)[name].__get__, item))
            return
        if isinstance(item, types.ModuleType) and _is_library(item.__name__):
            self._pending.append((name, vars(item)[name]))  # it may lead to np.random's state
            return
        classes = (item if isinstance(item, type) else type(item)).__mro__
        members = [vars(cls)[name] for cls in classes if name in vars(cls)]
        code = [getattr(it, "fget", None) or getattr(it, "__func__", it) for it in members]
        functions = [it for it in code if callable(it) and not isinstance(it, type)]
        self._pending += [(name, function) for function in functions]
        is_setting = _is_library(type(item).__module__) and not isinstance(item, Block)
        is_property = bool(members) and isinstance(members[0], property) and is_setting
        if is_property or not functions or name in getattr(item, "__dict__", ()):
            self._guard(name, functools.partial(getattr, item, name, None))
