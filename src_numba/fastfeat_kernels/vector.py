"""Explicit SIMD for kernels, in generic LLVM IR that serves AVX2, AVX-512 and NEON alike.

A vector is a small matrix held in registers: one or more rows, each one or more registers wide. Every
operation is unrolled over it as the IR is generated. Its shape and dtype are part of its type, so a
subroutine is specialised by handing it an example value, by convention called `like`.

Memory is addressed by an index tuple. Lanes run along the array's last axis, which must be contiguous, and
rows along the axis before it.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from fastfeat_kernels.emit import Emitter, Place, Value, VectorType, intp, operation, suffix
from fastfeat_kernels.target import LINE_BYTES, VECTOR_BYTES

Vector = Any  # for annotations: values exist only in compiled code
Registers = list[Value]


def _zeros(vector: VectorType, operands: tuple[Any, ...]) -> tuple[Any, Any]:
    return vector(*operands), lambda context, *_: context.get_constant_null(vector)


@intrinsic(prefer_literal=True)
def zeros(_: Any, example: Any, rows: Any, width: Any) -> Any:
    """Return `rows` x `width` registers, both constants, in the dtype of an array or vector."""
    count = VECTOR_BYTES * 8 // example.dtype.bitwidth
    vector = VectorType(example.dtype, rows.literal_value, width.literal_value, count)
    return _zeros(vector, (example, rows, width))


@intrinsic
def square(_: Any, like: VectorType) -> Any:
    """Return zeros one register wide, with as many rows as lanes."""
    return _zeros(VectorType(like.dtype, like.lanes, 1, like.lanes), (like,))


@intrinsic
def one_row(_: Any, like: VectorType) -> Any:
    """Return zeros shaped like one row of `like`."""
    return _zeros(VectorType(like.dtype, 1, like.width, like.lanes), (like,))


@intrinsic
def lanes(_: Any, vector: VectorType) -> Any:
    """Return the length of a row, as a compile-time constant."""
    return operation(types.intp, (vector,), lambda *_: intp(vector.width * vector.lanes))


@intrinsic
def push(_: Any, vector: VectorType, row: VectorType) -> Any:
    """Drop the first row, and append `row`."""
    return operation(vector, (vector, row), lambda _emit, old, new: old[len(new) :] + new)


def _alternate(first: int) -> Any:
    def alternate(_: Any, vector: VectorType) -> Any:
        picked = list(range(first, 2 * vector.lanes, 2))
        return operation(
            VectorType(vector.dtype, vector.rows, vector.width // 2, vector.lanes),
            (vector,),
            lambda emit, old: [emit.shuffle(*pair, picked) for pair in zip(old[::2], old[1::2], strict=True)],
        )

    return intrinsic(alternate)


# Every other lane of a vector that is an even number of registers wide.
evens, odds = _alternate(0), _alternate(1)


@intrinsic
def splat(_: Any, scalar: Any, like: VectorType) -> Any:
    """Fill a vector with one number."""

    def body(emit: Emitter, value: Value, registers: Registers) -> Registers:
        value = emit.context.cast(emit.builder, value, scalar, like.dtype)
        return [emit.splat(value, like.lanes)] * len(registers)

    return operation(like, (scalar, like), body)


def _load(clipped: bool) -> Any:
    def load(_: Any, array: Any, index: Any, like: VectorType) -> Any:
        def body(_emit: Emitter, place: Place, _like: Registers) -> Registers:
            return [place.read(offset, like.lanes, like.dtype, clipped) for offset in like.offsets]

        return operation(like, (array, index, like), body)

    return intrinsic(load)


def _store(clipped: bool) -> Any:
    def store(_: Any, array: Any, index: Any, vector: VectorType) -> Any:
        def write(place: Place, registers: Registers, masked: bool) -> None:
            for offset, register in zip(vector.offsets, registers, strict=True):
                place.write(offset, register, vector.dtype, masked)

        def body(emit: Emitter, place: Place, registers: Registers) -> None:
            if not clipped:
                return write(place, registers, masked=False)
            with emit.builder.if_else(place.holds(vector)) as (inside, overhanging):  # masks can be slow
                with inside:
                    write(place, registers, masked=False)
                with overhanging:
                    write(place, registers, masked=True)

        return operation(types.none, (array, index, vector), body)

    return intrinsic(store)


# load(array, index, like) and store(array, index, vector) convert between the two dtypes; floats are rounded
# and saturated into integers. The clipped forms may overhang the end of the last two axes, where they
# read zeros and write nothing.
load, load_clipped = _load(clipped=False), _load(clipped=True)
store, store_clipped = _store(clipped=False), _store(clipped=True)


@intrinsic
def stream(_: Any, array: Any, index: Any, vector: VectorType) -> Any:
    """Store past the caches, which spares reading the old values. The place is one that `lanes_to_boundary` gave.

    Taking the GIL back makes these stores visible to other threads.
    """

    def body(_emit: Emitter, place: Place, registers: Registers) -> None:
        for offset, register in zip(vector.offsets, registers, strict=True):
            place.write(offset, register, vector.dtype, streaming=True)

    return operation(types.none, (array, index, vector), body)


@intrinsic
def lanes_to_boundary(_: Any, array: Any, index: Any, like: VectorType) -> Any:
    """Return how far beyond `index` a register next lies on a multiple of its size: from 1 to its lanes."""

    def body(emit: Emitter, place: Place, _like: Registers) -> Value:
        builder = emit.builder
        position = builder.udiv(
            builder.ptrtoint(place.pointer((0, 0), 1), intp), intp(array.dtype.bitwidth // 8)
        )
        return builder.sub(intp(like.lanes), builder.urem(position, intp(like.lanes)))

    return operation(types.intp, (array, index, like), body)


@intrinsic
def add_to(_: Any, array: Any, index: Any, vector: VectorType) -> Any:
    """Add a vector into an array, in the array's precision."""

    def body(emit: Emitter, place: Place, registers: Registers) -> None:
        for offset, register in zip(vector.offsets, registers, strict=True):
            old = place.read(offset, vector.lanes, array.dtype)
            new = emit.builder.fadd(old, emit.convert(register, vector.dtype, array.dtype))
            place.write(offset, new, array.dtype)

    return operation(types.none, (array, index, vector), body)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching one element's cache line into the second level. The index may lie outside the array."""
    return operation(types.none, (array, index), lambda _emit, place: place.prefetch((0, 0)))


@intrinsic
def prefetch_like(_: Any, array: Any, index: Any, like: VectorType) -> Any:
    """Prefetch what `load(array, index, like)` would read."""
    per_line = LINE_BYTES * 8 // array.dtype.bitwidth

    def body(_emit: Emitter, place: Place, _like: Registers) -> None:
        for offset in like.offsets:
            if offset[1] % per_line == 0:
                place.prefetch(offset)

    return operation(types.none, (array, index, like), body)


@intrinsic
def fma(_: Any, a: VectorType, b: VectorType, c: VectorType) -> Any:
    """Return a * b + c."""

    def body(emit: Emitter, *operands: Registers) -> Registers:
        return [emit.elementwise("fmuladd", *three) for three in zip(*operands, strict=True)]

    return operation(c, (a, b, c), body)


@intrinsic
def add_outer(_: Any, total: VectorType, left: Any, left_index: Any, right: Any, right_index: Any) -> Any:
    """Return `total` plus the outer product of a column of `left` and a row of `right`."""

    def body(emit: Emitter, old: Registers, column: Place, row: Place) -> Registers:
        across = [row.read(offset, total.lanes, total.dtype) for offset in total.offsets[: total.width]]
        new: Registers = []
        for i in range(total.rows):
            factor = column.read((i, 0), 1, total.dtype)
            factor = emit.shuffle(factor, factor, [0] * total.lanes)
            for register in across:
                new.append(emit.elementwise("fmuladd", factor, register, old[len(new)]))
        return new

    return operation(total, (total, left, left_index, right, right_index), body)


@intrinsic
def transpose(_: Any, vector: VectorType) -> Any:
    """Transpose a vector made by `square`."""
    size, half = vector.lanes, vector.lanes // 2
    zipped = [lane // 2 + size * (lane % 2) for lane in range(2 * size)]

    def body(emit: Emitter, rows: Registers) -> Registers:
        for _stage in range(size.bit_length() - 1):
            rows = [
                emit.shuffle(rows[i], rows[i + half], part)
                for i in range(half)
                for part in (zipped[:size], zipped[size:])
            ]
        return rows

    return operation(vector, (vector,), body)


@intrinsic
def is_finite(_: Any, vector: VectorType) -> Any:
    """Return whether no lane is NaN or infinite."""

    def body(emit: Emitter, registers: Registers) -> Value:
        builder = emit.builder
        total = functools.reduce(builder.fadd, [builder.fsub(register, register) for register in registers])
        mask = builder.fcmp_ordered("ord", total, total)
        return emit.call(f"llvm.vector.reduce.and.{suffix(mask.type)}", ir.IntType(1), mask)

    return operation(types.boolean, (vector,), body)


@intrinsic
def magnitude(_: Any, vector: VectorType) -> Any:
    """Return the absolute values."""
    return operation(vector, (vector,), lambda emit, old: [emit.elementwise("fabs", r) for r in old])


@intrinsic
def settled(_: Any, vector: VectorType) -> Any:
    """Return the vector, whose computation the compiler may then not regroup with what follows."""
    return operation(
        vector, (vector,), lambda emit, old: [emit.elementwise("arithmetic.fence", r) for r in old]
    )


@intrinsic
def where_less(_: Any, a: VectorType, b: VectorType, then: VectorType, otherwise: VectorType) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest."""

    def body(emit: Emitter, *operands: Registers) -> Registers:
        builder = emit.builder
        return [
            builder.select(builder.fcmp_ordered("<", x, y), *rest)
            for x, y, *rest in zip(*operands, strict=True)
        ]

    return operation(then, (a, b, then, otherwise), body)


def _across_lanes(merge: Callable[[Any, Value, Value], Value]) -> Any:
    def across_lanes(_: Any, vector: VectorType) -> Any:
        def body(emit: Emitter, registers: Registers) -> Value:
            both = functools.partial(merge, emit.builder)
            last = functools.reduce(both, registers)
            for stage in range(vector.lanes.bit_length() - 1):
                last = both(last, emit.shuffle(last, last, [i ^ (1 << stage) for i in range(vector.lanes)]))
            return emit.builder.extract_element(last, intp(0))

        return operation(vector.dtype, (vector,), body)

    return intrinsic(across_lanes)


# The largest number in a vector that holds no NaN, and the sum of all.
largest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
sum_lanes = _across_lanes(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def sum_rows(_: Any, vector: VectorType) -> Any:
    """Add up the rows of a vector that is one register wide."""
    result = VectorType(vector.dtype, 1, 1, vector.lanes)
    return operation(result, (vector,), lambda emit, rows: [functools.reduce(emit.builder.fadd, rows)])


@intrinsic
def exp(_: Any, vector: VectorType) -> Any:
    """Return the exponentials, to a few roundings, of arguments clipped to [-80, 80]."""
    bits = vector.dtype.bitwidth
    degree, mantissa, bias = {32: (6, 23, 127), 64: (12, 52, 1023)}[bits]

    def one(emit: Emitter, x: Value) -> Value:
        builder, integers = emit.builder, ir.VectorType(ir.IntType(bits), vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Value:
            return kind([value] * vector.lanes)

        for test, limit in (("<", constant(-80.0)), (">", constant(80.0))):
            x = builder.select(builder.fcmp_ordered(test, x, limit), limit, x)
        twos = emit.elementwise("rint", builder.fmul(x, constant(1 / math.log(2))))
        rest, series = emit.elementwise("fmuladd", twos, constant(-math.log(2)), x), constant(0.0)
        for power in range(degree, -1, -1):
            term = constant(1 / math.factorial(power))
            series = term if power == degree else emit.elementwise("fmuladd", series, rest, term)
        # Adding a number whose last bit is worth 1 leaves the biased exponent in the low bits.
        exponent = builder.bitcast(builder.fadd(twos, constant(2.0**mantissa + bias)), integers)
        return builder.fmul(
            series, builder.bitcast(builder.shl(exponent, constant(mantissa, integers)), x.type)
        )

    return operation(vector, (vector,), lambda emit, old: [one(emit, register) for register in old])


@intrinsic
def hadamard(_: Any, vector: VectorType) -> Any:
    """Multiply a vector one register wide, of a power of two rows, by Sylvester's Hadamard matrix."""

    def body(emit: Emitter, rows: Registers) -> Registers:
        add, subtract = emit.builder.fadd, emit.builder.fsub
        for bit in (1 << stage for stage in range(vector.rows.bit_length() - 1)):
            rows = [(subtract if i & bit else add)(rows[i & ~bit], rows[i | bit]) for i in range(vector.rows)]
        return rows

    return operation(vector, (vector,), body)


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    """Define arithmetic between two vectors. An operand of one row is repeated for each row of the other."""

    def result_type(a: Any, b: Any) -> VectorType | None:
        if isinstance(a, VectorType) and isinstance(b, VectorType):
            return a if a.rows >= b.rows else b
        return None

    def body(emit: Emitter, a: Registers, b: Registers) -> Registers:
        whole = isinstance(a[0].type.element, ir.IntType)
        apply = getattr(emit.builder, instruction.removeprefix("f") if whole else instruction)
        return [apply(a[i % len(a)], b[i % len(b)]) for i in range(max(len(a), len(b)))]

    @lower_builtin(function, VectorType, VectorType)
    def generate(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return operation(signature.return_type, signature.args, body)[1](context, builder, signature, args)

    type_callable(function)(lambda _context: result_type)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
