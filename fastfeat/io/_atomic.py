"""Files and folders that appear only when they are complete."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def writable_path(name: str | os.PathLike[str], what: str = "out", may_be_folder: bool = False) -> Path:
    path = Path(name).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder of {what}, {str(path.parent)!r}, does not exist.")
    if path.is_dir() and not may_be_folder:
        raise IsADirectoryError(f"{what}, {str(path)!r}, is a folder.")
    return path


@contextlib.contextmanager
def atomic_path(path: Path, folder: bool = False) -> Iterator[Path]:
    """Yield an empty file or folder that takes the place of `path` only if the block ends without an error."""
    path = path.resolve()  # through a link, as an ordinary write would go
    draft = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        draft.mkdir() if folder else draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)  # before any data, so that a private file stays private
        yield draft
        if folder and path.exists():  # a folder cannot be replaced in one step
            old = path.rename(draft.with_suffix(".old"))
            try:
                draft.rename(path)
            finally:
                shutil.rmtree(old) if path.exists() else old.rename(path)
        else:
            draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True) if folder else draft.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    with atomic_path(path) as draft, draft.open("wb") as file:
        yield file
