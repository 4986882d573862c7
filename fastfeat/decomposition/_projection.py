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


class LinearTransformer(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A transformer with one output for each row of `components_`, and a way back."""

    _affine = "matrix"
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
        axes = np.array(self.W.toarray() if is_sparse(self.W) else self.W, ndmin=2)
        if axes.ndim != 2 or not axes.size or axes.dtype.kind not in "biuf" or not np.isfinite(axes).all():
            raise ValueError(
                f"W must be a matrix of finite reals, one axis a row; got {axes.dtype} {axes.shape}."
            )
        Columns(axes.shape[1]).check(Columns(width), "LinearProjection, whose W holds one axis a row,")
        return axes.astype(np.float64)

    def _block_transform(self) -> Affine:
        return Affine(self.components_)

    def _block_inverse(self) -> Affine:
        """The shortest row that has the given scores, or the nearest to having them."""
        return Affine(np.linalg.pinv(self.components_))
