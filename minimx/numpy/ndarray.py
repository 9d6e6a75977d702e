"""`mx.np.ndarray`: the same dense array as an NDArray, with NumPy's methods."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..base.attributes import Shape, parse_argument
from ..base.dtypes import as_dtype
from ..base.errors import ArgumentTypeError, check_argument
from ..base.modes import modes
from ..context import Context
from ..imperative.tape import Variable
from ..ndarray import NDArray
from ..ops.primitives.views import complete_shape
from . import protocols, sorting
from .creation import array, check_order
from .face import KINDS, call
from .methods import add_methods, packed


class ndarray(NDArray):
    """An array that behaves as NumPy's do. Make one with `mx.np.array`, `zeros` and the like.

    `a[1]`, `a[1:3]` and `detach` share memory with `a`. What would need strides, such as `a.T`,
    `a[:, 1]` and `a[::2]`, is a copy; and as in MXNet, so is `reshape`.

    Unlike in `mx.nd`, an array may have no axes, comparisons give booleans, and operands of
    different dtypes are promoted. Most functions of one array are also methods, as in `a.sum(0)`.
    """

    is_numpy = True
    __array_function__ = protocols.array_function
    __array_ufunc__ = protocols.array_ufunc

    @property
    def dtype(self) -> Any:
        """The type of the elements, such as `np.dtype("float32")`."""
        return self.spec.dtype

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.spec.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self.spec.nbytes

    @property
    def grad(self) -> Any:
        """The gradient, in this array's shape; None without `attach_grad`, or with "null"."""
        entry = self.origin[0] if self.origin else None
        is_wanted = isinstance(entry, Variable) and entry.request != "null"
        return super().grad.as_np_ndarray() if is_wanted else None

    # Leaving minimx.

    def __ceil__(self) -> Any:
        return protocols.counterpart("ceil")(self)

    def __floor__(self) -> Any:
        return protocols.counterpart("floor")(self)

    def __trunc__(self) -> Any:
        return protocols.counterpart("trunc")(self)

    def __index__(self) -> int:
        if self.ndim or self.spec.dtype.kind not in "iu":
            raise ArgumentTypeError(f"an array of {self.spec} is not an integer")
        return operator.index(self.item())

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __repr__(self) -> str:
        """The dtype shows unless it is float32 or bool, and the device unless it is a CPU."""
        notes = [] if self.dtype in (np.float32, np.bool_) else [f"dtype={self.dtype}"]
        notes += [] if self.context.device_type == "cpu" else [f"ctx={self.context}"]
        values = self.asnumpy()
        text = np.array2string(values, separator=", ", prefix="array(", suffix=")")
        if not values.size and values.shape != (0,):
            notes.insert(0, f"shape={values.shape}")
        return f"array({', '.join([text, *notes])})"

    def __str__(self) -> str:
        is_plain = self.context.device_type == "cpu" or not self.ndim
        return str(self.asnumpy()) + ("" if is_plain else f" @{self.context}")

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self.ndim else super().__format__(spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self.asnumpy(), None, self.context)

    # Copies and views.

    def as_np_ndarray(self) -> ndarray:
        return self

    def as_nd_ndarray(self) -> NDArray:
        return self._as_kind(NDArray)

    def as_in_ctx(self, ctx: Context) -> NDArray:
        """This array if it is on that device, and otherwise a copy there."""
        return self.as_in_context(ctx)

    def copy(self, order: str = "C") -> NDArray:
        """A copy on the same device. Gradients flow through it."""
        check_order(order)
        return super().copy()

    def detach(self) -> NDArray:
        if modes.tracer:
            return self.as_nd_ndarray().detach()._as_kind(ndarray)
        return super().detach()

    def astype(self, dtype: Any, copy: bool = True, order: str = "K") -> Any:
        """The elements converted to a type. Without `copy`, it may be this array itself."""
        check_order(order)
        dtype = np.float32 if dtype is None else dtype
        if not copy and as_dtype(dtype) == self.spec.dtype:
            return self
        return call("_npi_cast", self, dtype=dtype)

    def reshape_view(self, *shape: Any, **options: Any) -> Any:
        """The same memory in another shape, as `reshape` of `mx.nd` gives it."""
        return self.as_nd_ndarray().reshape(*shape, **options).as_np_ndarray()

    def reshape(self, *shape: Any, **options: Any) -> NDArray:
        """A copy with another shape, given as sizes or a tuple. One size may be -1."""
        check_order(options.pop("order", "C"))
        if options or not shape:
            raise ArgumentTypeError("reshape takes the sizes, and `order`")
        sizes = parse_argument("the shape", Shape, packed(shape))
        found = complete_shape(sizes, self.size)
        fits = min(found, default=0) >= 0 and self.spec.with_shape(found).size == self.size
        check_argument(fits, f"cannot reshape {self.shape} into {sizes}")
        return call("_np_reshape", self, newshape=sizes)  # type: ignore[no-any-return]

    def sort(self, axis: int = -1, kind: str | None = None, order: None = None) -> None:  # type: ignore[override]
        """Sort in place along an axis: see `mx.np.sort`."""
        self[...] = sorting.sort(self, axis, kind, order)

    def fill(self, value: float) -> None:
        """Set each element to a number, in place."""
        self[...] = value


add_methods(ndarray, is_mutable=True)
KINDS[NDArray] = ndarray
