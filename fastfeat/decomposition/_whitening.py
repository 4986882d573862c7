"""Whitening: uncorrelated columns of unit variance."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils._param_validation import StrOptions

from fastfeat._config import require_memory
from fastfeat.decomposition._projection import LinearTransformer
from fastfeat.decomposition._routes import principal_axes
from fastfeat.decomposition._spectrum import Request
from fastfeat.exceptions import RankWarning, warn
from fastfeat.io._source import Source
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._dense import blas_for
from fastfeat.stats._scatter import matrix_work_bytes


class Whitening(LinearTransformer):
    """Transform columns so that their covariance is the identity.

    A direction without variance is dropped with a RankWarning, never divided by.

    Parameters
    ----------
    method : {"zca", "pca"}, default="zca"
        "zca" stays as close to the original columns as whitening can, and keeps their names. "pca" gives
        one column for each principal axis, by falling variance.

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_features)
        The whitening matrix: `transform(X)` is `(X - mean_) @ components_.T`.
    mixing_ : array of shape (n_features, n_outputs)
        Its inverse, on the directions that were kept.
    mean_ : array of shape (n_features,)
    rank_ : int

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> from sklearn.datasets import load_wine
    >>> white = ff.Whitening().fit_transform(load_wine().data)
    >>> np.allclose(ff.covariance(white), np.eye(13))
    True
    """

    _parameter_constraints: ClassVar = {"method": [StrOptions({"zca", "pca"})]}

    def __init__(self, method: str = "zca") -> None:
        self.method = method

    def _needs(self) -> set[str]:
        return {"scatter"}

    def _fit(self, source: Source) -> None:
        width, dtype = source.columns.width, source.result_dtype
        if self.method == "zca":
            require_memory(matrix_work_bytes(width), f"ZCA of {width:,} columns", "Use PCA(k, whiten=True)")
        spectrum = principal_axes(source, Request(None, dtype, whiten=True))
        self.rank_ = rank = spectrum.rank
        if not rank:
            raise ValueError("Every column of X is constant, so there is nothing to whiten.")
        if rank < width:
            warn(
                f"The data has rank {rank}, so {width - rank} of its {width} directions have no variance and "
                "are dropped. Columns are constant or depend on others, or the rows are too few.",
                RankWarning,
            )
        axes, spread = spectrum.axes[:rank], np.sqrt(spectrum.variances[:rank, None])
        whitening, mixing = axes / spread, (axes * spread).T
        if self.method == "zca":
            with blas_for(width):
                whitening, mixing = axes.T @ whitening, mixing @ axes
        self.components_, self.mixing_ = whitening.astype(dtype, copy=False), mixing.astype(dtype, copy=False)
        self._set_mean(spectrum.problem.moments.centre, dtype)

    def _block_transform(self) -> Affine:
        return Affine(self.components_, self._centre())

    def _block_inverse(self) -> Affine:
        return Affine(self.mixing_, bias=np.add(*self._centre()))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the input names for "zca", and whitening0, whitening1, ... for "pca"."""
        namer = OneToOneFeatureMixin if self.method == "zca" else LinearTransformer
        return namer.get_feature_names_out(self, input_features)
