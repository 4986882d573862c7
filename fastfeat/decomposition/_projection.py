"""Linear maps of rows, and the estimator for one that the user supplies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from fastfeat._base import Transformer
from fastfeat._passes import check_first_rows, transform_rows
from fastfeat.io._arrays import is_sparse
from fastfeat.io._scan import open_source
from fastfeat.io._source import Columns, Source
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre


def checked_rows(given: Any, name: str, width: int | None = None, noun: str = "atom") -> NDArray[Any]:
    """Return the parameter `name` as a matrix with one atom or axis a row."""
    rule = f"{name} must be a matrix of finite reals, one {noun} a row"
    try:
        rows = np.asarray(given.toarray() if is_sparse(given) else given)
        if rows.dtype == object:  # such as a frame with nullable columns
            rows = rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule}: {error}") from None
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "biuf":
        raise ValueError(f"{rule}; got {rows.dtype} {rows.shape}.")
    if (bad := ~np.isfinite(rows) | (given.mask if np.ma.isMaskedArray(given) else False)).any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(f"{rule}, but column {column} of {noun} {row} is missing or infinite.")
    if width not in (None, rows.shape[1]):
        raise ValueError(
            f"{name} and X have different numbers of features: {rows.shape[1]} and {width}. An {noun} is a row."
        )
    return rows.astype(np.float64, copy=False)


class LinearTransformer(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A transformer with one output for each row of `components_`, and a way back."""

    _affine: str | None = "matrix"
    components_: Any

    def _block_inverse(self) -> Affine:
        raise NotImplementedError

    def _set_mean(self, centre: Centre, dtype: np.dtype[Any]) -> None:
        self._exact_mean = centre.split(dtype)
        self.mean_ = self._exact_mean.coarse.copy()

    def _centre(self) -> Centre:
        return self._exact_mean.unless_changed(self.mean_)

    def inverse_transform(self, X: Any, out: Any = None) -> Any:
        """Map transformed rows, from any source, back to the original columns. `out` is as in `transform`."""
        self._require_fitted()
        source, step = open_source(X), self._block_inverse()
        Columns(step.n_inputs).check(source.columns, f"{type(self).__name__}.inverse_transform")
        names = vars(self).get("feature_names_in_")
        return transform_rows(source, step, step.width, out, label="Inverse transform", names=lambda: names)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class LinearProjection(LinearTransformer):
    """Project rows on axes that you supply: `X @ W.T`.

    Nothing is centred or normalised, so a longer axis gives proportionally larger scores.
    `fit` only records the columns and looks at the first rows.

    Parameters
    ----------
    W : array of shape (n_axes, n_features), or (n_features,) for one axis

    Attributes
    ----------
    components_ : array of shape (n_axes, n_features)

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.LinearProjection([[5, -3]]).fit_transform([[0, 0], [1, 0], [2, 1]]).ravel()
    array([0., 5., 7.])
    """

    def __init__(self, W: Any) -> None:
        self.W = W

    def _fit(self, source: Source) -> None:
        self.components_ = self._axes(source.columns.width)
        check_first_rows(source)

    def _axes(self, width: int) -> NDArray[Any]:
        axes = checked_rows(np.asanyarray(self.W)[None] if np.ndim(self.W) == 1 else self.W, "W", noun="axis")
        Columns(axes.shape[1]).check(Columns(width), "LinearProjection, whose W holds one axis a row,")
        return axes.copy()

    def _block_transform(self) -> Affine:
        return Affine(self.components_)

    def _block_inverse(self) -> Affine:
        """The shortest row that has the given scores, or the nearest to having them."""
        return Affine(np.linalg.pinv(self.components_))
