"""Block: a part of a network, with its parameters and the blocks inside it."""

from __future__ import annotations

import collections
import contextlib
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

from .. import name as naming, ndarray as nd
from ..files.access import Path
from .parameter import DEFAULT_INITIALIZER, Parameter
from .parameter_dict import ParameterDict, load_into, read_named
from .summary import summarize
from .utils import HookHandle


class _Scope(threading.local):
    block: Block | None = None


_scope = _Scope()


def _blocks_in(container: Any) -> Iterator[Block]:
    """Those in nested lists, tuples and dicts."""
    pending, seen = [container], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Block):
            yield item
        elif isinstance(item, list | tuple | dict) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item


class Block:
    """Subclasses define `forward`. Blocks and parameters that are set as attributes are theirs.

    prefix: What its parameters' names start with. By default it is the class's name and a
        number, after the prefix of the block in whose `name_scope` it is made.
    params: Another block's parameters, to share.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        parent, hint = _scope.block, self._alias()
        self._empty_prefix = prefix == ""
        if prefix is None and parent is None:
            prefix = f"{naming.current().get(None, hint)}_"
        elif prefix is None and parent is not None:
            prefix = f"{hint}{parent._counts[hint]}_"
            parent._counts[hint] += 1
        self._prefix: str = f"{parent.prefix if parent is not None else ''}{prefix}"
        if params is not None:
            self._params = ParameterDict(params.prefix, params)
        elif parent is not None:
            self._params = ParameterDict(f"{parent.params.prefix}{prefix}", parent.params._shared)
        else:
            self._params = ParameterDict(self._prefix)
        self._name = self._prefix.removesuffix("_")
        self._counts: collections.Counter[str] = collections.Counter()
        self._children: dict[str, Block] = collections.OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: dict[int, Callable[..., Any]] = {}
        self._forward_pre_hooks: dict[int, Callable[..., Any]] = {}

    def _alias(self) -> str:
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without those of the blocks inside it."""
        return self._params

    @contextlib.contextmanager
    def name_scope(self) -> Iterator[None]:
        """A scope in which new blocks and symbols get this block's prefix."""
        if self._empty_prefix:
            yield
            return
        outer, _scope.block = _scope.block, self
        try:
            with naming.Prefix(self._prefix):
                yield
        finally:
            _scope.block = outer

    def _settings(self) -> str:
        """What its `repr` shows between the brackets, before any children."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}" for name, child in self._children.items())
        inside = textwrap.indent(children, "  ") + "\n" * bool(children)
        return f"{type(self).__name__}({self._settings()}{inside})"

    def __setattr__(self, name: str, value: Any) -> None:
        known = vars(self).get(name)
        for kind in (Block, Parameter):
            if isinstance(known, kind) and not isinstance(value, kind):
                raise TypeError(f"{name} is a {kind.__name__}, so it cannot become {value!r:.40}")
        if isinstance(value, Block | Parameter) and "_children" not in vars(self):
            raise TypeError(f"{type(self).__name__} must call super().__init__() first")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._reg_params[name] = value
        super().__setattr__(name, value)

    def register_child(self, block: Block, name: str | None = None) -> None:
        self._children[str(len(self._children)) if name is None else name] = block

    def register_forward_pre_hook(self, hook: Callable[[Block, Any], None]) -> HookHandle:
        """Call `hook(block, inputs)` before each call."""
        return HookHandle().attach(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[[Block, Any, Any], None]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each call."""
        return HookHandle().attach(self._forward_hooks, hook)

    def apply(self, fn: Callable[[Block], Any]) -> Self:
        """Call a function on each block inside this one, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def summary(self, *inputs: Any) -> None:
        """Run on these inputs, and print each inner block's output shape and parameter count."""
        print(summarize(self, inputs))

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its parameters and its children's; those that a regular expression matches, if given."""
        self._warn_of_strays()
        found = ParameterDict(self._params.prefix)
        own = dict(self._params.items()) | {p.name: p for p in self._reg_params.values()}
        found.update({n: p for n, p in own.items() if not select or re.match(select, n)})
        for child in self._children.values():
            found.update(child.collect_params(select))
        return found

    def _warn_of_strays(self) -> None:
        """Blocks that are only kept in a list would be neither trained nor saved."""
        known = set(map(id, self._children.values()))
        for name, value in vars(self).items():
            if not isinstance(value, list | tuple | dict):
                continue
            if any(id(block) not in known for block in _blocks_in(value)):
                warnings.warn(
                    f"{type(self).__name__}.{name} holds blocks that are not its children: "
                    "put them in a Sequential, or call register_child",
                    stacklevel=3,
                )

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attribute names, such as "features.0.weight"."""
        start = f"{prefix}." if prefix else ""
        found = {start + name: param for name, param in self._reg_params.items()}
        for name, child in self._children.items():
            found |= child._collect_params_with_prefix(start + name)
        return found

    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Any = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Have the HybridBlocks inside this one run as graphs."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        for child in self._children.values():
            child.cast(dtype)
        for param in {*self._params.values(), *self._reg_params.values()}:
            param.cast(dtype)

    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Save by structure, so that a network with other prefixes can load the file."""
        params = self._collect_params_with_prefix()
        if deduplicate:
            params = {name: param for param, name in {p: n for n, p in params.items()}.items()}
        nd.save(filename, {name: param._reduce() for name, param in params.items()})

    def save_params(self, filename: Path) -> None:
        """Save by name, without this block's prefix: the older format."""
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_parameters(
        self,
        filename: Path,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load a file in either format, or one from `export`. If it fails, nothing has changed.

        With `cast_dtype`, a parameter ends in its "current" dtype or in the "saved" one.
        """
        values, params = read_named(filename), self._collect_params_with_prefix()
        leniency, casting = (allow_missing, ignore_extra), (cast_dtype, dtype_source)
        has_paths = any("." in name and ":" not in name for name in values)
        if params and (has_paths or values.keys() <= params.keys()):
            load_into(params, values, filename, ctx, *leniency, *casting)
        else:
            self.collect_params().load_dict(values, ctx, *leniency, self.prefix, filename, *casting)

    load_params = load_parameters

    def __call__(self, *args: Any) -> Any:
        for hook in self._forward_pre_hooks.values():
            hook(self, args)
        output = self.forward(*args)
        for hook in self._forward_hooks.values():
            hook(self, args, output)
        return output

    def forward(self, *args: Any) -> Any:
        raise NotImplementedError
