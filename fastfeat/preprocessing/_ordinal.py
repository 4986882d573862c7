"""Categories as consecutive numbers."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils._param_validation import StrOptions

from fastfeat.exceptions import RefusedCellError
from fastfeat.io._source import Block, dense
from fastfeat.preprocessing._encoder import UNKNOWN_RULE, Coding, Encoder, LookUp
from fastfeat.preprocessing._vocabulary import UNKNOWN, Vocabulary


class OrdinalEncoder(OneToOneFeatureMixin, Encoder):
    """Number the categories of each column, in sorted order or in a given one.

    Parameters
    ----------
    categories : "auto" or list of lists, default="auto"
        The values of each column, in the order of their codes.
    dtype : number type, default=np.float64
    handle_unknown : {"error", "use_encoded_value"}, default="error"
    unknown_value : int or np.nan, optional
        The code of a value that `fit` did not see, under `"use_encoded_value"`.
    encoded_missing_value : int or np.nan, default=np.nan
    min_frequency : int or float, optional
    max_categories : int, optional
        Categories rarer than this count or share, or beyond this many codes, share the last code.
    start : int, default=0
        The code of the first category.

    Attributes
    ----------
    categories_, infrequent_categories_
        As in scikit-learn. The missing value is last, as NaN.

    Examples
    --------
    >>> import fastfeat as ff
    >>> days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    >>> ff.OrdinalEncoder(categories=[days], start=1).fit_transform([["Fri"], ["Mon"]]).ravel()
    array([5., 1.])
    """

    _parameter_constraints: ClassVar = Encoder._parameter_constraints | {
        "encoded_missing_value": [Integral, float],
        "handle_unknown": [StrOptions({"error", "use_encoded_value"})],
        "unknown_value": [Integral, float, None],
        "start": [Integral],
    }
    _pools_missing = False

    def __init__(
        self,
        *,
        categories: Any = "auto",
        dtype: Any = np.float64,
        handle_unknown: str = "error",
        unknown_value: float | None = None,
        encoded_missing_value: float = np.nan,
        min_frequency: float | None = None,
        max_categories: int | None = None,
        start: int = 0,
    ) -> None:
        self.categories = categories
        self.dtype = dtype
        self.handle_unknown = handle_unknown
        self.unknown_value = unknown_value
        self.encoded_missing_value = encoded_missing_value
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.start = start

    def _solve(self) -> None:
        unknown = self.unknown_value
        if self.handle_unknown == "error" and unknown is not None:
            raise TypeError(
                f"unknown_value should only be set when handle_unknown is 'use_encoded_value', got {unknown}."
            )
        if self.handle_unknown != "error" and not (isinstance(unknown, Integral) or unknown != unknown):
            raise TypeError(
                f"unknown_value should be an integer or np.nan with 'use_encoded_value', got {unknown}."
            )
        self._tables, alike = [], {}
        for position, rare in enumerate(self._infrequent):
            if (key := (rare.tobytes(), self._has_missing[position])) not in alike:
                alike[key] = self._table(position)
            self._tables.append(alike[key])

    def _table(self, position: int) -> NDArray[Any]:
        """Return the code of each category, and last that of an unknown value."""
        numbers, groups = self._grouped(position)
        missing = [self.encoded_missing_value] * self._has_missing[position]
        unknown = [] if self.unknown_value is None else [self.unknown_value]
        for name, values in (("unknown_value", unknown), ("encoded_missing_value", missing)):
            if values and self.start <= values[0] < self.start + len(groups):
                raise ValueError(
                    f"{name} ({values[0]}) is already used to encode a known category in {self._label(position)}."
                )
        exact = np.concatenate([numbers + float(self.start), missing, unknown or [0]])
        with np.errstate(invalid="ignore", over="ignore"):
            table = exact.astype(self.dtype)
        if (lost := (table != exact) & ~(np.isnan(table) & np.isnan(exact))).any():
            raise ValueError(
                f"dtype {table.dtype} cannot hold the code {exact[lost][0]:g} that {self._label(position)} needs. "
                "Choose a wider or a float dtype, or another encoded_missing_value or unknown_value."
            )
        return table

    def _block_transform(self) -> LookUp:
        refusal = UNKNOWN_RULE if self.handle_unknown == "error" else None
        pairs = zip(self.categories_, self._tables, strict=True)
        return LookUp([Coding(Vocabulary(categories), table, refusal) for categories, table in pairs])

    def inverse_transform(self, X: Any) -> Any:
        """Return the categories of any source of codes. The code of unknown values gives None."""
        self._require_fitted()
        values, specials = [], []
        for position, has_missing in enumerate(self._has_missing):
            groups = self._grouped(position)[1]
            special = [(self.unknown_value, UNKNOWN)] * (self.unknown_value is not None)
            specials.append(
                (len(groups), special + [(self.encoded_missing_value, len(groups))] * has_missing)
            )
            values.append(np.append(groups, self.categories_[position][-1:]) if has_missing else groups)
        return self._decoded(X, len(values), partial(_positions, self.start, specials), values)


def _positions(start: int, specials: list[Any], block: Block, out: NDArray[Any]) -> None:
    for column, (codes, (n_groups, special)) in enumerate(zip(dense(block).T, specials, strict=True)):
        positions = codes.astype(np.float64) - start
        valid = (positions >= 0) & (positions < n_groups) & (positions == positions.round())
        for code, position in special:
            found = codes == code if code == code else np.isnan(codes)
            positions[found], valid[found] = position, True
        if not valid.all():
            row = int(valid.argmin())
            raise RefusedCellError(
                "Each value must be the code of a category", row, column, codes[row].item()
            )
        out[:, column] = positions
