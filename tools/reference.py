"""Build the API reference with pdoc, into build/reference or the folder that is given.

pdoc's own command would miss the functions that are generated on first use, and would take the
one-line docstrings of the type stubs for the real ones.
"""

import inspect
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import minimx as mx
from minimx.base.scopes import Scopes

ROOT = Path(__file__).parent.parent
# The public modules that their packages' `__all__` does not list.
UNLISTED = [mx.nd.sparse, mx.np.linalg, mx.np.random, mx.npx.image, mx.npx.random]
# The first two only repeat their packages, and the last has no public name.
LEFT_OUT = [mx.nd.op, mx.sym.op, mx.executor_manager]
# Members of these classes and their subclasses that only minimx itself calls.
INTERNAL = {
    mx.nd.NDArray: {"allocate"},
    mx.gluon.Block: {"on_pixels", "table_key"},
    mx.optimizer.Optimizer: {"step"},
}


def is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).partition(".")[0] == "minimx"


def is_public(cls: type, name: str) -> bool:
    is_internal = any(issubclass(cls, base) and name in names for base, names in INTERNAL.items())
    return not (name.startswith("_") or is_internal)


def members(module: ModuleType) -> dict[str, Any]:
    """A module's public classes and functions, without those that it has from NumPy."""
    names = getattr(module, "__all__", [name for name in dir(module) if not name.startswith("_")])
    found = {name: getattr(module, name) for name in names}
    return {name: item for name, item in found.items() if callable(item) and is_ours(item)}


def submodules(module: ModuleType) -> list[ModuleType]:
    listed = [getattr(module, name) for name in getattr(module, "__all__", ())]
    found = {item for item in listed + UNLISTED if inspect.ismodule(item) and item not in LEFT_OUT}
    inside = (item for item in found if item.__name__.rpartition(".")[0] == module.__name__)
    return sorted(inside, key=lambda item: item.__name__)


def namespaces(module: ModuleType = mx) -> Iterator[ModuleType]:
    """The public modules, each of which gets a page."""
    yield module
    for inner in submodules(module):
        yield from namespaces(inner)


class Name(str):
    __repr__ = str.__str__


def with_short_defaults(signature: inspect.Signature) -> inspect.Signature:
    """A module as a default, as in `logger=logging`, would be shown with its path."""
    parameters = [
        item.replace(default=Name(item.default.__name__))
        if inspect.ismodule(item.default)
        else item
        for item in signature.parameters.values()
    ]
    return signature.replace(parameters=parameters)


def is_worth_showing(item: Any, parent: type) -> bool:
    """Not an override or an attribute that says nothing, nor what pdoc mistakes for a method."""
    if item.name == "__init__":
        return True
    if hasattr(parent, item.name) and item.docstring == inspect.getdoc(getattr(parent, item.name)):
        return False
    if item.kind == "variable":
        return bool(item.docstring) and not item.docstring.startswith("Alias for field number")
    return not isinstance(item.obj, Scopes)


def tidy(entry: Any, public: set[type]) -> None:
    """Let a class link to its nearest public base, and show as its own what the others define."""
    cls = entry.obj
    parent = next((base for base in cls.__mro__[1:] if base in public), object)
    private = [base for base in cls.__mro__ if is_ours(base) and base not in parent.__mro__]
    shown = {name for base in private for name in vars(base) if is_public(cls, name)} | {"__init__"}
    items = (item for name, item in entry.members.items() if name in shown)
    entry.own_members = [item for item in items if is_worth_showing(item, parent)]
    entry.members = {item.name: item for item in entry.own_members}  # what links may lead to
    for item in entry.own_members:
        if item.kind == "function":
            item.signature = with_short_defaults(item.signature)
    entry.inherited_members = {}
    entry.bases = [(parent.__module__, parent.__name__, parent.__name__)] if is_ours(parent) else []


def build(folder: Path) -> None:
    from pdoc import doc, doc_pyi, render

    doc_pyi.include_typeinfo_from_stub_files = lambda module: None
    render.configure(docformat="google", show_source=False)
    warnings.filterwarnings("ignore", "Error parsing type annotation")  # it is shown as written
    contents = {module: (members(module), submodules(module)) for module in namespaces()}
    public = {
        item for own, _ in contents.values() for item in own.values() if inspect.isclass(item)
    }
    pages = {module.__name__: doc.Module(module) for module in contents}
    for module, (own, inner) in contents.items():
        vars(module).update(own, __all__=list(own))
        pages[module.__name__].submodules = [pages[item.__name__] for item in inner]
        for entry in pages[module.__name__].classes:
            tidy(entry, public)
    files = {"index.html": render.html_index(pages), "search.js": render.search_index(pages)}
    for name, page in pages.items():
        files[f"{name.replace('.', '/')}.html"] = render.html_module(page, pages)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build" / "reference"
    build(target)
    print(target / "index.html")
