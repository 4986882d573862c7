"""What every route to the principal axes returns, and how many axes to keep."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from fastfeat.linalg._dense import blas_for, fix_signs, orthonormalise
from fastfeat.stats._scatter import Scatter

# An eigenvalue under this share of the one it is rounded against has lost about half its digits.
WEAK_SINGLE, WEAK_DOUBLE = 1e-4, 1e-8
SINGLE_RANGE = 1e-25  # variances below this come near the underflow of float32 products


@dataclass(frozen=True)
class Problem:
    """A request for components, and the column moments of the data. Values are sums of squares."""

    wanted: int | float | str | None
    moments: Scatter
    scale: NDArray[Any] | None  # what each column is divided by

    @classmethod
    def pose(cls, wanted: int | float | str | None, moments: Scatter, standardize: bool) -> "Problem":
        if moments.weight < 2:
            if moments.weight == moments.n_rows == 1:
                raise ValueError("A variance needs at least 2 samples, but X has 1 sample.")
            raise ValueError(
                f"sample_weight counts rows, so it must sum to at least 2; it sums to {moments.weight:g}"
                + (". Scale it up." if moments.weight else ": all weights are zero.")
            )
        scale = None
        if standardize:
            scale = np.where(moments.squares > 0, np.sqrt(moments.squares / moments.weight), 1.0)
        problem = cls(wanted, moments, scale)
        check_count(wanted, problem.n_axes)
        if wanted == "mle" and moments.weight < moments.squares.size:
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
        return min(int(self.wanted), self.max_rank) if isinstance(self.wanted, Integral) else self.max_rank

    def n_kept(self, values: NDArray[Any]) -> int:
        """Count the components to keep, given the leading eigenvalues; any not given are zero."""
        if self.wanted is None:
            return self.n_axes
        if isinstance(self.wanted, Integral):
            return int(self.wanted)
        if isinstance(self.wanted, str):
            return _most_likely_rank(values, self.moments.squares.size, self.moments.weight)
        enough = np.cumsum(values).searchsorted(self.wanted * self.squares.sum(), "right") + 1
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

    def rounding_floor(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return, for each column, the share of its variance that storing it in `dtype` may have made up."""
        moments = self.moments
        spread = np.sqrt(np.where(moments.squares > 0, moments.squares / moments.weight, np.inf))
        return float(np.finfo(dtype).eps) ** 2 * (64 + (moments.mean / spread) ** 2)

    def rank(self, values: NDArray[Any], dtype: np.dtype[Any], solver_floor: float) -> int:
        """Count the values above the solver's floor, a share of the largest, and the input's rounding."""
        if not values.size:
            return 0
        rounding = self.rounding_floor(dtype) * self.squares
        noise = min(rounding.mean() + rounding.sum() / self.moments.n_rows, WEAK_DOUBLE * values[0])
        return min(int(np.count_nonzero(values > solver_floor * values[0] + noise)), self.max_rank)

    def solved(
        self, values: NDArray[Any], axes: NDArray[Any], solver: str, n_iter: int = 1, converged: bool = True
    ) -> "Spectrum":
        """Cut or pad the resolved eigenpairs, with the axes as rows, to the number wanted."""
        k, left_out = self.n_kept(values), self.left_out(values)
        values, axes, n_null = values[:k], axes[:k], max(k - len(values), 0)
        if n_null:
            with blas_for(k):
                null = orthonormalise(np.random.default_rng(0).standard_normal((n_null, axes.shape[1])), axes)
            values, axes = np.append(values, np.zeros(n_null)), np.vstack([axes, null])
        return Spectrum(self, values, fix_signs(axes), k - n_null, left_out, solver, n_iter, converged)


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


def check_count(wanted: Any, n_axes: int) -> None:
    if isinstance(wanted, Integral) and int(wanted) > n_axes:
        raise ValueError(f"n_components={wanted} must be between 0 and min(n_samples, n_features)={n_axes}.")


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
