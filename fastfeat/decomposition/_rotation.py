"""Turning white rows towards independence: one pass over the data for each step."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._passes import Weights
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT32, FLOAT64, Block
from fastfeat.linalg._affine import Affine
from fastfeat_kernels.extraction import ica
from fastfeat_kernels.target import VECTOR_BYTES

_KINDS = {"logcosh": ica.LOGCOSH, "exp": ica.EXP, "cube": ica.CUBE}
_SCORE_BYTES = 1 << 18  # stays in the second-level cache between being projected and being summed
_TILE_ROWS = 64

_PATIENCE = 8  # fixed-point steps that may pass without halving the change
_MEMORY = 7  # steps from which L-BFGS learns the curvature
_MIN_CURVATURE = 0.01  # a pair of Gaussian sources has none
_MAX_ANGLE = 0.5  # radians; over a longer step, the slopes at its ends say little about the contrast


@dataclass(frozen=True)
class ScoreSums:
    """Sums over the rows of g(y) y' and g'(y), for the scores y of the axes that are moving."""

    n_rows: int
    products: NDArray[Any]
    slopes: NDArray[Any]

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(
            self.n_rows + other.n_rows, self.products + other.products, self.slopes + other.slopes
        )

    @classmethod
    def of_block(
        cls, scorer: Affine, n_moving: int, fun: Any, fun_args: dict[str, Any], block: Block, _: Weights
    ) -> "ScoreSums":
        dtype, n_rows = FLOAT32 if block.dtype == FLOAT32 else FLOAT64, block.shape[0]
        width = round_up(scorer.width, ica.GROUP * VECTOR_BYTES // dtype.itemsize)
        step = round_up(_SCORE_BYTES // (width * dtype.itemsize) + 1, 4 * _TILE_ROWS)
        scratch, tile = aligned((min(step, n_rows), width), dtype), aligned((_TILE_ROWS, width), dtype)
        products, slopes = aligned((width, width), FLOAT64), np.zeros((ica.DEPTH, width))
        for start in range(0, n_rows, step):
            scores = scratch[: n_rows - start]
            scorer(block[start : start + step], scores[:, : scorer.width])
            if callable(fun):
                # As in scikit-learn, deflation hands over a vector. A copy, since `fun` may work in place.
                moving = scores[:, 0] if n_moving == 1 else scores[:, :n_moving].T
                values, slope = fun(moving.copy(), **fun_args)
                products[:n_moving] += values @ scores
                slopes[0, :n_moving] += len(scores) * np.reshape(slope, (n_moving, -1)).mean(axis=1)
            else:
                alpha = float(fun_args.get("alpha", 1))
                ica.add_scores(scores, n_moving, _KINDS[fun], alpha, tile, products, slopes)
        if not np.isfinite(products).all():
            if callable(fun):
                raise ValueError("fun returned NaN or infinity for finite scores.")
            raise NotFiniteError
        return cls(n_rows, products[:n_moving, : scorer.width], slopes[:, :n_moving].sum(axis=0))

    @property
    def update(self) -> NDArray[Any]:
        """Return the fixed point's next axes, in terms of the present ones and not yet orthonormal."""
        return (self.products - self.slopes[:, None] * np.eye(*self.products.shape)) / self.n_rows

    @property
    def non_gaussianity(self) -> NDArray[Any]:
        """Return E[g'(y) - y g(y)], which is 0 for a Gaussian and has the sign that makes a source a minimum."""
        return -self.update.diagonal()

    def gradient(self, signs: NDArray[Any]) -> NDArray[Any]:
        """Return the slope of the signed contrast along the rotation of each pair of axes."""
        slopes = np.zeros((self.products.shape[1],) * 2)
        slopes[: len(signs)] = signs[:, None] * self.products / self.n_rows
        return slopes - slopes.T

    def curvature(self) -> NDArray[Any]:
        """Return the curvature along those rotations that independent scores would have."""
        single = np.zeros(self.products.shape[1])
        single[: len(self.slopes)] = np.abs(self.non_gaussianity)
        return np.maximum(single[:, None] + single, _MIN_CURVATURE)


class Rotation(NamedTuple):
    axes: NDArray[Any]  # orthonormal rows
    strengths: NDArray[Any]  # how far from Gaussian each source is
    n_iter: int
    converged: bool


Measure = Callable[[NDArray[Any], int], ScoreSums]  # one pass, for these axes, of which so many are moving


def all_at_once(measure: Measure, start: NDArray[Any], tol: float, max_iter: int) -> Rotation:
    return _search(measure, _nearest_rotation(start), len(start), tol, max_iter)


def one_by_one(measure: Measure, start: NDArray[Any], tol: float, max_iter: int) -> Rotation:
    """Find each source within the space that the earlier ones leave."""
    rest, found = np.eye(len(start)), []
    for guess in start:
        found.append(_search(measure, _nearest_rotation(guess[None] @ rest.T) @ rest, 1, tol, max_iter))
        rest = found[-1].axes[1:]
    axes, strengths, n_iter, converged = zip(*found, strict=True)
    return Rotation(np.array([each[0] for each in axes]), np.hstack(strengths), max(n_iter), all(converged))


def _nearest_rotation(rows: NDArray[Any]) -> NDArray[Any]:
    """Return the orthonormal rows nearest to `rows`, followed by any that complete a basis."""
    left, _, right = np.linalg.svd(rows)
    return np.vstack([left @ right[: len(rows)], right[len(rows) :]])


def _search(measure: Measure, axes: NDArray[Any], n_moving: int, tol: float, max_iter: int) -> Rotation:
    """Run Hyvärinen's fixed point for as long as it makes progress."""
    record, n_stalled = math.inf, 0
    for n_iter in range(1, max_iter + 1):
        sums = measure(axes, n_moving)
        turn = _nearest_rotation(sums.update)
        change = np.abs(1 - np.abs(turn.diagonal()[:n_moving])).max()
        record, n_stalled = (change, 0) if change < record / 2 else (record, n_stalled + 1)
        if change >= tol and n_stalled >= _PATIENCE:
            return _descend(measure, axes, sums, tol, n_iter, max_iter)
        axes = turn @ axes
        if change < tol:
            break
    return Rotation(axes, np.abs(sums.non_gaussianity), n_iter, bool(change < tol))


def _descend(
    measure: Measure, axes: NDArray[Any], sums: ScoreSums, tol: float, n_iter: int, max_iter: int
) -> Rotation:
    """Go downhill by preconditioned L-BFGS on rotations, after Picard-O (Ablin, Cardoso and Gramfort, 2018).

    A step is judged by the slopes at its two ends, so the contrast itself is never needed.
    """
    history: deque[tuple[NDArray[Any], NDArray[Any]]] = deque(maxlen=_MEMORY)
    signs, step = np.zeros(len(sums.slopes)), None
    while True:
        if step is None:
            before, signs = signs, np.copysign(1.0, sums.non_gaussianity)
            if (signs != before).any():  # another contrast
                history.clear()
            gradient, curvature = sums.gradient(signs), sums.curvature()
            step = -_divide_by_hessian(gradient, curvature, history)
            # To first order, these are the fixed point's measure of change, for its step and for this one.
            change = max(
                (each[: len(signs)] ** 2).sum(axis=1).max() / 2 for each in (gradient / curvature, step)
            )
            step *= _MAX_ANGLE / max(np.linalg.norm(step, axis=1).max(), _MAX_ANGLE)
        if change < tol or n_iter == max_iter:
            return Rotation(axes, np.abs(sums.non_gaussianity), n_iter, bool(change < tol))
        moved = scipy.linalg.expm(step) @ axes
        trial, n_iter = measure(moved, len(signs)), n_iter + 1
        difference = trial.gradient(signs) - gradient
        slope, bend = np.vdot(gradient, step), np.vdot(difference, step)
        if bend > -1.8 * slope:  # as steep uphill as it was downhill: go to the bottom of the parabola
            step *= max(-slope / bend, 0.1)
            continue
        if bend > 0:
            history.append((step, difference))
        axes, sums, step = moved, trial, None


def _divide_by_hessian(
    gradient: NDArray[Any], curvature: NDArray[Any], history: deque[tuple[NDArray[Any], NDArray[Any]]]
) -> NDArray[Any]:
    shares = []
    for step, difference in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, difference))
        gradient = gradient - shares[-1] * difference
    result = gradient / curvature
    for step, difference in history:
        result += (shares.pop() - np.vdot(difference, result) / np.vdot(step, difference)) * step
    return result
