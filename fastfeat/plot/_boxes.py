"""Box-and-whisker charts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._scan import open_source
from fastfeat.plot._axes import MAX_TICKS, axes_for, caption, feature_names, inches_of, name_ticks
from fastfeat.plot._rows import sample_of

_MAX_BOXES = 1000
_MAX_OUTLIERS = 300  # for one box: more would only overlap
_REACH = 1.5  # Tukey's, in box lengths


def boxes(X: Any, *, log: bool = False, names: Any = None, max_rows: int = 100_000, ax: Any = None) -> Any:
    """Draw each column's median, quartiles, whiskers and outliers, in one pass. Missing values are skipped.

    Beyond `max_rows` they come from a sample, but the lowest and highest of all rows are always drawn.

    Parameters
    ----------
    X : any source
    log : bool, default=False
        Use a logarithmic axis, and measure the whiskers' reach along it. If any value is 0 or negative, the
        axis is linear near 0.
    names : sequence of str, optional
    max_rows : int, default=100_000
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> ax = ff.plot.boxes([[1, 10], [2, 500], [4, 9000]], log=True, names=["rooms", "price"])
    >>> ax.get_xscale(), [label.get_text() for label in ax.get_yticklabels()]
    ('log', ['rooms', 'price'])
    """
    source = open_source(X)
    names = feature_names(source.columns, names)
    if len(names) > _MAX_BOXES:
        raise ValueError(
            f"X has {len(names):,} columns, and a chart holds {_MAX_BOXES:,}. Choose with scan(X, columns=...)."
        )
    sample = sample_of(source, max_rows)
    (rows, _), extremes = sample.shuffled(), np.array([sample.columns.low, sample.columns.high])
    if np.isnan(extremes).all():
        raise ValueError("X holds only missing values, so there is nothing to draw.")

    ax = axes_for(ax, (5.6 + inches_of(names), 1.4 + 0.24 * min(len(names), MAX_TICKS)))
    if log:
        _set_log_scale(ax, rows, extremes)
    scale = ax.xaxis.get_transform()
    ax.bxp(
        [_box(column, ends, scale) for column, ends in zip(rows.T, extremes.T, strict=True)],
        positions=range(len(names)),
        widths=0.6,
        orientation="horizontal",
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": "#c6dbef", "edgecolor": "C0"},
        medianprops={"color": "C3", "linewidth": 1.5},
        flierprops={"marker": ".", "markersize": 5, "markerfacecolor": "0.3", "markeredgewidth": 0},
    )
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.3)
    if len(rows) < sample.n_rows:
        caption(ax, f"{len(rows):,} of {sample.n_rows:,} rows, and the extremes of all")
    return ax


def _set_log_scale(ax: Any, rows: NDArray[Any], extremes: NDArray[Any]) -> None:
    if np.nanmin(extremes) > 0:
        ax.set_xscale("log")
        return
    # The linear part ends below nearly all of the smallest column's values, which a stray 1e-300 cannot move.
    sizes = [np.abs(column[np.abs(column) > 0]) for column in np.vstack([rows, extremes]).T]
    small = min((np.quantile(column, 0.05) for column in sizes if column.size), default=1)
    ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(small)))
    ax.xaxis.get_major_locator().set_params(numticks=9)


def _box(column: NDArray[Any], extremes: NDArray[Any], scale: Any) -> dict[str, Any]:
    """Return one box as `Axes.bxp` takes it."""
    present = column[~np.isnan(column)]
    if not present.size:
        return dict.fromkeys(["q1", "med", "q3", "whislo", "whishi"], np.nan) | {"fliers": extremes}
    quartiles = np.quantile(present, [0.25, 0.5, 0.75])
    values = np.union1d(present, extremes)
    (low, _, high), positions = scale.transform(quartiles), scale.transform(values)
    inside = (positions >= low - _REACH * (high - low)) & (positions <= high + _REACH * (high - low))
    outliers = values[~inside]
    if len(outliers) > _MAX_OUTLIERS:
        # One for each step along the axis, so that none that stands alone is lost.
        steps = np.linspace(positions[0], positions[-1], _MAX_OUTLIERS)
        outliers = outliers[np.unique(steps.searchsorted(positions[~inside]), return_index=True)[1]]
        outliers = np.union1d(outliers, values[~inside][[0, -1]])
    return dict(zip(["q1", "med", "q3"], quartiles, strict=True)) | {
        "whislo": values[inside].min(initial=quartiles[0]),
        "whishi": values[inside].max(initial=quartiles[2]),
        "fliers": outliers,
    }
