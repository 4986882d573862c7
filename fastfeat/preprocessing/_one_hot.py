"""A column of 0 and 1 for each category."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_feature_names_in

from fastfeat._base import BlockTransform
from fastfeat._config import require_memory
from fastfeat._passes import transform_rows
from fastfeat._results import BlockMap, in_container, output_container
from fastfeat.exceptions import RefusedCellError
from fastfeat.io._arrow import to_column
from fastfeat.io._scan import unwrapped
from fastfeat.io._source import FLOAT32, FLOAT64, Block, Blocks, Columns, Source
from fastfeat.preprocessing._encoder import UNKNOWN_RULE, Coding, Encoder, LookUp, coded
from fastfeat.preprocessing._vocabulary import UNKNOWN, Vocabulary, write_ones

_NO_COLUMN = -1
_INT32: np.dtype[Any] = np.dtype(np.int32)
_LIKE_DROPPED = (
    "Found unknown categories, whose zeros would pass for the dropped category: "
    "with drop= a value must be one of categories_"
)


class OneHotEncoder(Encoder):
    """Give each category of each column a column of its own, which is 1 in the rows that have it.

    Parameters
    ----------
    categories : "auto" or list of lists, default="auto"
    drop : {"first", "if_binary"} or one category for each column, optional
        A category that is left as all zeros. An unknown value then raises, unless it can be infrequent.
    sparse_output : bool, default=True
    dtype : number type, default=np.float64
    handle_unknown : {"error", "ignore", "infrequent_if_exist", "warn"}, default="error"
        `"ignore"` gives all zeros. The last two give the infrequent column where there is one.
    min_frequency : int or float, optional
    max_categories : int, optional
        Categories rarer than this count or share, or beyond this many columns, share the last column.
    feature_name_combiner : "concat" or callable, default="concat"

    Attributes
    ----------
    categories_, drop_idx_, infrequent_categories_
        As in scikit-learn. The missing value is a category, the last, as NaN.

    Examples
    --------
    >>> import fastfeat as ff
    >>> encoder = ff.OneHotEncoder(sparse_output=False, handle_unknown="ignore").fit([["b"], ["a"], [None]])
    >>> encoder.get_feature_names_out().tolist()
    ['x0_a', 'x0_b', 'x0_nan']
    >>> encoder.transform([["b"], ["z"]])
    array([[0., 1., 0.],
           [0., 0., 0.]])
    """

    _parameter_constraints: ClassVar = Encoder._parameter_constraints | {
        "drop": [StrOptions({"first", "if_binary"}), "array-like", None],
        "handle_unknown": [StrOptions({"error", "ignore", "infrequent_if_exist", "warn"})],
        "sparse_output": ["boolean"],
        "feature_name_combiner": [StrOptions({"concat"}), callable],
    }
    _pools_missing = True

    def __init__(
        self,
        *,
        categories: Any = "auto",
        drop: Any = None,
        sparse_output: bool = True,
        dtype: Any = np.float64,
        handle_unknown: str = "error",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: str | Callable[[str, Any], str] = "concat",
    ) -> None:
        self.categories = categories
        self.drop = drop
        self.sparse_output = sparse_output
        self.dtype = dtype
        self.handle_unknown = handle_unknown
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.feature_name_combiner = feature_name_combiner

    def _solve(self) -> None:
        width = self.n_features_in_
        if not (self.drop is None or isinstance(self.drop, str) or len(self.drop) == width):
            raise ValueError(
                f"`drop` should have length equal to the number of features ({width}), got {len(self.drop)}"
            )
        self._dropped: list[int | None] = []  # each column's group of all zeros
        self._slots: list[NDArray[Any]] = []  # each category's column of the result
        self._starts, first_categories = [0], []
        for position in range(width):
            numbers, groups = self._grouped(position)
            dropped = self._group_to_drop(position, numbers, len(groups))
            slots = self._starts[-1] + numbers
            if dropped is not None:
                slots = np.where(numbers == dropped, _NO_COLUMN, slots - (numbers > dropped))
            first_categories.append(None if dropped is None else int((numbers == dropped).argmax()))
            self._dropped.append(dropped)
            self._slots.append(slots)
            self._starts.append(self._starts[-1] + len(groups) - (dropped is not None))
        self.drop_idx_ = None if self.drop is None else np.array(first_categories, object)

    def _group_to_drop(self, position: int, numbers: NDArray[Any], n_groups: int) -> int | None:
        if self.drop is None or isinstance(self.drop, str):
            return 0 if self.drop == "first" or (self.drop and n_groups == 2) else None
        value, label = list(self.drop)[position], self._label(position)
        (found,) = Vocabulary(self.categories_[position]).locate(to_column([value], "drop"))
        if found == UNKNOWN:
            raise ValueError(f"{value!r} was supposed to be dropped, but is not a category of {label}.")
        if self._infrequent[position][found]:
            raise ValueError(f"Unable to drop category {value!r} from {label} because it is infrequent.")
        return int(numbers[found])

    def _pools_unknown(self, position: int) -> bool:
        return self.handle_unknown in ("infrequent_if_exist", "warn") and bool(
            self._infrequent[position].any()
        )

    def _coding(self, position: int) -> Coding:
        slots, pooled = self._slots[position], self._pools_unknown(position)
        unknown = slots[self._infrequent[position].argmax()] if pooled else _NO_COLUMN
        refusal = warning = None
        if self.handle_unknown == "error":
            refusal = UNKNOWN_RULE
        elif self._dropped[position] is not None and not pooled:
            refusal = _LIKE_DROPPED
        elif self.handle_unknown == "warn" or self.drop is not None:
            result = "the infrequent category" if pooled else "all zeros"
            warning = f"Found unknown categories in {self._label(position)}. They are encoded as {result}."
        return Coding(
            Vocabulary(self.categories_[position]), np.concatenate([slots, [unknown]]), refusal, warning
        )

    def _codings(self) -> list[Coding]:
        return [self._coding(position) for position in range(self.n_features_in_)]

    def _block_transform(self) -> BlockTransform:
        return _Dense(self._codings(), self._starts)

    def _block_map(self, source: Source) -> BlockMap | None:
        if not self.sparse_output:
            return None
        width, dtype = self._starts[-1], FLOAT32 if np.dtype(self.dtype) == FLOAT32 else FLOAT64
        function = partial(_sparse_block, LookUp(self._codings()), width)
        return BlockMap(function, Blocks(Columns(width), dtype, sparse=True))

    def _transform(self, source: Source, original: Any, out: Any, step: BlockTransform | None = None) -> Any:
        if not self.sparse_output or source.distributed or step:
            return super()._transform(source, original, out, step)
        if out is not None:  # every file is dense, and the driver sizes dense blocks by their width
            return super()._transform(source, original, out, self._block_transform())
        if container := output_container(self):  # scikit-learn's checks match the first sentence
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data. Set sparse_output=False."
            )
        # The blocks fill one matrix of column numbers, which spares stacking their sparse results.
        slots = LookUp(self._codings())
        slots.any_layout = False
        columns = transform_rows(
            self._for_coding(source), slots, slots.width, None, label="Transform", dtype=_INT32
        )
        dtype = np.dtype(self.dtype)
        require_memory(columns.size * (4 + dtype.itemsize), "The result", "Stream it to a file with out=")
        return in_container(self, _as_csr(columns, self._starts[-1], dtype), unwrapped(original))

    def inverse_transform(self, X: Any) -> Any:
        """Return the categories of any source. All zeros give the dropped category, or else None."""
        self._require_fitted()
        lenient = [
            self.handle_unknown != "error" and not self._pools_unknown(i) for i in range(self.n_features_in_)
        ]
        groups = [self._grouped(position)[1] for position in range(self.n_features_in_)]
        return self._decoded(
            X, self._starts[-1], partial(_positions, self._starts, self._dropped, lenient), groups
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return a name for each column of the result, by default `column_category`."""
        self._require_fitted()
        combine = self.feature_name_combiner if callable(self.feature_name_combiner) else "{}_{!s}".format
        names = [
            combine(feature, group)
            for position, feature in enumerate(_check_feature_names_in(self, input_features))
            for number, group in enumerate(self._grouped(position)[1])
            if number != self._dropped[position]
        ]
        if wrong := [type(name) for name in names if not isinstance(name, str)]:
            raise TypeError(f"feature_name_combiner should return a Python string. Got {wrong[0]} instead.")
        return np.array(names, object)


class _Dense:
    def __init__(self, codings: Sequence[Coding], starts: Sequence[int]) -> None:
        self._codings, self.width = codings, starts[-1]

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        out[:] = 0
        for codes, slots in coded(self._codings, block):
            write_ones(codes, slots, out)


def _sparse_block(slots: LookUp, width: int, block: Block) -> Block:
    columns = np.empty(block.shape, _INT32)
    slots(block, columns)
    return _as_csr(columns, width, FLOAT64)


def _as_csr(columns: NDArray[Any], width: int, dtype: np.dtype[Any]) -> Any:
    """Return the matrix that has a 1 at each row's `columns`."""
    index_dtype = np.int32 if columns.size < 2**31 - columns.shape[1] else np.int64
    indices = columns.ravel()
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=index_dtype)
    if indices.min(initial=0) == _NO_COLUMN:
        stored = indices != _NO_COLUMN
        starts[1:] = stored.cumsum(dtype=index_dtype)[columns.shape[1] - 1 :: columns.shape[1]]
        indices = indices.compress(stored)
    return scipy.sparse.csr_array(
        (np.ones(len(indices), dtype), indices, starts), shape=(len(columns), width)
    )


def _positions(
    starts: list[int], dropped: list[int | None], lenient: list[bool], block: Block, out: NDArray[Any]
) -> None:
    for position, zeros_mean in enumerate(dropped):
        part = block[:, starts[position] : starts[position + 1]]
        if not part.shape[1]:
            out[:, position] = 0
            continue
        sums, found = np.asarray(part.sum(axis=1)).ravel(), np.asarray(part.argmax(axis=1)).ravel()
        empty = sums == 0
        if (bad := np.isnan(sums) | (empty & (zeros_mean is None and not lenient[position]))).any():
            row, rule = (
                int(bad.argmax()),
                "A row can not be inverted without a 1 among each feature's columns",
            )
            raise RefusedCellError(rule, row, starts[position], sums[row].item())
        if zeros_mean is not None:
            found += found >= zeros_mean
        out[:, position] = np.where(empty, UNKNOWN if zeros_mean is None else zeros_mean, found)
