"""Linear discriminant analysis."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from fastfeat._base import SupervisedTransformer
from fastfeat._config import memory_limit
from fastfeat._passes import load_columns, require_many_passes, transform_rows
from fastfeat.decomposition._routes import max_held_rows
from fastfeat.decomposition._shrinkage import automatic_total_covariance, shrunk, weighted_class_covariance
from fastfeat.exceptions import RankWarning, warn
from fastfeat.io._source import FLOAT64, Source, Table, dense, narrowed
from fastfeat.io._streams import gathered
from fastfeat.io._targets import Labels, open_labels, open_target, open_with_target, require_two_classes
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._dense import Eigenpairs, blas_for, dense_top, fix_signs
from fastfeat.stats._classes import ClassMoments, Labelled
from fastfeat.stats._products import add_products, zero_triangle

# A column that is constant within each class separates them perfectly. It is given this share of its
# variance between classes as variance within them, which makes it decisive and keeps the algebra finite.
_SEPARATOR_VARIANCE = 1e-6
_LEAST_SQUARED_SHARE = 1e-6  # of the largest eigenvalue: above it, products of rows keep ten digits


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, SupervisedTransformer):
    """A projection that separates classes, and the linear classifier that goes with it.

    Without shrinkage, constant and collinear columns are ignored. Fitting takes one pass, unless
    `shrinkage="auto"`, or `priors` with a solver other than "svd", need each class's own covariance.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Which of scikit-learn's models to fit. "svd" pools the classes by their sizes, and the others by
        their priors. All of them transform, and take a shrinkage.
    shrinkage : float from 0 to 1, "auto" or None
    priors : array of shape (n_classes,), optional
    n_components : int, optional
        At most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool
        Without effect: `covariance_` is always there.
    tol : float, default=1e-4
        Directions whose standardised spread within classes is under this are ignored.
    covariance_estimator : estimator, optional
        Fitted to each class in place of shrinkage, in memory.

    Attributes
    ----------
    classes_, priors_, means_, xbar_, coef_, intercept_, scalings_, explained_variance_ratio_, covariance_
        As in scikit-learn.
    within_scatter_, between_scatter_ : arrays of shape (n_features, n_features)
        Sums of squares and products, which add up to the total.
    canonical_correlations_ : array, one for each axis

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> lda = ff.LinearDiscriminantAnalysis().fit(X, y)
    >>> lda.transform(X).shape, lda.score(X, y)
    ((150, 2), 0.98)
    """

    _parameter_constraints: ClassVar = {
        "solver": [StrOptions({"svd", "lsqr", "eigen"})],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "priors": ["array-like", None],
        "store_covariance": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "covariance_estimator": [HasMethods("fit"), None],
    }

    _affine = "matrix"

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    def _one_pass_suffices(self) -> bool:
        by_priors = self.priors is not None and self.solver != "svd"
        return not (by_priors or self.shrinkage == "auto" or self.covariance_estimator is not None)

    def _needs(self) -> set[str]:
        return {"within"} if self._one_pass_suffices() else set()

    def _fit_to(self, source: Source, y: Any) -> None:
        self._dtype = source.result_dtype
        source = gathered(source, max_held_rows(source))
        if not self._one_pass_suffices():
            require_many_passes(source, "LDA with these settings")
        # With few rows, their residuals stand in for a covariance that would be much larger.
        few = (
            isinstance(source, Table)
            and source.n_rows < source.columns.width
            and 32 * source.n_rows * source.columns.width <= memory_limit()
        )
        few = few and self._one_pass_suffices() and not self.shrinkage
        self._residuals = None
        if not few and self._one_pass_suffices():
            labelled = Labelled.of_source(source, y, pooled=True)
            self.classes_, self._moments = labelled.classes, labelled.moments
            require_two_classes(self.classes_)
            return self._solve()
        self.classes_, codes = labels = open_labels(y)
        self._moments = moments = ClassMoments.of_source(source, codes, len(self.classes_), pooled=not few)
        if few:
            rows = dense(load_columns(source, why="LDA of wide data"))
            self._residuals = rows - moments.centre.coarse[codes] - moments.centre.fine[codes]
        self._solve(*(() if few else self._class_covariances(source, labels)))

    @available_if(_one_pass_suffices)
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, and solve once every class has been seen. A first call that lacks one lists `classes`."""
        first = not self.__sklearn_is_fitted__()
        with self._fitting(X, y, reset=first) as (source, y):
            labelled = Labelled.of_source(source, y, pooled=True)
            found = labelled.classes
            if first:
                self.classes_, self._dtype = (
                    open_labels(found if classes is None else classes).classes,
                    source.result_dtype,
                )
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the first call, {self.classes_!r}."
                )
            if (unknown := found[~np.isin(found, self.classes_)]).size:
                raise ValueError(f"y holds {unknown[0]!r}, which is not in the classes of the first call.")
            moments = labelled.over(self.classes_)
            self._moments, self._residuals = moments if first else self._pooled() + moments, None
            counts, (_, offsets) = self._moments.counts, self._moments.offsets()
            if counts.all() and counts.sum() > len(counts) and (self._moments.squares.any() or offsets.any()):
                self._solve()
        return self

    def _pooled(self) -> ClassMoments:
        if self._residuals is None:
            return self._moments
        upper = zero_triangle(self.n_features_in_)
        add_products(self._residuals, np.zeros(self.n_features_in_), None, upper)
        return replace(self._moments, upper=upper)

    def _shares(self) -> NDArray[Any]:
        counts = self._moments.counts
        shares = counts if self.priors is None else np.asarray(self.priors, FLOAT64)
        if shares.shape != counts.shape or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
            raise ValueError(
                f"priors must be non-negative, one for each of the {len(counts)} classes; got {shares}."
            )
        return shares / shares.sum()

    def _class_covariances(self, source: Source, labels: Labels) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Return the covariance within classes, and the total where it is not simply shrunk."""
        moments, priors = self._moments, self._shares()
        if self.covariance_estimator is not None:
            if self.shrinkage:
                raise ValueError("Only one of covariance_estimator and shrinkage can be set.")
            rows = dense(load_columns(source, why="A covariance_estimator"))
            parts = [rows[labels.codes == code] for code in range(len(priors))]
            *own, total = (_covariance_by(self.covariance_estimator, part) for part in [*parts, rows])
            return np.einsum("i,ijk", priors, own), total
        automatic = self.shrinkage == "auto"
        within = weighted_class_covariance(source, labels.codes, moments, priors, automatic)
        if not automatic:
            return shrunk(within, self.shrinkage), None
        total = (moments.within() + moments.between()) / len(labels.codes)
        return within, automatic_total_covariance(source, len(labels.codes), moments.offsets()[0], total)

    def _solve(self, within: NDArray[Any] | None = None, total: NDArray[Any] | None = None) -> None:
        moments, priors = self._moments, self._shares()
        n_rows, n_classes = moments.counts.sum(), len(priors)
        if n_rows <= n_classes:
            raise ValueError("The number of samples must be more than the number of classes.")
        n_axes = min(n_classes - 1, self.n_features_in_)
        if (self.n_components or 0) > n_axes:
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1).")
        if self.priors is not None and abs(np.sum(self.priors) - 1) > 1e-5:
            warn("The priors do not sum to 1. Renormalizing", UserWarning)
        if within is None and self._residuals is None:
            within = shrunk(moments.within() / n_rows, self.shrinkage)
        self._covariance = within
        centre, offsets = moments.offsets(priors)

        with blas_for(min(self.n_features_in_, n_rows)):
            whitening = self._whitening(within, np.einsum("i,ij->j", priors, offsets**2))
            white_means = offsets @ whitening
            if (
                self.solver == "eigen"
                and within is not None
                and (self.shrinkage or not self._one_pass_suffices())
            ):
                if total is None:
                    total = shrunk((moments.within() + moments.between()) / n_rows, self.shrinkage)
                ratios, rotation = dense_top(whitening.T @ (total - within) @ whitening, whitening.shape[1])
            else:
                _, spreads, rotation = scipy.linalg.svd(
                    white_means * np.sqrt(priors)[:, None], full_matrices=False
                )
                ratios, rotation = spreads**2, rotation.T
            coefficients = white_means @ whitening.T
            rank = int(np.count_nonzero(ratios[:n_axes] > self.tol**2 * ratios[0]))
            axes = fix_signs((whitening @ rotation[:, :rank]).T)
        if rank < (self.n_components or 1):
            warn(
                f"The class means differ in only {rank} directions, so there are only that many axes.",
                RankWarning,
            )

        with np.errstate(divide="ignore"):  # a prior of zero rules its class out
            bias = np.log(priors) - (white_means**2).sum(axis=1) / 2
        if n_classes == 2:
            coefficients, bias = np.diff(coefficients, axis=0), np.diff(bias)
        self._n_features_out = kept = min(self.n_components or rank, rank)
        self._centre, self._bias = centre, bias
        self.coef_, self.scalings_ = coefficients.astype(self._dtype), axes.T.astype(self._dtype)
        self.intercept_ = (bias - coefficients @ np.add(*centre)).astype(self._dtype)
        self.priors_, self.means_, self.xbar_ = (
            x.astype(self._dtype) for x in (priors, np.add(*moments.centre), np.add(*centre))
        )
        self.explained_variance_ratio_ = (ratios[:kept] / (ratios.sum() or 1)).astype(self._dtype)
        self.canonical_correlations_ = np.sqrt(ratios[:kept] / (1 + ratios[:kept])).astype(self._dtype)

    def _whitening(self, within: NDArray[Any] | None, between: NDArray[Any]) -> NDArray[Any]:
        """Return columns that scale the covariance within classes to the identity, where it has any."""
        counts = self._moments.counts
        variances = self._moments.squares.sum(axis=0) / counts.sum() if within is None else within.diagonal()
        varies = variances > (np.finfo(FLOAT64).eps * np.abs(self._moments.centre.coarse).max(axis=0)) ** 2
        separates = np.flatnonzero(~varies & (between > 1e6 * variances) & (between > 0))
        if not (varies.any() or separates.size):
            raise ValueError("Every column of X is constant, so nothing separates the classes.")
        inverse = np.where(varies, variances, np.inf) ** -0.5
        if within is None:
            assert self._residuals is not None
            rows = self._residuals * (inverse / counts.sum() ** 0.5)
            values, vectors = _axes_of_rows(rows, len(rows) - len(counts))
        else:
            values, vectors = dense_top(within * np.outer(inverse, inverse), len(within))
        kept = values > max(self.tol**2, 1e-14 * values[0])
        alone = np.zeros((len(variances), separates.size))
        alone[separates, np.arange(separates.size)] = (_SEPARATOR_VARIANCE * between[separates]) ** -0.5
        return np.hstack([vectors[:, kept] * inverse[:, None] / np.sqrt(values[kept]), alone])

    def _require_solved(self) -> None:
        self._require_fitted()
        if "coef_" not in vars(self):
            raise NotFittedError(
                "partial_fit has not yet seen every class, more rows than classes, and a column that varies."
            )

    @property
    def within_scatter_(self) -> NDArray[Any]:
        self._require_fitted()
        return narrowed(self._pooled().within(), self._dtype)

    @property
    def between_scatter_(self) -> NDArray[Any]:
        self._require_fitted()
        return narrowed(self._moments.between(), self._dtype)

    @property
    def covariance_(self) -> NDArray[Any]:
        self._require_solved()
        if self._covariance is None:
            return self.within_scatter_ / int(self._moments.counts.sum())
        return narrowed(self._covariance, self._dtype)

    def _block_transform(self) -> Affine:
        self._require_solved()
        return Affine(self.scalings_.T[: self._n_features_out], self._centre)

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return each class's log-probability up to a constant; for two classes, the second's log-odds."""
        self._require_solved()
        source, step = self._open_fitted(X), Affine(self.coef_, self._centre)
        scores = transform_rows(source, step, step.width, None, label="Scores")
        scores += self._bias.astype(scores.dtype)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _scores(self, X: Any) -> NDArray[Any]:
        scores = np.asarray(self.decision_function(X))
        return (
            np.column_stack([np.minimum(-scores, 0), np.minimum(scores, 0)]) if scores.ndim == 1 else scores
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose class is predicted right."""
        source, y = open_with_target(X, y, self._wanted_again())
        return super().score(source, open_target(y), sample_weight)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probability of each class."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """Return the logarithm of `predict_proba`."""
        return log_softmax(self._scores(X), axis=1)


def _axes_of_rows(rows: NDArray[Any], max_rank: int) -> Eigenpairs:
    """Return the eigenpairs of `rows.T @ rows`, for few rows."""
    values, scores = dense_top(rows @ rows.T, max_rank)
    if values[-1] > _LEAST_SQUARED_SHARE * values[0] > 0:
        return values, rows.T @ (scores / np.sqrt(values))
    _, spreads, axes = scipy.linalg.svd(rows, full_matrices=False)
    return spreads**2, axes.T


def _covariance_by(estimator: Any, rows: NDArray[Any]) -> NDArray[Any]:
    own = clone(estimator, safe=False)
    own.fit(rows)
    if not hasattr(own, "covariance_"):
        raise ValueError(f"{type(own).__name__} does not have a covariance_ attribute.")
    return own.covariance_
