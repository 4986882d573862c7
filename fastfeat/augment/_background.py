"""Real background noise at an exact signal-to-noise ratio."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fastfeat._threads import map_ordered
from fastfeat.augment._draws import Draws, Purpose, finite_numbers, seed_of
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import converted
from fastfeat.io._source import FLOAT32, FLOAT64
from fastfeat_kernels.augment.mixing import add_noise
from fastfeat_kernels.norms import root_mean_squares

_TASK_VALUES = 1 << 17  # whose float64 copies stay in cache


def mix_background(
    signal: Any,
    noise: Any,
    snr_db: Any = 10,
    *,
    dtype: Any = None,
    random_state: Any = None,
    epoch: Any = 0,
    index: Any = 0,
) -> NDArray[Any]:
    """Add a random stretch of a background recording or picture, at an exact signal-to-noise ratio.

    The ratio is that of the mean squares of each signal and of what is added to it. So a silent signal stays
    silent, and a stretch of the noise that is silent is never chosen.

    Parameters
    ----------
    signal : array
        One signal, with as many axes as `noise`, or a batch, with one more in front.
    noise : array
        Along an axis where it is shorter than a signal, it is looped.
    snr_db : float or (low, high), default=10
        Decibels. From a range, each signal gets its own draw.
    dtype : dtype, optional
        By default float32 for float32 and for types of up to 16 bits, and float64 for the rest. An integer
        dtype rounds and saturates.
    random_state, epoch, index : as in `Distort`

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> ff.augment.mix_background(np.int16([30000, -30000]), [5, 5, 5], snr_db=20)
    array([ 33000., -27000.], dtype=float32)
    """
    signal, noise = _real(signal, "signal"), _real(noise, "noise")
    if signal.ndim - noise.ndim not in (0, 1):
        raise ValueError(
            f"signal must have as many axes as noise, or one more for a batch; got shapes {signal.shape} and "
            f"{noise.shape}."
        )
    if signal.ndim > noise.ndim and signal.shape[-1] <= 4 < min(signal.shape[-2], noise.shape[-1]):
        raise ValueError(
            f"A signal of shape {signal.shape} looks like channels last, but noise, of shape {noise.shape}, has "
            "none. Pass noise[..., None]."
        )
    signals = signal if signal.ndim > noise.ndim else signal[None]
    if not (noise.size and math.prod(signals.shape[1:])):
        raise ValueError(f"signal and noise must not be empty; got shapes {signal.shape} and {noise.shape}.")
    ratios = finite_numbers(snr_db, "snr_db", "a finite number or a range (low, high)", (), (2,))
    low, high = ratios.flat[0], ratios.flat[-1]
    dtype = Layout((), 1, 1, (), signal.dtype).float_dtype if dtype is None else np.dtype(dtype)
    if dtype.kind not in "iuf":
        raise ValueError(f"dtype must be an integer or float type; got {dtype}.")
    draws = Draws.of(seed_of(random_state), len(signals), epoch, index)
    background, out = _Background(noise, signals.shape[1:]), np.empty(signals.shape, dtype)
    working = FLOAT32 if signals.dtype == dtype == FLOAT32 else FLOAT64
    most = float(np.finfo(dtype if dtype.kind == "f" and dtype.itemsize < 8 else FLOAT64).max)
    count = max(_TASK_VALUES // math.prod(signals.shape[1:]), 1)

    def mix(start: int) -> None:
        samples = slice(start, start + count)
        numbers = draws.uniform(Purpose.BACKGROUND, 1 + noise.ndim, samples)
        clean = np.ascontiguousarray(signals[samples], working).reshape(len(numbers), -1)
        if not (root_mean_squares(clean, wanted := np.empty(len(clean))) or np.isfinite(wanted).all()):
            raise ValueError(f"Signal {start + np.isfinite(wanted).argmin()} contains NaN or infinity.")
        result = out[samples].reshape(clean.shape)
        mixed = result if dtype == working else np.empty(clean.shape)
        with np.errstate(all="ignore"):
            wanted *= 10 ** ((low + (high - low) * numbers[:, 0]) / -20)
        peak = add_noise(clean, *background.stretches(numbers[:, 1:]), wanted, mixed)
        if not (peak <= most and wanted.max() < np.inf):
            raise ValueError(f"The mixture at {snr_db=} overflows {dtype}. Rescale the signal.")
        if mixed is not result:
            result[:] = converted(mixed, dtype)

    for _ in map_ordered(mix, range(0, len(signals), count)):
        pass
    return out.reshape(signal.shape)


class _Background:
    """Every stretch of one shape. A long recording is read only where stretches are drawn."""

    def __init__(self, noise: NDArray[Any], shape: tuple[int, ...]) -> None:
        loops = [
            (0, wanted - 1 if wanted > have else 0) for wanted, have in zip(shape, noise.shape, strict=True)
        ]
        self._noise, self._shape = (
            np.pad(noise, loops, "wrap") if any(map(any, loops)) else noise,
            np.array(shape),
        )
        n_starts = [have - wanted + 1 for wanted, have in zip(shape, self._noise.shape, strict=True)]
        self._windows = as_strided(self._noise, (*n_starts, *shape), 2 * self._noise.strides)
        self._n_starts = np.array(n_starts)
        self._sounds: NDArray[Any] | None = None

    def stretches(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a flat stretch for each row of uniform numbers, and its root mean square, which is not 0."""
        stretches = self._cut((numbers * self._n_starts).astype(np.intp))
        if root_mean_squares(stretches, loudness := np.empty(len(stretches))):
            return stretches, loudness
        if (silent := loudness == 0).any():
            stretches[silent] = self._cut(self._around_sound(numbers[silent, 0]))
            root_mean_squares(stretches, loudness)
        if not np.isfinite(loudness).all():
            raise ValueError("noise contains NaN or infinity. Cut those parts out first.")
        return stretches, loudness

    def _cut(self, starts: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(self._windows[tuple(starts.T)], FLOAT64).reshape(len(starts), -1)

    def _around_sound(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Return the starts of stretches that are centred, as far as they can be, on values other than 0."""
        if self._sounds is None:
            self._sounds = np.flatnonzero(self._noise)
        if not self._sounds.size:
            raise ValueError(
                "noise is silent: all of it is 0, so no gain reaches snr_db. Pass another recording."
            )
        chosen = self._sounds[(numbers * self._sounds.size).astype(np.intp)]
        centres = np.stack(np.unravel_index(chosen, self._noise.shape), axis=1)
        return np.clip(centres - self._shape // 2, 0, self._n_starts - 1)


def _real(values: Any, name: str) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Fill them first.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(
            f"{name} must be an array of real numbers; got dtype {array.dtype} and shape {array.shape}."
        )
    return array
