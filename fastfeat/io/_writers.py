"""Files to which blocks are appended in order: Parquet, Arrow, CSV, HDF5 and Zarr."""

import contextlib
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fastfeat.io._arrays import is_records, stack
from fastfeat.io._atomic import atomic_path
from fastfeat.io._paths import COMPRESSIONS, TABLE_FORMATS, format_of
from fastfeat.io._source import Block, dense
from fastfeat.io._stores import arrays_in, library_of, open_root

_GROUP_BYTES = 32 << 20  # of a Parquet row group
_CHUNK_BYTES = 4 << 20  # of a Zarr chunk
_DATASET = "features"
_FORMULA = r"^[=+\-@\t\r]"


def preparer(path: Path, names: Sequence[str], side: Sequence[str]) -> Callable[[Block, Any], Block]:
    """Return the function, for any thread, that turns a block and its side columns into what is appended."""
    if format_of(path) not in TABLE_FORMATS:
        return lambda block, _side: as_numbers(block)
    from fastfeat.io._arrow import from_block, pa

    if clash := set(names).intersection(side):
        raise ValueError(f"keep names {min(clash)!r}, which is also a column of the result.")

    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(
            f"The result has several columns named {twice!r}. Rename one in X, or write a .npy file."
        )

    def prepare(block: Block, beside: Any) -> Any:
        columns = (block if is_records(block) else from_block(names, block)).columns
        table = pa.table([*beside, *columns], [*side, *names])
        return _without_formulas(table) if format_of(path) == "text" else table

    return prepare


def as_numbers(block: Block) -> Block:
    if not is_records(block):
        return dense(block)
    from fastfeat.io._arrow import numeric_dtype, to_block

    return to_block(numeric_dtype(block.schema), block)


def _without_formulas(table: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run."""
    from fastfeat.io._arrow import is_text, pa, pc, plain

    def as_text(cells: Any) -> Any:
        if not is_text(cells.type):
            return cells
        number = pc.match_substring_regex(cells, r"^[-+]\d+(\.\d+)?$")
        return pc.if_else(number, cells, pc.replace_substring_regex(cells, _FORMULA, r"'\0"))

    return pa.table(
        [as_text(plain(c)) for c in table.columns], as_text(pa.array(table.column_names)).to_pylist()
    )


def write_blocks(path: Path, blocks: Iterator[Block]) -> Path:
    kind = format_of(path)
    if kind not in TABLE_FORMATS:
        _refuse_other_content(path)
    with atomic_path(path, folder=kind == "zarr") as draft:
        if kind in TABLE_FORMATS:
            _write_tables(path, draft, _joined(blocks, _GROUP_BYTES if kind == "parquet" else 0))
        else:
            _write_arrays(path, draft, _joined(blocks, _CHUNK_BYTES))
    return path


def _joined(blocks: Iterator[Block], n_bytes: int) -> Iterator[Block]:
    held, size = [], 0
    for block in blocks:
        held.append(block)
        if (size := size + block.nbytes) >= n_bytes:
            yield stack(held)
            held, size = [], 0
    if held:
        yield stack(held)


def _write_tables(path: Path, draft: Path, tables: Iterator[Any]) -> None:
    from pyarrow import csv, parquet

    from fastfeat.io._arrow import pa

    first = next(tables)
    with contextlib.ExitStack() as closing:
        file = closing.enter_context(pa.output_stream(draft, COMPRESSIONS.get(path.suffix.lower())))
        if format_of(path) == "parquet":  # dictionaries of floats cost time and save nothing
            repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
            writer = parquet.ParquetWriter(file, first.schema, use_dictionary=repeating)
        elif format_of(path) == "arrow":
            writer = pa.ipc.new_file(file, first.schema)
        else:
            options = csv.WriteOptions(
                delimiter="\t" if ".tsv" in map(str.lower, path.suffixes[-2:]) else ","
            )
            writer = csv.CSVWriter(file, first.schema, write_options=options)
        closing.enter_context(writer).write_table(first)
        for table in tables:
            try:
                conforming = table.cast(first.schema)
            except pa.ArrowException as error:
                raise ValueError(
                    f"A kept column changes its type along the rows ({error}). Read it with scan(text=[...])."
                ) from None
            writer.write_table(conforming)


def _write_arrays(path: Path, draft: Path, blocks: Iterator[Block]) -> None:
    library, first = library_of(path), next(blocks)
    width = first.shape[1]
    if format_of(path) == "zarr":
        array = library.create_array(
            draft, data=first, chunks=(max(1, _CHUNK_BYTES // max(first[0].nbytes, 1)), width)
        )
        for block in blocks:
            array.append(block)
        return
    with _PatientFile(draft, "w+") as raw, library.File(raw, "w") as file:
        rows = max(1, min(len(first), (1 << 20) // max(first[0].nbytes, 1)))
        array = file.create_dataset(_DATASET, data=first, maxshape=(None, width), chunks=(rows, width))
        for block in blocks:
            array.resize(len(array) + len(block), axis=0)
            array[-len(block) :] = block
            if raw.error:
                break
    if raw.error:
        raise raw.error


class _PatientFile(io.FileIO):
    """Holds back a write error, such as a full disk, after which HDF5 would crash the process."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content)
        try:
            while rest.nbytes:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def _refuse_other_content(path: Path) -> None:
    """A store can hold many arrays, which replacing it would lose."""
    if path.exists() and (others := set(arrays_in(open_root(path))) - {"", _DATASET}):
        raise FileExistsError(
            f"{path} holds other arrays, such as {min(others)!r}. "
            "To add to it, create an array there and pass it as out."
        )
