"""Parameters by name."""

from __future__ import annotations

import copy
import os
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from .. import initializer, ndarray as nd
from ..base.attributes import Shape, parse_argument
from ..base.dtypes import as_dtype
from ..base.errors import MXNetError, check, check_argument, suggestion
from ..base.interruption import change_all
from ..base.lists import as_list
from ..context import Context, device_of
from ..files.access import Path
from ..files.saves import repeatable
from ..ndarray import NDArray
from ..symbol.checkpoint import bare_name
from .parameter import DEFAULT_INITIALIZER, Constant, MismatchError, Parameter


def read_named(filename: Path) -> dict[str, NDArray]:
    """The arrays of a file, which must have names."""
    loaded = nd.load(filename) or {}
    check(isinstance(loaded, dict), f"the arrays in {os.fspath(filename)} have no names")
    return dict(loaded)


def load_into(
    params: Mapping[str, Parameter],
    values: Mapping[str, NDArray],
    source: object,
    ctx: Any,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Give the parameters their values. If anything is wrong, none of them changes."""
    check_argument(dtype_source in ("current", "saved"), "dtype_source is 'current' or 'saved'")
    given = {params[name] for name in values if name in params}  # one may have several names
    missing = [name for name, param in params.items() if param not in given]
    extra = [name for name in values if name not in params]
    problems = []
    if missing and not allow_missing:
        problems.append(f"it lacks {_brief(missing)} (see allow_missing)")
    if extra and not ignore_extra:
        problems.append(f"there is no place for {_brief(extra)} (see ignore_extra)")
    names = [name for name in params if name in values]
    for name in names:
        try:
            params[name]._check_load(values[name], cast_dtype)
        except MXNetError as error:
            problems.append(str(error))
    if problems:
        raise MismatchError(f"cannot load {source}: " + "\n  ".join(problems))
    for context in as_list(ctx):
        device_of(context)
    change_all(
        names, lambda name: params[name]._load_init(values[name], ctx, cast_dtype, dtype_source)
    )


def check_none_lost(held: Mapping[Parameter, str], kept: Iterable[Parameter], verb: str) -> None:
    """Raise if a parameter with a value is not among the kept. `held` says where each is."""
    known = set(kept)
    for param, place in held.items():
        has_value = param._replicas or param._deferred_init
        if has_value and param not in known and not isinstance(param, Constant):
            raise MXNetError(
                f"{param.name} in {place} would not be {verb}: a block knows only the blocks and "
                "parameters that are its attributes. Use a Sequential, register_child or setattr"
            )


def _brief(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


class ParameterDict:
    """Parameters by name, in order. `Block.params` and `Block.collect_params` give one.

    Args:
        prefix: What `get` puts before a name.
        shared: Where `get` looks for a parameter before it makes one.
    """

    # What `collect_params` saw in a block's lists and dicts but did not collect, and where.
    _left_out: Mapping[Parameter, str] = {}

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}

    @property
    def prefix(self) -> str:
        """What `get` puts before a name."""
        return self._prefix

    def __repr__(self) -> str:
        lines = "".join(f"  {param}\n" for param in self.values())
        return f"{self._prefix} (\n{lines})".removeprefix(" ")

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __len__(self) -> int:
        return len(self._params)

    def __bool__(self) -> bool:
        return True

    def items(self) -> ItemsView[str, Parameter]:
        """The pairs of a full name and its parameter."""
        return self._params.items()

    def keys(self) -> KeysView[str]:
        """The full names."""
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        """The parameters."""
        return self._params.values()

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter called prefix + `name`, which is made if it is neither here nor shared.

        The keywords are those of `Parameter`. An existing parameter must agree with them.
        """
        name = self._prefix + name
        param = self._find(name)
        if param is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        if kwargs.get("shape") is not None:
            param.shape = parse_argument(f"the shape of {name}", Shape, kwargs["shape"])
        if kwargs.get("dtype") is not None:
            wanted, known = as_dtype(kwargs["dtype"]), as_dtype(param.dtype)
            check(wanted == known, f"{name} is shared as {known}, so it cannot be {wanted}")
        for key in ("grad_req", "lr_mult", "wd_mult"):
            value, existing = kwargs.get(key), getattr(param, key)
            check(value in (None, existing), f"{name} is shared with {key} {existing}, not {value}")
        param.init = kwargs.get("init") if param.init is None else param.init
        return param

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """The `Constant` called prefix + `name`, which is made from `value` if there is none."""
        name = self._prefix + name
        param = self._find(name)
        if param is None:
            check(value is not None, f"there is no constant {name}; give its value")
            return self._params.setdefault(name, Constant(name, value))
        is_same = value is None or (
            isinstance(param, Constant)
            and np.array_equal(param.value, np.asarray(value, param.dtype))
        )
        check(is_same, f"{name} exists, and is not a constant with this value")
        return param

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of `other`. Two different ones must not have the same name."""
        for name, param in other.items():
            check(self._params.get(name, param) is param, f"two parameters are called {name}")
        self._params.update(other.items())
        self._left_out = {**self._left_out, **getattr(other, "_left_out", {})}

    def _check_complete(self, for_training: bool = False) -> None:
        """Refuse to save or train these without others that their blocks hold."""
        left_out = {
            param: place
            for param, place in self._left_out.items()
            if param.grad_req != "null" or not for_training
        }
        check_none_lost(left_out, self.values(), "trained" if for_training else "saved")

    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Any = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Give each parameter its first value. The arguments are those of `Block.initialize`."""
        default = init or DEFAULT_INITIALIZER
        if verbose:  # on a copy, since an initializer may be shared, as the default is
            default = copy.copy(initializer.create(default)).set_verbosity(verbose=True)
        # Decided first, since a parameter is initialized again if Ctrl-C interrupts it.
        is_forced = {param: force_reinit or not param._replicas for param in self.values()}
        change_all(is_forced, lambda param: param.initialize(None, ctx, default, is_forced[param]))

    def zero_grad(self) -> None:
        """Set all gradients to zero, as is needed between steps if `grad_req` is "add"."""
        for param in self.values():
            param.zero_grad()

    def reset_ctx(self, ctx: Any) -> None:
        """Move all parameters to a context, or to a list of them."""
        for param in self.values():
            param._check_initialized()
        change_all(self.values(), lambda param: param.reset_ctx(ctx))

    def list_ctx(self) -> list[Context]:
        """The contexts that any of the parameters is on."""
        return list(dict.fromkeys(ctx for param in self.values() for ctx in param.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, of every parameter."""
        # A script may add attributes of its own, but a name close to one of ours is a typo.
        if not all(hasattr(param, name) for param in self.values()):
            hint = suggestion(name, ("grad_req", "lr_mult", "wd_mult", "init", "dtype"))
            check_argument(not hint, f"a parameter has no attribute {name!r}{hint}")
        for param in self.values():
            setattr(param, name, value)

    @repeatable
    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Write the values to a file by name, without the `strip_prefix` that each must have."""
        self._check_complete()
        for name in self:
            check_argument(name.startswith(strip_prefix), f"{name} lacks the prefix {strip_prefix}")
        nd.save(filename, {n.removeprefix(strip_prefix): p._reduce() for n, p in self.items()})

    def load(
        self,
        filename: Path,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read a file from `save`, from `export` or from a Module: all of it, or nothing.

        `restore_prefix` is put before the file's names. The other arguments are those of
        `Block.load_parameters`.
        """
        options = allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source
        self.load_dict(read_named(filename), ctx, *options)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Path | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Like `load`, from the arrays by name in `param_dict`. `filename` is for errors."""
        values = {}
        for key, value in param_dict.items():
            name = bare_name(key)
            is_whole = name in self and restore_prefix + name not in self
            values[name if is_whole else restore_prefix + name] = value
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        load_into(self._params, values, filename or "the given arrays", ctx, *options)
