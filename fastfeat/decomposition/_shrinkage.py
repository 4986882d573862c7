"""Covariances pulled towards a diagonal, as scikit-learn's LDA defines them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import summarize_rows
from fastfeat.io._source import Block, Source, dense
from fastfeat.linalg._centre import Centre
from fastfeat.stats._classes import ClassMoments
from fastfeat.stats._scatter import Scatter, matrix_work_bytes
from fastfeat.stats._subsets import summarize_sets

_BATCH_BYTES = 64 << 20


def shrunk(covariance: NDArray[Any], amount: float | None) -> NDArray[Any]:
    if not amount:
        return covariance
    return (1 - amount) * covariance + amount * covariance.diagonal().mean() * np.eye(len(covariance))


def weighted_class_covariance(
    source: Source, codes: NDArray[Any], moments: ClassMoments, priors: NDArray[Any], automatic: bool
) -> NDArray[Any]:
    """Return the sum of each class's own covariance times its prior, holding only a batch of them at a time."""
    width, n_classes = source.columns.width, len(priors)
    fourth = (
        _fourth_moments(source, codes, moments.centre, moments.squares / moments.counts[:, None])
        if automatic
        else None
    )
    batch = max(1, min(memory_limit(), 4 * _BATCH_BYTES) // matrix_work_bytes(width))
    total = np.zeros((width, width))
    for first in range(0, n_classes, batch):
        classes = range(first, min(first + batch, n_classes))
        rows = [np.flatnonzero(codes == code) for code in classes]
        scatters = summarize_sets(
            source, len(codes), rows, lambda values, _: Scatter.of_block(values), 8 * width**2
        )
        for code, scatter in zip(classes, scatters, strict=True):
            covariance = scatter.matrix() / scatter.n_rows
            total += priors[code] * (
                covariance if fourth is None else _ledoit_wolf(covariance, fourth[code], scatter.n_rows)
            )
    return total


def automatic_total_covariance(
    source: Source, n_rows: int, centre: Centre, covariance: NDArray[Any]
) -> NDArray[Any]:
    one_class = Centre(centre.coarse[None], centre.fine[None])
    (fourth,) = _fourth_moments(source, np.zeros(n_rows, np.intp), one_class, covariance.diagonal()[None])
    return _ledoit_wolf(covariance, fourth, n_rows)


def _fourth_moments(
    source: Source, codes: NDArray[Any], centres: Centre, variances: NDArray[Any]
) -> NDArray[Any]:
    """Return each class's sum of its standardised rows' norms to the fourth power."""
    inverse = 1 / np.where(variances > 0, variances, 1)

    def of_block(block: Block, rows: slice) -> NDArray[Any]:
        own = codes[rows]
        centred = dense(block) - centres.coarse[own] - centres.fine[own]
        return np.bincount(own, np.einsum("ij,ij,ij->i", centred, centred, inverse[own]) ** 2, len(variances))

    return summarize_rows(source, len(codes), of_block, label="Shrinkage", copies=True)


def _ledoit_wolf(covariance: NDArray[Any], fourth: float, n_rows: int) -> NDArray[Any]:
    """Shrink the correlations by Ledoit and Wolf's (2004) amount, and restore the units."""
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    units = np.outer(scale, scale)
    standard = covariance / units
    norm = (standard**2).sum()
    noise, distance = (fourth / n_rows - norm) / n_rows, norm - standard.trace() ** 2 / len(standard)
    return shrunk(standard, min(noise / distance, 1) if noise > 0 and distance > 0 else 0) * units
