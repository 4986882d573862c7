"""Exact best subsets for least squares."""

import numpy as np

from fastfeat._progress import Progress
from fastfeat.stats._scatter import Scatter
from fastfeat_kernels.selection.branch_and_bound import explore

MAX_COLUMNS = 64
_NODES_A_CALL = 1 << 20  # between looks at Ctrl-C and the progress bar


def best_subsets(moments: Scatter, sizes: list[int]) -> dict[int, tuple[int, ...]] | None:
    """Return the subset of least squared error for each size; None for too many or collinear columns.

    The target is the last column of `moments`.
    """
    width = moments.squares.size - 1
    if width > MAX_COLUMNS or not moments.squares.all():
        return None
    correlations = moments.correlation()
    gram, side = correlations[:-1, :-1], correlations[:-1, -1]
    if np.linalg.eigvalsh(gram)[0] < 1e-10:
        return None
    inverses, members = np.zeros((width + 1, width + 1, width)), np.zeros((width + 1, width), np.intp)
    inverses[0, :-1], inverses[0, -1], members[0] = (
        np.linalg.inv(gram),
        np.linalg.solve(gram, side),
        range(width),
    )
    stack, errors = np.zeros((width + 1, 2), np.intp), np.zeros(width + 1)
    stack[0, 1] = -1
    best, subsets = np.full(width + 1, -np.inf), np.zeros_like(members)
    best[sizes], subsets[width] = np.inf, range(width)
    state = inverses, members, np.zeros_like(members), np.zeros(members.shape), stack, errors, best, subsets
    depth = 0
    with Progress("Branch and bound", None, "subsets") as progress:
        while (depth := explore(*state, depth, _NODES_A_CALL)) >= 0:
            progress.advance(_NODES_A_CALL)
    return {size: tuple(sorted(subsets[size, :size].tolist())) for size in sizes}
