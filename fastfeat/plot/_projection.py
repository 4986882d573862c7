"""Rows as points in two or three dimensions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.decomposition import PCA
from fastfeat.exceptions import RankWarning
from fastfeat.io._arrays import is_sparse
from fastfeat.io._scan import as_tuple
from fastfeat.io._source import FLOAT64, Columns, Wanted
from fastfeat.io._targets import column_name, open_with_target
from fastfeat.plot._axes import (
    LITERAL,
    axes_for,
    caption,
    feature_names,
    fitted_columns,
    inches_of,
    label_text,
)
from fastfeat.plot._rows import sample_of

_MAX_CLASSES = 20


def projection(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    dimensions: int | None = None,
    names: Any = None,
    max_rows: int = 5000,
    ax: Any = None,
) -> Any:
    """Scatter a sample of the rows in two or three dimensions, coloured by `y`.

    Columns are drawn as they are if they fit, and otherwise along the sample's principal axes. Rows with a
    missing value are left out, and counted in the caption.

    Parameters
    ----------
    X : any source
        Images are flattened.
    y : one value for each row, or a column name, optional
        Classes get a legend, and a quantity gets a colour bar. By default the labels that `X` carries.
    model : fitted transformer, optional
        Draw its first outputs instead. Only the sample is transformed.
    dimensions : {2, 3}, optional
        By default that of `ax`; without one, 3 for exactly three columns or outputs, and otherwise 2.
    names : sequence of str, optional
        One for each column of `X`.
    max_rows : int, default=5000
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_iris
    >>> ff.plot.projection(*load_iris(return_X_y=True)).get_xlabel()
    'principal axis 1 (92.5%)'
    """
    if dimensions not in (None, 2, 3):
        raise ValueError(f"dimensions must be 2 or 3; got {dimensions!r}.")
    if ax is not None:
        has = 3 if axes_for(ax).name == "3d" else 2
        if dimensions not in (None, has):
            raise ValueError(
                f"{dimensions=}, but ax has {has}. add_subplot(projection='3d') makes axes of 3."
            )
        dimensions = has
    y_name = column_name(y) or getattr(y, "name", None)
    source, y = open_with_target(X, y, _wanted_by(model))
    titles = feature_names(source.columns, names)
    sample = sample_of(source, max_rows, y)
    points, target = sample.shuffled()  # so that no class is painted over the others
    if model is not None:
        points, titles = _transformed(model, points.astype(source.result_dtype), source.columns)
    complete = np.isfinite(points).all(axis=1)
    if not complete.any():
        raise ValueError("Every sampled row has a missing value. Impute them, or choose other columns.")
    points, width = points[complete], points.shape[1]
    dimensions = dimensions or (3 if width == 3 else 2)
    if dimensions == 3 and width < 3:
        raise ValueError(f"A 3-D projection needs three columns or outputs; there are {width}.")
    if model is None and width > dimensions:
        points, titles = _principal(points, dimensions)
    elif width == 1:  # such as the discriminant of two classes
        points, titles = np.column_stack([points, np.linspace(0, 1, len(points))]), [*titles, "random spread"]

    colouring = _Colouring(None if target is None else target[complete])
    ax = axes_for(ax, (6.4 + inches_of(colouring.names), 5.2), "3d" if dimensions == 3 else None)
    style = {"s": np.clip(20_000 / len(points), 5, 24), "linewidths": 0, "alpha": 0.8}
    style |= {"depthshade": False} if dimensions == 3 else {}  # faded colours would pass for other classes
    dots = ax.scatter(*points.T[:dimensions], c=colouring.colours, **style)
    for axis, title in zip("xyz"[:dimensions], titles, strict=False):
        getattr(ax, f"set_{axis}label")(title, **LITERAL)
    if dimensions == 3:
        ax.set_box_aspect(None, zoom=0.88)  # layout engines leave no room for the third label
    colouring.explain(ax, dots, y_name)
    notes = [f"{len(complete):,} of {sample.n_rows:,} rows"] * (len(complete) < sample.n_rows)
    notes += [f"{(~complete).sum():,} with missing values left out"] * (not complete.all())
    caption(ax, "; ".join(notes))
    return ax


def _wanted_by(model: Any) -> Wanted:
    """Pick the columns that the model's own `transform` would: those it was fitted on, without its target."""
    names, first = getattr(model, "feature_names_in_", None), model
    while not getattr(first, "_target_name", None) and hasattr(first, "steps"):
        first = first.steps[0][1]
    without = as_tuple(getattr(first, "_target_name", None))
    return Wanted(flatten=True, without=without, fitted=None if names is None else tuple(names))


def _transformed(model: Any, rows: NDArray[Any], columns: Columns) -> tuple[NDArray[Any], list[str]]:
    if not hasattr(model, "transform"):
        raise TypeError(f"model must be a fitted transformer; got {type(model).__name__}.")
    if hasattr(model, "n_features_in_"):
        fitted_columns(model).check(columns, type(model).__name__)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # they were just checked
        try:
            points = _first_outputs(model, rows)
        except ValueError as error:
            error.add_note(
                f"The model was given a shuffled sample of {len(rows):,} rows, and counts within it."
            )
            raise
    try:
        titles = [str(name) for name in model.get_feature_names_out()[:4]]
    except AttributeError:  # a pipeline has the method even if a step lacks it
        titles = [f"component {i + 1}" for i in range(points.shape[1])]
    return points, _with_shares(titles, model)


def _first_outputs(model: Any, rows: NDArray[Any]) -> NDArray[Any]:
    """Incomplete rows give NaN, unless the model takes them."""
    try:
        result = model.transform(rows)
    except ValueError:
        complete = ~np.isnan(rows).any(axis=1)
        if complete.all() or not complete.any():
            raise
        known = _first_outputs(model, rows[complete])
        points = np.full((len(rows), known.shape[1]), np.nan)
        points[complete] = known
        return points
    return np.asarray(result[:, :4].toarray() if is_sparse(result) else result, FLOAT64)[:, :4]


def _principal(rows: NDArray[Any], count: int) -> tuple[NDArray[Any], list[str]]:
    if len(rows) < count:
        raise ValueError(f"Finding {count} principal axes needs {count} complete rows; got {len(rows)}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)  # the axis says 0.0%
        pca = PCA(count).fit(rows)
    return pca.transform(rows), _with_shares([f"principal axis {i + 1}" for i in range(count)], pca)


def _with_shares(titles: list[str], model: Any) -> list[str]:
    shares = getattr(model, "explained_variance_ratio_", ())
    return [f"{title} ({shares[i]:.1%})" if i < len(shares) else title for i, title in enumerate(titles)]


class _Colouring:
    """A colour for each point, and the key to them."""

    def __init__(self, target: NDArray[Any] | None) -> None:
        from matplotlib import colormaps

        self.names: list[str] = []
        self.colours: Any = target
        if target is None:
            return
        if target.dtype.kind == "O":
            target = np.array(target.tolist())  # numbers if they all are, and otherwise text
            target = target.astype(str) if target.dtype.kind == "O" else target
        classes, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
        if target.dtype.kind in "iuf" and (len(classes) > _MAX_CLASSES or (classes % 1).any()):
            self.colours = target
            return
        self._palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])  # the strong colours first
        self.names = [label_text(name) for name in classes]
        if len(classes) > _MAX_CLASSES:
            common = np.sort(np.argsort(-counts, kind="stable")[: _MAX_CLASSES - 1])
            codes = np.where(np.isin(codes, common), common.searchsorted(codes), len(common))
            self.names = [*(self.names[i] for i in common), f"{len(classes) - len(common):,} others"]
            self._palette[-1] = 0.88, 0.88, 0.88, 1
        self.colours = self._palette[codes]

    def explain(self, ax: Any, dots: Any, title: Any) -> None:
        from matplotlib.lines import Line2D

        title = "" if title is None else str(title)
        if self.names:
            marks = [
                Line2D([], [], color=c, marker="o", linestyle="") for c in self._palette[: len(self.names)]
            ]
            legend = ax.legend(marks, self.names, title=title, loc="upper left", bbox_to_anchor=(1, 1))
            for text in [*legend.texts, legend.get_title()]:
                text.set(**LITERAL)
        elif self.colours is not None:
            ax.figure.colorbar(dots, ax=ax).set_label(title or "y", **LITERAL)
