"""Principal component analysis."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastfeat._passes import open_weights
from fastfeat.decomposition._components import PrincipalComponents
from fastfeat.decomposition._routes import principal_axes
from fastfeat.decomposition._spectrum import Request


class PCA(PrincipalComponents):
    """Exact principal component analysis of any source, in bounded memory.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many axes to keep, or the share of the variance, between 0 and 1, that they must exceed. "mle"
        is Minka's estimate, and None keeps min(n_samples, n_features).
    whiten : bool, default=False
        Scale each score to unit variance. A component without variance scores 0, with a RankWarning.
    standardize : bool, default=False
        Divide each column by its standard deviation first, as a StandardScaler would, in the same pass.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted as in scikit-learn and without effect: the input is never modified, and the result is
        always exact and repeatable.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        Orthonormal axes, by falling variance. The largest-magnitude loading of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (n_components_,)
    mean_ : array of shape (n_features,)
    scale_ : array of shape (n_features,), or None without `standardize`
    noise_variance_ : float
        The mean variance of the axes left out.
    n_components_, n_samples_, n_features_in_ : int
    solver_ : {"covariance", "gram", "krylov"}
    n_iter_, converged_ : int, bool
        The Krylov solver's passes and outcome; 1 and True for the direct solvers.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> pca = ff.PCA(0.9).fit(X)
    >>> pca.transform(X).shape
    (1797, 21)
    """

    _parameter_constraints: ClassVar = {
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "standardize": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full", "covariance_eigh", "arpack", "randomized"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        standardize: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.standardize = standardize
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on any source. `y` is ignored; a `sample_weight` of 2 counts a row twice."""
        with self._fitting(X, y) as (source, _):
            request = Request(self.n_components, source.result_dtype, self.standardize, self.whiten)
            self._adopt(principal_axes(source, request, open_weights(sample_weight)))
        return self
