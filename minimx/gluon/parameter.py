"""A parameter: its value and gradient on each device, and a shape that may come later."""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .. import initializer, ndarray as nd, symbol as sym
from ..backends import Device
from ..base.attributes import Shape, parse_argument
from ..base.dtypes import as_dtype
from ..base.errors import ArgumentError, MXNetError, check, check_argument, check_precondition
from ..base.faces import in_face
from ..base.interruption import change_all
from ..base.lists import as_list
from ..base.modes import mode_scope, modes
from ..context import Context, cpu, current_context, device_of
from ..imperative.backward import check_request
from ..kvstore.average import average
from ..kvstore.replicas import spread
from ..ndarray import NDArray
from ..ndarray.ndarray import STYPES, sparse_module

DEFAULT_INITIALIZER = initializer.Uniform()

# Held while a first call settles shapes and builds graphs, which several threads may attempt.
settling = threading.RLock()


# A distributed Trainer shares rank 0's value as soon as there is one.
after_first_value: weakref.WeakKeyDictionary[Parameter, Callable[[Parameter], None]]
after_first_value = weakref.WeakKeyDictionary()


class DeferredInitializationError(MXNetError):
    """A parameter was used before the first batch had settled its shape."""


class MismatchError(ArgumentError, AssertionError):
    """Values that do not fit the parameters: in MXNet an `AssertionError` or a `ValueError`."""


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a parameter's shape is given, and has no unknown size: 0 or -1."""
    return shape is not None and all(size > 0 for size in shape)


def merge_shapes(name: str, known: Sequence[int] | None, given: Sequence[int]) -> Shape:
    """The sizes that either shape knows, where 0 or -1 is unknown. They must not conflict."""
    if known is None:
        return tuple(given)
    fits = len(known) == len(given) and all(a == b or min(a, b) <= 0 for a, b in zip(known, given))
    if not fits:
        raise MismatchError(f"{name} has shape {tuple(known)}, so it cannot take {tuple(given)}")
    return tuple(b if a <= 0 else a for a, b in zip(known, given))


class Parameter:
    """A learnt array of a block, with its gradient, and a copy of both on each of its contexts.

    Blocks make theirs with `self.params.get(name, shape=...)`. It has no value until `initialize`.

    Args:
        name: Its name in symbols and checkpoints.
        grad_req: Whether backward is to "write" the gradient, "add" to it, or skip it: "null".
        shape: Its sizes, where 0 is unknown.
        dtype: Its type. None is float32, unless `HybridBlock.infer_type` finds another.
        lr_mult, wd_mult: Factors for the learning rate and the weight decay.
        init: Its own initializer, which comes before the network's.
        allow_deferred_init: Whether `initialize` may wait for a batch to settle unknown sizes.
        differentiable: If false, `grad_req` is always "null", as for running statistics.
        stype: With "row_sparse", `row_sparse_data` gives some of its rows. It always keeps all.
        grad_stype: With "row_sparse", its gradient has just the rows that were read.
    """

    _stype = _grad_stype = "default"
    _has_dtype = True  # for pickles that do not say
    _layout: str | None = None  # its layer's, if it is a convolution's weight
    _is_numpy = False  # whether it shows its NDArrays as arrays of `mx.np`
    _is_computed = False  # whether a subclass overrides `data`, as for weight dropout

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: Any = "float32",
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for given in (stype, grad_stype):
            check_precondition(given in STYPES, f"the storage type {given!r} is none of {STYPES}")
        self._stype, self._grad_stype = stype, grad_stype
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape: Any = (
            None if shape is None else parse_argument(f"the shape of {name}", Shape, shape)
        )
        self._dtype = as_dtype(dtype or "float32").type
        self._has_dtype, self._is_numpy = dtype is not None, modes.np_array
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._replicas: dict[Device, NDArray] = {}
        self._deferred_init: Any = ()  # (initializer, contexts, network's initializer, value)
        self._var: sym.Symbol | None = None
        self._grad_req = "null"
        self.grad_req = grad_req

    def __init_subclass__(cls) -> None:
        cls._is_computed = cls.data is not Parameter.data

    def __repr__(self) -> str:
        dtype = as_dtype(self._dtype).name
        return f"{type(self).__name__} {self.name} (shape={self.shape}, dtype={dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_replicas": list(self._replicas.values()), "_var": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(state["_replicas"])

    @property
    def grad_req(self) -> str:
        """What backward does with its gradient: "write", "add" or "null", which freezes it."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        check_request(request)
        request = request if self._differentiable else "null"
        if request != self._grad_req:
            self._grad_req = request
            self._adopt([array.detach() for array in self._replicas.values()])

    @property
    def dtype(self) -> Any:
        """The NumPy type of its elements. Assigning to it calls `cast`."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """Its sizes, where 0 is unknown, or -1 under `np_shape`. Assigning fills those in."""
        if modes.np_shape and self._shape is not None:
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._shape = merge_shapes(self.name, self._shape, shape)

    @property
    def _data(self) -> list[NDArray] | None:
        return self.list_data() if self._replicas else None

    @property
    def _grad(self) -> list[NDArray] | None:
        return self.list_grad() if self._replicas and self._grad_req != "null" else None

    def _adopt(self, arrays: Sequence[NDArray]) -> None:
        """Make these arrays its copies, one for each device, and give them gradients."""
        for array in arrays:
            array.parameter = weakref.ref(self)
            if self._grad_req != "null":
                array.attach_grad(self._grad_req, self._grad_stype)
        self._replicas = {array.device: array for array in arrays}

    def _place(self, value: NDArray, contexts: Sequence[Context]) -> None:
        value = value.as_nd_ndarray()._dense().detach().astype(self._dtype, copy=False)
        self._is_numpy |= modes.np_array
        self._adopt([value.copyto(context) for context in dict.fromkeys(contexts)])
        self._deferred_init = ()

    def initialize(
        self,
        init: Any = None,
        ctx: Context | Sequence[Context] | None = None,
        default_init: Any = DEFAULT_INITIALIZER,
        force_reinit: bool = False,
    ) -> None:
        """Give it a value: now, or as soon as its shape is known.

        Args:
            init: The initializer. By default its own, or if it has none `default_init`.
            ctx: A context, or a list of them that each get a copy. By default the current one.
            default_init: The network's initializer.
            force_reinit: Whether to replace an existing value. Otherwise it stays, with a warning.
        """
        if self._replicas and not force_reinit:
            warnings.warn(f"{self.name} has a value already; pass force_reinit=True", stacklevel=2)
            return
        is_known = shape_is_known(self._shape)
        check_argument(
            is_known or self._allow_deferred_init,
            f"{self.name} cannot be initialized with shape {self._shape}: give all its sizes",
        )
        chosen = next(item for item in (init, self.init, default_init) if item is not None)
        contexts = as_list(ctx) or [current_context()]
        self._is_numpy |= modes.np_array
        if is_known:  # the old value stays until there is a new one
            self._fill(chosen, contexts, default_init, None)
        else:
            self._replicas, self._deferred_init = {}, (chosen, contexts, default_init, None)

    def _finish_deferred_init(self) -> None:
        with settling:
            if not self._deferred_init:
                return
            check(
                shape_is_known(self._shape),
                f"nothing settles the shape {self._shape} of {self.name}: give its layer "
                "in_units or in_channels",
            )
            self._fill(*self._deferred_init)

    def _fill(
        self, chosen: Any, contexts: Sequence[Context], default: Any, value: NDArray | None
    ) -> None:
        with mode_scope(recording=False, tracer=None):
            if value is None:
                value = nd.zeros(self._shape, cpu(), self._dtype)
                fill = default if callable(default) else initializer.create(default)
                # A chosen Initializer fills it as a weight, whatever its name is.
                own = chosen if chosen is not fill or hasattr(fill, "_init_weight") else None
                attributes = {"__init__": own, "__layout__": self._layout}
                fill(initializer.InitDesc(self.name, attributes), self._shown(value))
            self._place(value, contexts)
            if announce := after_first_value.pop(self, None):
                announce(self)

    def _check_load(self, value: NDArray, cast_dtype: bool) -> None:
        merge_shapes(self.name, self._shape, value.shape)
        check(
            cast_dtype or value.spec.dtype == as_dtype(self._dtype),
            f"{self.name} is {as_dtype(self._dtype)}, but was saved as {value.spec.dtype}; "
            "pass cast_dtype=True",
        )

    def _load_init(
        self, data: NDArray, ctx: Any, cast_dtype: bool = False, dtype_source: str = "current"
    ) -> None:
        """Take a saved value, whether or not it has had `initialize`."""
        self._check_load(data, cast_dtype)
        if cast_dtype and dtype_source == "saved":
            self.cast(data.dtype)
        self.shape = data.shape
        current = self.list_ctx() if self._replicas or self._deferred_init else [cpu()]
        contexts = as_list(ctx) or current
        if self._replicas and set(contexts) == set(current):
            self.set_data(data)
        else:
            self._place(data, contexts)

    def _reduce(self) -> NDArray:
        """The mean over the devices, on the CPU."""
        return average(self._arrays()).copyto(cpu())

    def _check_initialized(self) -> None:
        if not (self._replicas or self._deferred_init):
            raise MismatchError(f"{self.name} has no value: call initialize, or load parameters")

    def reset_ctx(self, ctx: Context | Sequence[Context] | None) -> None:
        """Move it to a context or a list of them. It gets new arrays, and its gradient is lost."""
        self._check_initialized()
        contexts = as_list(ctx) or [current_context()]
        if self._deferred_init:
            self._deferred_init = (self._deferred_init[0], contexts, *self._deferred_init[2:])
        else:
            self._place(self._reduce(), contexts)

    def set_data(self, data: Any) -> None:
        """Write `data`, an array of its shape, to every copy, in place."""
        self._check_initialized()
        data = (
            data.as_nd_ndarray()
            if isinstance(data, NDArray)
            else nd.array(data, cpu(), self._dtype)
        )
        shape = merge_shapes(self.name, self._shape, data.shape)
        if self._deferred_init:
            self._deferred_init = (*self._deferred_init[:3], data.detach().copy())
        else:
            change_all(self._arrays(), lambda array: spread(data, [array]))
        self._shape = shape

    def cast(self, dtype: Any) -> None:
        """Convert it to `dtype`. It gets new arrays, and its gradient is lost."""
        kind = as_dtype(dtype).type
        self._adopt([array.detach().astype(dtype) for array in self._replicas.values()])
        self._dtype, self._has_dtype, self._var = kind, True, None

    def _shown(self, nested: Any) -> Any:
        """Its arrays or its variable in `mx.np` or in `mx.nd`, whichever the caller uses."""
        is_numpy = modes.np_array or (self._is_numpy and not modes.np_caller)
        return in_face(nested, True) if is_numpy else nested

    def list_data(self) -> list[NDArray]:
        """Its value on each context, in the order of `list_ctx`."""
        arrays: list[NDArray] = self._shown(self._arrays())
        return arrays

    def _arrays(self) -> list[NDArray]:
        if self._replicas:
            return list(self._replicas.values())
        if self._deferred_init:
            raise DeferredInitializationError(
                f"{self.name} has no value until a first batch has settled its shape"
            )
        raise MXNetError(f"{self.name} has no value: call initialize, or load parameters")

    def _on(self, device: Device) -> NDArray:
        device = device if device in self._replicas else device.home
        if device not in self._replicas:
            homes = ", ".join(str(array.device) for array in self._arrays())
            raise MXNetError(f"{self.name} is on {homes}, but not on {device}")
        return self._replicas[device]

    def data(self, ctx: Context | None = None) -> Any:
        """Its array, not a copy, on `ctx`: by default its only context, or else the current one."""
        return self._shown(self._array(ctx))

    def _array(self, ctx: Context | None) -> NDArray:
        arrays = self._arrays()
        return arrays[0] if ctx is None and len(arrays) == 1 else self._on(device_of(ctx))

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """A `row_sparse` copy of the rows `row_id`, on their context. Gradients go to `grad`."""
        return self._rows_of(self._array(row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """`row_sparse_data` for each context."""
        return [self._rows_of(array, row_id) for array in self._arrays()]

    def _rows_of(self, array: NDArray, row_id: NDArray) -> NDArray:
        check(self._stype == "row_sparse", f"{self.name} is not row_sparse, so use data()")
        rows: NDArray = sparse_module("operators").retain(array, row_id)
        rows.origin = array.origin
        return rows

    def grad(self, ctx: Context | None = None) -> Any:
        """Its gradient, which has its shape, on a context that is chosen as in `data`."""
        return self._shown(self._grad_of(self._array(ctx)))

    def list_grad(self) -> list[NDArray]:
        """Its gradient on each context, in the order of `list_ctx`."""
        grads: list[NDArray] = self._shown(self._grads())
        return grads

    def _grads(self) -> list[NDArray]:
        return list(map(self._grad_of, self._arrays()))

    def _grad_of(self, array: NDArray) -> NDArray:
        check(self._grad_req != "null", f"{self.name} has no gradient: its grad_req is 'null'")
        grad: NDArray = array.grad
        return grad

    def list_ctx(self) -> list[Context]:
        """The contexts that it is on, or will be on once its shape is known."""
        if self._deferred_init:
            return list(self._deferred_init[1])
        return [array.context for array in self._arrays()]

    @property
    def _context_count(self) -> int:
        return len(self._deferred_init[1] if self._deferred_init else self._replicas)

    def zero_grad(self) -> None:
        """Set its gradients to zero, as is needed between steps if `grad_req` is "add"."""
        for grad in in_face(self._grad or (), False):
            nd.zeros(grad.shape, out=grad)

    def var(self) -> Any:
        """The variable that stands for it in symbols."""
        return self._shown(self._variable())

    def _variable(self) -> sym.Symbol:
        with settling:
            if self._var is None:
                init = (
                    self.init if isinstance(self.init, str) or hasattr(self.init, "dumps") else None
                )
                factors = self.lr_mult, self.wd_mult
                dtype = self._dtype if self._has_dtype else None
                declared = self.shape, *factors, dtype, init, self._stype
                self._var = sym.var(self.name, None, *declared)
            return self._var


class Constant(Parameter):
    """A parameter that is saved and moved with its block, but never trained.

    Args:
        name: Its name in symbols and checkpoints.
        value: An array, or what `mx.nd.array` takes.
    """

    def __init__(self, name: str, value: Any) -> None:
        self.value = value if isinstance(value, NDArray) else self._shown(nd.array(value, cpu()))
        super().__init__(name, "null", self.value.shape, self.value.dtype, differentiable=False)

    def initialize(
        self,
        init: Any = None,
        ctx: Context | Sequence[Context] | None = None,
        default_init: Any = DEFAULT_INITIALIZER,
        force_reinit: bool = False,
    ) -> None:
        """Put its value on the contexts `ctx`. The network's initializer has no effect on it."""
        super().initialize(
            init or initializer.Constant(self.value.as_nd_ndarray()),
            ctx,
            default_init,
            force_reinit,
        )


def __getattr__(name: str) -> Any:
    """Scripts import ParameterDict from here, where MXNet had it."""
    if name != "ParameterDict":
        raise AttributeError(name)
    from .parameter_dict import ParameterDict

    return ParameterDict
