"""Small square windows, straight from the picture to the result.

A few registers walk down a band of rows. Each row is read once, and joins the partial result of every window
that holds it. Beside the edges, where neighbours are not in order, the same walk is one lane wide.
"""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fastfeat_kernels.emit import Emitter, Place, Value, VectorType, operation
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.reductions import Reduction, Sum, combine
from fastfeat_kernels.target import VECTOR_BYTES
from fastfeat_kernels.vector import (
    Registers,
    Vector,
    fma,
    lanes,
    one_row,
    prefetch_like,
    push,
    splat,
    store,
    zeros,
)

WIDTH = 4 if VECTOR_BYTES == 64 else 2

# The values of a result row that vectors can fill, as a start and a stop; the values from one tap to the
# next; the result rows of a band; and whether to prefetch.
Geometry = tuple[int, int, int, int, bool]


@intrinsic
def _one_lane(_: Any, like: VectorType) -> Any:
    """Return zeros with the rows of `like`, each a single number."""
    narrow = VectorType(like.dtype, like.rows, 1, 1)
    return narrow(like), lambda context, *_: context.get_constant_null(narrow)


@intrinsic
def _first_row(_: Any, vector: VectorType) -> Any:
    row = VectorType(vector.dtype, 1, vector.width, vector.lanes)
    return operation(row, (vector,), lambda _emit, registers: registers[: vector.width])


@intrinsic
def _repeated(_: Any, row: VectorType, like: VectorType) -> Any:
    return operation(like, (row, like), lambda _emit, registers, _like: registers * like.rows)


@intrinsic(prefer_literal=True)
def _pixels(_: Any, picture: Any, index: Any, stride: Any, like: VectorType) -> Any:
    """Load a row of values that lie `stride` apart. A vector reads the `stride - 1` after its last too."""
    step = stride.literal_value if like.lanes > 1 else 1

    def body(emit: Emitter, place: Place, *_rest: Any) -> Registers:
        spans = [place.read((0, x * step), like.lanes * step, like.dtype) for _, x in like.offsets]
        return [emit.shuffle(span, span, list(range(0, like.lanes * step, step))) for span in spans]

    return operation(like, (picture, index, stride, like), body)


@intrinsic(prefer_literal=True)
def _mean(_: Any, total: VectorType, count: Any, stored: Any) -> Any:
    """Divide by an odd constant below 64. Whole sums of bytes become `stored`, which is uint8 or float32."""
    dtype, n = stored.dtype if total.dtype == types.uint16 else total.dtype, count.literal_value
    bits = n.bit_length() - 1  # of the quotient's fraction, which are enough to round it exactly

    def body(emit: Emitter, registers: Registers, *_rest: Any) -> Registers:
        builder = emit.builder

        def constant(kind: Any, value: float) -> Value:
            return emit.register_type(kind, total.lanes)([value] * total.lanes)

        def one(sums: Value) -> Value:
            if dtype != types.uint8:
                return builder.fdiv(emit.convert(sums, total.dtype, dtype), constant(dtype, float(n)))
            reciprocal = constant(types.uint32, (1 << 16 + bits) // n + 1)
            product = builder.mul(builder.zext(sums, reciprocal.type), reciprocal)
            quotient = builder.trunc(builder.lshr(product, constant(types.uint32, 16)), sums.type)
            quotient = builder.add(quotient, constant(total.dtype, 1 << bits - 1))
            whole = builder.lshr(quotient, constant(total.dtype, bits))
            return builder.trunc(whole, emit.register_type(dtype, total.lanes))

        return [one(register) for register in registers]

    return operation(VectorType(dtype, 1, total.width, total.lanes), (total, count, stored), body)


@functools.cache
def stencil(reduction: Reduction | None, size: int, stride: int) -> Any:
    """Return the kernel for a class of reduction. Sum gives a window's mean, and None its weighted sum."""
    weighted, averaged, op = reduction is None, reduction is Sum, (reduction or Sum)()
    area = size * size

    @subroutine
    def walk(band: Any, x: int, partials: Vector) -> None:
        """Fill a band from value `x` on. Each row of `partials` is a window, and the first is due next."""
        picture, rows, out, columns, weights, spacing, far = band
        like, first = one_row(partials), columns[x * stride]
        inside = lanes(like) > 1
        for i in range(rows.size):
            row, across = rows[i], like
            if weighted:
                partials = push(partials, like)
            for j in range(size):
                column = first + j * spacing if inside else columns[np.uintp(x * stride + j * spacing)]
                pixels = _pixels(picture, (row, column), stride, like)
                if weighted:
                    taps = partials
                    for k in range(size):
                        taps = push(taps, splat(weights[(size - 1 - k) * size + j], like))
                    partials = fma(taps, _repeated(pixels, partials), partials)
                else:
                    across = combine(op, across, pixels) if j else pixels
            if not weighted:
                partials = push(combine(op, partials, _repeated(across, partials)), across)
            y, rest = divmod(i + 1 - size, stride)
            if y >= 0 and not rest:
                if inside and far:  # the next band, in the order of its memory, which serves it faster
                    reached = x * len(out) + y * lanes(like)
                    prefetch_like(out, (len(out), reached), like)
                    for part in range(stride * stride):
                        prefetch_like(
                            picture, (rows[-1] + 1, reached * stride * stride + part * lanes(like)), like
                        )
                if averaged:
                    store(out, (y, x), _mean(_first_row(partials), area, out.dtype))
                else:
                    store(out, (y, x), _first_row(partials))

    def slide(
        pictures: Strided,
        rows: Array,
        out: Strided,
        columns: Array,
        work: Array,
        weights: tuple[float, ...],
        geometry: Geometry,
    ) -> None:
        """No map may hold a -1. `work` only sets a dtype. As a tuple, `weights` stay in registers."""
        start, stop, spacing, n_rows, far = geometry
        wide, narrow = zeros(work, size, WIDTH), zeros(work, size, 1)
        for image in range(len(out)):
            for top in range(0, out.shape[2], n_rows):
                result = out[image, 0, top : top + n_rows]
                sources = rows[top * stride : (top + len(result) - 1) * stride + size]
                band, x = (pictures[image, 0], sources, result, columns, weights, spacing, far), 0
                while x < out.shape[3]:
                    if not start <= x < stop:
                        walk(band, x, _one_lane(narrow))
                        x += 1
                    elif stop - start >= lanes(wide) and stop - x > lanes(narrow):
                        x = min(x, stop - lanes(wide))  # the last overlaps the one before
                        walk(band, x, wide)
                        x += lanes(wide)
                    else:
                        x = min(x, stop - lanes(narrow))
                        walk(band, x, narrow)
                        x += lanes(narrow)

    # The name keeps each window's compiled code apart on disk.
    slide.__qualname__ = f"{'weighted' if weighted else type(op).__name__}_{size}_by_{stride}"
    return kernel(slide)
