"""The most likely power for each column, by Newton's method: one pass a step, started from a sample's answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import summarize
from fastfeat.io._arrays import ArrayTable
from fastfeat.io._source import Block, Source, dense
from fastfeat.linalg._layout import by_column
from fastfeat.linalg._power_map import Curves, scratch
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._sorted import sorted_columns
from fastfeat.stats._spread_sample import dense_block_rows, sample_rows
from fastfeat_kernels.power import N_SUMS, power_sums
from fastfeat_kernels.target import VECTOR_BYTES

_SAMPLE_ROWS = 4096
_MAX_STEPS = 60
_TOLERANCE = 1e-5  # of the last step, which is still taken, and leaves about its square
_GROWTH = 200  # the largest exponent whose cube is finite
_DIGITS_LOST = 0.7  # the share of a value's digits that the flat end of a curve may cost


class PowerFit(NamedTuple):
    curves: Curves
    mean: NDArray[Any]  # of the curves' values
    deviation: NDArray[Any]
    n_steps: int
    converged: NDArray[Any]


def power_means(source: Source, jobs: Sequence[tuple[NDArray[Any], Curves]]) -> list[NDArray[Any]]:
    """Return, for each choice of columns and their curves, the means of the terms of `power_sums` after the first."""
    sums = summarize(
        source,
        partial(_sums_of_block, [(chosen, curves.rules()) for chosen, curves in jobs]),
        label="Powers",
        summary_bytes=N_SUMS * VECTOR_BYTES * source.columns.width,
        block_rows=dense_block_rows(source),
        copies=True,
    )
    means = sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
    return np.split(means.T, np.cumsum([len(chosen) for chosen, _ in jobs[:-1]], dtype=int), axis=1)


def _sums_of_block(jobs: Sequence[tuple[Any, Any]], block: Block, _weights: Any) -> NDArray[Any]:
    columns, found = by_column(dense(block)).T, []
    for chosen, rules in jobs:
        sums = np.empty((len(chosen), N_SUMS, VECTOR_BYTES // 8))
        power_sums(columns, chosen, rules, scratch(), sums)
        with np.errstate(all="ignore"):
            found.append(sums @ np.ones(sums.shape[2]))
    return np.concatenate(found)


def fit_powers(source: Source, moments: ColumnMoments, offset: float, textbook: bool) -> PowerFit:
    """Fit Box-Cox (`offset` 0) or Yeo-Johnson (1). `textbook` says that the usual form must keep its digits too."""
    width, low, high = source.columns.width, *np.nan_to_num([moments.low, moments.high], nan=1.0)
    sample = sample_rows(source, max(32, min(_SAMPLE_ROWS, memory_limit() // (64 * width))))
    lines, counts = sorted_columns(sample)
    middle = np.where(counts > 0, lines[np.arange(width), counts // 2], low)
    # A column of one sign is measured from its middle, which for a negative one must not be zero.
    origins = np.select([low >= 0, high > 0, middle < 0], [middle, 0, middle], -1e-300)
    curves = Curves(np.full(width, offset), origins, np.ones(width), np.ones(width))
    reach = np.abs(curves.logs(np.array([low, high]))).max(axis=0)
    varies = (reach > 1e-300) & (low < high)
    curves = replace(curves, units=np.where(varies, reach, 1))

    precision = np.finfo(source.result_dtype)
    flat = -_DIGITS_LOST * np.log(float(precision.eps))
    least, most = _limits(curves, low, high, flat, _GROWTH)
    if textbook:
        flat = np.maximum(flat + np.log(np.minimum(curves.units, 1)), 1)  # a narrow column has fewer to spare
        usual = _limits(curves.textbook(), low, high, flat, np.log(float(precision.max)) / 2)
        least, most = np.maximum(least, usual[0]), np.minimum(most, usual[1])
    level = np.where(origins < 0, 2.0, 0.0)  # the lambda at which the home side is a logarithm
    start = np.clip(1, level - 2 / curves.units, level + 2 / curves.units)
    start = np.where((low < 0) & (high > 0), 1, start)
    curves = curves.at(np.where(varies, np.clip(start, least, most), 1))
    fit = _newton(ArrayTable(sample), curves, varies, least, most)
    return fit if len(sample) == source.n_rows else _newton(source, fit.curves, varies, least, most)


def _limits(curves: Curves, low: Any, high: Any, flat: Any, growth: float) -> tuple[Any, Any]:
    """Return the lambdas between which no value's exponent is under `-flat` or over `growth`."""
    limits = []
    for ends, present in ((np.maximum([low, high], 0), high > 0), (np.minimum([low, high], 0), low < 0)):
        logs = np.where(present, curves.logs(ends) * curves.units, 0)
        down, up = np.abs(np.minimum(logs.min(axis=0), 0)), np.abs(np.maximum(logs.max(axis=0), 0))
        with np.errstate(divide="ignore", over="ignore"):
            limits.append((-np.minimum(flat / up, growth / down), np.minimum(flat / down, growth / up)))
    (least, most), (least_mirrored, most_mirrored) = limits
    return np.maximum(least, 2 - most_mirrored), np.minimum(most, 2 - least_mirrored)


def _newton(source: Source, curves: Curves, varies: NDArray[Any], least: Any, most: Any) -> PowerFit:
    """Minimise log(variance) / 2 - power * mean(u), which is convex, over the power: lambda times the unit."""
    units, lambdas, active, n_steps = curves.units, curves.lambdas.copy(), np.flatnonzero(varies), 0
    means, variances = np.zeros(len(units)), np.ones(len(units))
    under, over = np.full(len(units), -np.inf), np.full(len(units), np.inf)  # tried, on each side of the best
    while active.size and n_steps < _MAX_STEPS:
        (found,), n_steps = power_means(source, [(active, curves.at(lambdas))]), n_steps + 1
        u, z, zz, _, z1, z2, zz1, z1z1, zz2 = found
        now, unit = lambdas[active], units[active]
        with np.errstate(all="ignore"):
            variance, rise, bend = zz - z * z, zz1 - z * z1, z1z1 - z1 * z1 + zz2 - z * z2
            slope, curvature = rise / variance - u, bend / variance - 2 * (rise / variance) ** 2
            longest = 2.0**n_steps  # far from the best the curve is almost straight, and a full step too long
            step = np.nan_to_num(np.clip(-slope / np.maximum(curvature, 1e-300), -longest, longest))
            under[active], over[active] = np.where([slope < 0, slope > 0], now, [under[active], over[active]])
            new = np.clip(now + step / unit, least[active], most[active])
            overshot = ((new <= under[active]) | (new >= over[active])) & (
                np.abs(new - now) * unit > _TOLERANCE
            )
            lambdas[active] = np.where(overshot, under[active] / 2 + over[active] / 2, new)
            step = (lambdas[active] - now) * unit
            means[active] = z + step * (z1 + step * z2 / 2)
            variances[active] = variance + step * (2 * rise + step * bend)
        active = active[np.abs(step) > _TOLERANCE]
    deviations = np.sqrt(np.where(variances <= 0, 1, variances))
    return PowerFit(curves.at(lambdas), means, deviations, n_steps, ~np.isin(np.arange(len(units)), active))


def skewness(means: NDArray[Any]) -> NDArray[Any]:
    """Return the skew of curves' values, from their `power_means`. It is NaN for a constant."""
    _, z, zz, zzz = means[:4]
    with np.errstate(all="ignore"):
        return (zzz - 3 * z * zz + 2 * z**3) / (zz - z * z) ** 1.5
