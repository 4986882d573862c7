"""Box-Cox and Yeo-Johnson curves of columns, measured from a point of each so that they lose no digits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned
from fastfeat.exceptions import NotFiniteError, RefusedCellError
from fastfeat.io._source import FLOAT64, Block, dense, is_by_row
from fastfeat.linalg._layout import by_column, copy_into
from fastfeat_kernels.power import CHUNK, map_powers

_SIGNS = np.array([[1.0], [-1.0]])  # of the two sides of zero, in the kernels' order


@dataclass(frozen=True, eq=False)
class Curves:
    """Each column's transform minus its value at `origins`, in `units` of its slope there against log(|x| + offset)."""

    offsets: NDArray[Any]  # 0 for Box-Cox, 1 for Yeo-Johnson
    origins: NDArray[Any]
    units: NDArray[Any]
    lambdas: NDArray[Any]

    def at(self, lambdas: Any) -> "Curves":
        return replace(self, lambdas=np.broadcast_to(np.asarray(lambdas, FLOAT64), self.units.shape))

    def textbook(self) -> "Curves":
        """Return the curves as they are usually defined."""
        return replace(self, origins=1 - self.offsets, units=np.ones_like(self.units))

    def logs(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the kernels' u, for values on the side of the origin."""
        sizes, start = np.abs(values), np.abs(self.origins)
        with np.errstate(all="ignore"):
            excess = (sizes - start) / (start + self.offsets)
            far = np.log(sizes + self.offsets) - np.log(start + self.offsets)
            return np.where(np.abs(excess) < 0.5, np.log1p(excess), far) / self.units

    def rules(self, mean: Any = 0.0, deviation: Any = 1.0) -> NDArray[Any]:
        """Return the kernels' rules for `(curve - mean) / deviation`."""
        is_home = np.array([self.origins >= 0, self.origins < 0])
        origins = np.where(is_home, np.abs(self.origins), 1 - self.offsets)
        powers = np.array([self.lambdas, 2 - self.lambdas]) * self.units
        powers[np.abs(powers) < 1e-30] = 1e-30  # as good as the limit at 0, a logarithm
        home = np.where(is_home[0], *powers)
        with np.errstate(
            over="ignore"
        ):  # the other side is then out of range, which matters only if it is met
            drop = -home * np.log(np.abs(self.origins) + self.offsets) / self.units
            gains = _SIGNS * np.where(is_home, 1, np.exp(drop)) / deviation
            biases = (np.where(is_home, 0, -_SIGNS * np.expm1(drop) / home) - mean) / deviation
        rules = self.offsets, origins, 1 / (origins + self.offsets), 1 / self.units, powers, 1 / powers
        borders = np.where(
            is_home[0], 0, np.finfo(FLOAT64).smallest_normal
        )  # zero is on the side of the origin
        return np.stack(np.broadcast_arrays(*rules, gains, biases, borders), axis=1).copy("C")


def scratch() -> NDArray[Any]:
    return aligned((3, CHUNK), FLOAT64, zeroed=False)


def refuse_cells(rule: str, bad: NDArray[Any], block: NDArray[Any], columns: Any = None) -> None:
    """Raise for the first `bad` cell, if any. `bad` covers only `columns`, if they are given."""
    if bad.any():
        row, column = map(int, np.argwhere(bad)[0])
        column = column if columns is None else int(columns[column])
        raise RefusedCellError(rule, row, column, block[row, column].item())


class PowerMap:
    """Applies curves to the `chosen` columns, and leaves the others of the result unwritten."""

    any_layout = True

    def __init__(self, rules: NDArray[Any], chosen: NDArray[Any] | None = None) -> None:
        self._rules, self.width = rules, rules.shape[2]
        self._chosen = np.arange(self.width) if chosen is None else chosen

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        block, limit = by_column(dense(block)), float(np.finfo(out.dtype).max)
        result = out if is_by_row(out.T) else np.empty(out.shape, out.dtype, "F")
        if not map_powers(block.T, self._chosen, self._rules, scratch(), limit, result.T):
            if np.isinf(block).any():
                raise NotFiniteError(missing_allowed=True)
            lost = (np.isfinite(block) & ~np.isfinite(result))[:, self._chosen]
            refuse_cells("The power of a value must not overflow", lost, block, self._chosen)
        if result is not out:
            copy_into(out, result)

    def invert(self, block: Block, out: NDArray[Any]) -> None:
        """The opposite of a call."""
        values, rules = dense(block)[:, self._chosen].astype(FLOAT64), self._rules[:, :, self._chosen]
        offsets, origins = rules[0, 0], rules[:, 1]
        zero_level = np.where(origins[0] == 0, rules[0, 7], rules[1, 7])
        negative = (values < zero_level) & (offsets > 0)
        sided = np.where(negative, rules[1, 1:, None], rules[0, 1:, None]) if negative.any() else rules[0, 1:]
        origin, inverse, inverse_unit, power, _, gain, bias, _ = sided
        with np.errstate(all="ignore"):
            logs = np.log1p((values - bias) / gain * power) / (power * inverse_unit)
            sizes = np.where(logs < -0.5, np.exp(logs) / inverse - offsets, origin + np.expm1(logs) / inverse)
            out[:, self._chosen] = result = np.where(negative, -sizes, sizes).astype(out.dtype)
        lost = ~np.isfinite(result) & ~np.isnan(values)
        refuse_cells(
            "Only a value that the transform can give has an inverse", lost, dense(block), self._chosen
        )
