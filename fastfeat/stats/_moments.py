"""Means, covariances and correlations of any source."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import open_weights
from fastfeat.io._scan import open_source
from fastfeat.io._source import FLOAT64, Columns, narrowed
from fastfeat.stats._scatter import Scatter


class Moments:
    """The count, mean and covariance of rows seen so far. `a + b` summarises the rows of both.

    Results are float64 and do not depend, beyond rounding, on how the rows were cut or how far from zero
    they lie.

    Examples
    --------
    >>> import fastfeat as ff
    >>> both = ff.Moments().update([[1, 2], [3, 6]]) + ff.Moments().update([[5, 10]])
    >>> both.n, both.mean
    (3, array([3., 6.]))
    >>> both.covariance()
    array([[ 4.,  8.],
           [ 8., 16.]])
    """

    def __init__(self) -> None:
        self._scatter: Scatter | None = None
        self._columns: Columns | None = None

    def update(self, X: Any, sample_weight: Any = None) -> Self:
        """Add the rows of any source, in one pass. A weight of 2 counts a row twice."""
        source = open_source(X)
        columns = self._joint_columns(source.columns)
        scatter = Scatter.of_source(source, open_weights(sample_weight))
        self._scatter, self._columns = self._scatter + scatter if self._scatter else scatter, columns
        return self

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        both = Moments()
        both._columns = self._joint_columns(other._columns) if other._columns else self._columns
        first, second = self._scatter, other._scatter
        both._scatter = first + second if first and second else first or second
        return both

    def __radd__(self, other: object) -> "Moments":
        return self + Moments() if other == 0 else NotImplemented  # where sum() starts

    def _joint_columns(self, found: Columns) -> Columns:
        if self._columns is None:
            return found
        self._columns.check(found, "Moments")
        return self._columns if self._columns.names else found

    def _seen(self) -> Scatter:
        if not (self._scatter and self._scatter.weight):
            raise ValueError("Moments has seen no rows of positive weight. Call update first.")
        return self._scatter

    @property
    def n(self) -> float:
        """The number of rows, or the sum of their weights."""
        return self._scatter.weight if self._scatter else 0

    @property
    def mean(self) -> NDArray[Any]:
        """The mean of each column."""
        return self._seen().mean

    def covariance(self, ddof: float = 1) -> NDArray[Any]:
        """Return the centred cross-products divided by `n - ddof`."""
        return self._covariance(ddof, FLOAT64)

    def _covariance(self, ddof: float, dtype: np.dtype[Any]) -> NDArray[Any]:
        scatter = self._seen()
        if (
            not scatter.weight - ddof > 1e-6 * scatter.weight
        ):  # weights scaled to sum to 1 may sum to a hair more
            raise ValueError(
                f"A covariance with {ddof=} needs more than {ddof} samples, but the rows, counted by their "
                f"weights, number {scatter.weight:g}. Use ddof=0 for weights that are shares."
            )
        divisor = scatter.weight - ddof
        return scatter.matrix(divisor=divisor, dtype=narrowed(scatter.squares / divisor, dtype).dtype)

    def correlation(self) -> NDArray[Any]:
        """Return Pearson's correlations. A constant column has 0 with every other and 1 with itself."""
        return self._seen().correlation()

    def __repr__(self) -> str:
        return f"<Moments of {self.n:,} rows and {self._columns.width if self._columns else 0:,} columns>"


def covariance(X: Any, ddof: float = 1, *, sample_weight: Any = None) -> NDArray[Any]:
    """Return the covariance matrix of the columns of any source, in one pass.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.covariance([[1e9 + 1, 0], [1e9 + 3, 4]])
    array([[2., 4.],
           [4., 8.]])
    """
    source = open_source(X)
    return Moments().update(source, sample_weight)._covariance(ddof, source.result_dtype)


def correlation(X: Any, *, sample_weight: Any = None) -> NDArray[Any]:
    """Return the Pearson correlation matrix of the columns of any source, in one pass.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.correlation([[1, 6], [2, 4], [3, 2]]).round(6)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    source = open_source(X)
    return Moments().update(source, sample_weight)._seen().correlation(source.result_dtype)
