"""Exact best subsets: by branch and bound for least squares, or by trying them all."""

import itertools
import math

import numpy as np

from fastfeat._progress import Progress
from fastfeat.feature_selection._evaluation.scorers import Scorer, TrainingCriterion
from fastfeat.feature_selection._search import first_best
from fastfeat.stats._scatter import Scatter
from fastfeat_kernels.selection.branch_and_bound import explore

MAX_COLUMNS = 64
_NODES_A_CALL = 1 << 20  # between looks at Ctrl-C and the progress bar


def best_of_each_size(
    scorer: Scorer, width: int, sizes: list[int], max_subsets: int
) -> tuple[str, dict[int, list[int]], dict[int, float]]:
    """Return which path ran, and by size the best subset and its score."""
    found = _branch_and_bound(scorer.moments, sizes) if isinstance(scorer, TrainingCriterion) else None
    if not found:
        way_out = f"Branch and bound takes up to {MAX_COLUMNS} columns that are not collinear: drop some"
        refuse_enumeration(width, sizes, max_subsets, way_out)
    best_subsets, best_scores = {}, {}
    for size in sizes:
        subsets = [found[size]] if found else list(itertools.combinations(range(width), size))
        scores = scorer.of_subsets(subsets)
        best = first_best(scores)
        best_subsets[size], best_scores[size] = list(subsets[best]), float(scores[best].mean())
    return "branch and bound" if found else scorer.name, best_subsets, best_scores


def refuse_enumeration(width: int, sizes: list[int], max_subsets: int, way_out: str) -> None:
    """Raise if there are too many subsets of one size, or of every size."""
    n_subsets = math.comb(width, sizes[0]) if len(sizes) == 1 else 2**width - 1
    if n_subsets > max_subsets:
        raise ValueError(
            f"This search would try about 1e{math.log10(n_subsets):.0f} subsets, more than "
            f"max_subsets={max_subsets:,}. {way_out}, or use SequentialFeatureSelector."
        )


def _branch_and_bound(moments: Scatter, sizes: list[int]) -> dict[int, tuple[int, ...]] | None:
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
