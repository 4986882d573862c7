"""Quantiles of each column: exact where the rows can be read again, and from a sketch where they cannot."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import load_rows, require_finite, require_many_passes, summarize
from fastfeat.exceptions import ApproximationWarning, MemoryLimitError, warn
from fastfeat.io._source import Source
from fastfeat.stats._brackets import Narrowing
from fastfeat.stats._quantile_sketch import QuantileSketch, sketch_size
from fastfeat.stats._sorted import Ranks, sorted_columns
from fastfeat.stats._spread_sample import dense_block_rows, sample_rows

_SORTED_ROWS = 8192  # up to here, sorting is as fast as a second pass
_MANY = 12  # with this many probabilities, their brackets would hold most of the data


@dataclass(frozen=True, eq=False)
class Quantiles:
    values: NDArray[Any]  # (probabilities, columns), float64; NaN for a column without values
    error: float  # each value is a quantile of a probability within this of the one asked for; 0 if exact
    counts: NDArray[Any]  # of each column's values that are not missing

    @classmethod
    def of_sketch(cls, sketch: QuantileSketch, probabilities: Sequence[float]) -> "Quantiles":
        return cls(*sketch.at(np.asarray(probabilities, float)), sketch.counts)

    def announced(self, owner: object) -> "Quantiles":
        """Warn if these are approximate."""
        if self.error:
            warn(
                f"X can be read only once, so {type(owner).__name__} estimated its quantiles, to within "
                f"{self.error:.3%} of the values by rank. For exact ones, pass a function that returns a new iterator.",
                ApproximationWarning,
            )
        return self


def quantiles(source: Source, probabilities: Sequence[float]) -> Quantiles:
    """Return `numpy.nanquantile` of a source of numbers. Infinity is refused."""
    wanted, width = np.asarray(probabilities, float), source.columns.width
    if source.one_pass:
        sketch = summarize(
            source,
            partial(QuantileSketch.of_block, size=sketch_size(width)),
            label="Quantiles",
            block_rows=dense_block_rows(source),
            copies=True,
        )
        return Quantiles.of_sketch(sketch, probabilities)
    require_many_passes(source, "Finding quantiles")
    if source.sparse:
        with contextlib.suppress(MemoryLimitError):
            return _of_sparse(source, wanted)

    room = memory_limit() // 64  # values, in an eighth of the limit
    size = max(_SORTED_ROWS, int(((source.n_rows or 1e6) * len(wanted)) ** (2 / 3)))
    sample = sample_rows(source, max(32, min(room // width, room if len(wanted) >= _MANY else size)))
    lines, counts = sorted_columns(sample)
    if len(sample) == source.n_rows and not np.isinf(lines).any():
        return Quantiles(Ranks.of(wanted, counts).in_sorted(lines), 0.0, counts)
    search = Narrowing(lines, counts, wanted, (source.n_rows or 0) / len(sample), room)
    del sample, lines
    values, counts = search.run(source)
    return Quantiles(values, 0.0, counts)


def _of_sparse(source: Source, probabilities: NDArray[Any]) -> Quantiles:
    """Sort the stored values. The zeros lie between the negative ones and the rest."""
    from scipy.sparse import csc_array

    matrix = csc_array(load_rows(source, why="Sorting X"))
    if np.isinf(matrix.data).any():
        require_finite(matrix.tocsr(), source, 0, missing_allowed=True)
    (n_rows, width), n_stored = matrix.shape, np.diff(matrix.indptr)
    owners = np.repeat(np.arange(width), n_stored)
    values = np.append(matrix.data[np.lexsort((matrix.data, owners))], 0.0)
    counts = n_rows - np.bincount(owners[np.isnan(matrix.data)], minlength=width)
    n_negative, n_zeros = np.bincount(owners[matrix.data < 0], minlength=width), n_rows - n_stored
    ranks = Ranks.of(probabilities, counts)
    is_zero = (ranks.pairs >= n_negative) & (ranks.pairs < n_negative + n_zeros)
    positions = matrix.indptr[:-1] + ranks.pairs - n_zeros * (ranks.pairs >= n_negative)
    return Quantiles(ranks.between(values[np.where(is_zero, -1, positions)]), 0.0, counts)
