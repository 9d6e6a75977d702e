"""All that the API reference shows has a docstring."""

import functools
import inspect

import pytest

from tools import reference


def has_own_docstring(item):
    """A class may not inherit one, nor a partial function show that of `functools.partial`."""
    text = item.__doc__ or ""
    if inspect.isclass(item):  # named tuples and dataclasses are given their signatures
        return bool(text) and not text.startswith(f"{item.__name__}(")
    return bool(text) and text != type(item).__doc__


def undocumented_methods(cls):
    """One that overrides another may leave the docstring to that."""
    kinds = staticmethod | classmethod | property | functools.cached_property
    definitions = {}
    for base in filter(reference.is_ours, cls.__mro__):
        for name, item in vars(base).items():
            is_method = inspect.isfunction(item) or isinstance(item, kinds)
            if is_method and reference.is_public(cls, name):
                definitions.setdefault(name, []).append(getattr(base, name))
    return [name for name, items in definitions.items() if not any(i.__doc__ for i in items)]


@pytest.mark.parametrize("module", [*reference.namespaces()], ids=lambda module: module.__name__)
def test_public_classes_functions_and_methods_have_docstrings(module):
    missing = [] if module.__doc__ else [module.__name__]
    for name, item in reference.members(module).items():
        if not has_own_docstring(item):
            missing.append(name)
        if inspect.isclass(item):
            missing += [f"{name}.{method}" for method in undocumented_methods(item)]
    assert not missing, f"these have no docstring: {' '.join(missing)}"


def test_an_inherited_docstring_counts_only_for_a_method():
    class Base:
        """A base."""

        def run(self):
            """Run."""

    class Derived(Base):
        def run(self): ...
        def stop(self): ...

    Base.__module__ = Derived.__module__ = "minimx.example"
    assert has_own_docstring(Base) and not has_own_docstring(Derived)
    assert not has_own_docstring(functools.partial(print))
    assert undocumented_methods(Derived) == ["stop"]
