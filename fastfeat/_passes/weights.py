"""Sample weights, which are checked a block at a time."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._paths import npy_path
from fastfeat.io._source import Part

Weights = NDArray[Any] | None


def open_weights(sample_weight: Any) -> Weights:
    """Return `sample_weight` as a vector, without reading it: its values are checked a block at a time."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str | os.PathLike):
        sample_weight = np.load(npy_path(sample_weight), mmap_mode="r")
    if np.ma.is_masked(sample_weight):
        sample_weight = sample_weight.astype(np.float64).filled(np.nan)
    weights = np.asarray(sample_weight)
    if weights.ndim != 1 or weights.dtype.kind not in "biufO":
        raise ValueError(
            f"sample_weight must be one number per row; got shape {weights.shape} and dtype {weights.dtype}."
        )
    return weights


def check_length(weights: NDArray[Any], n_rows: int) -> None:
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has {len(weights)} values, but X has {n_rows} rows.")


def weights_of(weights: NDArray[Any], part: Part) -> NDArray[Any]:
    if len(weights) < part.stop:
        raise ValueError(f"sample_weight has {len(weights)} values, but X has more rows.")
    values = weights[part.start : part.stop].astype(np.float64)
    valid = (values >= 0) & (values < np.inf)
    if not valid.all():
        row = int(valid.argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative; row {part.start + row} is {values[row]}."
        )
    return values
