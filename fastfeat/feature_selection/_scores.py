"""Scores of each column alone, from one pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc

from fastfeat._passes import summarize_with_target
from fastfeat.exceptions import RefusedCellError
from fastfeat.io._source import Block, Source
from fastfeat.io._targets import open_with_target, require_two_classes
from fastfeat.stats._classes import Labelled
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
    source, y = open_with_target(X, y)
    scores, p_values = anova(Labelled.of_source(source, y))
    return scores.astype(source.result_dtype), p_values


def anova(labelled: Labelled) -> ScoresAndPValues:
    require_two_classes(labelled.classes)
    moments = labelled.moments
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
    source, y = open_with_target(X, y)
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
    source, y = open_with_target(X, y)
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
    summary = TargetProducts.of_source(source, y)
    n_rows = summary.n_rows
    if center:
        return summary.correlations(), n_rows
    x_mean, y_mean = np.add(*summary.columns.centre), np.add(*summary.target.centre)
    norms = np.sqrt(summary.columns.squares + n_rows * x_mean**2) * np.sqrt(
        summary.target.squares + n_rows * y_mean**2
    )
    with np.errstate(invalid="ignore"):
        cosines = (summary.products + n_rows * x_mean * y_mean) / norms
    return np.clip(cosines, -1, 1), n_rows


def chi2(X: Any, y: Any) -> ScoresAndPValues:
    """Return the chi-squared statistic of each column of counts, and its p-value. An empty column scores 0.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.chi2([[3, 1], [0, 1]], [0, 1])[0]
    array([3., 0.])
    """
    source, y = open_with_target(X, y)

    def of_block(block: Block, labels: NDArray[Any]) -> Labelled:
        summary = Labelled.of_block(block, labels)
        if block.min() < 0:
            row, column = (int(found[0]) for found in (block < 0).nonzero())
            raise RefusedCellError(
                "Input X must be non-negative for chi2", row, column, block[row, column].item()
            )
        return summary

    labelled = summarize_with_target(
        source, y, of_block, label="Counts", summary_bytes=240 * source.columns.width, light=True
    )
    require_two_classes(classes := labelled.classes)
    moments = labelled.moments
    centre, offsets = moments.offsets()
    mean = np.add(*centre)
    scores = np.einsum("i,ij->j", moments.counts, offsets**2) / np.where(mean > 0, mean, np.inf)
    return scores.astype(source.result_dtype), chdtrc(len(classes) - 1, scores)
