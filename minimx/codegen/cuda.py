"""The CUDA printer: a Loop and its Tiling as C++, which builds on ops/cuda/loop.cuh.

Each Scalar becomes a small array in registers. Its dimensions are those along which it varies
within one thread: `d` for the rows in flight, `p` for the vectors of a row, and `k` within a
vector. Sizes and strides are arguments, so a new shape seldom needs new text.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..base.dtypes import DType, float32, int32, int64, is_float
from .index import ALWAYS, Affine, count, size_of
from .reductions import identity_of
from .scalar import Scalar, constant
from .tiling import THREADS, Tiling, is_uniform

_C_TYPES = {
    "bool": "bool", "uint8": "unsigned char", "int8": "signed char", "uint16": "unsigned short",
    "int16": "short", "uint32": "unsigned", "int32": "int", "uint64": "u64", "int64": "i64",
    "float16": "f16", "bfloat16": "bf16", "float32": "float", "float64": "double",
}  # fmt: skip
_OPERATORS = {
    "add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}",
    "less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}", "and": "{} & {}",
    "or": "{} | {}", "not": "!{}", "negate": "-{}", "select": "{} ? {} : {}",
    "remainder": "truncated_remainder({}, {})",
}  # fmt: skip
_COUNTS = {"d": "DEPTH", "p": "VECTORS", "k": "WIDTH"}
_INLINE = "axis", "affine", "constant", "total"
_INDICES = "quotient", "residue", "clamp"
_WAITED_FOR = "load", "row_reduction"


def c_type(dtype: DType) -> str:
    return _C_TYPES[dtype.name]


def _literal(x: Scalar) -> str:
    if not is_float(x.dtype):
        return f"({c_type(x.dtype)})({x.attribute % 2**64}ull)"
    value = float.fromhex(x.attribute)
    special = f"__uint_as_float({np.array(value, float32).view(np.uint32)}u)" * (value - value != 0)
    return f"{c_type(x.dtype)}({special or x.attribute})"


def _identity(reduction: Scalar) -> str:
    return _literal(constant(identity_of(reduction.attribute, reduction.dtype), reduction.dtype))


def _subscripts(dims: str) -> str:
    return "".join(f"[{dim}]" for dim in dims)


def _extents(dims: str) -> str:
    return "".join(f"[{_COUNTS[dim]}]" for dim in dims)


def _loops(dims: str, statements: Iterable[str]) -> str:
    heads = "".join(f"EACH({dim}, {_COUNTS[dim]}) " for dim in dims)
    return heads + "{\n    " + "\n    ".join(statements) + "\n  }"


def magic_numbers(divisor: int) -> tuple[int, int]:
    """The multiplier and the shift that replace a division (Granlund and Montgomery, 1994).

    (2**32 + multiplier) / 2**(32 + shift) is just over 1 / divisor.
    """
    shift = (divisor - 1).bit_length()
    return 2 ** (32 + shift) // divisor + 1 - 2**32, shift


def _division_by(divisor: int) -> list[int]:
    """The members of a `Divisor` in loop.cuh. The multiplier's bits are passed as an int32."""
    multiplier, shift = magic_numbers(divisor)
    return [divisor, multiplier - 2**32 * (multiplier >= 2**31), shift]


class Kernel:
    """A loop's CUDA `text`, and its arguments: 8 bytes for each of `words`, `grid` and `sizes`."""

    def __init__(self, tiling: Tiling) -> None:
        self.tiling, loop = tiling, tiling.loop
        scalars = [*loop.early, *loop.late]
        reaches = (Affine.of(x).bounds() for x in scalars if x.op == "affine")
        largest = max(count(loop.axes), *(abs(n) for bounds in reaches for n in bounds), 0)
        self.index_dtype = int32 if largest < 2**30 else int64
        # (slot, None) for an address, and (slot, dtype) for a number.
        self.words: list[tuple[int, DType | None]] = []
        self.sizes: list[int] = []
        divisors = tiling.tile, tiling.lanes, tiling.tiles, tiling.splits, tiling.folds
        self.grid = [number for divisor in divisors for number in _division_by(divisor)]
        self.grid += map(tiling.count, (tiling.leads, tiling.rows, tiling.columns))
        self.grid += [tiling.slots, tiling.chunks, tiling.results]
        finish, body = self._finish(), self._body()
        self.sizes += [0] * (2 - len(self.grid + self.sizes) % 2)  # the structure's padding
        sizes = len(self.sizes)
        bounds = f"{tiling.most_threads}, {2 if tiling.most_threads == THREADS else 1}"
        self.text = f"""
using Index = {c_type(self.index_dtype)};
constexpr int WIDTH = {tiling.width}, VECTORS = {tiling.vectors}, DEPTH = {tiling.depth};
constexpr int MOST_THREADS = {tiling.most_threads}, WORDS = {len(self.words)}, SIZES = {sizes};
#define BOUNDS __launch_bounds__({bounds})
#include "loop.cuh"
{finish}
__device__ __forceinline__ void body(const Arguments& a, unsigned block, char* partials) {{
  {body}
}}
"""

    def word(self, slot: int, dtype: DType | None = None) -> str:
        if (slot, dtype) not in self.words:
            self.words.append((slot, dtype))
        return f"a.words[{self.words.index((slot, dtype))}]"

    def size(self, value: int) -> str:
        self.sizes.append(value)
        return f"a.sizes[{len(self.sizes) - 1}]"

    def divisor(self, value: int) -> str:
        self.sizes += _division_by(value)
        return f"divisor(a, {len(self.sizes) - 3})"

    def _finish(self) -> str:
        """The late stage, and the kernel that adds up the blocks' parts before it."""
        loop = self.tiling.loop
        if not loop.totals:
            return ""
        stage = _Stage(self, loop.late, is_late=True)
        kept = [variable for variable in loop.axes if variable not in loop.summed]
        lines = [*stage.variables(kept, "", "result"), *stage.statements(loop.late)]
        totals = [(f"t{at}", total) for at, total in enumerate(loop.totals)]
        parameters = "".join(f", {c_type(x.dtype)} {name}" for name, x in totals)
        head = "__device__ __forceinline__ void finish(const Arguments& a, Index result"
        text = "\n  ".join([f"{head}{parameters}) {{", *lines]) + "\n}"
        if self.tiling.parts == 1:
            return text
        lines = ["await_previous();"]
        for at, x in enumerate(loop.totals):
            given = f"a.grid, partials, {at}, {_identity(x)}"
            lines.append(f"auto t{at} = own_parts<{x.attribute.title()}>({given});")
        for at, x in enumerate(loop.totals):
            lines.append(f"t{at} = across_block<{x.attribute.title()}, {at}>(t{at});")
        sums = "".join(f"\n  {line}" for line in lines)
        return f"""{text}
__global__ void finish_loop(const __grid_constant__ Arguments a, const char* partials) {{{sums}
  if (threadIdx.x < ABREAST && own_result() < a.grid.results)
    finish(a, own_result(), {", ".join(name for name, _ in totals)});
}}"""

    def _body(self) -> str:
        tiling, loop = self.tiling, self.tiling.loop
        stage = _Stage(self, loop.early)
        lines = ["const Thread t(a.grid, block);", *stage.variables(tiling.leads, "", "t.lead")]
        lines += ["bool has_column[VECTORS];", "EACH(p, VECTORS) has_column[p] = t.has_column(p);"]
        lines += stage.variables(tiling.columns, "p", "t.column(p)")
        lines.append("await_previous();")
        lines += stage.statements(x for x in loop.early if "d" not in stage.dims[x])
        terms = []
        for at, total in enumerate(loop.totals):
            kind = total.attribute.title()
            lines.append(f"Totals<{kind}, {c_type(total.dtype)}> t{at}({_identity(total)});")
            terms.append(f"t{at}.add(p, k, {stage.read(total.operands[0])});")
        if terms:
            # Totals start at the end, which the kernel before has left in the cache, and leave
            # the beginning there for the kernel after.
            lines.append("for (Index n = a.grid.chunks - 1 - t.split; n >= 0; n -= t.splits()) {")
        else:
            lines.append("{ const Index n = t.split;")
        lines += ["bool has_row[DEPTH];", "EACH(d, DEPTH) has_row[d] = t.has_row(n, d);"]
        lines += stage.variables(tiling.rows, "d", "t.row(n, d)")
        lines += stage.statements(x for x in loop.early if "d" in stage.dims[x])
        if terms:
            lines.append(_loops("dpk", ["if (has_row[d]) {", *terms, "}"]))
        return "\n  ".join([*lines, "}", *self._leave_totals()])

    def _leave_totals(self) -> Iterator[str]:
        tiling, places = self.tiling, range(len(self.tiling.loop.totals))
        if not places:
            return
        width = "1" if tiling.vector_axis in tiling.loop.summed else "WIDTH"
        yield from (f"t{at}.gather<{width}>(t);" for at in places)
        result = f"t.result(p, k, {width})"
        if tiling.parts == 1:
            uses = f"finish(a, {result}{''.join(f', t{at}.at[p][k]' for at in places)});"
        else:
            uses = " ".join(f"t.leave(partials, {at}, {result}, t{at}.at[p][k]);" for at in places)
        yield f"EACH(p, VECTORS) EACH(k, {width}) if (t.has_total() && has_column[p]) {{ {uses} }}"


class _Stage:
    """Prints the statements of the main loop, or of the late stage, which has no inner loops."""

    def __init__(self, kernel: Kernel, scalars: Sequence[Scalar], is_late: bool = False) -> None:
        self._kernel, self._tiling, self._is_late = kernel, kernel.tiling, is_late
        self._vector_axis = None if is_late else self._tiling.vector_axis
        self._names = {x: f"v{at}" for at, x in enumerate(scalars)}
        self._names |= {x: f"i{at}" for at, x in enumerate(self._tiling.loop.axes)}
        self._names |= {x: f"t{at}" for at, x in enumerate(self._tiling.loop.totals)}
        self._indices: dict[Scalar, str] = {}
        self.dims: dict[Scalar, str] = {}
        self._waits: dict[Scalar, int] = {}  # how many loads and reductions lead up to it in turn
        for x in scalars:
            operands = () if x.op == "total" else x.operands
            self.dims[x] = "" if is_late else self._dims(x)
            waits = (self._waits[v] + (v.op in _WAITED_FOR) for v in operands)
            self._waits[x] = max(waits, default=0)

    def _dims(self, x: Scalar) -> str:
        if x.op == "axis":
            along = self._tiling.rows, self._tiling.columns, [self._vector_axis]
            return "".join(dim for dim, axes in zip("dpk", along) if x in axes)
        if x.op == "row_reduction":
            return "d"
        found = {dim for operand in x.operands for dim in self.dims[operand]}
        if x.op == "within" and self._is_uniform(x) and size_of(x) % self._tiling.width == 0:
            found.remove("k")
        return "".join(dim for dim in "dpk" if dim in found or (dim == "d" and x.op == "store"))

    def _is_uniform(self, x: Scalar) -> bool:
        axis, index = self._vector_axis, Affine.of(x.operands[0])
        return axis is not None and is_uniform(index, axis, self._tiling.width)

    def _is_vector(self, x: Scalar) -> bool:
        """Whether one instruction moves a thread's neighbouring elements."""
        has_one_mask = x.op == "store" or (x.op == "load" and "k" not in self.dims[x.operands[1]])
        fills_bytes = not (has_one_mask and x.attribute.is_packed and self._tiling.width < 4)
        return has_one_mask and fills_bytes and self._is_uniform(x)

    def variables(self, axes: Sequence[Scalar], dims: str, number: str) -> Iterator[str]:
        """Statements that decompose the flat index `number` into these loop variables."""
        if not axes:
            return
        yield f"Index {', '.join(self._names[v] + _extents(dims) for v in axes)};"
        lines = [f"Index rest = {number};"]
        for variable in reversed(axes):
            size = size_of(variable) if self._is_late else self._tiling.count([variable])
            digit = "rest" if variable is axes[0] else f"{self._kernel.divisor(size)}.peel(rest)"
            step = " * WIDTH" * (variable is self._vector_axis)
            lines.append(f"{self._names[variable]}{_subscripts(dims)} = {digit}{step};")
        yield _loops(dims, lines)

    def _index(self, x: Scalar) -> str:
        if x not in self._indices:
            affine, size = Affine.of(x), self._kernel.size
            terms = [
                self._element(v) + ("" if stride == 1 else f" * {size(stride)}")
                for v, stride in affine.terms.items()
            ]
            terms += [size(affine.constant)] if affine.constant or not terms else []
            self._indices[x] = " + ".join(terms)
        return self._indices[x]

    def _element(self, x: Scalar) -> str:
        name, dims = self._names[x], self.dims[x]
        outer = name + _subscripts(dims.replace("k", ""))
        if x is self._vector_axis:
            return f"({outer} + k)"
        return f"{outer}[k]" if "k" in dims else outer

    def read(self, x: Scalar) -> str:
        if x.op == "constant":
            return _literal(x)
        return f"i64({self._index(x)})" if x.op == "affine" else self._element(x)

    def statements(self, scalars: Iterable[Scalar]) -> Iterator[str]:
        """The scalars' statements: loads first, to overlap, and stores last, to work in place."""

        def order(x: Scalar) -> tuple[float, bool, int, str]:
            waits = math.inf if x.op == "store" else self._waits[x]
            return waits, x.op in _WAITED_FOR, len(self.dims[x]), self.dims[x]

        listed = sorted((x for x in scalars if x.op not in _INLINE), key=order)
        for (*_, dims), group in itertools.groupby(listed, order):
            lines = []
            for x in group:
                if x.op == "store":
                    yield self._store(x)
                elif x.op == "row_reduction":
                    yield from self._row_reduction(x)
                elif self._is_vector(x):
                    yield from self._vector_load(x)
                else:
                    type_ = "Index" if x.op in _INDICES else c_type(x.dtype)
                    yield f"{type_} {self._names[x]}{_extents(dims)};"
                    lines.append(f"{self._element(x)} = {self._expression(x)};")
            if lines:
                yield _loops(dims, lines)

    def _expression(self, x: Scalar) -> str:
        kernel, type_ = self._kernel, c_type(x.dtype)
        match x.op:
            case "number":
                return f"*(const {type_}*)&{kernel.word(x.attribute, x.dtype)}"
            case "load":
                index, mask = self._index(x.operands[0]), x.operands[1]
                array = f"(const {type_}*){kernel.word(x.attribute.slot)}"
                found = (
                    f"unpack({array}, {index})" if x.attribute.is_packed else f"({array})[{index}]"
                )
                return found if mask is ALWAYS else f"{self.read(mask)} ? {found} : ({type_})0.f"
            case "within":
                return f"is_within({self._index(x.operands[0])}, {kernel.size(size_of(x))})"
            case "quotient" | "residue":
                return f"{kernel.divisor(x.attribute[0])}.{x.op}({self._index(x.operands[0])})"
        operands = list(map(self.read, x.operands))
        match x.op:
            case "clamp":
                return f"min(max({operands[0]}, 0ll), i64({kernel.size(size_of(x) - 1)}))"
            case "cast":
                return f"convert<{type_}>({operands[0]})"
            case "opaque":
                given = ", ".join(f"{name} = {text}" for name, text in zip("xyzuvw", operands))
                scope = f"using T = {c_type(x.operands[0].dtype)}; const T {given};"
                return f"[&] {{ {scope} return convert<{type_}>({x.attribute}); }}()"
        if x.op in _OPERATORS:
            return _OPERATORS[x.op].format(*operands)
        return f"{x.op}({', '.join(operands)})"

    def _vector_type(self, x: Scalar) -> str:
        return "Packed<WIDTH>" if x.attribute.is_packed else f"Vector<{c_type(x.dtype)}, WIDTH>"

    def _vector(self, x: Scalar) -> str:
        array = self._kernel.word(x.attribute.slot)
        return f"{self._vector_type(x)}::in({array}, {self._index(x.operands[0])})"

    def _vector_load(self, x: Scalar) -> Iterator[str]:
        dims, mask = self.dims[x].replace("k", ""), x.operands[1]
        start, test = ("", "") if mask is ALWAYS else (" = {}", f"if ({self.read(mask)}) ")
        yield f"{self._vector_type(x)} {self._names[x]}{_extents(dims)}{start};"
        yield _loops(dims, [f"{test}{self._names[x]}{_subscripts(dims)} = {self._vector(x)};"])

    def _store(self, x: Scalar) -> str:
        dims, value = self.dims[x], self.read(x.operands[1])
        test = "has_row[d] && " + ("has_column[p]" if "p" in dims else "t.is_first_column()")
        test = "" if self._is_late else f"if ({test}) "
        if not self._is_vector(x):
            array = f"({c_type(x.dtype)}*){self._kernel.word(x.attribute.slot)}"
            return _loops(dims, [f"{test}({array})[{self._index(x.operands[0])}] = {value};"])
        lines = [f"{self._vector_type(x)} out = {{}};", f"EACH(k, WIDTH) out.put(k, {value});"]
        return _loops(dims.replace("k", ""), [*lines, f"{test}{self._vector(x)} = out;"])

    def _row_reduction(self, x: Scalar) -> Iterator[str]:
        name, kind, term = self._names[x], x.attribute.title(), self.read(x.operands[0])
        yield f"{c_type(x.dtype)} {name}[DEPTH];"
        yield f"EACH(d, DEPTH) {name}[d] = {_identity(x)};"
        yield _loops("dpk", [f"if (has_column[p]) {name}[d] = {kind}::of({name}[d], {term});"])
        yield f"across_row<{kind}>(t, {name});"
