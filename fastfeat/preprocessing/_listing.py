"""A frame with a row for each column of a table, which is meant to be read whole."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import needs_extra

with needs_extra("tables"):
    import pandas

_MAX_ROWS = 200
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey


def _brief(number: float) -> str:
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e10 else f"{number:.4g}"


def as_whole(counts: NDArray[Any]) -> Any:
    """Return floats as pandas' integers, with NA for NaN."""
    return pandas.arrays.IntegerArray(np.nan_to_num(counts).astype(np.int64), np.isnan(counts))


class Listing(pandas.DataFrame):
    """pandas would hide the middle columns in a terminal. Whatever is derived from this is a plain frame."""

    def __repr__(self) -> str:
        return _CONTROL.sub("?", self._cells().to_string(max_rows=_MAX_ROWS))

    def _repr_html_(self) -> str:
        return self._cells().to_html(max_rows=_MAX_ROWS)

    def _cells(self) -> pandas.DataFrame:
        cells = self.astype(object).map(
            lambda value: _brief(value) if isinstance(value, float) else str(value)
        )
        return cells.where(self.notna(), "")
