"""Named filter banks, as (filters, size, size). Every filter has zero mean and unit length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def edges(n_filters: int, size: int) -> NDArray[Any]:
    """Derivatives of a Gaussian, in directions all round the circle."""
    along, envelope = _grid(2 * np.pi * np.arange(n_filters) / n_filters, size)
    return _normalised(along * envelope)


def gabor(n_filters: int, size: int) -> NDArray[Any]:
    """One wave under a Gaussian: an even and an odd phase for each direction round half the circle."""
    index = np.arange(n_filters)
    along, envelope = _grid(np.pi * (index // 2) / ((n_filters + 1) // 2), size)
    return _normalised(np.cos(2 * np.pi * along / size - np.pi / 2 * (index % 2)[:, None, None]) * envelope)


def _grid(angles: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    y, x = np.mgrid[:size, :size] - (size - 1) / 2
    along = np.multiply.outer(np.cos(angles), x) + np.multiply.outer(np.sin(angles), y)
    return along, np.exp(-(x**2 + y**2) / (2 * (size / 4) ** 2))


def _normalised(filters: NDArray[Any]) -> NDArray[Any]:
    filters = filters - filters.mean(axis=(1, 2), keepdims=True)
    return filters / np.linalg.norm(filters, axis=(1, 2), keepdims=True)
