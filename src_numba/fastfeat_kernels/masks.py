"""Vector operations that count or pick lanes. A comparison with NaN is false."""

import functools
from math import nan
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastfeat_kernels.emit import INT32, Emitter, Place, Value, VectorType, intp, operation, suffix
from fastfeat_kernels.jit import Strided, subroutine
from fastfeat_kernels.target import CHECKED, VECTOR_BYTES
from fastfeat_kernels.vector import Registers, Vector, lanes, load, load_clipped, splat, where_less


def _count(emit: Emitter, mask: Value) -> Value:
    bits = emit.builder.bitcast(mask, ir.IntType(mask.type.count))
    return emit.builder.ctpop(emit.builder.zext(bits, intp))


@intrinsic
def count_less(_: Any, a: VectorType, b: VectorType) -> Any:
    """Return the number of lanes in which a < b."""

    def body(emit: Emitter, *operands: Registers) -> Value:
        masks = [emit.builder.fcmp_ordered("<", *pair) for pair in zip(*operands, strict=True)]
        return functools.reduce(emit.builder.add, [_count(emit, mask) for mask in masks])

    return operation(types.intp, (a, b), body)


@intrinsic
def store_between(_: Any, array: Any, index: Any, vector: VectorType, low: Any, high: Any) -> Any:
    """Store side by side the lanes of one register that lie strictly between two others, and count them.

    There must be room for a whole register, all of which may be overwritten.
    """

    def body(emit: Emitter, place: Place, values: Registers, lows: Registers, highs: Registers) -> Value:
        builder, (register,) = emit.builder, values
        if CHECKED:
            place._check((0, 0), vector.lanes, clipped=False)
        mask = builder.and_(
            builder.fcmp_ordered("<", lows[0], register), builder.fcmp_ordered("<", register, highs[0])
        )
        first = builder.bitcast(place.pointer((0, 0), vector.lanes), register.type.element.as_pointer())
        if VECTOR_BYTES == 64:
            name = f"llvm.masked.compressstore.{suffix(register.type)}"
            emit.call(name, ir.VoidType(), register, first, mask)
            return _count(emit, mask)
        count = intp(0)  # without the instruction, LLVM would branch on every lane
        for lane in map(INT32, range(vector.lanes)):
            builder.store(builder.extract_element(register, lane), builder.gep(first, [count]))
            count = builder.add(count, builder.zext(builder.extract_element(mask, lane), intp))
        return count

    return operation(types.intp, (array, index, vector, low, high), body)


@intrinsic
def where_bits(_: Any, bits: Any, then: VectorType, otherwise: VectorType) -> Any:
    """Return `then` in the lanes of one register whose bits are set, from the lowest, and `otherwise` in the rest."""

    def body(emit: Emitter, word: Value, first: Registers, second: Registers) -> Registers:
        builder = emit.builder
        mask = builder.bitcast(
            builder.trunc(word, ir.IntType(then.lanes)), ir.VectorType(ir.IntType(1), then.lanes)
        )
        return [builder.select(mask, first[0], second[0])]

    return operation(then, (bits, then, otherwise), body)


@intrinsic
def _lane_numbers(_: Any, like: VectorType) -> Any:
    return operation(like, (like,), lambda _emit, old: [old[0].type([*map(float, range(like.lanes))])])


@subroutine
def load_until(lines: Strided, line: int, start: int, stop: int, like: Vector) -> Vector:
    """Load one register of a line, with NaN from `stop` on."""
    if start + lanes(like) <= stop:
        return load(lines, (line, start), like)
    values = load_clipped(lines, (line, start), like)
    return where_less(_lane_numbers(like), splat(stop - start, like), values, splat(nan, like))
