"""A disk cache for compiled kernels that never serves stale or damaged code.

Numba's own cache ignores callees in other files and compile flags, fails on a damaged index, and shares
that index between processes without a lock. Here each specialisation is one file, sealed with a hash of its
content and of every kernel source; a file that does not match its seal is a miss.
"""

import contextlib
import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import config
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

from fastfeat_kernels import target

_SEAL_BYTES = 32


def _hash_sources() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


# Taken at import, so that an upgrade under a running process cannot seal old code as new.
_SOURCES = _hash_sources()
_FLAGS = (numba.__version__, int(config.OPT), target.VECTOR_BYTES, target.CHECKED)


class _SealedFiles:
    def __init__(self, folder: str, stem: str) -> None:
        self._path_stem = Path(folder, stem)

    def _path(self, key: Any) -> Path:
        signature, cpu, _bytecode = key  # the seal covers the code, so an edit overwrites the old file
        name = hashlib.sha256(repr((signature, cpu, _FLAGS)).encode()).hexdigest()[:16]
        return Path(f"{self._path_stem}.{name}.nbc")

    @staticmethod
    def _seal(payload: bytes) -> bytes:
        return hashlib.sha256(_SOURCES + payload).digest()

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal, payload = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        return pickle.loads(payload) if seal == self._seal(payload) else None

    def save(self, key: Any, data: Any) -> None:
        path, payload = self._path(key), dumps(data)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            draft.write_bytes(self._seal(payload) + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class _SealedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Without Numba's refresh of the context, which imports its whole compiler just to run cached code.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, data)


def cache_for(function: Callable[..., Any]) -> Any:
    """Return the cache of one kernel, or one that stores nothing where no folder is writable."""
    try:
        return _SealedCache(function)
    except RuntimeError:
        return NullCache()
