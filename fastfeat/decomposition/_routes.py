"""Choosing, by shape and memory, the cheapest exact route to the principal axes."""

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import Weights
from fastfeat.decomposition._by_covariance import by_covariance
from fastfeat.decomposition._by_gram import by_gram
from fastfeat.decomposition._by_passes import by_passes
from fastfeat.decomposition._centred_rows import fits_as_sparse_rows
from fastfeat.decomposition._spectrum import Request, Spectrum
from fastfeat.io._source import Source, Table
from fastfeat.io._streams import gathered
from fastfeat.linalg._krylov import full_width
from fastfeat.stats._scatter import matrix_work_bytes

# Forming a matrix beats iterating while its order is under this many times the Krylov block's width.
_DIRECT_ORDER_DENSE, _DIRECT_ORDER_SPARSE = 600, 200


def principal_axes(source: Source, request: Request, weights: Weights = None) -> Spectrum:
    width = source.columns.width
    request.check_count(width)
    source = gathered(source, max_held_rows(source))
    is_wide = isinstance(source, Table) and source.n_rows < width
    order = source.n_rows if isinstance(source, Table) and is_wide else width
    if weights is None:
        request.check_count(max(order, 2))

    if source.one_pass:
        way_out = "Allow more passes with a function that returns a new iterator, use IncrementalPCA"
        require_memory(matrix_work_bytes(width), f"One-pass PCA of {width:,} columns", way_out)
    elif isinstance(source, Table) and is_wide and fits_as_sparse_rows(source, request):
        return by_gram(source, request, weights)
    elif matrix_work_bytes(order) > memory_limit() or _iterating_is_cheaper(source, request.n_fixed, order):
        return by_passes(source, request, weights)
    if isinstance(source, Table) and is_wide:
        return by_gram(source, request, weights)
    return by_covariance(source, request, weights)


def max_held_rows(source: Source) -> int:
    """Rows of a stream are worth holding while there are too few of them to need a covariance."""
    return min(source.columns.width - 1, memory_limit() // (4 * source.row_bytes))


def _iterating_is_cheaper(source: Source, k: int | None, order: int) -> bool:
    # Only for data in memory: reading a file or a stream many times may cost anything.
    if k is None or not source.in_memory:
        return False
    ratio = _DIRECT_ORDER_SPARSE if source.sparse else _DIRECT_ORDER_DENSE
    return order > ratio * full_width(k)
