"""Where windows lie along one axis, and what they see beyond the picture."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory

_BOUNDARIES = ("reflect", "mirror", "nearest", "wrap", "constant")
_ALIASES = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}


def pair(value: Any, name: str, minimum: int = 1) -> tuple[int, int]:
    """Return an integer, or one for rows and one for columns, as a pair."""
    both = tuple(value) if np.ndim(value) else (np.asarray(value).item(),) * 2
    if len(both) != 2 or not all(
        isinstance(number, Real) and float(number) >= minimum and number % 1 == 0 for number in both
    ):
        raise ValueError(
            f"{name} must be an integer of at least {minimum}, or a pair of them; got {value!r}."
        )
    return int(both[0]), int(both[1])


class Axis(NamedTuple):
    length: int  # of the picture
    size: int  # taps in a window
    before: int  # how far the first window starts outside the picture
    n_windows: int
    stride: int = 1
    dilation: int = 1
    boundary: str = "constant"

    @classmethod
    def for_filter(
        cls,
        length: int,
        size: int,
        mode: str,
        boundary: str,
        stride: int = 1,
        dilation: int = 1,
        flipped: bool = False,
    ) -> "Axis":
        if boundary not in (*_BOUNDARIES, *_ALIASES):
            raise ValueError(f"boundary must be one of {_BOUNDARIES}; got {boundary!r}.")
        reach = (size - 1) * dilation
        margins = {"same": ((reach + (not flipped)) // 2, 0), "valid": (0, -reach), "full": (reach, reach)}
        if mode not in margins:
            raise ValueError(
                f"mode must be one of {tuple(margins)}; got {mode!r}. Edges are set by boundary=."
            )
        before, growth = margins[mode]
        if length + growth < 1:
            raise ValueError(
                f"mode='valid' needs the kernel, which spans {reach + 1}, to fit in {length} pixels."
            )
        n_windows = (length + growth - 1) // stride + 1
        return cls(length, size, before, n_windows, stride, dilation, _ALIASES.get(boundary, boundary))

    @classmethod
    def for_pool(cls, length: int, size: int, stride: int, padding: int, ceil_mode: bool) -> "Axis":
        if padding >= size:
            raise ValueError(
                f"padding must be less than size, or a window covers no pixel; got {padding} and {size}."
            )
        n_windows = (length + 2 * padding - size + (stride - 1) * bool(ceil_mode)) // stride + 1
        if (n_windows - 1) * stride >= length + padding:
            n_windows -= 1
        if n_windows < 1:
            raise ValueError(f"size {size} does not fit in {length + 2 * padding} pixels.")
        return cls(length, size, padding, n_windows, stride)

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def require_room(self, count: int = 0) -> None:
        what = f"Laying out windows of {self.extent:,} pixels, {self.stride:,} apart,"
        require_memory(32 * max(count, self.before + self.extent + self.stride), what, "Use smaller ones")

    def sources(self, count: int | None = None) -> NDArray[Any]:
        """Return the pixel at each padded position, or -1 for the constant, by default to the last window."""
        count, length = count or (self.n_windows - 1) * self.stride + self.extent, self.length
        self.require_room(count)
        positions = np.arange(-self.before, count - self.before)
        if self.boundary == "constant":
            return np.where((positions >= 0) & (positions < length), positions, -1)
        if self.boundary == "nearest":
            return np.minimum(np.maximum(positions, 0), length - 1)
        if self.boundary == "wrap":
            return positions % length
        repeats_edge = self.boundary == "reflect"
        period = max(2 * (length - 1 + repeats_edge), 1)
        positions %= period
        return np.where(positions < length, positions, period - repeats_edge - positions)

    def bounds(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the first pixel of each window, and the one after its last."""
        starts = np.arange(self.n_windows) * self.stride - self.before
        return np.maximum(starts, 0), np.minimum(starts + self.size, self.length)

    def run(self, channels: int) -> tuple[int, int]:
        """Return the padded positions, in values, that the picture itself takes."""
        return self.before * channels, (self.before + self.length) * channels


def interleaved(sources: NDArray[Any], channels: int) -> NDArray[Any]:
    """Turn a map of pixels into a map of their values."""
    if channels == 1:
        return np.ascontiguousarray(sources)
    pixels = sources[..., None]
    return np.where(pixels < 0, -1, pixels * channels + np.arange(channels)).reshape(*sources.shape[:-1], -1)
