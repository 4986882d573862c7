"""The block transforms that treat each column alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import outlasts_cache, round_up
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import ALL, Block, dense, is_by_row, with_stored
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._layout import copy_into
from fastfeat_kernels.columns import map_columns, take_columns
from fastfeat_kernels.stored import map_stored, take_stored

_FOLD = 32
_PADDING = 8  # a vector of rules may start at any column
_STREAMED_LINE = 256  # values: the ends of a line are stored as usual
Values = NDArray[Any] | float  # one for each column, or one for all


def folded(block: NDArray[Any], widest: int = _FOLD) -> NDArray[Any] | None:
    """View every few rows of a narrow, row-major block as one, which fills whole vectors. The rest are left out."""
    n_rows, width = block.shape
    if width > widest or n_rows < 32 * _FOLD or not block.flags.c_contiguous:
        return None
    count = _FOLD if width <= _FOLD else _PADDING  # a wider one needs only to end on a whole vector
    return block[: n_rows - n_rows % count].reshape(-1, count * width)


def _streams(lines: NDArray[Any]) -> bool:
    return lines.shape[1] >= _STREAMED_LINE and outlasts_cache(lines)


class Columnwise:
    """An affine map in which each output is one of the `columns`: `(x - centre) * scale + bias`."""

    any_layout = light = True
    columns: Any = ALL
    n_inputs: int
    width: int
    centre: Centre
    scale: NDArray[Any]
    bias: NDArray[Any]

    def at(self, point: Centre) -> Centre:
        coarse, fine = (
            mine[..., self.columns] - origin for mine, origin in zip(point, self.centre, strict=True)
        )
        return Centre(coarse * self.scale + self.bias, fine * self.scale)

    def along(self, directions: NDArray[Any]) -> NDArray[Any]:
        return directions[..., self.columns] * self.scale


class ColumnMap(Columnwise):
    """Fills missing values, bounds the rest, then shifts and scales. NaN passes, and infinity is refused.

    A value outside `bounds` becomes the bound, or `outside` if that is given.
    """

    def __init__(
        self,
        width: int,
        centre: Centre | None = None,
        scale: Values = 1.0,
        bias: Values = 0.0,
        *,
        fill: Values | None = None,
        bounds: tuple[Values, Values] | None = None,
        outside: Values | None = None,
    ) -> None:
        self.n_inputs = self.width = width
        self._rules = np.zeros((8, round_up(width, _PADDING) + _PADDING))
        rules, zeros = self._rules[:, :width], np.zeros(width)
        self.centre, self.bias = centre or Centre(zeros, zeros), zeros + bias
        rules[0], rules[1], self.scale = self.centre.coarse, scale, rules[1]
        rules[2] = self.bias - self.centre.fine * self.scale
        self._edits = fill is not None or bounds is not None
        if self._edits:
            rules[3], (rules[4], rules[5]) = np.nan if fill is None else fill, bounds or (-np.inf, np.inf)
            rules[6:] = rules[4:6] if outside is None else outside

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        block = dense(block)
        # Longer lines can be streamed, but their rules must still fit the first-level cache.
        widest = 4 * _FOLD if outlasts_cache(out) and not self._edits else _FOLD
        if out.flags.c_contiguous and (long := folded(block, widest)) is not None:
            done, count = long.size // self.width, long.shape[1] // self.width
            rules = np.tile(self._rules[:, : self.width], count + _PADDING)
            self._map(long, rules, out[:done].reshape(long.shape))
            block, out = block[done:], out[done:]
        self._map(block, self._rules, out)

    def _map(self, block: NDArray[Any], rules: NDArray[Any], out: NDArray[Any]) -> None:
        by_row = is_by_row(block)
        result = out if is_by_row(out) == by_row else np.empty(out.shape, out.dtype, "C" if by_row else "F")
        lines, written = (block, result) if by_row else (block.T, result.T)
        most = float(np.finfo(out.dtype).max)
        if not map_columns(lines, rules, not by_row, self._edits, most, _streams(written), written):
            raise NotFiniteError(missing_allowed=True)
        if result is not out:
            copy_into(out, result)

    def of_stored(self, block: Block) -> Block:
        """Map the stored values of a CSR block, for a map that leaves zero as it is."""
        if not map_stored(
            block.indices, block.data, self._rules, self._edits, values := np.empty_like(block.data)
        ):
            raise NotFiniteError(missing_allowed=True)
        return with_stored(block, values)


class Take(Columnwise):
    """Keeps some columns."""

    def __init__(self, mask: NDArray[Any], allow_nan: bool) -> None:
        self.columns, self.allow_nan = np.flatnonzero(mask), allow_nan
        self.n_inputs, self.width = len(mask), len(self.columns)
        self.bias = np.zeros(self.width)
        self.scale = self.bias + 1
        self.centre = Centre(self.bias, self.bias)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if not isinstance(block, np.ndarray) or is_by_row(block) != is_by_row(out) or not out.size:
            return copy_into(out, dense(self.of_stored(block)))
        by_line = not is_by_row(block)
        lines, written = (block.T, out.T) if by_line else (block, out)
        if not take_columns(lines, self.columns, by_line, not self.allow_nan, _streams(written), written):
            raise NotFiniteError

    def of_stored(self, block: Block) -> Block:
        if not (self.allow_nan or np.isfinite(block if isinstance(block, np.ndarray) else block.data).all()):
            raise NotFiniteError
        if self.width == self.n_inputs:
            return block
        if isinstance(block, np.ndarray):
            return block[:, self.columns]
        starts, columns, values = block.indptr.copy(), block.indices.copy(), block.data.copy()
        renumbered = np.full(self.n_inputs, -1, columns.dtype)
        renumbered[self.columns] = np.arange(self.width)
        count = take_stored(starts, columns, values, renumbered, np.empty(len(values) + 1, starts.dtype))
        return type(block)(
            (values[:count].copy(), columns[:count].copy(), starts), (len(starts) - 1, self.width)
        )
