"""The NDArray class."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backends import Device, backlog
from ..base.attributes import Shape, parse
from ..base.dtypes import as_dtype, is_float
from ..base.errors import ArgumentError, ArgumentTypeError, MXNetError, check, check_argument
from ..base.modes import modes
from ..context import Context, context_of, device_of
from ..imperative.array import Array, Storage
from ..imperative.backward import backward, mark_variable
from ..imperative.dispatch import invoke
from ..imperative.tape import Linear, Variable, check_writable, is_tracked, record_through_view
from ..imperative.tracing import refuse_elements
from ..ops.core.namespaces import (
    ARITHMETIC,
    NUMBERS,
    add_methods,
    refuse_numpy,
    split_v2_attributes,
)
from ..ops.core.registry import NamedOperator, lookup
from ..ops.library.tensor import binary as binary, masks as masks  # they register its arithmetic
from ..ops.library.tensor.shapes import decode_shape
from . import indexing, traced_indexing
from .calling import function_on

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
    """A module of sparse/, imported on first use: most programs never need them."""
    return importlib.import_module(f"{__package__}.sparse.{name}")


def make_function(cls: type[NamedOperator], alias: str) -> Callable[..., Any]:
    """`mx.nd.NAME`."""
    return function_on(NDArray, cls)


@functools.cache
def operator_function(name: str) -> Callable[..., Any]:
    """The function of the operator with this name."""
    return make_function(lookup(name), name)


def arithmetic_method(name: str, reflected: bool = False) -> Callable[[NDArray, Any], NDArray]:
    """A method such as `__sub__`, or if `reflected` such as `__rsub__`."""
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
        raise _bad_operand(name, other)

    return method


def _bad_operand(operation: str, operand: object) -> TypeError:
    kind = f"{type(operand).__module__}.{type(operand).__name__}".removeprefix("builtins.")
    return TypeError(
        f"{operation!r} does not take an NDArray and a {kind}: convert it with mx.nd.array"
    )


def _in_place(name: str) -> Callable[[NDArray, Any], NDArray]:
    method: Any = arithmetic_method(name)
    return lambda self, other: method(self, other, [self])


class NDArray(Methods):
    """A dense array on a device. Make one with `mx.nd.array`, `zeros` and the like.

    `a[1]`, `a[1:3]`, `reshape` and `detach` share memory with `a`. What would need strides,
    such as `a.T`, `a[:, 1]` and `a[::2]`, is a copy.

    Arithmetic broadcasts, and a number takes the dtype of the array. `@` is the matrix product by
    NumPy's rules: leading axes broadcast, and two vectors give an array without axes.

    A comparison gives a mask: 0 or 1, in the dtype of its operands. `&`, `|`, `^` and `~` combine
    masks, and take whatever is not zero as true. Between integers, though, the first three work
    bit by bit, and `~` refuses integers other than 0 and 1. As an index, a mask selects only
    if its dtype is bool, as in `a[(a > 0).astype("bool")]`: any other array holds positions.

    Most operators of one input are also methods: `a.sum(axis=1)` is `mx.nd.sum(a, axis=1)`.
    """

    __array_priority__ = 1000.0  # so that `np.float32(2) * a` is left to us
    is_numpy = False  # whether it is an array of `mx.np`
    writable = True
    stype = "default"

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.spec.shape

    @property
    def dtype(self) -> Any:
        """The type of the elements, such as `np.float32`."""
        return self.spec.dtype.type

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.spec.size

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.spec.shape)

    @property
    def context(self) -> Context:
        """The device that holds the elements, such as `mx.gpu(0)`."""
        return context_of(self.device)

    ctx = context

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed. With fewer than two axes, the array itself."""
        return self if self.ndim < 2 else self.transpose()

    # Conversion to Python and NumPy.

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """A copy as an array of NumPy. It waits until the elements are computed."""
        if modes.tracer:
            refuse_elements()
        return self.device.read(self.buffer)  # type: ignore[no-any-return]

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar. `item` gives a Python number."""
        check_argument(self.size == 1, f"an array of shape {self.shape} is not a scalar")
        return self.asnumpy().reshape(())[()]

    def item(self, *index: Any) -> Any:
        """One element as a Python number.

        Args:
            index: Nothing, for an array of one element; a position in the flattened array; or a
                position along each axis.
        """
        check_argument(index or self.size == 1, f"an array of shape {self.shape} is not a scalar")
        return self.asnumpy().item(*index)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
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
        if backlog.pending:
            backlog.settle(self._stored().buffer)
        self.device.synchronize()

    # Copies and views.

    def copy(self) -> NDArray:
        """A copy on the same device. Gradients flow through it."""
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
        """Copy the elements, across devices too, and return the copy. Gradients flow through it.

        Args:
            other: An array of the same shape to overwrite, which keeps its dtype; or a device on
                which to make a new array.
        """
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
        """The elements converted to another type. An integer type truncates toward zero.

        Args:
            dtype: The type, such as `"float16"` or `np.int32`.
            copy: If False, an array that has that type already is returned itself.
        """
        if not copy and as_dtype(dtype) == self.spec.dtype:
            return self
        return invoke(lookup("Cast"), [self], {"dtype": dtype}, NDArray)[0]

    def as_nd_ndarray(self) -> NDArray:
        """This array as one of `mx.nd`, with the same memory and gradient."""
        return self

    def as_np_ndarray(self) -> Any:
        """This array as one of `mx.np`, with the same memory and gradient."""
        return self._as_kind(_numpy_kind())

    def _as_kind(self, kind: type[NDArray]) -> NDArray:
        if modes.tracer:
            traced = modes.tracer.array(modes.tracer.read(self), kind, self.device)
            return modes.tracer.view(self, traced)  # type: ignore[no-any-return]
        view = kind(self.buffer, self.spec, self.device, self.storage)
        view.origin, view.bases = self.origin, [*self.bases, weakref.ref(self)]
        return view

    def tostype(self, stype: str) -> NDArray:
        """A copy with the storage type "default", "row_sparse" or "csr"."""
        if stype == self.stype:
            return self.copy()
        return sparse_module("arrays").convert(self, stype)  # type: ignore[no-any-return]

    # Sparse arrays override these three, so that callers need not tell the two kinds apart.

    def _dense(self, reader: str = "") -> NDArray:
        """A dense array to read. A sparse one warns that `reader`, if given, makes it dense."""
        backlog.settle(self.buffer)  # sparse kernels read buffers at once
        return self

    def _for_writing(self) -> NDArray:
        """A dense array to write to."""
        backlog.settle(self.buffer, to_write=True)
        return self

    def _stored(self) -> NDArray:
        """A dense array that holds all non-zero elements, to scale or to take a norm of."""
        return self

    def reshape(self, *shape: Any, **options: Any) -> NDArray:
        """A view of the same elements, in the same order, with another shape.

        Give the sizes one by one or as a tuple. Some numbers are codes, which read the old sizes
        from left to right. For an array of shape (2, 3, 4):

        | Code | Meaning | Example | Result |
        |---|---|---|---|
        | 0 | Keep this size | `reshape(0, 12)` | (2, 12) |
        | -1 | Infer this size, at most once | `reshape(-1, 4)` | (6, 4) |
        | -2 | Keep all remaining sizes | `reshape(2, -2, 1)` | (2, 3, 4, 1) |
        | -3 | Merge two axes | `reshape(-3, 0)` | (6, 4) |
        | -4 | Split an axis into the next two sizes | `reshape(0, 0, -4, 2, -1)` | (2, 3, 2, 2) |

        Args:
            shape: The sizes and codes.
            options: `reverse=True` matches the codes to the old sizes from right to left.
                `shape=` gives the sizes by name.
        """
        sizes = options.pop("shape", shape[0] if len(shape) == 1 else shape)
        reverse = options.pop("reverse", False)
        if options:
            raise TypeError(f"reshape takes `shape` and `reverse`, not {', '.join(options)}")
        try:
            found = decode_shape(self.shape, codes := parse(Shape, sizes), reverse)
        except MXNetError as error:
            raise ArgumentError(f"reshape: {error}") from None
        if modes.tracer and codes:  # keep the codes, so that an export takes any batch size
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
        """Merge all axes but the first, (N, ...) to (N, M): a copy, or with `inplace` a view."""
        return self._reshaped_by("flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Insert an axis of size one at position `axis`: a copy, or with `inplace` a view."""
        return self._reshaped_by("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: int | Shape | None = None, inplace: bool = False) -> NDArray:
        """Remove the given axes of size one, or all such: a copy, or with `inplace` a view."""
        return self._reshaped_by("squeeze", inplace, axis=axis)

    def broadcast_to(self, shape: Shape) -> NDArray:
        """Repeat along axes of size one. The shape may have more axes, in front."""
        padded = self._viewed_as((1,) * (len(shape) - self.ndim) + self.shape)
        return invoke(lookup("broadcast_to"), [padded], {"shape": shape}, NDArray)[0]

    def broadcast_like(self, rhs: NDArray, **axes: Any) -> NDArray:
        """Repeat along axes of size one to the shape of `rhs`, which may have more axes in front.

        Args:
            rhs: The array whose shape is taken.
            axes: `lhs_axes` and `rhs_axes`, to take only some sizes: see `mx.nd.broadcast_like`.
        """
        padded = self if axes else self._viewed_as((1,) * (rhs.ndim - self.ndim) + self.shape)
        result: NDArray = operator_function("broadcast_like")(padded, rhs, **axes)
        return result

    def split_v2(
        self, indices_or_sections: int | Shape, axis: int = 0, squeeze_axis: bool = False
    ) -> Any:
        """Cut along an axis, into a list of copies. A single part comes without a list.

        Args:
            indices_or_sections: The number of equal parts, or a tuple of positions to cut before.
            axis: The axis to cut along.
            squeeze_axis: Whether to remove that axis from the parts, where it must have size one.
        """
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
        """Write `rhs` into a part of this array, and return this array.

        Args:
            rhs: The new elements, which broadcast to the part's shape.
            begin, end, step: The slice `begin[i]:end[i]:step[i]` for each leading axis i.
        """
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> NDArray:
        """Like `slice_assign`, but fill the part with one number."""
        return self.slice_assign(value, begin, end, step)  # type: ignore[arg-type]

    # Autograd.

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this array a variable: `backward` will put its gradient in `grad`, now zeros.

        The array forgets how it was computed, so no gradient flows past it.

        Args:
            grad_req: "write" overwrites `grad` in each backward pass, "add" adds to it, and
                "null" leaves it alone.
            stype: The gradient's storage type; by default, this array's.
        """
        options = {"shape": self.shape, "dtype": self.spec.dtype, "ctx": self.context}
        if (stype or self.stype) != "default":
            grad = sparse_module("creation").zeros(stype or self.stype, **options)
        elif self.device.kind == "cpu" and not modes.tracer:
            # np.zeros takes no physical memory until it is written, which inference never does.
            zeros = self.device.on_host(self.spec, np.zeros)
            grad = NDArray(zeros, self.spec, self.device, Storage())
        else:
            grad = invoke(lookup("_zeros"), (), options, NDArray)[0]._viewed_as(self.shape)
        mark_variable(self, grad, grad_req)

    @property
    def grad(self) -> Any:
        """The gradient, in this array's shape; None without `attach_grad`."""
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
        if isinstance(entry, Variable):  # only a variable has a gradient
            entry.is_fresh = bool(is_fresh)

    def detach(self) -> NDArray:
        """A view of the same memory through which no gradient flows."""
        if modes.tracer:
            cut = operator_function("BlockGrad")(self)._viewed_as(self.shape)
            return modes.tracer.view(self, cut, detaches=True)  # type: ignore[no-any-return]
        return type(self)(self.buffer, self.spec, self.device, self.storage)

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Compute the gradients of the variables that this array was recorded from.

        Args:
            out_grad: The gradient of the loss with respect to this array, in its shape. The
                default is ones, for which the loss is the sum of the elements.
            retain_graph: Whether to keep the recording, for another backward pass.
            train_mode: Whether `autograd.is_training()` holds during the pass.
        """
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

        if isinstance(other, NDArray):
            return other
        if not isinstance(other, np.ndarray):
            raise _bad_operand("@", other)
        return array(other, self.context, self.dtype if is_float(self.spec.dtype) else other.dtype)

    # Masks. See ops/library/tensor/masks.py for what these do to integers.

    __and__ = __rand__ = arithmetic_method("and")
    __or__ = __ror__ = arithmetic_method("or")
    __xor__ = __rxor__ = arithmetic_method("xor")
    __iand__, __ior__, __ixor__ = _in_place("and"), _in_place("or"), _in_place("xor")

    def __invert__(self) -> NDArray:
        return operator_function("_invert")(self)  # type: ignore[no-any-return]


add_methods(NDArray, operator_function)


@functools.cache
def _numpy_kind() -> Any:
    return importlib.import_module("minimx.numpy").ndarray


def as_ndarray(array: Array) -> NDArray:
    assert isinstance(array, NDArray)
    return array
