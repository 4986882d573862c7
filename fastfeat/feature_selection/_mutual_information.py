"""Nearest-neighbour estimates of mutual information."""

import itertools
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, entr
from sklearn.utils import check_random_state

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import check_same_length, load_columns, require_finite, require_rows
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered
from fastfeat.io._arrays import table_of
from fastfeat.io._source import ALL, FLOAT64, Source, Table, dense
from fastfeat.io._targets import open_labels, open_numbers, open_with_target
from fastfeat_kernels.selection.neighbours import BATCH, class_radii, count_within, joint_radii

_JITTER = 1e-10  # of the spread: enough to break ties, which the estimates cannot take
_WORK_BYTES_PER_ROW = 120


def mutual_info_classif(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> NDArray[Any]:
    """Estimate each column's mutual information with the classes `y`, in nats.

    A constant scores 0, equal columns score alike, and a repeated call gives the same result.

    Parameters
    ----------
    X : any source
        A table is read some columns at a time; a stream must fit in memory.
    y : array of shape (n_samples,)
    discrete_features : "auto", bool, mask or indices
        Which columns are categories. "auto" means all of a sparse matrix, and otherwise none.
    n_neighbors : int
    random_state : int or RandomState, optional
        Seeds the tiny noise that breaks ties. None is a fixed seed.
    copy, n_jobs
        Without effect: the input is never modified, and `n_threads` sets the threads.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_iris
    >>> ff.mutual_info_classif(*load_iris(return_X_y=True)).round(1)
    array([0.5, 0.3, 1. , 1. ])
    """
    X, y = open_with_target(X, y)
    codes = open_labels(y).codes
    estimate = _Estimates(len(codes), n_neighbors, random_state)
    return _by_column(
        X,
        len(codes),
        discrete_features,
        lambda categories: _of_categories(categories, codes),
        lambda values: estimate.with_classes(estimate.jittered(values, 0), codes),
    )


def mutual_info_regression(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> NDArray[Any]:
    """Estimate each column's mutual information with the quantity `y`. Otherwise as `mutual_info_classif`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> int(ff.mutual_info_regression(*load_diabetes(return_X_y=True)).argmax())
    2
    """
    X, y = open_with_target(X, y)
    target = open_numbers(y)
    estimate = _Estimates(len(target), n_neighbors, random_state)
    varies = target.size > 0 and target.min() < target.max()
    target = estimate.jittered(target, 1) if varies else target
    order = target.argsort()
    ordered = target[order]
    return _by_column(
        X,
        len(target),
        discrete_features,
        lambda categories: estimate.with_classes(target, categories) if varies else 0.0,
        lambda values: (
            estimate.with_quantity(estimate.jittered(values, 0)[order], ordered) if varies else 0.0
        ),
    )


def _by_column(
    source: Source,
    n_rows: int,
    discrete: Any,
    of_categories: Callable[[Any], float],
    of_values: Callable[[Any], float],
) -> NDArray[Any]:
    table = (
        source
        if isinstance(source, Table)
        else table_of(load_columns(source, why="Mutual information of a stream"))
    )
    require_rows(table)
    check_same_length(n_rows, table.n_rows)
    require_memory(
        _WORK_BYTES_PER_ROW * n_rows, "Mutual information", "Use a sample of the rows, or information_gain"
    )
    width = table.columns.width
    is_discrete = np.zeros(width, bool)
    if isinstance(discrete, str) and discrete != "auto":
        raise ValueError(f"discrete_features must be 'auto', a bool, a mask or indices; got {discrete!r}.")
    if isinstance(discrete, str | bool):
        is_discrete[:] = table.stored_sparse if discrete == "auto" else discrete
    else:
        is_discrete[np.asarray(discrete, None if len(discrete) else np.intp)] = True

    def score(column: tuple[NDArray[Any], bool]) -> float:
        values = column[0].astype(FLOAT64)
        if values.min() == values.max():
            return 0.0
        return max(
            0.0, of_categories(np.unique(values, return_inverse=True)[1]) if column[1] else of_values(values)
        )

    scores: list[float] = []
    step = max(1, min(memory_limit() // 4, 256 << 20) // (8 * n_rows))
    with Progress("Mutual information", width, "columns") as progress:
        for start in range(0, width, step):
            slab = dense(table.read(ALL, slice(start, start + step)))
            require_finite(slab, source, first_column=start)
            threads = max(1, memory_limit() // (2 * _WORK_BYTES_PER_ROW * n_rows))
            for value in map_ordered(score, zip(slab.T, is_discrete[start:], strict=False), threads):
                scores.append(value)
                progress.advance(1)
    return np.array(scores)


def _of_categories(first: NDArray[Any], second: NDArray[Any]) -> float:
    pairs = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    one, other, both = (
        entr(counts / len(first)).sum() for counts in (np.bincount(first), np.bincount(second), pairs)
    )
    return one + other - both


class _Estimates:
    def __init__(self, n_rows: int, k: Any, random_state: Any) -> None:
        if not (isinstance(k, Integral) and int(k) >= 1):
            raise ValueError(f"n_neighbors must be a positive integer; got {k!r}.")
        self._k = int(k)
        seed = 0 if random_state is None else check_random_state(random_state).randint(2**31)
        self._noise = _JITTER * np.random.default_rng(seed).standard_normal(
            (2, n_rows)
        )  # shared by all columns
        self._digamma = digamma(np.maximum(np.arange(n_rows + 1), 1))

    def jittered(self, values: NDArray[Any], which: int) -> NDArray[Any]:
        centred = values - values.mean()
        return centred / centred.std() + self._noise[which]

    def with_classes(self, values: NDArray[Any], codes: NDArray[Any]) -> float:
        sizes = np.bincount(codes)
        if (sizes == 1).any():  # a class of one has no neighbour
            values, codes, sizes = (
                values[sizes[codes] > 1],
                codes[sizes[codes] > 1],
                np.where(sizes > 1, sizes, 0),
            )
        if not values.size:
            return 0.0
        grouped = values[codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
        starts, radii = np.append(0, sizes.cumsum()), np.empty(values.size)
        for start, stop in itertools.pairwise(starts):
            grouped[start:stop].sort()
        class_radii(grouped, starts, self._k, radii)
        psi = self._digamma
        by_class = (sizes * (psi[np.clip(sizes - 1, 0, self._k)] - psi[sizes])).sum() / values.size
        return psi[values.size] + by_class - self._mean_digamma(np.sort(values), grouped, radii)

    def with_quantity(self, values: NDArray[Any], ordered_target: NDArray[Any]) -> float:
        """`values` come in the order of the sorted target."""
        n_rows, k = values.size, self._k
        if n_rows <= k:
            raise ValueError(f"n_neighbors={k} needs more than that many samples; got n_samples={n_rows}.")
        order, homes = values.argsort(), np.empty(n_rows, np.intp)
        ordered, size, reach = values[order], int(1.2 * (n_rows * k) ** 0.5), k + 2  # a neighbourhood's width
        homes[order] = np.arange(n_rows) // size + 2
        n_strips, firsts = homes[order[-1]] + 3, np.arange(0, n_rows, size)
        edges = np.full((n_strips, 2), [np.inf, -np.inf])
        edges[2:-2, 0], edges[2:-2, 1] = ordered[firsts], ordered[np.minimum(firsts + size, n_rows) - 1]
        points = np.full((2, n_strips, size + 2 * reach + 2), np.inf)
        points[1, :, : reach + 1] = -np.inf
        cursors = np.tile(np.arange(n_strips) * points.shape[2] + reach + 1, (3, 1))
        scratch = np.empty((3, BATCH), np.intp), np.empty((k + 3, BATCH)), np.empty(k + 1)
        radii = np.empty(n_rows)
        joint_radii(
            values, ordered_target, homes, edges, reach, points.reshape(2, -1), cursors, *scratch, radii
        )
        axes = (ordered, values), (ordered_target, ordered_target)
        return self._digamma[n_rows] + self._digamma[k] - sum(self._mean_digamma(*a, radii) for a in axes)

    def _mean_digamma(self, ordered: NDArray[Any], centres: NDArray[Any], radii: NDArray[Any]) -> float:
        counts = np.empty((2, len(centres)), np.intp)
        count_within(ordered, centres, radii, counts)
        return self._digamma[counts[0]].mean()
