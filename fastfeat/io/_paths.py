"""What a path means: its format, and the files behind a folder or a pattern."""

import glob
import os
import re
from pathlib import Path

_FORMATS = {
    ".npy": "npy",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
    ".zarr": "zarr",
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
TABLE_FORMATS = "parquet", "arrow", "text"
_STORE_ENDING = re.compile("|".join(re.escape(e) for e, kind in _FORMATS.items() if kind in ("hdf5", "zarr")))


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in COMPRESSIONS:
        return "text" if _FORMATS.get(Path(path.stem).suffix.lower()) == "text" else None
    if not suffix and os.path.isfile(path):  # as Hive and Athena name their parts
        with path.open("rb") as file:
            return "parquet" if file.read(4) == b"PAR1" else None
    return _FORMATS.get(suffix)


def unknown_format(path: Path) -> ValueError:
    return ValueError(
        f"The format of {str(path)!r} is not known by its ending. Those known are {', '.join(_FORMATS)}, "
        f"and text compressed as {', '.join(COMPRESSIONS)}."
    )


def split_store(path: Path) -> tuple[Path, str] | None:
    """Split a path such as data.h5/group/name into the HDF5 file or Zarr folder, and the array within it."""
    if not _STORE_ENDING.search(str(path).lower()):  # which spares a look at every folder above it
        return None
    for store in (*path.parents[::-1], path):
        if format_of(store) == "zarr" or (format_of(store) == "hdf5" and not store.is_dir()):
            return store, "/".join(path.relative_to(store).parts)
    return None


def as_path(name: str | os.PathLike[str]) -> Path:
    return (name if isinstance(name, Path) else Path(name)).expanduser()  # a copy would be parsed anew


def find_files(name: str | os.PathLike[str]) -> tuple[Path, list[Path]]:
    """Return the folder that was searched, and the files of one format in the order of their numbers."""
    path = as_path(name)
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        root, matches = path, [path]
    else:
        root = next(folder for folder in path.parents if folder.is_dir())
        matches = [root / m for m in glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)]
    if not matches:
        raise FileNotFoundError(f"No such file, or no file matches: {str(path)!r}")
    inside = (file for match in matches if match.is_dir() for file in match.rglob("*"))
    files = {match for match in matches if match.is_file()} | {
        file
        for file in inside
        if format_of(file) in TABLE_FORMATS and file.suffix.lower() != ".txt" and file.is_file()
        if not any(part[0] in "._" and "=" not in part for part in file.relative_to(root).parts)
    }
    if len(formats := {format_of(file) or file.suffix for file in files}) != 1:
        found = (
            f"files of several formats ({', '.join(sorted(formats))})"
            if files
            else "no Parquet, Arrow or CSV file"
        )
        raise ValueError(f"{str(path)!r} holds {found}. Choose with a pattern such as '*.parquet'.")
    return root, sorted(files, key=_natural)


def would_join(new: Path, pattern: Path, member: Path | None) -> bool:
    """Return whether a new file would be found, as `member` was, in a folder or by a pattern."""
    new, pattern = new.resolve(), pattern.resolve()
    inside = pattern in new.parents and member is not None and format_of(new) == format_of(member)
    return inside or new.match(str(pattern))


def _natural(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]


def fingerprint(name: str | os.PathLike[str]) -> list[tuple[str, int, int]]:
    """Return what changes when the data behind a path does."""
    store = split_store(as_path(name))
    files = (sorted(store[0].rglob("*")) or [store[0]]) if store else find_files(name)[1]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def npy_path(name: str | os.PathLike[str]) -> Path:
    path = as_path(name)
    if format_of(path) != "npy":
        raise ValueError(f"Only .npy files are read and written by path here; got {str(path)!r}.")
    return path
