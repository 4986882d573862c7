"""Principal component analysis of rows that arrive over time."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import Interval, RealNotInt

from fastfeat._config import memory_limit
from fastfeat._passes import require_finite, require_rows
from fastfeat.decomposition._by_covariance import from_scatter
from fastfeat.decomposition._components import PrincipalComponents
from fastfeat.decomposition._routes import max_held_rows, principal_axes
from fastfeat.decomposition._sketch import Sketch
from fastfeat.decomposition._spectrum import Problem, Request
from fastfeat.exceptions import ApproximationWarning, MemoryLimitError, warn
from fastfeat.io._arrays import stack, table_of
from fastfeat.io._source import Block, Source, Table, narrowed
from fastfeat.io._streams import gathered
from fastfeat.stats._scatter import Scatter, matrix_work_bytes

_MIN_FOLD_ROWS = 256  # merging a covariance costs as much as this many rows
_SOLVED = frozenset(
    {
        *("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"),
        *("noise_variance_", "n_components_", "n_samples_", "mean_", "_exact_mean", "var_", "scale_"),
        *("solver_", "n_iter_", "converged_", "error_bound_"),
    }
)


class IncrementalPCA(PrincipalComponents):
    """PCA with `partial_fit`, equal to `PCA` of all the rows however they were cut.

    `partial_fit` only updates a summary; the components are solved when they are first read. If the
    covariance does not fit in `memory_limit`, an oversampled sketch replaces it, with an
    ApproximationWarning.

    Parameters
    ----------
    n_components : int, float or None, default=None
        How many axes to keep, or the share of the variance, between 0 and 1, that they must exceed. None
        keeps min(n_samples, n_features). A sketch needs an int.
    whiten : bool, default=False
        Scale each score to unit variance.
    copy, batch_size
        Accepted as in scikit-learn and without effect: the input is never modified, and the result does not
        depend on the batches.

    Attributes
    ----------
    Those of `PCA`, where `solver_` may also be "sketch", and:

    n_samples_seen_ : int
    var_ : array of shape (n_features,)
    error_bound_ : float
        How far any of `explained_variance_` may lie under its true value: 0 unless `solver_` is "sketch".

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> X = np.random.default_rng(0).normal(size=(100, 5))
    >>> model = ff.IncrementalPCA(2)
    >>> for row in X:
    ...     _ = model.partial_fit([row])
    >>> np.allclose(model.components_, ff.PCA(2).fit(X).components_)
    True
    """

    __metadata_request__partial_fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    _parameter_constraints: ClassVar = {
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            None,
        ],
        "whiten": ["boolean"],
        "copy": ["boolean"],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    def _fit(self, source: Source) -> None:
        self._start(source)
        self._add(source)
        self._solve()

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add the rows of any source, down to a single one. `y` is ignored, and input is always checked."""
        first = not self.__sklearn_is_fitted__()
        with self._fitting(X, y, reset=first) as (source, _):
            if first:
                self._start(source)
            self._add(source)
        return self

    def _start(self, source: Source) -> None:
        self._summary: Scatter | Sketch | None = None
        self._held: tuple[Block, ...] = ()  # rows not yet in the summary
        self._n_held = self.n_samples_seen_ = 0
        self._request = Request(None, source.result_dtype)
        self.batch_size_ = self.batch_size or 5 * self.n_features_in_

    def _add(self, source: Source) -> None:
        # The lazy solve answers the parameters of this call, whatever they are by then.
        dtype = np.promote_types(self._request.dtype, source.result_dtype)
        self._request = Request(self.n_components, dtype, whiten=self.whiten)
        self._request.check_count(self.n_features_in_)
        if isinstance(self._summary, Sketch) and (self._request.n_fixed or np.inf) > self._summary.capacity:
            raise ValueError(f"The sketch holds {self._summary.capacity} components; fit again for more.")
        require_rows(source)
        for name in _SOLVED.intersection(vars(self)):
            delattr(self, name)

        # Holding a few rows makes tiny batches cheap; holding wide ones avoids the covariance altogether.
        room = min(_MIN_FOLD_ROWS, memory_limit() // (8 * source.row_bytes))
        if self._summary is None:
            room = max(room, max_held_rows(source))
        source = gathered(source, room - self._n_held)
        if (
            isinstance(source, Table)
            and self._n_held + source.n_rows <= room
            and _is_safe(block := source.read(), source)
        ):
            self._held, self._n_held = (*self._held, block.copy()), self._n_held + source.n_rows
        else:
            self._summary, self._held, self._n_held = self._folded(self._with_held(), source), (), 0
        assert source.n_rows is not None  # it has been read
        self.n_samples_seen_ += source.n_rows

    def _with_held(self) -> Scatter | Sketch | None:
        return self._folded(self._summary, table_of(stack(self._held))) if self._held else self._summary

    def _folded(self, summary: Scatter | Sketch | None, source: Source) -> Scatter | Sketch:
        width, k = self.n_features_in_, self._request.n_fixed
        if isinstance(summary, Scatter):
            return summary + Scatter.of_source(source)
        if summary is None and matrix_work_bytes(width) <= memory_limit():
            return Scatter.of_source(source)
        if k is None:
            raise MemoryLimitError(
                f"A {width:,} x {width:,} covariance does not fit in memory_limit. "
                "Give n_components as a number, which allows a sketch, or raise the limit."
            )
        if summary is None:
            warn(
                f"A {width:,} x {width:,} covariance does not fit in memory_limit, so IncrementalPCA keeps "
                "an approximate sketch; see error_bound_. PCA is exact on a file or a callable.",
                ApproximationWarning,
            )
        return Sketch.of_source(source, k, summary)

    def _solve(self) -> None:
        request, summary, lost = self._request, self._summary and self._with_held(), 0.0
        if summary is None:
            spectrum = principal_axes(table_of(stack(self._held)), request)
        elif isinstance(summary, Scatter):
            spectrum = from_scatter(Problem.pose(request, summary))
        else:
            spectrum, lost = summary.solve(request)
        assigned = {name: vars(self)[name] for name in _SOLVED.intersection(vars(self))}  # by the user
        self._adopt(spectrum)
        self.var_ = narrowed(spectrum.problem.moments.squares / self.n_samples_seen_, request.dtype)
        self.error_bound_ = float(lost / (self.n_samples_seen_ - 1))
        self.__dict__.update(assigned)

    def __getattr__(self, name: str) -> Any:
        if name not in _SOLVED or not self.__sklearn_is_fitted__():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        needed = max(2, self._request.n_fixed or 0)
        if self.n_samples_seen_ < needed:
            raise NotFittedError(
                f"IncrementalPCA has seen {self.n_samples_seen_} of the {needed} samples that it needs for "
                f"{name}. Call partial_fit with more rows."
            )
        self._solve()
        return vars(self)[name]


def _is_safe(block: Block, source: Source) -> bool:
    """Return whether summarising a block can wait, because it will not fail."""
    if float(abs(block).max()) < 1e140:
        return True
    require_finite(block, source)
    return False
