"""Power transforms of columns, and the sums that fit them.

With t = |x|, u = log((t + offset) / (origin + offset)) / unit and z = gain * expm1(power * u) / power + bias.
`rules` is (2, 9, columns): for the positive side, then for the negative, the offset, origin,
1 / (origin + offset), 1 / unit, power, 1 / power, gain, bias, and the least value on the positive side.
"""

from math import inf
from typing import Any

from fastfeat_kernels.elementary import expm1, log
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.masks import count_less, load_until
from fastfeat_kernels.vector import (
    Vector,
    fma,
    lanes,
    load,
    magnitude,
    prefetch,
    splat,
    store,
    where_less,
    zeros,
)

N_SUMS = 10
CHUNK = 256  # values. Three short loops over a chunk overlap their steps far better than one long loop.


@subroutine
def _rule(rules: Array, index: int, column: int, values: Vector) -> Vector:
    negative, positive = splat(rules[1, index, column], values), splat(rules[0, index, column], values)
    return where_less(values, splat(rules[0, 8, column], values), negative, positive)


@subroutine
def _stage(columns: Strided, column: int, first: int, rules: Array, work: Array) -> int:
    """Fill the lines of `work` with a chunk's x, u and expm1(power * u), and return its length."""
    like, length = zeros(rules, 1, 1), min(CHUNK, columns.shape[1] - first)
    offset, inverse_unit = splat(rules[0, 0, column], like), splat(rules[0, 3, column], like)
    for start in range(0, length, lanes(like)):
        prefetch(columns, (column, first + start + CHUNK))
        values = load_until(columns, column, first + start, columns.shape[1], like)
        size, inverse = magnitude(values), _rule(rules, 2, column, values)
        u = log((size + offset) * inverse, (size - _rule(rules, 1, column, values)) * inverse)
        store(work, (0, start), values)
        store(work, (1, start), where_less(size, splat(inf, like), u * inverse_unit, like))
    for start in range(0, length, lanes(like)):
        power = _rule(rules, 4, column, load(work, (0, start), like))
        store(work, (2, start), expm1(power * load(work, (1, start), like)))
    return length


@subroutine
def _derivatives(u: Vector, grown: Vector, power: Vector, inverse: Vector) -> Any:
    """Return expm1(power * u) / power and its first two derivatives in the power."""
    a, z, square = power * u, grown * inverse, u * u
    first = (fma(u, grown, u) - z) * inverse
    second = (fma(square, grown, square) - first - first) * inverse
    # These cancel where a is small, and their series take over.
    series = fma(fma(fma(a, splat(1 / 30, a), splat(1 / 8, a)), a, splat(1 / 3, a)), a, splat(1 / 2, a))
    size, small = magnitude(a), splat(2e-3, a)
    first = where_less(size, small, square * series, first)
    series = fma(fma(a, splat(1 / 10, a), splat(1 / 4, a)), a, splat(1 / 3, a))
    return z, first, where_less(size, small, square * u * series, second)


@kernel
def power_sums(columns: Strided, chosen: Array, rules: Array, work: Array, sums: Array) -> None:
    """For the chosen lines, sum 1, u, z, z², z³, z', z'', zz', z'² and zz'' over the finite values.

    Here u and z take the sign of x, in place of a gain and a bias, and the power for negative values falls as
    the other rises. `work` is (3, CHUNK), and `sums` (chosen, N_SUMS, lanes), for the caller to reduce.
    """
    like = zeros(rules, 1, 1)
    one = splat(1.0, like)
    for position, column in enumerate(chosen):
        count = logs = total = squares = cubes = firsts = seconds = cross = first_squares = curved = like
        for chunk in range(0, columns.shape[1], CHUNK):
            for start in range(0, _stage(columns, column, chunk, rules, work), lanes(like)):
                values, u = load(work, (0, start), like), load(work, (1, start), like)
                power, inverse = _rule(rules, 4, column, values), _rule(rules, 5, column, values)
                z, first, second = _derivatives(u, load(work, (2, start), like), power, inverse)
                sign = where_less(values, splat(rules[0, 8, column], like), splat(-1.0, like), one)
                z, second = z * sign, second * sign
                count = count + where_less(magnitude(values), splat(inf, like), one, like)
                logs, total, firsts, seconds = fma(u, sign, logs), total + z, firsts + first, seconds + second
                squares, cubes, cross = fma(z, z, squares), fma(z * z, z, cubes), fma(z, first, cross)
                first_squares, curved = fma(first, first, first_squares), fma(z, second, curved)
        found = count, logs, total, squares, cubes, firsts, seconds, cross, first_squares, curved
        for index in range(N_SUMS):
            store(sums, (position, index, 0), found[index])


@kernel
def map_powers(
    columns: Strided, chosen: Array, rules: Array, work: Array, limit: float, out: Strided
) -> bool:
    """Write z for the chosen lines, and return whether every value that is not NaN gave less than `limit`."""
    like, n_lost = zeros(rules, 1, 1), 0
    for column in chosen:
        for chunk in range(0, columns.shape[1], CHUNK):
            length = _stage(columns, column, chunk, rules, work)
            for start in range(0, length, lanes(like)):
                values = load(work, (0, start), like)
                z = load(work, (2, start), like) * _rule(rules, 5, column, values)
                z = fma(z, _rule(rules, 6, column, values), _rule(rules, 7, column, values))
                z = where_less(magnitude(values), splat(inf, like), z, values)
                n_lost += count_less(splat(-1.0, like), magnitude(values))
                n_lost -= count_less(magnitude(z), splat(limit, like))
                if start + lanes(like) <= length:
                    store(out, (column, chunk + start), z)
                else:
                    store(work, (2, start), z)
                    for i in range(start, length):
                        out[column, chunk + i] = work[2, i]
    return n_lost == 0
