"""The fitted model that PCA and IncrementalPCA share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory
from fastfeat._passes import transform_rows
from fastfeat.decomposition._projection import LinearTransformer
from fastfeat.decomposition._spectrum import Spectrum
from fastfeat.exceptions import NotFiniteError, RankWarning, warn
from fastfeat.io._source import FLOAT64, Block, narrowed
from fastfeat.linalg._affine import Affine


class PrincipalComponents(LinearTransformer):
    n_components: Any
    whiten: bool

    def _needs(self) -> set[str]:
        return {"scatter"}

    def _adopt(self, spectrum: Spectrum) -> None:
        problem, k = spectrum.problem, len(spectrum.values)
        request, moments, total = problem.request, problem.moments, problem.squares.sum()
        dtype = request.dtype
        # Asking for every axis is not asking for more than there is, unless they are to be divided by.
        if spectrum.rank < k and (request.whiten or request.n_fixed or not spectrum.rank):
            warn(
                f"The data has rank {spectrum.rank}, so {k - spectrum.rank} of {k} components have no "
                f"variance{' and score 0' if request.whiten else ''}. Columns are constant or depend on "
                "others, or the rows are too few.",
                RankWarning,
            )
        self.components_ = spectrum.axes.astype(dtype, copy=False)
        self.explained_variance_ = narrowed(spectrum.variances, dtype)
        self.explained_variance_ratio_ = (spectrum.values / (total or 1)).astype(dtype, copy=False)
        self.singular_values_ = np.sqrt(spectrum.values).astype(self.explained_variance_.dtype, copy=False)
        self._set_mean(moments.centre, dtype)
        self.scale_ = None if problem.scale is None else narrowed(problem.scale, dtype)
        self.noise_variance_ = float(spectrum.left_out / (moments.weight - 1) / max(problem.n_axes - k, 1))
        self.n_components_, self.n_samples_ = k, moments.n_rows
        self.solver_, self.n_iter_, self.converged_ = spectrum.solver, spectrum.n_iter, spectrum.converged

    # The maps are built from the public attributes at each call, so that flipping a component takes effect.

    def _block_transform(self) -> Affine:
        axes = self.components_
        if self.whiten:
            spread = np.sqrt(self.explained_variance_, dtype=FLOAT64)
            axes = axes / np.where(spread > 0, spread, np.inf)[:, None]
        return Affine(axes if self.scale_ is None else axes / self.scale_, self._centre())

    def _block_inverse(self) -> Affine:
        axes = self.components_
        if self.whiten:
            axes = axes * np.sqrt(self.explained_variance_, dtype=FLOAT64)[:, None]
        return Affine((axes if self.scale_ is None else axes * self.scale_).T, bias=np.add(*self._centre()))

    def reconstruction_error(self, X: Any) -> NDArray[Any]:
        """Return, for each row, its squared distance from `inverse_transform(transform(row))`."""
        return self._per_row(X, lambda _, residuals: _squared_norms(residuals * self._unit()))

    def score_samples(self, X: Any) -> NDArray[Any]:
        """Return the log-likelihood of each row under the probabilistic PCA model."""
        variances, noise = self._model_variances(invertible=True)
        width = self.n_features_in_
        log_determinant = np.log(variances).sum() + 2 * np.log(self._unit()).sum()
        log_determinant += (width - len(variances)) * np.log(noise or 1)

        def log_likelihood(scores: NDArray[Any], residuals: NDArray[Any]) -> NDArray[Any]:
            distances = scores**2 @ (1 / variances) + _squared_norms(residuals) / (noise or np.inf)
            return -0.5 * (distances + log_determinant + width * np.log(2 * np.pi))

        return self._per_row(X, log_likelihood)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=FLOAT64))

    def get_covariance(self) -> NDArray[Any]:
        """Return the covariance of the original columns under the probabilistic PCA model."""
        variances, noise = self._model_variances(invertible=False)
        return self._model_matrix(variances, noise, self._unit())

    def get_precision(self) -> NDArray[Any]:
        """Return the inverse of `get_covariance`."""
        variances, noise = self._model_variances(invertible=True)
        return self._model_matrix(1 / variances, 1 / (noise or np.inf), 1 / self._unit())

    def _unit(self) -> NDArray[Any]:
        return np.ones(self.n_features_in_) if self.scale_ is None else self.scale_.astype(FLOAT64)

    def _model_variances(self, invertible: bool) -> tuple[NDArray[Any], float]:
        """Return the variance along each component, and along every other direction."""
        self._require_fitted()
        variances, noise = self.explained_variance_.astype(FLOAT64), self.noise_variance_
        if invertible and not (variances.all() and (noise or len(variances) == self.n_features_in_)):
            raise ValueError(
                "The model has directions without variance, so it has no precision or likelihood. "
                "Keep fewer components than the rank of the data."
            )
        return variances, noise

    def _model_matrix(self, along: NDArray[Any], elsewhere: float, unit: NDArray[Any]) -> NDArray[Any]:
        require_memory(8 * unit.size**2, f"A {unit.size:,} x {unit.size:,} matrix", "Work with components_")
        axes = self.components_ * unit
        matrix = (axes.T * (along - elsewhere)) @ axes
        matrix[np.diag_indices_from(matrix)] += elsewhere * unit**2
        return narrowed(matrix, self.components_.dtype)

    def _per_row(self, X: Any, measure: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """Apply `measure` to each block's unwhitened scores and its residuals."""
        source = self._open_fitted(X)
        centre, axes, unit = (self._centre(), self.components_.astype(FLOAT64), self._unit())

        def apply(block: Block, out: NDArray[Any]) -> None:
            with np.errstate(all="ignore"):
                residuals = centre.subtract_from(block) / unit
                scores = residuals @ axes.T
                residuals -= scores @ axes
                out[:, 0] = measure(scores, residuals)
            if not np.isfinite(out).all():
                raise NotFiniteError

        return transform_rows(source, apply, 1, None, label="Residuals", work_per_row=24 * unit.size)[:, 0]


def _squared_norms(rows: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("ij,ij->i", rows, rows)
