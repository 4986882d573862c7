"""Turning white rows towards independence: one pass over the data for each step."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastfeat.decomposition._score_sums import ScoreSums

_PATIENCE = 8  # fixed-point steps that may pass without halving the change
_MEMORY = 7  # steps from which L-BFGS learns the curvature
_MAX_ANGLE = 0.5  # radians; over a longer step, the slopes at its ends say little about the contrast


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
    right[: len(rows)] = left @ right[: len(rows)]
    return right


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
