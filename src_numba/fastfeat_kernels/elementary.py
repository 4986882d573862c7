"""The logarithm and the exponential of float64 vectors, to a few roundings, also where the result is near zero."""

import math
import struct
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastfeat_kernels.emit import Emitter, Value, VectorType, operation
from fastfeat_kernels.vector import Registers

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times an exponent is exact
_ROOT_HALF_BITS = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]
_MANTISSA, _BIAS = 52, 1023


def _like(register: Value, value: float) -> Value:
    return register.type([value] * register.type.count)


def _bits(emit: Emitter, register: Value) -> Value:
    return emit.builder.bitcast(register, ir.VectorType(ir.IntType(64), register.type.count))


def _polynomial(emit: Emitter, x: Value, coefficients: list[float]) -> Value:
    """Estrin's scheme, whose chain of dependent steps is a third as long as Horner's."""
    terms = [_like(x, coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[1::2], terms[::2], strict=False)
        terms = [emit.elementwise("fmuladd", odd, x, even) for odd, even in pairs] + terms[len(terms) & ~1 :]
        x = emit.builder.fmul(x, x)
    return terms[0]


@intrinsic
def log(_: Any, ratio: VectorType, excess: VectorType) -> Any:
    """Return the logarithm of `ratio`, using near 1 the digits of `excess`, which is `ratio - 1`.

    Zero and subnormal numbers give about -709. NaN gives a finite number.
    """

    def one(emit: Emitter, x: Value, near: Value) -> Value:
        builder, bits = emit.builder, _bits(emit, x)
        twos = builder.ashr(builder.sub(bits, _like(bits, _ROOT_HALF_BITS)), _like(bits, _MANTISSA))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(twos, _like(bits, _MANTISSA))), x.type)
        is_near = builder.icmp_signed("==", twos, _like(bits, 0))
        rest = builder.select(is_near, near, builder.fsub(mantissa, _like(x, 1.0)))
        s = builder.fdiv(rest, builder.fadd(rest, _like(x, 2.0)))  # log(1 + rest) = 2 atanh(s)
        series = _polynomial(emit, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(10)])
        twos = builder.sitofp(builder.trunc(twos, ir.VectorType(ir.IntType(32), x.type.count)), x.type)
        return emit.elementwise("fmuladd", twos, _like(x, math.log(2)), builder.fmul(s, series))

    def body(emit: Emitter, *operands: Registers) -> Registers:
        return [one(emit, *pair) for pair in zip(*operands, strict=True)]

    return operation(ratio, (ratio, excess), body)


@intrinsic
def expm1(_: Any, vector: VectorType) -> Any:
    """Return exp(x) - 1, which is infinite from about 709.4 on."""

    def one(emit: Emitter, x: Value) -> Value:
        builder = emit.builder
        for test, limit in (("<", _like(x, -700.0)), (">", _like(x, 709.9))):
            x = builder.select(builder.fcmp_ordered(test, x, limit), limit, x)
        twos = emit.elementwise("rint", builder.fmul(x, _like(x, 1 / math.log(2))))
        for part in (_LN2_HIGH, _LN2_LOW):
            x = emit.elementwise("fmuladd", twos, _like(x, -part), x)
        small = builder.fmul(x, _polynomial(emit, x, [1 / math.factorial(k + 1) for k in range(13)]))
        # Adding a number whose last bit is worth 1 leaves the biased exponent in the low bits.
        bits = _bits(emit, builder.fadd(twos, _like(x, 2.0**_MANTISSA + _BIAS)))
        power = builder.bitcast(builder.shl(bits, _like(bits, _MANTISSA)), x.type)
        return emit.elementwise("fmuladd", power, small, builder.fsub(power, _like(x, 1.0)))

    return operation(vector, (vector,), lambda emit, old: [one(emit, register) for register in old])
