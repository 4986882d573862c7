"""Arrays in HDF5 files and Zarr folders."""

from pathlib import Path
from typing import Any

from fastfeat.exceptions import needs_extra
from fastfeat.io._paths import format_of


def library_of(store: Path) -> Any:
    with needs_extra("stores"):
        if format_of(store) == "zarr":
            import zarr

            return zarr
        import h5py

        return h5py


def open_root(store: Path) -> Any:
    library = library_of(store)
    try:
        return library.open(store, mode="r") if format_of(store) == "zarr" else library.File(store, "r")
    except (OSError, ValueError) as error:
        if not store.exists():
            raise FileNotFoundError(f"No such file: {str(store)!r}") from None
        raise ValueError(f"{store} is truncated, damaged or not of its format: {error}") from error


def arrays_in(node: Any, prefix: str = "") -> dict[str, Any]:
    if hasattr(node, "shape"):
        return {prefix.rstrip("/"): node}
    return {name: a for key in node for name, a in arrays_in(node[key], f"{prefix}{key}/").items()}


def open_array(store: Path, name: str) -> Any:
    """Return the named array, or the only one."""
    root = open_root(store)
    if name and not hasattr(root, "shape") and name in root and hasattr(root[name], "shape"):
        return root[name]
    arrays = arrays_in(root)
    if name or len(arrays) != 1:
        raise ValueError(
            f"{store} holds the arrays {list(arrays)[:20]}. Name one, as in '{store.name}/name'."
        )
    return arrays.popitem()[1]
