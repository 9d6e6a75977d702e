"""Block: a part of a network, with its parameters and the blocks inside it."""

from __future__ import annotations

import collections
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

from .. import name as naming, ndarray as nd
from ..base.errors import ArgumentTypeError, MXNetError
from ..base.faces import holds, in_np, write_in_nd
from ..base.interruption import change_all
from ..base.modes import modes
from ..files.access import Path
from ..files.saves import repeatable
from .outline import follow_outline, write_outline
from .parameter import DEFAULT_INITIALIZER, Parameter
from .parameter_dict import ParameterDict, check_none_lost, load_into, read_named
from .summary import summarize
from .utils import HookHandle


class _Scope(threading.local):
    block: Block | None = None


_scope = _Scope()
_CONTAINERS = list, tuple, set, dict, collections.deque


class _NameScope:
    """The scope of `Block.name_scope`.

    `__exit__` is idempotent, so a caller can repeat it if Ctrl-C interrupted it.
    """

    def __init__(self, block: Block) -> None:
        self._block = block
        self._outer = _scope.block, list(naming._scopes.entered)

    def __enter__(self) -> None:
        self._outer = _scope.block, list(naming._scopes.entered)
        if not self._block._empty_prefix:
            naming._scopes.entered.append(naming.Prefix(self._block.prefix))
            _scope.block = self._block

    def __exit__(self, *error: object) -> None:
        _scope.block, naming._scopes.entered = self._outer


def _held_in(container: Any) -> Iterator[Block | Parameter]:
    """The blocks and parameters in nested lists, tuples, sets and dicts."""
    pending, seen = [container], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Block | Parameter):
            yield item
        elif isinstance(item, _CONTAINERS) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item


def _name_the_block(error: MXNetError, block: Block) -> None:
    """Prefix an error's message with the innermost block that it passed through."""
    if not hasattr(error, "block_name"):
        vars(error)["block_name"] = block.name
        title = f"{type(block).__name__} {block.name!r}" if block.name else type(block).__name__
        # In an eager call every layer's operator is named 'fwd', which tells the user nothing.
        error.args = (f"{title}: " + str(error).replace(" 'fwd':", ":", 1),)


def _older_path(path: str) -> str:
    """The path under which earlier releases saved a recurrent layer's parameter.

    "lstm._unfused.0.l_cell.i2h_weight" gives "lstm.l0_i2h_weight". Other paths stay the same.
    """
    return re.sub(r"_unfused\.(\d+)\.(?:([lr])_cell\.)?", lambda m: f"{m[2] or 'l'}{m[1]}_", path)


class Block:
    """The base of all layers and networks. A subclass defines `forward`, and `block(x)` runs it.

    A block or a parameter that is assigned to an attribute is registered: `collect_params`,
    `initialize` and `save_parameters` find it. One that is only in a list or a dict is not.

    Args:
        prefix: What its parameters' names start with. By default it is the class's name and a
            number, such as "dense0_". It follows the prefix of the enclosing `name_scope`.
        params: Another block's parameters, to share.
    """

    # True for a class that only hands arrays to other code, so they may be of mx.nd or of mx.np.
    _passes_arrays_on = False

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        for name, value, kind in (("prefix", prefix, str), ("params", params, ParameterDict)):
            if not isinstance(value, kind | None):
                hint = "; layers go to `add`" if next(_held_in(value), None) is not None else ""
                raise ArgumentTypeError(
                    f"{type(self).__name__}'s {name} must be a {kind.__name__}, "
                    f"not a {type(value).__name__}{hint}"
                )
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

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not vars(cls).get("_passes_arrays_on"):
            write_in_nd(cls, "hybrid_forward", "unroll", "begin_state", may_mix=False)

    def _alias(self) -> str:
        """The stem of its automatic name."""
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        """What its parameters' names start with, such as "dense0_"."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without those of the blocks inside it."""
        return self._params

    def name_scope(self) -> _NameScope:
        """A `with` scope in which new blocks and symbols get this block's prefix."""
        return _NameScope(self)

    def _settings(self) -> str:
        """What its `repr` shows between the brackets, before any children."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}" for name, child in self._children.items())
        inside = textwrap.indent(children, "  ") + "\n" if children else ""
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
        """Make `block` a child, under the key `name`, or else under its position."""
        self._children[str(len(self._children)) if name is None else name] = block

    def register_forward_pre_hook(self, hook: Callable[[Block, Any], None]) -> HookHandle:
        """Call `hook(block, inputs)` before each call, until the returned handle is detached."""
        return HookHandle().attach(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[[Block, Any, Any], None]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each call, until the handle is detached.

        Inside a hybridized parent the block is called only for tracing, with symbols.
        """
        return HookHandle().attach(self._forward_hooks, hook)

    def register_op_hook(
        self, callback: Callable[..., Any] | None, monitor_all: bool = False
    ) -> None:
        """Watch the operators of the hybridized blocks in this one, which then run unfused.

        Args:
            callback: `callback(name, operator, array)` gets each output as an NDArray, and the
                two names as bytes, such as b"dense0_fwd_output". None removes the hook.
            monitor_all: Whether it also gets each operator's inputs, before its outputs.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def apply(self, fn: Callable[[Block], Any]) -> Self:
        """Call `fn` on each block inside this one, and then on this one. Returns this block."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def summary(self, *inputs: Any) -> None:
        """Run on these inputs, and print each inner block's output shape and parameter count."""
        print(summarize(self, inputs))

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and of all the blocks inside it, by name.

        Args:
            select: A regular expression that must match the start of a name, such as ".*weight".
        """
        for place in {place for place, item in self._unregistered() if isinstance(item, Block)}:
            warnings.warn(
                f"{place} holds blocks that are not its children: "
                "put them in a Sequential, or call register_child",
                stacklevel=2,
            )
        found = ParameterDict(self._params.prefix)
        own = dict(self._params.items()) | {p.name: p for p in self._reg_params.values()}
        found.update({n: p for n, p in own.items() if not select or re.match(select, n)})
        found._left_out = {
            param: place
            for param, place in self._unnamed_params().items()
            if param.name not in own and (not select or re.match(select, param.name))
        }
        for child in self._children.values():
            found.update(child.collect_params(select))
        return found

    def _unregistered(self) -> Iterator[tuple[str, Block | Parameter]]:
        """The blocks and parameters that are only in a container, each with that attribute."""
        known = set(map(id, [*self._children.values(), *self._reg_params.values()]))
        for name, value in vars(self).items():
            if isinstance(value, _CONTAINERS):
                place = f"{type(self).__name__}.{name}"
                yield from ((place, item) for item in _held_in(value) if id(item) not in known)

    def _unnamed_params(self) -> dict[Parameter, str]:
        """Its parameters that may have no path of attribute names, and where each is held.

        `save_parameters` would miss them, unless another block has them as attributes.
        """
        held = {
            param: f"{type(self).__name__}.params"
            for name, param in self._params.items()
            if name.removeprefix(self._params.prefix) not in self._reg_params
        }
        for place, item in self._unregistered():
            inside = (
                item._collect_params_with_prefix().values() if isinstance(item, Block) else [item]
            )
            held |= dict.fromkeys(inside, place)
        return held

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
        """Give all parameters their first values. Those with unknown sizes wait for a batch.

        Args:
            init: The initializer, or its name, for parameters that have none of their own.
            ctx: A context, or a list of them that each get a copy. By default the current one.
            verbose: Whether to log how each parameter was filled.
            force_reinit: Whether to replace existing values. Otherwise they stay, with a warning.
        """
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Call `HybridBlock.hybridize` with these arguments on the HybridBlocks inside this one."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert all parameters to `dtype`, such as "float16". Inputs must then have it too."""
        params = {*self._params.values(), *self._reg_params.values()}
        parts: list[Block | Parameter] = [*self._children.values(), *params]
        change_all(parts, lambda part: part.cast(dtype))

    @repeatable
    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Save the parameters under their attributes' paths, such as "features.0.weight".

        So any network of the same structure can load the file, whatever its prefixes are.

        Args:
            filename: The file to write.
            deduplicate: Whether a shared parameter is saved once, and not under each path.
        """
        params = self._collect_params_with_prefix()
        held: dict[Parameter, str] = {}
        self.apply(lambda block: held.update(block._unnamed_params()))
        check_none_lost(held, params.values(), "saved")
        if deduplicate:
            last_paths = {param: path for path, param in params.items()}
            params = {path: param for param, path in last_paths.items()}
        nd.save(filename, {name: param._reduce() for name, param in params.items()})

    def save(self, prefix: Path) -> None:
        """Write PREFIX-model.json and PREFIX-model.params, for `load`."""
        self.save_parameters(f"{prefix}-model.params")
        write_outline(f"{prefix}-model.json", self)

    def load(self, prefix: Path) -> None:
        """Load the files of `save` into a block that was built in the same way."""
        follow_outline(f"{prefix}-model.json", self)
        self.load_parameters(f"{prefix}-model.params")

    def save_params(self, filename: Path) -> None:
        """Save the parameters by name, without this block's prefix: MXNet's older format."""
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
        """Load a file of `save_parameters`, `save_params` or `export`: all of it, or nothing.

        The block need not be initialized.

        Args:
            filename: The file to read.
            ctx: A context or a list. By default a parameter stays where it is, or is on the CPU.
            allow_missing: Whether parameters may be absent from the file.
            ignore_extra: Whether the file may have arrays that no parameter takes.
            cast_dtype: Whether a saved array may have another dtype than its parameter.
            dtype_source: The dtype that wins then: "current" or "saved".
        """
        values, params = read_named(filename), self._collect_params_with_prefix()
        params |= {old: params[path] for path in params if (old := _older_path(path)) in values}
        leniency, casting = (allow_missing, ignore_extra), (cast_dtype, dtype_source)
        has_paths = any("." in name and ":" not in name for name in values)
        if params and (has_paths or values.keys() <= params.keys()):
            load_into(params, values, filename, ctx, *leniency, *casting)
        else:
            self.collect_params().load_dict(values, ctx, *leniency, self.prefix, filename, *casting)

    load_params = load_parameters

    def __call__(self, *args: Any) -> Any:
        if modes.np_caller:  # a built-in block calls this one, which may be written in mx.np
            return in_np(Block.__call__, self, *args)
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):  # a hook may detach itself
                hook(self, args)
        try:
            output = self.forward(*args)
        except MXNetError as error:
            _name_the_block(error, self)
            raise
        is_several = modes.np_array and isinstance(output, (list, tuple))
        if is_several and holds(output, True) and holds(output, False):
            raise ArgumentTypeError(
                f"{self.name} gives arrays of both mx.np and mx.nd: "
                "convert some with as_np_ndarray() or as_nd_ndarray()"
            )
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, output)
        return output

    def forward(self, *args: Any) -> Any:
        """Compute the outputs from the inputs. Subclasses define it; callers call the block."""
        raise NotImplementedError
