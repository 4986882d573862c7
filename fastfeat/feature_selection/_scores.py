"""Scores of each column alone, from one pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc

from fastfeat._passes import summarize_rows
from fastfeat.io._scan import open_source
from fastfeat.io._source import Block, Source
from fastfeat.io._targets import open_labels, open_numbers
from fastfeat.stats._classes import ClassMoments
from fastfeat.stats._columns import TargetProducts

ScoresAndPValues = tuple[NDArray[Any], NDArray[Any]]


def f_classif(X: Any, y: Any) -> ScoresAndPValues:
    """Return each column's ANOVA F and its p-value. A constant scores 0, and a perfect separator infinity.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.f_classif([[1, 7], [2, 7], [5, 7], [6, 7]], ["a", "a", "b", "b"])[0]
    array([32.,  0.])
    """
    source, (classes, codes) = open_source(X), open_labels(y)
    scores, p_values = anova(ClassMoments.of_source(source, codes, len(classes)))
    return scores.astype(source.result_dtype), p_values


def anova(moments: ClassMoments) -> ScoresAndPValues:
    n_between, n_within = len(moments.counts) - 1, moments.counts.sum() - len(moments.counts)
    if n_within < 1:
        raise ValueError("The number of samples must be more than the number of classes.")
    between = np.einsum("i,ij->j", moments.counts, moments.offsets()[1] ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(between > 0, between / moments.squares.sum(axis=0) * (n_within / n_between), 0)
    return scores, fdtrc(n_between, n_within, scores)


def r_regression(X: Any, y: Any, *, center: bool = True, force_finite: bool = True) -> NDArray[Any]:
    """Return each column's Pearson correlation with `y`. A constant has 0, or NaN without `force_finite`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.r_regression([[1, 7], [2, 7], [3, 7]], [6, 4, 2]).round(6)
    array([-1.,  0.])
    """
    source = open_source(X)
    correlations, _ = _correlations(source, y, center)
    return (np.nan_to_num(correlations) if force_finite else correlations).astype(source.result_dtype)


def f_regression(X: Any, y: Any, *, center: bool = True, force_finite: bool = True) -> ScoresAndPValues:
    """Return the F statistic of each column's correlation with `y`, and its p-value.

    With `force_finite`, a constant scores 0 and a perfect correlation the largest float.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.f_regression([[1], [2], [3], [4]], [1, 3, 2, 4])[0].round(3)
    array([3.556])
    """
    source = open_source(X)
    correlations, n_rows = _correlations(source, y, center)
    scores = f_of_correlations(
        np.nan_to_num(correlations) if force_finite else correlations, n_rows - 1 - center
    )
    p_values, largest = fdtrc(1, n_rows - 1 - center, scores), np.finfo(source.result_dtype).max
    return (np.minimum(scores, largest) if force_finite else scores).astype(source.result_dtype), p_values


def f_of_correlations(correlations: NDArray[Any], freedom: int) -> NDArray[Any]:
    if freedom < 1:
        raise ValueError(f"An F test needs more samples; got n_samples={freedom + 2} or fewer.")
    with np.errstate(divide="ignore"):
        return correlations**2 / (1 - correlations**2) * freedom


def _correlations(source: Source, y: Any, center: bool) -> tuple[NDArray[Any], int]:
    target = open_numbers(y)
    summary = summarize_rows(
        source,
        len(target),
        lambda block, rows: TargetProducts.of_block(block, target[rows]),
        label="Correlations",
        copies=True,
    )
    if center:
        return summary.correlations(), len(target)
    x_norms, y_norm = (np.sqrt(s.squares + s.n_rows * s.mean**2) for s in (summary.columns, summary.target))
    with np.errstate(invalid="ignore"):
        cosines = (
            (summary.products + len(target) * summary.columns.mean * summary.target.mean) / x_norms / y_norm
        )
    return np.clip(cosines, -1, 1), len(target)


def chi2(X: Any, y: Any) -> ScoresAndPValues:
    """Return the chi-squared statistic of each column of counts, and its p-value. An empty column scores 0.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.chi2([[3, 1], [0, 1]], [0, 1])[0]
    array([3., 0.])
    """
    source, (classes, codes) = open_source(X), open_labels(y)

    def of_block(block: Block, rows: slice) -> ClassMoments:
        moments = ClassMoments.of_block(block, codes[rows], len(classes))
        if block.min() < 0:
            row, column = (int(found[0]) for found in (block < 0).nonzero())
            raise ValueError(
                f"Input X must be non-negative for chi2, but {source.columns.label(column)}, row "
                f"{rows.start + row} is {block[row, column]}."
            )
        return moments

    n_bytes = 24 * len(classes) * source.columns.width
    moments = summarize_rows(source, len(codes), of_block, label="Counts", summary_bytes=n_bytes)
    centre, offsets = moments.offsets()
    mean = np.add(*centre)
    scores = np.einsum("i,ij->j", moments.counts, offsets**2) / np.where(mean > 0, mean, np.inf)
    return scores.astype(source.result_dtype), chdtrc(len(classes) - 1, scores)
