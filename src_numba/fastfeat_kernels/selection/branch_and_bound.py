"""The least-squares best subset of every size, by dropping columns (Gatu and Kontoghiorghes, 2006).

A node is a subset whose first columns are fixed. Its free columns are sorted by what dropping them costs;
child i drops the i-th and fixes those before it. No subset below a child fits better than the child, so it
is skipped unless it beats the best known of the smallest size that it could reach.
"""

from fastfeat_kernels.jit import Array, kernel, subroutine


@subroutine
def _sort_free(inverse: Array, n_free: int, order: Array, costs: Array) -> None:
    for i in range(n_free):
        cost, slot = inverse[-1, i] ** 2 / inverse[i, i], i
        while slot and costs[slot - 1] < cost:
            costs[slot], order[slot] = costs[slot - 1], order[slot - 1]
            slot -= 1
        costs[slot], order[slot] = cost, i


@kernel
def explore(
    inverses: Array,
    members: Array,
    orders: Array,
    costs: Array,
    stack: Array,
    errors: Array,
    best: Array,
    subsets: Array,
    depth: int,
    budget: int,
) -> int:
    """Visit up to `budget` children, and return the depth to resume from, or -1 when the search is over.

    At each depth: `inverses` holds the free columns' block of the inverse Gram matrix, with their
    coefficients in its last row; `members` the subset, fixed columns first; `stack` the number of fixed
    columns and of children left, -1 before sorting; `errors` the residual sum of squares. `best[size]` and
    `subsets[size]` are the record so far; a `best` of minus infinity marks a size that is not wanted.
    """
    for _ in range(budget):
        size, n_fixed = members.shape[1] - depth, stack[depth, 0]
        inverse, order, own = inverses[depth], orders[depth], members[depth]
        if stack[depth, 1] < 0:
            _sort_free(inverse, size - n_fixed, order, costs[depth])
            stack[depth, 1] = size - n_fixed
        if stack[depth, 1] == 0:
            depth -= 1
            if depth < 0:
                break
            continue
        stack[depth, 1] -= 1
        child = stack[depth, 1]
        error, n_left, dropped = errors[depth] + costs[depth, child], size - n_fixed - child - 1, order[child]
        smallest = max(n_fixed + child, 1)
        promising = False
        for reachable in range(smallest, size):
            promising |= error < best[reachable]
        if not promising:
            continue
        below = members[depth + 1]
        for i in range(size - 1):
            below[i] = own[i] if i < n_fixed else own[n_fixed + order[i - n_fixed + (i - n_fixed >= child)]]
        if error < best[size - 1]:
            best[size - 1] = error
            for i in range(size - 1):
                subsets[size - 1, i] = below[i]
        if n_left and smallest < size - 1:
            reduced = inverses[depth + 1]
            for i in range(n_left):
                row = order[child + 1 + i]
                factor = inverse[row, dropped] / inverse[dropped, dropped]
                reduced[-1, i] = inverse[-1, row] - factor * inverse[-1, dropped]
                for j in range(i + 1):
                    column = order[child + 1 + j]
                    reduced[i, j] = reduced[j, i] = inverse[row, column] - factor * inverse[dropped, column]
            depth += 1
            stack[depth, 0], stack[depth, 1], errors[depth] = n_fixed + child, -1, error
    return depth
