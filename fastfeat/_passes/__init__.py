"""The driver: feeds a source's blocks to a summary or a block transform.

Block sizes, threads, progress, sample weights, checkpoints and the dispatch to Dask are all here, and only here.
"""

from fastfeat._passes.loading import check_first_rows, load_columns, load_rows
from fastfeat._passes.running import require_many_passes, require_rows
from fastfeat._passes.summaries import check_same_length, summarize, summarize_rows, summarize_with_target
from fastfeat._passes.transforms import filling, transform_rows, write_rows
from fastfeat._passes.weights import Weights, open_weights
from fastfeat.io._bad_cells import require_finite

__all__ = [
    "Weights",
    "check_first_rows",
    "check_same_length",
    "filling",
    "load_columns",
    "load_rows",
    "open_weights",
    "require_finite",
    "require_many_passes",
    "require_rows",
    "summarize",
    "summarize_rows",
    "summarize_with_target",
    "transform_rows",
    "write_rows",
]
