"""Naming the cell behind a result that is not finite."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import BadCellError, NotFiniteError, RefusedCellError

if TYPE_CHECKING:
    from fastfeat.io._source import Block, Part, Source


def attempt(source: "Source", task: "Callable[[Part, Block], Any]", part: "Part") -> Any:
    """Run a task on a part's block."""
    block = part.load()
    try:
        return task(part, block)
    except NotFiniteError as error:
        require_finite(block, source, part.start, missing_allowed=error.missing_allowed)
        raise overflow(part) from None
    except RefusedCellError as cell:
        place = f"{source.columns.label(cell.column)}, row {part.start + cell.row}"
        raise ValueError(f"{cell.rule}, but {place} is {cell.value!r}.") from None


def overflow(part: "Part") -> ValueError:
    return ValueError(
        f"Rows {part.start} to {part.stop - 1} hold values so large that the result overflows. Rescale them."
    )


def require_finite(
    block: "Block",
    source: "Source",
    first_row: int = 0,
    counted: NDArray[Any] | None = None,
    first_column: int = 0,
    missing_allowed: bool = False,
) -> None:
    """Raise, naming the first cell that is missing or infinite, in the `counted` rows or any."""
    if source.schema is not None:
        from fastfeat.io._arrow import floats_only

        block = floats_only(block)
    is_dense = isinstance(block, np.ndarray)
    values = block if is_dense else block.data
    finite = ~np.isinf(values) if missing_allowed else np.isfinite(values)
    if counted is not None:
        finite |= ~counted[:, None] if is_dense else np.repeat(~counted, np.diff(block.indptr))
    if finite.all():
        return
    first = int(finite.argmin())
    if is_dense:
        row, column = divmod(first, block.shape[1])
    else:
        row, column = int(block.indptr.searchsorted(first, "right")) - 1, block.indices[first]
    kind = "NaN (a missing value)" if np.isnan(block[row, column]) else "infinity"
    raise BadCellError(
        f"Input X contains {kind} in {source.columns.label(first_column + column)}, row {first_row + row} "
        "(counting from 0). Impute it or drop the row first."
    ) from None
