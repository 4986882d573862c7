"""A search's checkpoint, and the fingerprint that ties it to the data and settings."""

import hashlib
import json
import os
import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from fastfeat.feature_selection._search import Search
from fastfeat.io._atomic import atomic_file, writable_path
from fastfeat.io._source import FLOAT64, Block, Part, Source

_FORMAT = 2
_BLOCK_BYTES = 4 << 20


class Checkpoint:
    """Made before any work, so that a bad path fails at once. The search must read `source`."""

    def __init__(self, path: str | Path, source: Source) -> None:
        self._path, self._identity = writable_path(path, "checkpoint"), ""
        folder = self._path.resolve().parent
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"The folder of checkpoint, {str(folder)!r}, cannot be written.")
        self._stored = self._read() if self._path.exists() else None
        self._digested = _Digested(source)
        self.source = source if source.in_memory else self._digested

    def _read(self) -> tuple[Any, Any, Any]:
        try:
            stored = json.loads(self._path.read_bytes())
            last = stored["history"][-1]
            return (
                (stored["format"], stored["identity"]),
                stored["history"],
                (tuple(last["subset"]), last["fold_scores"]),
            )
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{self._path} is not a checkpoint of a search. Choose another path, or delete it."
            ) from error

    def resume(self, search: Search, settings: list[Any]) -> None:
        """Take up the stored history, if there is one."""
        parts = [self._digested.digest(), *search.scorer.inputs, *search.constraints, *settings]
        self._identity = _fingerprint([_fingerprint(part) for part in parts])
        if self._stored is None:
            return
        identity, history, (subset, scores) = self._stored
        # Scoring again catches what no fingerprint sees: an unseeded estimator, or a scorer's globals.
        if identity != (_FORMAT, self._identity) or not np.allclose(
            search.fold_scores(subset), scores, rtol=1e-6, equal_nan=True
        ):
            raise ValueError(
                f"{self._path} comes from other data or settings, or the estimator or cv has no fixed "
                "random_state. Delete it to start again."
            )
        search.history = history

    def save(self, search: Search) -> None:
        content = {"format": _FORMAT, "identity": self._identity, "history": search.history}
        with atomic_file(self._path) as file:
            file.write(json.dumps(content).encode())


class _Digested(Source):
    """Hashes a source's values during its first pass, alike for any block size or layout."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner
        self._digest: list[Any] | None = None
        self.columns, self.dtype, self.row_shape = inner.columns, inner.dtype, inner.row_shape
        self.n_rows, self.one_pass = inner.n_rows, inner.one_pass
        self.block_rows, self.min_block_rows = inner.block_rows, inner.min_block_rows
        self.sparse, self.stored_sparse = inner.sparse, inner.stored_sparse

    def parts(self, block_rows: int) -> Iterator[Part]:
        if self._digest:
            yield from self._inner.parts(block_rows)
            return
        hashes = [hashlib.sha256() for _ in range(3)]
        for part in self._inner.parts(block_rows):
            block = part.load()
            for running, values in zip(hashes, _contents(block), strict=False):
                running.update(np.ascontiguousarray(values, FLOAT64).data)
            yield part._replace(load=partial(lambda loaded: loaded, block))
        self.n_rows = self._inner.n_rows
        self._digest = [*self.columns, self.result_dtype.name, *(running.digest() for running in hashes)]

    def digest(self) -> list[Any] | None:
        if not self._digest:
            for _ in self.parts(max(1, _BLOCK_BYTES // self.row_bytes)):
                pass
        return self._digest


def _contents(block: Block) -> list[Any]:
    return [block] if isinstance(block, np.ndarray) else [block.data, block.indices, np.diff(block.indptr)]


class _Hasher(NumpyHasher):
    """Knows a function by its code, since a lambda has no name to be pickled by."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return list, ([value.__qualname__, value.__code__, value.__defaults__, value.__kwdefaults__],)
        if isinstance(value, CodeType):
            constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in value.co_consts]
            return list, ([value.co_code, value.co_names, constants],)
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            return str, (value.__qualname__,)
        return NotImplemented


def _fingerprint(value: Any) -> str:
    try:
        return _Hasher(coerce_mmap=True).hash(value)
    except (pickle.PicklingError, TypeError):  # it holds something like a lock or an open file
        return type(value).__qualname__
