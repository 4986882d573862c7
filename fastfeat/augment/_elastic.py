"""A smooth random displacement: a cubic B-spline over a square grid of independent knots."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat._config import require_memory
from fastfeat.augment._draws import Draws, Purpose
from fastfeat_kernels.augment.warp import Spline
from fastfeat_kernels.target import LINE_BYTES

# A knot's spread over the field's: the integral of the squared cubic B-spline is 151/315 along each axis.
_KNOT_SPREAD = 315 / 151


class Field(NamedTuple):
    strength: float  # the root mean square of each component, in pixels
    n_knots: tuple[int, int]
    spline: Spline

    @classmethod
    @lru_cache(maxsize=4)
    def of(cls, height: int, width: int, strength: float, spacing: float | None) -> "Field":
        if not strength:
            first, weights = np.empty(0, np.intp), np.empty((0, 4), np.float32)
            return cls(0, (0, 0), (first, weights, first, weights))
        spacing = spacing or max(min(height, width) / 4, 1)
        (tops, taps), (lefts, across) = _weights(height, spacing), _weights(width, spacing)
        n_knots, padded = (int(tops[-1]) + 4, int(lefts[-1]) + 4), padded_width(width)
        require_memory(12 * max(n_knots) * padded, "The elastic field", "Use a wider elastic_spacing")
        basis = np.zeros((n_knots[1], padded), np.float32)
        basis[lefts[:, None] + np.arange(4), np.arange(width)[:, None]] = across
        return cls(strength, n_knots, (tops, taps, lefts[np.minimum(np.arange(padded), width - 1)], basis))

    def knots(self, draws: Draws, samples: slice) -> NDArray[Any]:
        """Return displacements down and across, as (samples, knot rows, 2, knot columns)."""
        rows, columns = self.n_knots
        if not self.strength:
            return np.empty((len(draws.keys[samples]), 0, 2, 0), np.float32)
        numbers = draws.uniform(Purpose.ELASTIC, 2 * rows * columns, samples)
        span = self.strength * _KNOT_SPREAD * math.sqrt(12)
        return ((numbers - 0.5) * span).astype(np.float32).reshape(len(numbers), rows, 2, columns)


def padded_width(width: int) -> int:
    """Round up to whole vectors of float32."""
    return round_up(width, LINE_BYTES // 4)


def _weights(length: int, spacing: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the first of the four knots that move each pixel, and their weights."""
    t, first = np.modf(np.arange(length) / spacing)
    u = 1 - t
    weights = np.stack([u**3, 4 - 3 * t**2 * (1 + u), 4 - 3 * u**2 * (1 + t), t**3], axis=1) / 6
    return first.astype(np.intp), weights.astype(np.float32)
