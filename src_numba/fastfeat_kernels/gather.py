"""Copying columns that lie apart, in Arrow's layout, into one block."""

from math import nan
from typing import Any

from numba import int64, types, uint8
from numba.extending import intrinsic

from fastfeat_kernels.emit import intp
from fastfeat_kernels.jit import Array, kernel
from fastfeat_kernels.masks import where_bits
from fastfeat_kernels.vector import lanes, load, prefetch, splat, store, zeros

_AHEAD = 256  # values


@intrinsic
def _array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """Return a vector over foreign memory. Numba's `carray` needs reference counting, which kernels are without."""
    result = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, _signature: Any, args: list[Any]) -> Any:
        array, size = context.make_array(result)(context, builder), intp(result.dtype.bitwidth // 8)
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(array, data=data, shape=[args[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return result(address, length, dtype), generate


@kernel
def gather_columns(places: Array, stored: Array, first: int, count: int, start: int, out: Array) -> None:
    """Copy `count` values of some columns, from row `first`, into lines of `out` from `start`, with NaN for null.

    A row of `places` is the line of `out`, the address of values of the dtype of `stored`, that of their validity
    bits or 0, and the offset into both. The caller keeps that memory alive.
    """
    like = zeros(out, 1, 1)
    for place in range(len(places)):
        line, bits_at, offset = places[place, 0], places[place, 2], places[place, 3] + first
        stop, shift = offset + count, start - offset
        values = _array_at(places[place, 1], stop, stored.dtype)
        bits = _array_at(bits_at, (stop + 7) // 8, uint8)
        head = min(offset + -offset % lanes(like), stop)  # from here on, a vector's bits are whole
        tail = stop - (stop - head) % lanes(like)
        for row in range(head, tail, lanes(like)):
            prefetch(values, (row + _AHEAD,))
            some = load(values, (row,), like)
            if bits_at:
                valid = int64(bits[row >> 3]) >> (row & 7)
                if lanes(like) > 8:
                    valid |= int64(bits[(row >> 3) + 1]) << 8
                some = where_bits(valid, some, splat(nan, like))
            store(out, (line, row + shift), some)
        for ends in ((offset, head), (tail, stop)):
            for row in range(ends[0], ends[1]):
                is_null = bits_at != 0 and not bits[row >> 3] >> (row & 7) & 1
                out[line, row + shift] = nan if is_null else values[row]
