"""A correlation matrix as a heat map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._scan import open_source
from fastfeat.io._source import Columns, Table, dense
from fastfeat.plot._axes import MAX_TICKS, axes_for, feature_names, inches_of, name_ticks
from fastfeat.stats import Moments

_MAX_WRITTEN = 14  # columns whose cells have room for their values
_ROUNDING = 1e-5  # of float32


def correlation(X: Any, *, names: Any = None, ax: Any = None) -> Any:
    """Draw Pearson's correlation of every pair of columns, exactly and in one pass.

    Parameters
    ----------
    X : any source, `Moments`, or a correlation matrix in memory
    names : sequence of str, optional
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> ax = ff.plot.correlation([[1, 6], [2, 4], [3, 2]], names=["dose", "pain"])
    >>> [text.get_text() for text in ax.texts]
    ['1.00', '-1.00', '-1.00', '1.00']
    """
    matrix, columns = _matrix_of(X)
    names = feature_names(columns, names)
    written = len(names) <= _MAX_WRITTEN
    side = max(0.45 * len(names) if written else 0.18 * min(len(names), MAX_TICKS), 3) + inches_of(names)
    ax = axes_for(ax, (side + 1.2, side))
    cells = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    ax.figure.colorbar(cells, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="correlation")
    name_ticks(ax.xaxis, names, rotation=90)
    name_ticks(ax.yaxis, names)
    ax.grid(False)
    points = min(min(ax.bbox.size) * 72 / ax.figure.dpi / len(names) / 3.6, 9)  # of type that fits a cell
    if written and points >= 5:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=points)
    return ax


def _matrix_of(X: Any) -> tuple[NDArray[Any], Columns]:
    if not isinstance(X, Moments):
        source = open_source(X)
        square = source.in_memory and not source.sparse and source.n_rows == source.columns.width
        if isinstance(source, Table) and square and _is_correlation(matrix := dense(source.read())):
            return matrix, source.columns
        X = Moments().update(source)
    return X.correlation(), X._columns


def _is_correlation(matrix: NDArray[Any]) -> bool:
    """pandas gives NaN for a constant column."""
    diagonal = matrix.diagonal()
    return (
        np.allclose(np.where(np.isnan(diagonal), 1, diagonal), 1, rtol=_ROUNDING)
        and np.allclose(matrix, matrix.T, rtol=0, atol=_ROUNDING, equal_nan=True)
        and not (np.abs(matrix) > 1 + _ROUNDING).any()
    )
