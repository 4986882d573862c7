"""Ways to combine two vectors. Each is a type of its own, so that a kernel is compiled for just one."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from fastfeat_kernels.emit import Emitter, Place, Value, VectorType, operation


class Sum(NamedTuple):
    sign: int = 0


class ScaledSum(NamedTuple):
    """A Sum whose counts are given as reciprocals."""

    sign: int = 0


class Max(NamedTuple):
    sign: int = 1


class Min(NamedTuple):
    sign: int = -1


class MaxSkippingNan(NamedTuple):
    sign: int = 1


class MinSkippingNan(NamedTuple):
    sign: int = -1


Reduction = Any


@intrinsic
def combine(_: Any, reduction: Any, a: VectorType, b: VectorType) -> Any:
    """Combine lane by lane. Max and Min give NaN if either is; the skipping forms only if both are."""
    kind = reduction.instance_class
    test = ">" if kind().sign > 0 else "<"

    def one(builder: Any, x: Value, y: Value) -> Value:
        if isinstance(a.dtype, types.Integer):
            compare = builder.icmp_signed if a.dtype.signed else builder.icmp_unsigned
            return builder.add(x, y) if not kind().sign else builder.select(compare(test, x, y), x, y)
        if not kind().sign:
            return builder.fadd(x, y)
        best = builder.select(builder.fcmp_ordered(test, x, y), x, y)  # y, if either is NaN
        decisive = x if kind in (Max, Min) else y
        return builder.select(builder.fcmp_unordered("uno", decisive, decisive), x, best)

    def body(emit: Emitter, _reduction: Value, *operands: list[Value]) -> list[Value]:
        return [one(emit.builder, *pair) for pair in zip(*operands, strict=True)]

    return operation(a, (reduction, a, b), body)


@intrinsic
def finish(_: Any, reduction: Any, total: VectorType, factor: Any, counts: Any, index: Any) -> Any:
    """Divide a Sum by `factor` times the `counts` at `index`, or multiply a ScaledSum by that."""
    is_sum = reduction.instance_class in (Sum, ScaledSum)
    result = VectorType(counts.dtype, 1, total.width, total.lanes) if is_sum else total

    def body(emit: Emitter, _reduction: Value, sums: list[Value], scalar: Value, place: Place) -> list[Value]:
        if not is_sum:
            return sums
        builder, dtype = emit.builder, counts.dtype
        apply = builder.fdiv if reduction.instance_class is Sum else builder.fmul
        scale = emit.splat(emit.context.cast(builder, scalar, factor, dtype), total.lanes)
        divisors = [builder.fmul(scale, place.read(offset, total.lanes, dtype)) for offset in total.offsets]
        return [apply(emit.convert(s, total.dtype, dtype), d) for s, d in zip(sums, divisors, strict=True)]

    return operation(result, (reduction, total, factor, counts, index), body)
