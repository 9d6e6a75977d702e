"""The NDArray class."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backends import Device
from ..base.attributes import Shape, parse
from ..base.dtypes import as_dtype, is_float
from ..base.errors import (
    ArgumentError,
    ArgumentTypeError,
    MXNetError,
    check,
    check_argument,
    suggestion,
)
from ..base.modes import modes
from ..context import Context, context_of, device_of
from ..imperative.array import Array, Storage
from ..imperative.backward import backward, mark_variable
from ..imperative.dispatch import invoke
from ..imperative.tape import Linear, Variable, check_writable, is_tracked, record_through_view
from ..imperative.tracing import refuse_elements
from ..ops.core.by_name import build, naming_errors
from ..ops.core.namespaces import (
    ARITHMETIC,
    NUMBERS,
    SPARSE_SWITCHES,
    add_methods,
    refuse_numpy,
    split_arguments,
    split_v2_attributes,
)
from ..ops.core.registry import NamedOperator, declared_inputs, lookup
from ..ops.library.tensor import binary as binary, masks as masks  # they register its arithmetic
from ..ops.library.tensor.shapes import decode_shape
from . import indexing, traced_indexing

if TYPE_CHECKING:
    from ._methods import Methods
else:
    Methods = Array

_NO_ATTRIBUTES: dict[str, Any] = {}

# Libraries and tests written for MXNet import these two from this module.
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, "default": 0, "row_sparse": 1, "csr": 2}
py_slice = slice

STYPES = ("default", "row_sparse", "csr")  # in the order of their numbers


@functools.cache
def sparse_module(name: str) -> Any:
    """One of those in sparse/, which a program without sparse arrays never loads."""
    return importlib.import_module(f"{__package__}.sparse.{name}")


def make_function(cls: type[NamedOperator], alias: str) -> Callable[..., Any]:
    """`mx.nd.NAME`."""
    arrangements: dict[tuple[Any, ...], _Arrangement] = {}  # by the arguments' names and types
    switch = next((name for name in SPARSE_SWITCHES if name in cls.defaults), None)

    def function(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
        is_simple = out is None and switch is None
        for argument in args:
            if type(argument) is not NDArray:
                is_simple = False
        if kwargs:
            for argument in kwargs.values():
                if argument is None or isinstance(argument, _ARRAYS):
                    is_simple = False
        if not is_simple:
            return in_general(args, kwargs, out, name or "")
        results = invoke(cls, args, kwargs, NDArray, None, name or "")
        return results if len(results) > 1 else results[0]

    def in_general(args: Sequence[Any], kwargs: dict[str, Any], out: Any, name: str) -> Any:
        values = (*args, *kwargs.values())
        form = (*kwargs, *map(type, values))
        if (places := arrangements.get(form)) is None:
            places = _arrange(cls, args, kwargs)
            if places.is_fixed:
                arrangements[form] = places
        inputs = [values[at] for at in places.inputs]
        attributes = {key: values[at] for key, at in places.attributes}
        targets = out if out is None or isinstance(out, (list, tuple)) else [out]
        is_sparse = places.has_sparse or (switch and attributes.get(switch, cls.defaults[switch]))
        for array in targets or ():
            is_sparse = is_sparse or getattr(array, "is_sparse", False)
        if is_sparse:
            results = sparse_module("operators").call_by_name(cls, inputs, attributes, targets)
        else:
            results = invoke(cls, inputs, attributes, NDArray, targets, name)
        return out if out is not None else results if len(results) > 1 else results[0]

    return function


class _Arrangement(NamedTuple):
    """Where among a call's arguments its inputs and its attributes are."""

    inputs: list[int]
    attributes: list[tuple[str, int]]
    is_fixed: bool  # whatever the attributes' values
    has_sparse: bool


def _arrange(cls: type[NamedOperator], args: Sequence[Any], kwargs: dict[str, Any]) -> _Arrangement:
    refuse_numpy(cls.name, (*args, *kwargs.values()))
    # An array may be given twice, so each place gets an object of its own.
    values = [NDArray.__new__(NDArray) if isinstance(v, NDArray) else v for v in args]
    by_name = {
        k: NDArray.__new__(NDArray) if isinstance(v, NDArray) else v for k, v in kwargs.items()
    }
    given, named, attributes = split_arguments(cls, values, by_name, NDArray)
    inputs = given + in_order(cls, named, len(given), attributes) if named else given
    places = {id(value): at for at, value in enumerate((*values, *by_name.values()))}
    by_position = [name for name in attributes if name not in kwargs]
    names = [*by_position, *kwargs]
    pairs = enumerate(names, len(args) - len(by_position))
    is_open = any(item.kind is item.VAR_POSITIONAL for item in declared_inputs(cls))
    return _Arrangement(
        [places[id(array)] for array in inputs],
        [(name, at) for at, name in pairs if name in attributes],
        not (named and is_open),
        any(isinstance(v, NDArray) and v.is_sparse for v in (*args, *kwargs.values())),
    )


def in_order(
    cls: type[NamedOperator], named: dict[str, NDArray], first: int, attributes: dict[str, Any]
) -> list[NDArray]:
    """The inputs that were given by name, which follow `first` others."""
    declared = declared_inputs(cls)
    with naming_errors(cls):
        if any(item.kind is item.VAR_POSITIONAL for item in declared):
            order = list((build(cls, attributes).input_names() or ())[first:] or named)
        else:
            order = [item.name for item in declared[first:]]
        for name in named:
            if name not in order:
                raise MXNetError(f"there is no input {name!r}{suggestion(name, order)}")
        for item in declared[first:]:
            is_optional = item.default is not item.empty or item.kind is item.VAR_POSITIONAL
            check(is_optional or item.name in named, f"the input {item.name} is missing")
    return [named[name] for name in order if name in named]


@functools.cache
def operator_function(name: str) -> Callable[..., Any]:
    return make_function(lookup(name), name)


def arithmetic_method(name: str, reflected: bool = False) -> Callable[[NDArray, Any], NDArray]:
    forms = ARITHMETIC[name]
    on_arrays = lookup(forms.broadcast)
    on_number = lookup(forms.reflected if reflected else forms.scalar)

    def method(self: NDArray, other: Any, out: list[NDArray] | None = None) -> NDArray:
        if (kind := type(other)) is float:
            return invoke(on_number, (self,), {"scalar": other}, NDArray, out)[0]
        if kind is NDArray or isinstance(other, NDArray):
            inputs = (other, self) if reflected else (self, other)
            if not (kind is NDArray is type(self)) and (other.is_numpy or self.is_numpy):
                refuse_numpy(name, inputs)
            return invoke(on_arrays, inputs, _NO_ATTRIBUTES, NDArray, out)[0]
        if isinstance(other, NUMBERS):
            return invoke(on_number, (self,), {"scalar": other}, NDArray, out)[0]
        raise TypeError(f"cannot {name} NDArray and {type(other).__name__}; use mx.nd.array on it")

    return method


def _in_place(name: str) -> Callable[[NDArray, Any], NDArray]:
    method: Any = arithmetic_method(name)
    return lambda self, other: method(self, other, [self])


class NDArray(Methods):
    """A dense array on a device. Make one with `mx.nd.array`, `zeros` and the like.

    `a[1]`, `a[1:3]`, `reshape` and `detach` share memory with `a`. What would need strides,
    such as `a.T`, `a[:, 1]` and `a[::2]`, is a copy.

    Arithmetic broadcasts, and `@` is the matrix product by NumPy's rules. A comparison gives a
    mask: 0 or 1, in the dtype of its operands. `&`, `|`, `^` and `~` combine masks, and take
    whatever is not zero as true. Between integers, though, the first three work bit by bit, and
    `~` refuses integers other than 0 and 1.
    """

    __array_priority__ = 1000.0  # so that `np.float32(2) * a` is left to us
    is_numpy = False  # whether it is an array of `mx.np`
    writable = True
    stype = "default"

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> Any:
        """The type of the elements, such as `np.float32`."""
        return self.spec.dtype.type

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def context(self) -> Context:
        return context_of(self.device)

    ctx = context

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed."""
        return self if self.ndim < 2 else self.transpose()

    # Leaving minimx.

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host."""
        if modes.tracer:
            refuse_elements()
        return self.device.read(self.buffer)  # type: ignore[no-any-return]

    def asscalar(self) -> Any:
        check_argument(self.size == 1, f"an array of shape {self.shape} is not a scalar")
        return self.asnumpy().reshape(())[()]

    def item(self, *index: Any) -> Any:
        """The only element, or the one at an index, as a Python number."""
        check_argument(index or self.size == 1, f"an array of shape {self.shape} is not a scalar")
        return self.asnumpy().item(*index)

    def tolist(self) -> Any:
        """The elements as Python numbers, in a level of lists for each axis."""
        return self.asnumpy().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        check_argument(copy is not False, "use np.from_dlpack to share an NDArray's memory")
        return self.asnumpy() if dtype is None else self.asnumpy().astype(dtype, copy=False)

    def __dlpack__(self, **options: Any) -> Any:
        if modes.tracer:
            refuse_elements()
        self.storage.is_shared = True
        return self.device.export(self.buffer, options)

    def __dlpack_device__(self) -> Any:
        return self.buffer.__dlpack_device__()

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule that shares this array's memory."""
        return self.__dlpack__()

    to_dlpack_for_write = to_dlpack_for_read

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __round__(self, ndigits: int | None = None) -> Any:
        """The only element, as a rounded Python number. The method `round` gives an array."""
        return round(self.item(), ndigits)

    def __format__(self, spec: str) -> str:
        """With a spec, as in `f"{loss:.3f}"`, the only element."""
        if spec and self.size != 1:
            raise ArgumentTypeError(f"the format {spec!r} takes one element, not {self.shape}")
        return format(self.item(), spec) if spec else str(self)

    def __bool__(self) -> bool:
        check_argument(self.size <= 1, f"an array of shape {self.shape} is neither true nor false")
        return bool(self.size and self.asscalar())

    def __repr__(self) -> str:
        sizes = "x".join(map(str, self.shape))
        return f"\n{self.asnumpy()}\n<{type(self).__name__} {sizes} @{self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from .serial import array_bytes, restore_array

        return restore_array, (array_bytes(self), self.device.name, self.device.index)

    def __setstate__(self, state: dict[str, bytes]) -> None:
        """MXNet pickles an array as an empty one, and then this state."""
        from .serial import restore_array

        array = restore_array(bytes(state["handle"]), "cpu", 0)._dense()
        Array.__init__(self, array.buffer, array.spec, array.device, array.storage)

    def wait_to_read(self) -> None:
        """Wait until the array has been computed."""
        self.device.synchronize()

    # Copies and views.

    def copy(self) -> NDArray:
        return self._moved(self.device)

    def __copy__(self) -> NDArray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.detach().copy()

    def _moved(self, device: Device) -> NDArray:
        if modes.tracer:
            (result,) = invoke(lookup("_copy"), [self], _NO_ATTRIBUTES, type(self))
            result.device = device
            return result
        result, home = self.own(device.copy(self.buffer), device), self.device
        if is_tracked(self):
            Linear(self, result, lambda grad: as_ndarray(grad)._moved(home))
        return result

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape, or to a new one on a device."""
        if isinstance(other, Context):
            return self._moved(device_of(other))
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an NDArray or a Context, not {type(other).__name__}")
        check(self.shape == other.shape, f"cannot copy shape {self.shape} into {other.shape}")
        if modes.tracer:
            other[...] = self
            return other
        check_writable(other)
        source, home = self.astype(other.spec.dtype, copy=False), self.device
        other.write(source.buffer)
        if is_tracked(source):
            Linear(source, other, lambda grad: as_ndarray(grad)._moved(home))
            record_through_view(other)
        return other

    def as_in_context(self, context: Context) -> NDArray:
        """This array if it is on that device, and otherwise a copy there."""
        device = device_of(context)
        return self if device is self.device else self._moved(device)

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        if not copy and as_dtype(dtype) == self.spec.dtype:
            return self
        return invoke(lookup("Cast"), [self], {"dtype": dtype}, NDArray)[0]

    def as_nd_ndarray(self) -> NDArray:
        return self

    def as_np_ndarray(self) -> Any:
        """The same array, with its place on the tape, as one of `mx.np`."""
        return self._as_kind(_numpy_kind())

    def _as_kind(self, kind: type[NDArray]) -> NDArray:
        if modes.tracer:
            traced = modes.tracer.array(modes.tracer.read(self), kind, self.device)
            return modes.tracer.view(self, traced)  # type: ignore[no-any-return]
        twin = kind(self.buffer, self.spec, self.device, self.storage)
        twin.origin, twin.bases = self.origin, [*self.bases, weakref.ref(self)]
        return twin

    def tostype(self, stype: str) -> NDArray:
        """A copy with the storage type "default", "row_sparse" or "csr"."""
        if stype == self.stype:
            return self.copy()
        return sparse_module("arrays").convert(self, stype)  # type: ignore[no-any-return]

    # What a sparse array gives for these, a dense one is already.

    def _dense(self, reader: str = "") -> NDArray:
        """The elements, to be read. It warns in the name of any `reader` if they are expanded."""
        return self

    def _for_writing(self) -> NDArray:
        """The elements, to be written."""
        return self

    def _stored(self) -> NDArray:
        """The stored values and perhaps some zeros, to be scaled or measured."""
        return self

    def reshape(self, *shape: Any, **options: Any) -> NDArray:
        """A view with another shape. It takes the codes and `reverse` of `mx.nd.reshape`."""
        sizes = options.pop("shape", shape[0] if len(shape) == 1 else shape)
        reverse = options.pop("reverse", False)
        if options:
            raise TypeError(f"reshape takes `shape` and `reverse`, not {', '.join(options)}")
        try:
            found = decode_shape(self.shape, codes := parse(Shape, sizes), reverse)
        except MXNetError as error:
            raise ArgumentError(f"reshape: {error}") from None
        if modes.tracer and codes:  # with its codes, an export takes any batch size
            return self._reshaped_by("reshape", True, shape=codes, reverse=reverse)
        return self._viewed_as(found)

    def _viewed_as(self, shape: Shape) -> NDArray:
        if modes.tracer:
            return modes.tracer.reshape(self, shape)  # type: ignore[no-any-return]
        result, original = self.view(self.buffer.reshape(shape)), self.shape
        if is_tracked(self):
            Linear(self, result, lambda grad: as_ndarray(grad)._viewed_as(original))
        return result

    def _reshaped_by(self, name: str, inplace: bool, **attributes: Any) -> NDArray:
        result: NDArray = operator_function(name)(self, **attributes)
        if inplace and modes.tracer:
            return modes.tracer.view(self, result)  # type: ignore[no-any-return]
        return self._viewed_as(result.shape) if inplace else result

    def flatten(self, inplace: bool = False) -> NDArray:
        """Merge all axes but the first: a copy, or with `inplace` a view."""
        return self._reshaped_by("flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Insert an axis of size one: a copy, or with `inplace` a view."""
        return self._reshaped_by("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: int | Shape | None = None, inplace: bool = False) -> NDArray:
        """Remove axes of size one: a copy, or with `inplace` a view."""
        return self._reshaped_by("squeeze", inplace, axis=axis)

    def broadcast_to(self, shape: Shape) -> NDArray:
        """Repeat along axes of size one. The shape may have more axes, in front."""
        padded = self._viewed_as((1,) * (len(shape) - self.ndim) + self.shape)
        return invoke(lookup("broadcast_to"), [padded], {"shape": shape}, NDArray)[0]

    def broadcast_like(self, rhs: NDArray, **axes: Any) -> NDArray:
        """Repeat along axes of size one to another array's shape, which may have more in front."""
        padded = self if axes else self._viewed_as((1,) * (rhs.ndim - self.ndim) + self.shape)
        result: NDArray = operator_function("broadcast_like")(padded, rhs, **axes)
        return result

    def split_v2(
        self, indices_or_sections: int | Shape, axis: int = 0, squeeze_axis: bool = False
    ) -> Any:
        """Cut into a number of equal parts, or before each of a tuple of indices."""
        cuts = split_v2_attributes(indices_or_sections)
        return operator_function("_split_v2")(self, axis=axis, squeeze_axis=squeeze_axis, **cuts)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> NDArray:
        return (traced_indexing.get_item if modes.tracer else indexing.get_item)(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        (traced_indexing.set_item if modes.tracer else indexing.set_item)(self, key, value)

    def slice_assign(self, rhs: NDArray, begin: Any, end: Any, step: Any) -> NDArray:
        """Assign to the part that `mx.nd.slice` would take."""
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> NDArray:
        return self.slice_assign(value, begin, end, step)  # type: ignore[arg-type]

    # Autograd.

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Have backward put this array's gradient in `grad`. It cuts the array's history."""
        options = {"shape": self.shape, "dtype": self.spec.dtype, "ctx": self.context}
        if (stype or self.stype) != "default":
            grad = sparse_module("creation").zeros(stype or self.stype, **options)
        elif self.device.kind == "cpu" and not modes.tracer:
            # The system backs these pages only once they are written, which inference never does.
            zeros = self.device.on_host(self.spec, np.zeros)
            grad = NDArray(zeros, self.spec, self.device, Storage())
        else:
            grad = invoke(lookup("_zeros"), (), options, NDArray)[0]._viewed_as(self.shape)
        mark_variable(self, grad, grad_req)

    @property
    def grad(self) -> Any:
        """The gradient's array, or None without `attach_grad`."""
        entry = self.origin[0] if self.origin else None
        return entry.grad if isinstance(entry, Variable) else None

    @property
    def _fresh_grad(self) -> bool:
        """Whether backward has written `grad` since a Trainer used it. Scripts also set it."""
        entry = self.origin[0] if self.origin else None
        return isinstance(entry, Variable) and entry.is_fresh

    @_fresh_grad.setter
    def _fresh_grad(self, is_fresh: bool) -> None:
        entry = self.origin[0] if self.origin else None
        if isinstance(entry, Variable):  # no other array has a gradient to be stale
            entry.is_fresh = bool(is_fresh)

    def detach(self) -> NDArray:
        """A view that is not on the tape."""
        if modes.tracer:
            cut = operator_function("BlockGrad")(self)._viewed_as(self.shape)
            return modes.tracer.view(self, cut, detaches=True)  # type: ignore[no-any-return]
        return type(self)(self.buffer, self.spec, self.device, self.storage)

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Compute the gradient of every variable that this depends on; its own is `out_grad`."""
        backward([self], [out_grad], retain_graph, train_mode)

    # Arithmetic. Arrays broadcast, and a number takes the dtype of the array.

    __add__ = __radd__ = arithmetic_method("add")
    __mul__ = __rmul__ = arithmetic_method("multiply")
    __sub__, __rsub__ = arithmetic_method("subtract"), arithmetic_method("subtract", True)
    __truediv__, __rtruediv__ = arithmetic_method("divide"), arithmetic_method("divide", True)
    __mod__, __rmod__ = arithmetic_method("modulo"), arithmetic_method("modulo", True)
    __pow__, __rpow__ = arithmetic_method("power"), arithmetic_method("power", True)
    __lt__, __le__ = arithmetic_method("lesser"), arithmetic_method("lesser_equal")
    __gt__, __ge__ = arithmetic_method("greater"), arithmetic_method("greater_equal")
    __eq__: Any = arithmetic_method("equal")
    __ne__: Any = arithmetic_method("not_equal")
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __imod__ = _in_place("divide"), _in_place("modulo")
    __hash__ = object.__hash__

    def __neg__(self) -> NDArray:
        return invoke(lookup("negative"), [self], _NO_ATTRIBUTES, NDArray)[0]

    def __pos__(self) -> NDArray:
        return self.copy()

    def __abs__(self) -> NDArray:
        return self.abs()

    def __matmul__(self, other: Any) -> NDArray:
        """The matrix product, by the rules of `mx.np.matmul`."""
        return operator_function("_npi_matmul")(self, self._factor(other))  # type: ignore[no-any-return]

    def __rmatmul__(self, other: Any) -> NDArray:
        return operator_function("_npi_matmul")(self._factor(other), self)  # type: ignore[no-any-return]

    def _factor(self, other: Any) -> Any:
        """The other side of `@`. An array of NumPy takes this one's device and float type."""
        from .creation import array

        if not isinstance(other, np.ndarray):
            return other
        return array(other, self.context, self.dtype if is_float(self.spec.dtype) else other.dtype)

    # Masks. See ops/library/tensor/masks.py for what these do to integers.

    __and__ = __rand__ = arithmetic_method("and")
    __or__ = __ror__ = arithmetic_method("or")
    __xor__ = __rxor__ = arithmetic_method("xor")
    __iand__, __ior__, __ixor__ = _in_place("and"), _in_place("or"), _in_place("xor")

    def __invert__(self) -> NDArray:
        return operator_function("_invert")(self)  # type: ignore[no-any-return]


add_methods(NDArray, operator_function)
_ARRAYS = (NDArray, np.ndarray)


@functools.cache
def _numpy_kind() -> Any:
    return importlib.import_module("minimx.numpy").ndarray


def as_ndarray(array: Array) -> NDArray:
    assert isinstance(array, NDArray)
    return array
