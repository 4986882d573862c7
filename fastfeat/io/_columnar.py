"""Readers of Parquet files, Arrow files and polars queries."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastfeat._config import memory_limit, n_threads
from fastfeat.io._arrow import kinds_of, pa
from fastfeat.io._batches import Piece, Reader, naming, once
from fastfeat.io._source import COLUMN_RUN, Columns, refuse_mention

_BUFFER_BYTES = 1 << 16  # for each column, so that a row group of any size is read a page at a time
_WHOLE_GROUP_BYTES = 256 << 20
# Without threads, Arrow keeps the pages of every column that it is asked for until the end.
_STRIP_COLUMNS = 8
_THREADED_VALUES = 1 << 15  # fewer are decoded sooner than they are handed to threads


class _Typed(Reader):
    """Data that states its types."""

    def _set_columns(self, schema: Any, keys: dict[str, Any]) -> None:
        """`keys` are the constant columns that its folders' names give."""
        names = schema.names
        self._keys = {name: value for name, value in keys.items() if name not in names}
        self.names = [*names, *self._keys]
        self._stored = schema
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.hidden = [name for name in index if isinstance(name, str)]

    def _positions(self, names: list[str]) -> list[int]:
        return Columns(len(self.names), tuple(self.names)).positions(names)

    def _batches(self, names: list[str], block_rows: int, n_unwanted: int) -> Iterator[Any]:
        """Yield batches, or pieces that are decoded only if they are loaded."""
        raise NotImplementedError

    def schema(self, names: Sequence[str], side: Collection[str]) -> Any:
        types = [*self._stored.types, *(value.type for value in self._keys.values())]
        by_name = dict(zip(self.names, types, strict=True))
        return pa.schema([pa.field(name, by_name[name]) for name in names])

    def pieces(self, schema: Any, side: Collection[str], block_rows: int, n_unwanted: int) -> Iterator[Piece]:
        keys = {name: value for name, value in self._keys.items() if name in schema.names}
        for batch in self._batches(
            [name for name in schema.names if name not in keys], block_rows, n_unwanted
        ):
            n_rows, load = batch if isinstance(batch, Piece) else (len(batch), partial(_as_table, batch))
            for start in range(0, n_rows, block_rows):
                length = min(block_rows, n_rows - start)  # Arrow does not clip a slice of no columns
                yield Piece(length, partial(_cut, load, start, length, keys))


def _as_table(batch: Any) -> Any:
    return pa.Table.from_batches([batch]) if isinstance(batch, pa.RecordBatch) else batch


def _cut(load: Callable[[], Any], start: int, n_rows: int, keys: dict[str, Any]) -> Any:
    table = load().slice(start, n_rows)
    for name, value in keys.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


class ParquetReader(_Typed):
    def __init__(self, path: Path, keys: dict[str, Any], alone: bool = False) -> None:
        super().__init__(path)
        with naming(path), self._open(None) as file:
            self._set_columns(file.schema_arrow, keys)
            self.n_rows = file.metadata.num_rows
            self._metadata = file.metadata if alone else None  # that of many files could fill the memory

    def _open(self, metadata: Any) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            self.path,
            metadata=metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _batches(self, names: list[str], block_rows: int, n_unwanted: int) -> Iterator[Any]:
        columns = None if names == self._stored.names else names
        with self._open(self._metadata) as file:
            for group in range(file.num_row_groups):
                n_rows = file.metadata.row_group(group).num_rows
                n_unwanted -= n_rows
                threads = n_threads() > 1 and n_rows * len(names) >= _THREADED_VALUES
                if n_unwanted >= 0 or (COLUMN_RUN <= block_rows < n_rows and self._fits(names, n_rows)):
                    yield Piece(
                        n_rows, once(partial(self._whole_group, file.metadata, group, names, threads))
                    )
                elif n_rows <= block_rows:
                    yield file.read_row_group(group, columns, use_threads=threads)
                else:
                    yield from file.iter_batches(block_rows, [group], columns, use_threads=threads)

    def _fits(self, names: list[str], n_rows: int) -> bool:
        """Return whether some columns are sure to be small enough to decode whole, which text never is."""
        if not 0 < 8 * n_rows * len(names) <= min(_WHOLE_GROUP_BYTES, memory_limit() // 8):
            return False
        return all(map(pa.types.is_primitive, kinds_of(self.schema(names, ()))))

    def _whole_group(self, metadata: Any, group: int, names: list[str], threads: bool) -> Any:
        """Twice as fast as by batches, for which every column's page and dictionary wait outside the cache."""
        step = len(names) if threads else _STRIP_COLUMNS
        chosen = [names[first : first + step] for first in range(0, len(names), step)]
        with naming(self.path), self._open(metadata) as file:
            try:
                strips = [file.read_row_group(group, some, use_threads=threads) for some in chosen]
            finally:  # a change is the likelier cause of any complaint
                self.require_unchanged()
            columns = [column for strip in strips for column in strip.columns]
            table = pa.table(columns, [name for strip in strips for name in strip.column_names])
            if len(table) != metadata.row_group(group).num_rows:
                raise OSError(f"row group {group} has {len(table):,} rows, which is not the number stated")
        return table


class ArrowReader(_Typed):
    def __init__(self, path: Path, keys: dict[str, Any]) -> None:
        super().__init__(path)
        with naming(path), pa.OSFile(str(path)) as file:
            self._set_columns(pa.ipc.open_file(file).schema, keys)

    def _batches(self, names: list[str], block_rows: int, n_unwanted: int) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=self._positions(names))
        with pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file, options=options)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)  # offsets and codes in the file are otherwise trusted
                yield batch


class PolarsReader(_Typed):
    def __init__(self, query: Any) -> None:
        super().__init__(None)
        self._query = query
        self._set_columns(query.clear().collect().to_arrow().schema, {})

    def protect_from(self, out: Any) -> None:
        refuse_mention(out, lambda: self._query.explain(optimized=False))

    def _batches(self, names: list[str], block_rows: int, n_unwanted: int) -> Iterator[Any]:
        import polars

        for frame in self._query.select(polars.nth(self._positions(names))).collect_batches(
            chunk_size=block_rows
        ):
            yield frame.to_arrow()


def partition_keys(root: Path, files: list[Path]) -> list[dict[str, Any]]:
    """Return the columns that folders named key=value, under `root`, give to each file."""
    pairs = [dict(p.split("=", 1) for p in file.relative_to(root).parts[:-1] if "=" in p) for file in files]
    columns = {}
    for name in dict.fromkeys(itertools.chain(*pairs)):
        found = [own.get(name, "__HIVE_DEFAULT_PARTITION__") for own in pairs]
        texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for text in found]
        # month=03 is a number, and zip=02134 is not.
        whole = all(text is None or re.fullmatch(r"-?(0|[1-9][0-9]{0,17})|0[1-9]", text) for text in texts)
        columns[name] = pa.array(texts, pa.string()).cast(pa.int64() if whole else pa.string())
    return [{name: column[i] for name, column in columns.items()} for i in range(len(files))]
