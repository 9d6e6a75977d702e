"""The LLVM printer: a Loop and its Tasks as a function that runs a range of those tasks.

The innermost axis goes a vector at a time, with a mask for its last one. Each Scalar is computed
in the outermost loop that has all its axes. Sizes, strides and numbers are the function's
arguments, so a new shape needs no new text.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.dtypes import DType, bool_, float64, int64, is_float, uint8
from .index import ALWAYS, Affine, size_of
from .llvm_operations import Builder, Register, expanded, literal, suffix, type_of
from .loop import Array
from .reductions import identity_of
from .scalar import Scalar, in_order
from .tasks import GRAIN, Tasks, accumulator_of

Body = Callable[[], object]


class Word(NamedTuple):
    """An argument of eight bytes: a slot's address, a slot's number of this type, or a constant."""

    slot: int | None
    dtype: DType | None = None
    constant: float = 0


def _identity(reduction: Scalar, lanes: int) -> Register:
    dtype = accumulator_of(reduction)
    return literal(identity_of(reduction.attribute, dtype), dtype, lanes)


class Kernel(Builder):
    """The `text` of `run(words, first task, end task)`, and what its `words` are."""

    def __init__(self, tasks: Tasks, lanes: int) -> None:
        super().__init__()
        self._tasks, self._loop, self._lanes = tasks, tasks.loop, lanes
        self.words: list[Word] = []
        self._entry: list[str] = []
        self._arguments: dict[object, Register] = {}
        self._known: ChainMap[object, Register] = ChainMap()
        self._ranges: dict[Scalar, tuple[Register, Register]] = {}
        self._vector_axis = self._loop.axes[-1] if self._loop.axes else None
        self._mask: Register | None = None  # of the lanes that lie in the last vector
        self._for("task", Register("%first", int64), Register("%end", int64), 1, self._task)
        body = "\n".join([*self._entry, *self.lines, "ret void"])
        head = "define void @run(ptr %words, i64 %first, i64 %end) nounwind {"
        self.text = "\n".join([*self.declarations.values(), head, body, "}"])

    def _argument(self, key: object, word: Word) -> Register:
        if key not in self._arguments:
            name, dtype = self.name(), int64 if word.dtype is None else word.dtype
            type_ = "ptr" if word.dtype is None else type_of(dtype)
            self._entry.append(f"%{name}p = getelementptr i64, ptr %words, i64 {len(self.words)}")
            self._entry.append(f"%{name} = load {type_}, ptr %{name}p, align 1")
            self._arguments[key] = Register(f"%{name}", dtype)
            self.words.append(word)
        return self._arguments[key]

    def _size(self, key: object, value: int) -> Register:
        """A size as an argument. Its key says what it measures, so equal sizes stay apart."""
        return self._argument(key, Word(None, int64, value))

    def _variable(self, start: Register) -> str:
        name = f"%{self.name()}"
        self._entry.append(f"{name} = alloca {start.type}")
        self.lines.append(f"store {start}, ptr {name}")
        return name

    def _read(self, variable: str, like: Register) -> Register:
        return self.emit(f"load {like.type}, ptr {variable}", like.dtype, like.lanes)

    def _for(self, key: object, start: Register, end: Register, step: int, body: Body) -> None:
        counter, label = self._variable(start), self.name()
        self.lines += [f"br label %{label}test", f"{label}test:"]
        index = self._read(counter, start)
        goes_on = self.apply("less", index, end)
        self.lines += [f"br {goes_on}, label %{label}body, label %{label}end", f"{label}body:"]
        self._known = self._known.new_child({key: index})
        body()
        self._known = self._known.parents
        self.lines.append(f"store {self.apply('add', index, step)}, ptr {counter}")
        self.lines += [f"br label %{label}test", f"{label}end:"]

    def _nest(self, axes: Sequence[Scalar], needed: Sequence[Scalar], body: Body) -> None:
        """Loops over the task's ranges of these axes, with each needed Scalar hoisted."""
        for x in needed:
            is_leaf = x.op in ("axis", "row_reduction", "store")
            if not (is_leaf or x in self._known) and all(v in self._known for v in x.operands):
                self._known[x] = self._compute(x)
        if not axes:
            body()
            return
        variable, (start, end) = axes[0], self._ranges[axes[0]]

        def inner() -> None:
            self._nest(axes[1:], needed, body)

        def masked() -> None:
            self._mask = self.apply("less", self._with_lanes(self._known[variable], 1), end)
            inner()
            self._mask = None

        if variable is not self._vector_axis:
            self._for(variable, start, end, 1, inner)
            return
        whole = self.apply("and", end, -self._lanes)
        self._for(variable, start, whole, self._lanes, inner)
        self._for(variable, whole, end, self._lanes, masked)

    def _task(self) -> None:
        """Emit one task: find its ranges, reset its partial totals, and run its loops."""
        loop, rest = self._loop, self._known["task"]
        part, parts = literal(0, int64), literal(1, int64)
        for variable in reversed(loop.axes):
            cuts = self._size((variable, "cuts"), self._tasks.cuts[variable])
            size = self._size((variable, "size"), size_of(variable))
            own, rest = self._binary("remainder", rest, cuts), self._binary("divide", rest, cuts)
            grain = GRAIN if variable is self._vector_axis else 1
            grains = self._binary(
                "divide", self.apply("add", size, grain - 1), literal(grain, int64)
            )
            start, end = (
                self.apply(
                    "multiply",
                    self._binary("divide", self.apply("multiply", grains, n), cuts),
                    grain,
                )
                for n in (own, self.apply("add", own, 1))
            )
            self._ranges[variable] = (
                start,
                self.apply("select", self.apply("less", end, size), end, size),
            )
            if variable in loop.summed:
                part = self.apply("add", part, self.apply("multiply", own, parts))
                parts = self.apply("multiply", parts, cuts)
        self._known[self._tasks.part] = part
        places = {
            x: (array, index.scalar())
            for x in loop.totals
            for array, index in [self._tasks.place_of(x)]
        }
        indices = in_order(index for _, index in places.values())

        def start_parts() -> None:
            for total, place in places.items():
                self._store(*place, _identity(total, 0))

        if places:
            self._nest(self._tasks.kept, indices, start_parts)
        self._elements(places, indices)

    def _elements(self, places: dict[Scalar, tuple[Array, Scalar]], indices: list[Scalar]) -> None:
        """Emit the loop nest. The innermost loops are the row's, or else the last summed axes."""
        loop, inner = self._loop, list(self._loop.row)
        outer = [variable for variable in loop.axes if variable not in inner]
        while outer and outer[-1] in loop.summed and not loop.row:
            inner.insert(0, outer.pop())
        whole = [x for x in loop.stores if set(inner) & set(in_order(x.operands[:1]))]
        others = [x for x in loop.stores if x not in whole]
        terms = [total.operands[0] for total in places]
        needed = in_order([*whole, *terms], lambda x: x.op == "row_reduction")

        def add_to_part(total: Scalar, term: Register) -> None:
            old = self._load(*places[total], ALWAYS)
            self._store(*places[total], self._combine(total, old, term))

        def store(stores: Sequence[Scalar]) -> None:
            for x in stores:
                self._store(x.attribute, x.operands[0], self._value(x.operands[1]))

        def point() -> None:
            store(whole)
            for total in places:
                add_to_part(total, self._value(total.operands[0]))

        def row() -> None:
            self._reduce_rows()
            if places and inner and not loop.row:
                for pair in zip(
                    places, self._reduce([*places], inner, needed, lambda: store(whole))
                ):
                    add_to_part(*pair)
            elif whole or places:
                self._nest(inner, [*needed, *indices], point)
            self._nest(
                (), in_order(others, lambda x: x.op == "row_reduction"), lambda: store(others)
            )

        self._nest(outer, [*loop.early, *indices], row)

    def _reduce_rows(self) -> None:
        """Emit the row reductions. Those that do not depend on each other share a pass."""
        pending = [x for x in self._loop.early if x.op == "row_reduction"]
        while pending:
            ready = [x for x in pending if set(pending).isdisjoint(in_order(x.operands))]
            needed = in_order((x.operands[0] for x in ready), lambda x: x.op == "row_reduction")
            for x, result in zip(ready, self._reduce(ready, self._loop.row, needed)):
                self._known[x] = self.cast(result, x.dtype)
            pending = [x for x in pending if x not in ready]

    def _reduce(
        self,
        reductions: Sequence[Scalar],
        axes: Sequence[Scalar],
        needed: Sequence[Scalar],
        more: Body = tuple,
    ) -> list[Register]:
        is_across = self._vector_axis in axes
        starts = [_identity(x, self._lanes) for x in reductions]
        variables = list(map(self._variable, starts))

        def add() -> None:
            more()
            for x, start, variable in zip(reductions, starts, variables):
                old = self._read(variable, start)
                new = self._combine(x, old, self._value(x.operands[0]))
                new = (
                    self.apply("select", self._mask, new, old) if self._mask and is_across else new
                )
                self.lines.append(f"store {new}, ptr {variable}")

        self._nest(axes, needed, add)
        results = map(self._read, variables, starts)
        return list(map(self._across_lanes, reductions, results) if is_across else results)

    def _combine(self, reduction: Scalar, total: Register, term: Register) -> Register:
        kind, term = reduction.attribute, self.cast(term, total.dtype)
        if kind in ("sum", "prod"):
            return self.apply("add" if kind == "sum" else "multiply", total, term)
        wins = self.apply("less", *((total, term) if kind == "max" else (term, total)))
        is_nan = self.apply("not", self.apply("equal", term, term))
        return self.apply("select", self.apply("or", wins, is_nan), term, total)

    def _across_lanes(self, reduction: Scalar, x: Register) -> Register:
        while x.lanes > 1:
            half = x.lanes // 2
            orders = (", ".join(f"i32 {start + n}" for n in range(half)) for start in (0, half))
            low, high = (
                self.emit(f"shufflevector {x}, {x}, <{half} x i32> <{order}>", x.dtype, half)
                for order in orders
            )
            x = self._combine(reduction, low, high)
        return self.emit(f"extractelement {x}, i32 0", x.dtype)

    def _with_lanes(self, first: Register, stride: Register | int) -> Register:
        lanes = ", ".join(f"i64 {lane}" for lane in range(self._lanes))
        steps = self.apply("multiply", Register(f"<{lanes}>", int64, self._lanes), stride)
        return self.apply("add", first, steps)

    def _value(self, x: Scalar) -> Register:
        """A Scalar's register. An index is stored as its first lane, and is made a vector here."""
        found, vector_axis = self._known[x], self._vector_axis
        if x.op == "affine" and vector_axis in x.operands:
            return self._with_lanes(found, self._stride(x, vector_axis))
        return self._with_lanes(found, 1) if x is vector_axis else found

    def _stride(self, x: Scalar, variable: Scalar) -> Register | int:
        stride = x.attribute[x.operands.index(variable)]
        return 1 if stride == 1 else self._size((x, variable), stride)

    def _compute(self, x: Scalar) -> Register:
        match x.op:
            case "constant" if x.dtype in (float64, int64):  # such as the count of a mean
                value = float.fromhex(x.attribute) if x.dtype == float64 else x.attribute
                return self._argument(x, Word(None, x.dtype, value))
            case "constant":
                return literal(
                    float.fromhex(x.attribute) if is_float(x.dtype) else x.attribute, x.dtype
                )
            case "number":
                return self._argument(x, Word(x.attribute, x.dtype))
            case "affine":
                total = self._size(x, x.attribute[-1])
                for v in x.operands:
                    total = self.apply(
                        "add", total, self.apply("multiply", self._known[v], self._stride(x, v))
                    )
                return total
            case "load":
                return self._load(x.attribute, *x.operands)
        operands = list(map(self._value, x.operands))
        match x.op:
            case "within":
                inside = self.apply("less", operands[0], self._size(x, size_of(x)))
                return self.apply("and", inside, self.apply("less_equal", 0, operands[0]))
            case "quotient" | "residue":
                divisor = self.splat(self._size(x, x.attribute[0]), operands[0].lanes)
                return self._binary(
                    "divide" if x.op == "quotient" else "remainder", operands[0], divisor
                )
            case "clamp":
                most = self._size(x, size_of(x) - 1)
                capped = self.apply(
                    "select", self.apply("less", most, operands[0]), most, operands[0]
                )
                return self.apply("select", self.apply("less", capped, 0), 0, capped)
            case "cast":
                return self.cast(operands[0], x.dtype)
            case "bitcast":
                return self.convert("bitcast", operands[0], x.dtype)
        if (simpler := expanded(x)) is x:
            return self.apply(x.op, *operands)
        self._nest((), in_order([simpler], self._known.__contains__), tuple)
        return self._known[simpler]

    def _access(
        self, array: Array, index: Scalar, mask: Register | None
    ) -> tuple[str, str, Register | None]:
        """A load's or store's kind (one, contiguous or scattered), address and lane mask."""
        first, base = self._known[index], self._argument(array.slot, Word(array.slot))
        varies = self._vector_axis in index.operands or first.lanes or (mask and mask.lanes)
        is_contiguous = Affine.of(index).terms.get(self._vector_axis) == 1 and not first.lanes  # type: ignore[arg-type]
        kind = "one" if not varies else "contiguous" if is_contiguous else "scattered"
        if kind == "one":
            first = self.apply("select", mask, first, 0) if mask else first
        else:
            masks = [self.splat(it, self._lanes) for it in (mask, self._mask) if it]
            mask = self.apply("and", *masks) if len(masks) == 2 else next(iter(masks), None)
        offset = self.splat(self._value(index), self._lanes) if kind == "scattered" else first
        element = type_of(uint8 if array.dtype == bool_ else array.dtype)
        address = self.emit(f"getelementptr {element}, ptr {base.name}, {offset}", int64).name
        return kind, f"<{self._lanes} x ptr> {address}" if offset.lanes else f"ptr {address}", mask

    def _masked(
        self, name: str, kind: str, dtype: DType, mask: Register | None
    ) -> tuple[str, Register]:
        pointers = f"v{self._lanes}p0" if kind == "scattered" else "p0"
        function = f"llvm.masked.{name}.{suffix(dtype, self._lanes)}.{pointers}"
        return function, mask or literal(True, bool_, self._lanes)

    def _load(self, array: Array, index: Scalar, condition: Scalar) -> Register:
        dtype = uint8 if array.dtype == bool_ else array.dtype
        kind, address, mask = self._access(
            array, index, None if condition is ALWAYS else self._value(condition)
        )
        lanes = 0 if kind == "one" else self._lanes
        zero = Register("zeroinitializer", dtype, lanes)
        if kind == "one" or (kind == "contiguous" and not mask):
            found = self.emit(f"load {zero.type}, {address}, align 1", dtype, lanes)
            found = self.apply("select", mask, found, zero) if mask else found
        else:
            function, mask = self._masked(
                "gather" if kind == "scattered" else "load", kind, dtype, mask
            )
            found = self.emit(
                self.call(function, zero.type, address, "i32 1", mask, zero), dtype, lanes
            )
        return self.cast(found, array.dtype)

    def _store(self, array: Array, index: Scalar, value: Register) -> None:
        kind, address, mask = self._access(array, index, None)
        value = self.cast(value, uint8) if array.dtype == bool_ else value
        value = self.splat(value, 0 if kind == "one" else self._lanes)
        if kind == "one" or (kind == "contiguous" and not mask):
            self.lines.append(f"store {value}, {address}, align 1")
        else:
            function, mask = self._masked(
                "scatter" if kind == "scattered" else "store", kind, value.dtype, mask
            )
            self.lines.append(self.call(function, "void", value, address, "i32 1", mask))
