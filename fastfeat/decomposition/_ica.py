"""Independent component analysis."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state, metadata_routing
from sklearn.utils._param_validation import Interval, Options, StrOptions

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import load_columns, require_many_passes, summarize
from fastfeat._passes.running import MIN_BLOCK_BYTES
from fastfeat.decomposition._projection import LinearTransformer
from fastfeat.decomposition._rotation import Rotation, all_at_once, one_by_one
from fastfeat.decomposition._routes import principal_axes
from fastfeat.decomposition._score_sums import Scorer, ScoreSums
from fastfeat.decomposition._spectrum import Request, Spectrum
from fastfeat.exceptions import RankWarning, warn, warn_not_converged
from fastfeat.io._source import Source
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._dense import blas_for, fix_signs
from fastfeat.stats._scatter import matrix_work_bytes


class FastICA(LinearTransformer):
    """Unmix columns into independent sources.

    Each iteration is one pass over the rows. Where the fixed point stalls or oscillates, preconditioned
    descent takes over. Sources come least Gaussian first, each with its largest loading positive.

    Parameters
    ----------
    n_components : int, optional
        By default one for each column. Never more than the rank of the data, with a RankWarning.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Find all sources together, or one after another.
    whiten : {"unit-variance", "arbitrary-variance", False}, default="unit-variance"
        Sources get a variance of 1, or a sum of squares of 1. False is for data that is white already.
    fun : {"logcosh", "exp", "cube"} or callable, default="logcosh"
        The contrast. A callable takes scores, one source a row (with deflation, a vector), and returns its
        derivative at each and the mean of its second derivative along the last axis. It sees a few rows of
        the data at a time.
    fun_args : dict, optional
        Arguments of `fun`. "logcosh" takes "alpha", from 1 (the default) to 2.
    max_iter : int, default=200
        Passes; with deflation, for each source.
    tol : float, default=1e-4
        Stop when 1 - cosine of the angle by which a step turns an axis is below this for every axis.
    w_init : array of shape (n_components, n_components), optional
        The first unmixing of the whitened data.
    whiten_solver : {"svd", "eigh"}, default="svd"
        Has no effect: whitening is that of `PCA`.
    random_state : int or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_sources, n_features)
        The unmixing matrix: `transform(X)` is `(X - mean_) @ components_.T`.
    mixing_ : array of shape (n_features, n_sources)
        Its pseudo-inverse.
    mean_ : array of shape (n_features,)
    whitening_ : array of shape (n_sources, n_features)
        Like `mean_`, absent with `whiten=False`.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> sources = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> found = ff.FastICA(random_state=0).fit_transform(sources @ [[1, 1], [0.5, 2]])
    >>> np.abs(np.corrcoef(found.T, sources.T)[:2, 2:]).max(axis=1).round(2)
    array([1., 1.])
    """

    _parameter_constraints: ClassVar = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"parallel", "deflation"})],
        "whiten": [StrOptions({"unit-variance", "arbitrary-variance"}), Options(bool, {False})],
        "fun": [StrOptions({"logcosh", "exp", "cube"}), callable],
        "fun_args": [dict, None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "w_init": ["array-like", None],
        "whiten_solver": [StrOptions({"eigh", "svd"})],
        "random_state": ["random_state"],
    }
    __metadata_request__transform: ClassVar = {"copy": metadata_routing.UNUSED}
    __metadata_request__inverse_transform: ClassVar = {"copy": metadata_routing.UNUSED}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    def _fit(self, source: Source) -> None:
        require_many_passes(source, "FastICA")
        alpha = (self.fun_args or {}).get("alpha", 1)
        if self.fun == "logcosh" and not (isinstance(alpha, Real) and 1 <= float(alpha) <= 2):
            raise ValueError(f"fun_args['alpha'] must be in [1,2]; got {alpha!r}.")
        width, dtype, centre = source.columns.width, source.result_dtype, None
        if self.whiten:
            spectrum = self._spectrum(source)
            centre, root = spectrum.problem.moments.centre, np.sqrt(spectrum.problem.moments.weight)
            axes, spread = (
                spectrum.axes[: spectrum.rank],
                np.sqrt(spectrum.values[: spectrum.rank, None]) / root,
            )
            axes = axes * np.copysign(1.0, axes[:, :1])  # scikit-learn's signs, so that w_init means the same
            whitening, colouring = axes / spread, axes * spread
            self.whitening_ = (whitening / root).astype(dtype)
            self._set_mean(centre, dtype)
        else:
            if self.n_components is not None:
                warn("Ignoring n_components with whiten=False.", UserWarning)
            require_memory(
                matrix_work_bytes(width), f"ICA of {width:,} columns", "Whiten to fewer components"
            )
            whitening = colouring = np.eye(width)

        with blas_for(len(whitening)):
            found = self._rotate(source, whitening, centre)
            rotation = found.axes[np.argsort(-found.strengths, kind="stable")]
            unmixing, mixing = rotation @ whitening, rotation @ colouring
        signed = fix_signs(unmixing)
        mixing *= np.where((signed == unmixing).all(axis=1, keepdims=True), 1, -1)
        scale = root if self.whiten == "arbitrary-variance" else 1.0
        self.components_, self.mixing_ = (signed / scale).astype(dtype), (mixing.T * scale).astype(dtype)
        self.n_iter_, self.converged_ = found.n_iter, found.converged
        if not found.converged:
            warn_not_converged(
                f"FastICA did not converge in max_iter={self.max_iter} passes. Raise max_iter or tol, or lower "
                "n_components: Gaussian sources cannot be told apart."
            )

    def _spectrum(self, source: Source) -> Spectrum:
        wanted = self.n_components or source.columns.width
        # PCA refuses a count beyond the data's shape, which here is only worth a warning.
        possible = wanted <= min(source.columns.width, source.n_rows or self.n_components or 0)
        spectrum = principal_axes(
            source, Request(wanted if possible else None, source.result_dtype, whiten=True)
        )
        if not spectrum.rank:
            raise ValueError("Every column of X is constant, so there is nothing to unmix.")
        if spectrum.rank < wanted:
            warn(
                f"The data has rank {spectrum.rank}, so FastICA finds that many sources and not {wanted} "
                "(n_components). Columns are constant or depend on others, or the rows are too few.",
                RankWarning,
            )
        return replace(spectrum, rank=min(spectrum.rank, wanted))

    def _rotate(self, source: Source, whitening: NDArray[Any], centre: Centre | None) -> Rotation:
        deflating, rows = self.algorithm == "deflation", None
        n_bytes = (source.n_rows or np.inf) * source.row_bytes
        if n_bytes <= min(MIN_BLOCK_BYTES, memory_limit() // 8) and not (
            source.distributed or source.block_rows
        ):
            rows = load_columns(source, why="ICA")  # one block, which costs more to fetch than to score

        def measure(axes: NDArray[Any], n_moving: int) -> ScoreSums:
            scorer = Scorer(axes @ whitening, centre, n_moving, self.fun, self.fun_args or {}, deflating)
            if rows is not None:
                return scorer(rows)
            return summarize(source, scorer, label="ICA", summary_bytes=8 * len(axes) ** 2)

        search = one_by_one if deflating else all_at_once
        return search(measure, self._start(len(whitening)), self.tol, self.max_iter)

    def _start(self, size: int) -> NDArray[Any]:
        if self.w_init is None:
            return check_random_state(self.random_state).normal(size=(size, size))
        start = np.asarray(self.w_init, np.float64)
        if start.shape != (size, size) or not np.isfinite(start).all():
            raise ValueError(
                f"w_init has invalid shape or values: it must be finite and {(size, size)}; got {start.shape}."
            )
        return start

    def transform(self, X: Any, out: Any = None, keep: Any = None, *, copy: bool = True) -> Any:
        """Return the sources of any `X`, or stream them to the file or array `out`. `copy` has no effect."""
        return super().transform(X, out, keep)

    def inverse_transform(self, X: Any, out: Any = None, *, copy: bool = True) -> Any:
        """Mix sources back into the original columns. `out` and `copy` are as in `transform`."""
        return super().inverse_transform(X, out)

    def _block_transform(self) -> Affine:
        return Affine(self.components_, self._centre() if hasattr(self, "mean_") else None)

    def _block_inverse(self) -> Affine:
        return Affine(self.mixing_, bias=np.add(*self._centre()) if hasattr(self, "mean_") else None)
