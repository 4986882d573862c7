"""What every route to the principal axes returns, and how many axes to keep."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from fastfeat._config import require_memory
from fastfeat.linalg._dense import blas_for, fix_signs, orthonormalise
from fastfeat.stats._scatter import Scatter

# An eigenvalue under this share of the one it is rounded against has lost about half its digits.
WEAK_SINGLE, WEAK_DOUBLE = 1e-4, 1e-8
SINGLE_RANGE = 1e-25  # variances below this come near the underflow of float32 products


_NEGLIGIBLE = 1e-10  # of the largest variance: the accuracy that PCA promises


class Request(NamedTuple):
    wanted: Any  # n_components
    dtype: np.dtype[Any]  # in which the data was stored
    standardize: bool = False
    whiten: bool = False

    @property
    def n_fixed(self) -> int | None:
        return int(self.wanted) if isinstance(self.wanted, Integral) else None

    def check_count(self, n_axes: int) -> None:
        if (self.n_fixed or 0) > n_axes:
            raise ValueError(
                f"n_components={self.wanted} must be between 0 and min(n_samples, n_features)={n_axes}."
            )


@dataclass(frozen=True)
class Problem:
    """A request, and the column moments of the data. Values are sums of squares."""

    request: Request
    moments: Scatter
    rounding: NDArray[Any]  # the most that storing each column may have added to its squares
    scale: NDArray[Any] | None  # what each column is divided by

    @classmethod
    def pose(cls, request: Request, moments: Scatter) -> "Problem":
        if moments.weight < 2:
            if moments.weight == moments.n_rows == 1:
                raise ValueError("A variance needs at least 2 samples, but X has 1 sample.")
            raise ValueError(
                f"sample_weight counts rows, so it must sum to at least 2; it sums to {moments.weight:g}"
                + (". Scale it up." if moments.weight else ": all weights are zero.")
            )
        epsilon, scale = float(np.finfo(request.dtype).eps), None
        rounding = 64 * epsilon**2 * moments.squares + moments.weight * (epsilon * moments.centre.coarse) ** 2
        if request.standardize:
            scale = np.where(moments.squares > rounding, np.sqrt(moments.squares / moments.weight), 1.0)
            rounding /= scale**2
        problem = cls(request, moments, rounding, scale)
        request.check_count(problem.n_axes)
        if request.wanted == "mle" and moments.weight < moments.squares.size:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        return problem

    @property
    def squares(self) -> NDArray[Any]:
        return self.moments.squares if self.scale is None else self.moments.squares / self.scale**2

    @property
    def n_axes(self) -> int:
        return min(self.moments.squares.size, max(self.moments.n_rows, int(self.moments.weight)))

    @property
    def max_rank(self) -> int:
        return min(int(np.count_nonzero(self.moments.squares)), self.moments.n_rows - 1)

    @property
    def n_needed(self) -> int:
        """How many eigenvalues decide the answer."""
        return self.max_rank if self.request.n_fixed is None else min(self.request.n_fixed, self.max_rank)

    def n_kept(self, values: NDArray[Any]) -> int:
        """Count the components to keep, given the leading eigenvalues; any not given are zero."""
        wanted = self.request.wanted
        if wanted is None:
            return self.n_axes
        if isinstance(wanted, Integral):
            return int(wanted)
        if isinstance(wanted, str):
            return _most_likely_rank(values, self.moments.squares.size, self.moments.weight)
        enough = np.cumsum(values).searchsorted(wanted * self.squares.sum(), "right") + 1
        return max(1, min(int(enough), len(values)))

    def left_out(self, values: NDArray[Any]) -> float:
        """Return the sum of the eigenvalues beyond those kept."""
        k = self.n_kept(values)
        if len(values) == min(k, self.max_rank) < self.max_rank:
            return max(self.squares.sum() - values.sum(), 0)
        return values[k:].sum()

    def is_weak(self, values: NDArray[Any], share: float, with_left_out: bool = True) -> bool:
        """Return whether a kept value, or the sum of the others, is under `share` of the largest."""
        k = min(self.n_kept(values), len(values))
        with_left_out = with_left_out and k < self.max_rank
        return (
            k > 0
            and min(values[k - 1], self.left_out(values) if with_left_out else np.inf) <= share * values[0]
        )

    def require_room(self, k: int) -> None:
        width = self.moments.squares.size
        require_memory(16 * k * width, f"Finding {k:,} components of {width:,} columns", "Ask for fewer")

    def n_resolved(self, values: NDArray[Any], floor: float) -> int:
        """Count the values that a solver, accurate to `floor` of the largest, can tell from zero."""
        return min(int(np.count_nonzero(values > floor * values[:1])), self.max_rank)

    def _only_rounding(self, values: NDArray[Any], axes: NDArray[Any]) -> NDArray[Any]:
        """Mark the values to report as zero: no larger than the input's rounding along their own axes."""
        # In wide data, the rounding of all columns gathers in the few directions that the rows span.
        gathering = 1 + axes.shape[1] / self.moments.n_rows
        noise = values <= gathering * np.einsum("ij,ij,j->i", axes, axes, self.rounding)
        return noise if self.request.whiten else noise & (values <= _NEGLIGIBLE * values[:1])

    def solved(
        self, values: NDArray[Any], axes: NDArray[Any], solver: str, n_iter: int = 1, converged: bool = True
    ) -> "Spectrum":
        """Cut or pad the resolved eigenpairs, with the axes as rows, to the number wanted."""
        k, left_out = self.n_kept(values), self.left_out(values)
        self.require_room(k)
        values, axes, n_null = values[:k], axes[:k], max(k - len(values), 0)
        if values.size and values[-1] <= self.rounding.max() * (1 + axes.shape[1]):  # seldom worth a look
            order = np.argsort(noise := self._only_rounding(values, axes), kind="stable")
            values, axes = np.where(noise, 0, values)[order], axes[order]
        if n_null:
            with blas_for(k):
                null = orthonormalise(np.random.default_rng(0).standard_normal((n_null, axes.shape[1])), axes)
            values, axes = np.append(values, np.zeros(n_null)), np.vstack([axes, null])
        return Spectrum(
            self, values, fix_signs(axes), int(np.count_nonzero(values)), left_out, solver, n_iter, converged
        )


@dataclass(frozen=True)
class Spectrum:
    problem: Problem
    values: NDArray[Any]
    axes: NDArray[Any]
    rank: int  # how many of the values are told apart from zero; the rest are exactly zero
    left_out: float
    solver: str
    n_iter: int
    converged: bool

    @property
    def variances(self) -> NDArray[Any]:
        return self.values / (self.problem.moments.weight - 1)


def _most_likely_rank(resolved: NDArray[Any], width: int, n: float) -> int:
    """Minka's Laplace approximation to the evidence for each rank (NIPS 2000, equation 30)."""
    if len(resolved) < width or width == 1:
        return max(len(resolved), 1)  # no noise is left beyond the rank, so nothing fits better
    values, evidence = resolved / resolved[0], []
    with np.errstate(divide="ignore"):
        for k in range(1, width):
            noise, n_angles = values[k:].mean(), width * k - k * (k + 1) / 2
            halves = (width - np.arange(k)) / 2
            prior = (gammaln(halves) - halves * np.log(np.pi)).sum() - k * np.log(2)
            likelihood = -n / 2 * (np.log(values[:k]).sum() + (width - k) * np.log(noise))
            modelled = np.append(values[:k], np.full(width - k, noise))
            pairs = (values[:k, None] - values) * (1 / modelled - 1 / modelled[:k, None])
            curvature = np.log(n * np.abs(pairs[np.triu_indices(k, 1, width)])).sum()
            evidence.append(
                prior + likelihood + (n_angles + k) / 2 * np.log(2 * np.pi) - (curvature + k * np.log(n)) / 2
            )
    return int(np.argmax(evidence)) + 1
