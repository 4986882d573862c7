"""Vector operations that read a picture between its pixels."""

import copy
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastfeat_kernels.emit import INT32, Emitter, Place, Value, VectorType, operation
from fastfeat_kernels.vector import Registers


@intrinsic
def floor(_: Any, vector: VectorType) -> Any:
    """Round down."""
    return operation(vector, (vector,), lambda emit, old: [emit.elementwise("floor", r) for r in old])


@intrinsic
def addresses(_: Any, rows: VectorType, columns: VectorType, pitch: Any, step: Any) -> Any:
    """Return rows * pitch + columns * step in int32, for one register of whole numbers."""

    def body(emit: Emitter, down: Registers, across: Registers, *strides: Value) -> Registers:
        builder, integers = emit.builder, ir.VectorType(INT32, rows.lanes)
        terms = [
            builder.mul(
                builder.fptosi(position, integers), emit.splat(builder.trunc(stride, INT32), rows.lanes)
            )
            for position, stride in zip(down + across, strides, strict=True)
        ]
        return [builder.add(*terms)]

    return operation(VectorType(types.int32, 1, 1, rows.lanes), (rows, columns, pitch, step), body)


@intrinsic
def interpolate(
    _: Any,
    picture: Any,
    origin: Any,
    corners: Any,
    first: Any,
    pitch: Any,
    weights: VectorType,
    like: VectorType,
) -> Any:
    """Return a register's worth of bilinear samples, as interleaved pixels of the picture's dtype.

    `picture` is flat from `origin` on, with `pitch` values a row and a channel for each row of `like`. `corners[first]`
    and those after it address each sample's upper left pixel. The two rows of `weights` say how far down and
    across from there it lies. Up to eight values are read at each address.
    """
    dtype, channels, lanes = picture.dtype, like.rows, weights.lanes
    is_float = isinstance(dtype, types.Float)

    def body(emit: Emitter, pixels: Place, places: Place, step: Value, shares: Registers, _like: Any) -> Any:
        builder = emit.builder
        upper = [
            builder.zext(builder.extract_element(places.read((0, lane), 1, types.int32), INT32(0)), step.type)
            for lane in range(lanes)
        ]
        top, bottom = (
            _gather(emit, pixels, starts, dtype, 2 * channels)
            for starts in (upper, [builder.add(start, step) for start in upper])
        )
        down, across = (emit.convert(share, types.float32, dtype) if is_float else share for share in shares)
        mix = _mix_floats if is_float else _mix_finite
        rows = [
            [mix(emit, row[c], row[channels + c], across) for c in range(channels)] for row in (top, bottom)
        ]
        planes = [mix(emit, above, below, down) for above, below in zip(*rows, strict=True)]
        return _interleave(emit, planes) if is_float else _pack_bytes(emit, planes)

    operands = picture, origin, corners, first, pitch, weights, like
    return operation(VectorType(dtype, 1, channels, lanes), operands, body)


def _gather(emit: Emitter, pixels: Place, starts: list[Value], dtype: Any, count: int) -> Registers:
    """Return `count` registers of floats, of which the k-th holds the k-th value from each start.

    One plain load fetches all of a lane's values. Gather instructions would fetch one each, and no faster.
    """
    builder, lanes, is_float = emit.builder, len(starts), isinstance(dtype, types.Float)
    run = max(1 << (count - 1).bit_length(), 1 if is_float else 4)
    runs = [_further(emit, pixels, start).read((0, 0), run, dtype) for start in starts]
    if not is_float:
        runs = [builder.bitcast(values, ir.VectorType(INT32, run // 4)) for values in runs]
    words = _deinterleave(emit, _joined(emit, runs, lanes))
    if is_float:
        return words[:count]
    integers, floats = words[0].type, emit.register_type(types.float32, lanes)
    shifted = [builder.lshr(words[k // 4], integers([8 * (k % 4)] * lanes)) for k in range(count)]
    return [builder.sitofp(builder.and_(word, integers([255] * lanes)), floats) for word in shifted]


def _further(emit: Emitter, place: Place, distance: Value) -> Place:
    """Move along the last axis by a distance that is known only at run time."""
    moved = copy.copy(place)
    moved._index = [*place._index[:-1], emit.builder.add(place._index[-1], distance)]
    return moved


def _joined(emit: Emitter, pieces: Registers, lanes: int) -> Registers:
    """Lay vectors end to end, and cut them into registers of `lanes`."""
    while (length := pieces[0].type.count) < lanes:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [emit.shuffle(*pair, list(range(2 * length))) for pair in pairs]
    return [emit.shuffle(p, p, list(range(i, i + lanes))) for p in pieces for i in range(0, length, lanes)]


def _deinterleave(emit: Emitter, registers: Registers) -> Registers:
    """Turn n registers of records with n fields into a register for each field."""
    end = 2 * registers[0].type.count
    for _stage in range(len(registers).bit_length() - 1):
        pairs = list(zip(registers[::2], registers[1::2], strict=True))
        registers = [emit.shuffle(*pair, list(range(first, end, 2))) for first in (0, 1) for pair in pairs]
    return registers


def _interleave(emit: Emitter, planes: Registers) -> Registers:
    channels, lanes = len(planes), planes[0].type.count
    both = list(range(2 * lanes))
    halves = [emit.shuffle(planes[i % channels], planes[(i + 1) % channels], both) for i in (0, 2)]
    order = [channel * lanes + lane for lane in range(lanes) for channel in range(channels)]
    return [emit.shuffle(halves[0], halves[1], order[i : i + lanes]) for i in range(0, len(order), lanes)]


def _pack_bytes(emit: Emitter, planes: Registers) -> Registers:
    """Round to interleaved bytes. A weighted mean of bytes needs no saturation."""
    builder, lanes = emit.builder, planes[0].type.count
    integers = ir.VectorType(INT32, lanes)
    words = integers(None)
    for channel, plane in enumerate(planes):
        # Adding a number whose last bit is worth 1 rounds, and leaves the integer in the low bits.
        bits = builder.bitcast(builder.fadd(plane, plane.type([2.0**23] * lanes)), integers)
        byte = builder.and_(bits, integers([255] * lanes))
        words = builder.or_(words, builder.shl(byte, integers([8 * channel] * lanes)))
    packed = builder.bitcast(words, emit.register_type(types.uint8, 4 * lanes))
    order = [4 * lane + channel for lane in range(lanes) for channel in range(len(planes))]
    # One shuffle, cut up as words: asked for each piece's bytes, LLVM moves some of them one by one.
    words = builder.bitcast(emit.shuffle(packed, packed, (order * 4)[: 4 * lanes]), integers)
    pieces = _joined(emit, [words], lanes // 4)[: len(planes)]
    return [builder.bitcast(piece, emit.register_type(types.uint8, lanes)) for piece in pieces]


def _mix_finite(emit: Emitter, a: Value, b: Value, share: Value) -> Value:
    return emit.elementwise("fmuladd", emit.builder.fsub(b, a), share, a)


def _mix_floats(emit: Emitter, a: Value, b: Value, share: Value) -> Value:
    """Mix without a difference, which could overflow, and let no NaN in through a share of 0."""
    builder = emit.builder
    rest = builder.fsub(share.type([1.0] * share.type.count), share)
    mixed = emit.elementwise("fmuladd", b, share, builder.fmul(a, rest))
    return builder.select(builder.fcmp_ordered("==", share, share.type(None)), a, mixed)
