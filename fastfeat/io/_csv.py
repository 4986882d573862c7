"""The reader of delimited text.

Arrow cuts the file into cells of text. They are converted here, on the pool, by rules under which a type that
was guessed from the first rows can refuse a later cell, but never round or drop it.
"""

import collections
import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastfeat._config import memory_limit
from fastfeat.io import _cells
from fastfeat.io._arrow import pa, pc
from fastfeat.io._batches import Piece, Reader, naming
from fastfeat.io._csv_layout import Row, TextOptions, find_layout, open_text, rows_of
from fastfeat.io._dates import Dates, DayOrder

NUMBER, DATE, FLAG, TEXT = pa.float64(), pa.timestamp("us"), pa.bool_(), pa.string()
_BLOCK_BYTES = 4 << 20
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_WHOLE = r"^-?(0|[1-9]\d{0,17})$"
_CODE = r"^(\+\d+|-?0\d+|-?\d{16,})$"  # a label or an ID that a float would not give back


class CsvReader(Reader):
    path: Path
    slow = True

    def __init__(self, path: Path, options: TextOptions) -> None:
        super().__init__(path)
        self._options = options
        with self._explaining(), naming(path):
            self._layout = layout = find_layout(path, options)
        self._head = {name: [row.cells[i] for row in layout.head] for i, name in enumerate(layout.names)}
        unnamed = [layout.names[i] for i in layout.unnamed]
        self._empty = [name for name in unnamed if not any(self._head[name])]  # trailing separators
        self.names, self.hidden = layout.names, self._empty + layout.names[:1] * (0 in layout.unnamed)
        if unknown := set(options.text).difference(self.names):
            raise ValueError(f"{path} has no column {min(unknown)!r}, which text= names.")
        self._na_texts = [str(value) for value in options.na_values]
        self._na_numbers = [float(text) for text in self._na_texts if re.fullmatch(r"-?\d+\.?\d*", text)]
        self._dayfirst: dict[str, bool | None] = {}
        self._untidy: set[str] = set()  # columns for which a plain cast has failed, which is slow

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._options.encoding or 'UTF-8'} text ({error}). "
                "Name its encoding, as in scan(path, encoding='cp1252') or 'utf-16'."
            ) from None
        except csv.Error as error:
            raise ValueError(f"{self.path} has an unclosed quote or a huge cell: {error}") from None

    @functools.cached_property
    def _head_cells(self) -> dict[str, Any]:
        columns = {name: pa.array(cells, TEXT) for name, cells in self._head.items()}
        return {name: self._tidy(cells, text=False).drop_null() for name, cells in columns.items()}

    def _tidy(self, cells: Any, text: bool) -> Any:
        if self._quoted_after_spaces:
            cells = pc.replace_substring_regex(cells, r'^\s*"(.*)"\s*$', r"\1")
        return _cells.tidy(cells, self._na_texts, text)

    @functools.cached_property
    def _quoted_after_spaces(self) -> bool:
        return any(cell.startswith('"') for row in self._layout.head for cell in row.cells)

    @functools.cached_property
    def _kinds(self) -> dict[str, Any]:
        return {name: self._kind(name, cells) for name, cells in self._head_cells.items()}

    def _kind(self, name: str, cells: Any) -> Any:
        half = len(cells) / 2
        if name in self._options.text:
            return TEXT
        if not len(cells):
            return pa.null()
        if (
            self._options.date_format
            and (dates := Dates(cells, self._options.date_format)).readable().sum() > half
        ):
            return DATE if dates.offsets is None else TEXT
        numbers = (pc.match_substring_regex(cells, _cells.number_pattern(mark)) for mark in ".,")
        if any(fits.true_count > half for fits in numbers):
            return NUMBER
        if set(pc.ascii_lower(cells).unique().to_pylist()) <= {"true", "false"}:
            return FLAG
        dates = Dates(cells)  # those with offsets stay text, since one Arrow column cannot hold several
        return DATE if dates.offsets is None and dates.readable().sum() > half else TEXT

    def _decimal(self, names: list[str]) -> str | None:
        if self._options.decimal:
            return self._options.decimal
        numeric = [name for name, kind in self._kinds.items() if kind == NUMBER]
        found = {name: _cells.decimal_evidence(self._head[name]) for name in numeric}
        votes = {mark: sum(mark in evidence for evidence in found.values()) for mark in ".,"}
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        for name in names:
            if text := found.get(name, {}).get(None):
                what = "could have a decimal comma or a thousands separator. Set scan(decimal=',' or '.')"
                raise self._fault(self._head[name].index(text), name, what)
        return None

    def schema(self, names: Sequence[str], side: Collection[str]) -> Any:
        self._look_for_values({name for name in names if self._kinds[name] == pa.null()})
        kinds = {name: self._kinds[name] for name in names}
        for name in names if self._options.text_dates else ():
            if kinds[name] == DATE and name not in side and not self._date_format(name):
                kinds[name] = TEXT
        for name in side:
            if kinds[name] == NUMBER and _codes_among(self._head_cells[name]) is not None:
                kinds[name] = TEXT
        return pa.schema(kinds)

    def _look_for_values(self, names: set[str]) -> None:
        """Read on until each of these columns, which the first rows leave empty, shows its type."""
        for batch in self._batches() if names else ():
            for name in list(names):
                if len(cells := self._tidy(batch[name], text=False).drop_null()[:1000]):
                    self._head_cells[name], self._kinds[name] = cells, self._kind(name, cells)
                    names.remove(name)
            if not names:
                return
        # "None" may be a gap among numbers, but with nothing else beside it, it is a category.
        self._kinds.update({name: TEXT for name in names if "None" in self._head[name]})

    def pieces(self, schema: Any, side: Collection[str], block_rows: int, n_unwanted: int) -> Iterator[Piece]:
        decimal, first_row = self._decimal(schema.names), 0
        for field in schema:
            if field.type == DATE and field.name not in self._dayfirst:
                self._dayfirst[field.name] = self._settle_order(field.name)
        for batch in self._batches():
            convert = functools.partial(
                self._convert, batch.select(schema.names), first_row, schema, side, decimal
            )
            for name in self._empty:
                if name not in schema.names and batch[name].null_count < len(batch):
                    with self._locating(first_row, name, "lies in a column without a name. Name it"):
                        _cells.require_all(self._tidy(batch[name], text=False).is_null())
            yield Piece(len(batch), convert)
            first_row += len(batch)

    def _batches(self) -> Iterator[Any]:
        """Yield the rows that are not blank, as text. Every column is cut, since any may fill a row."""
        from pyarrow import csv as arrow_csv

        layout = self._layout
        longest = max((sum(map(len, row.cells)) + len(row.cells) for row in layout.head), default=0)
        block_bytes = max(
            min(max(_BLOCK_BYTES, 8192 * len(self.names)), memory_limit() // 64), 16 * longest, 1 << 16
        )
        read = arrow_csv.ReadOptions(
            column_names=self.names,
            skip_rows=layout.n_skipped,
            block_size=block_bytes,
            encoding=self._options.encoding or "utf8",
        )
        parse = arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{layout.delimiter}') else "skip",
        )
        types = dict.fromkeys(self.names, TEXT)
        convert = arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        if not layout.head:
            return
        last_cell, last_label, n_rows = "", "", 0
        try:
            with arrow_csv.open_csv(self.path, read, parse, convert) as batches:
                for batch in filter(len, batches):
                    last_cell = batch.columns[-1][-1].as_py() or ""
                    if len(batch := _without_blank_rows(batch)):
                        last_label, n_rows = batch.columns[0][-1].as_py() or "", n_rows + len(batch)
                        yield batch
        except (pa.ArrowInvalid, UnicodeError):
            for row in self._rows():
                if len(row.cells) != len(self.names):
                    raise ValueError(
                        f"{self.path}, line {row.line}: expected {len(self.names)} cells, but found "
                        f"{len(row.cells)}. Mend the line, or set scan(delimiter=..., skip_rows=...)."
                    ) from None
            raise
        if "\n" in last_cell or "\r" in last_cell:  # Arrow lets the end of the file close a quote
            self._require_closed_quotes()
        first = self.names[0]
        if (
            _TOTAL.fullmatch(last_label)
            and first not in self._options.text
            and last_label not in self._head[first][: n_rows - 1]
        ):
            what = f"seems to start a row of totals. Remove it, or keep it with scan(text=[{first!r}])"
            raise self._fault(n_rows - 1, first, what)

    def _require_closed_quotes(self) -> None:
        with self._explaining(), open_text(self.path, self._options.encoding) as file:
            rows = rows_of(itertools.chain(file, ["end"]), self._layout.delimiter, self._layout.n_skipped)
            *before, last = collections.deque(rows, 2)
        if last.cells != ["end"]:
            line = (before[0].line if before else self._layout.n_skipped) + 1
            raise ValueError(f"{self.path}, line {line}: a quote is never closed. Mend the line.")

    def _rows(self) -> Iterator[Row]:
        """Read slowly, with line numbers, to explain a fault."""
        with self._explaining(), open_text(self.path, self._options.encoding) as file:
            yield from rows_of(file, self._layout.delimiter, self._layout.n_skipped)

    def _fault(self, row_number: int, name: str, what: str) -> ValueError:
        row = next(itertools.islice(self._rows(), row_number, None))
        cell = row.cells[min(self._layout.names.index(name), len(row.cells) - 1)]
        return ValueError(f"{self.path}, line {row.line}, column {name!r}: {cell[:80]!r} {what}.")

    @contextlib.contextmanager
    def _locating(self, first_row: int, name: str, what: str) -> Iterator[None]:
        try:
            yield
        except _cells.StrayCellError as stray:
            raise self._fault(first_row + stray.row, name, what) from None

    def _date_format(self, name: str) -> str | None:
        given = self._options.date_format
        return given if given and Dates(self._head_cells[name], given).readable().any() else None

    def _settle_order(self, name: str) -> bool | None:
        """Read on for as long as the day could come first or second."""
        order = Dates(self._head_cells[name], self._date_format(name)).order()
        if (
            order.dayfirst is None
            and any(re.match(r"\d\d?\D+\d", cell) for cell in self._head[name][:20])
            and not self._date_format(name)
        ):
            for batch in self._batches():
                if (order := order + Dates(batch[name]).order()).dayfirst is not None:
                    break
        return order.dayfirst

    def _convert(
        self, batch: Any, first_row: int, schema: Any, side: Collection[str], decimal: str | None
    ) -> Any:
        columns = []
        for cells, field in zip(batch.columns, schema, strict=True):
            try:
                columns.append(self._column(cells, field.name, field.type, field.name in side, decimal))
            except _cells.StrayCellError as stray:
                raise self._fault(
                    first_row + stray.row,
                    field.name,
                    _complaint(field, cells[stray.row :][:1], self._dayfirst),
                ) from None
        return pa.table(columns, schema.names)

    def _column(self, cells: Any, name: str, kind: Any, is_side: bool, decimal: str | None) -> Any:
        if kind == NUMBER:
            if is_side:
                cells = self._tidy(cells, text=False)
                if not pc.match_substring_regex(cells, _WHOLE).false_count:
                    return cells.cast(pa.int64())
                if (codes := _codes_among(cells)) is not None:
                    _cells.require_all(pc.invert(codes))
            return self._numbers(cells, name, decimal)
        if kind == TEXT:  # a column that the user calls text has no missing markers but the empty cell
            return (
                pc.utf8_trim_whitespace(cells)
                if name in self._options.text
                else self._tidy(cells, text=self._kinds[name] != DATE)
            )
        cells = self._tidy(cells, text=False)
        if kind == FLAG:
            cells = pc.ascii_lower(cells)
            _cells.require_all(pc.is_in(cells, pa.array(["true", "false", None])))
            return pc.equal(cells, "true")
        dates = Dates(cells, self._date_format(name))
        times = dates.local(self._dayfirst[name])
        read = ~np.isnat(times) if dates.offsets is None else ~np.isnat(times) & (dates.offsets == 0)
        _cells.require_all(pc.or_(cells.is_null(), pa.array(read)))
        return pa.array(times, DATE, from_pandas=True)

    def _numbers(self, cells: Any, name: str, decimal: str | None) -> Any:
        numbers = None
        if decimal != "," and name not in self._untidy:
            try:
                numbers = cells.cast(NUMBER)
            except pa.ArrowInvalid:
                self._untidy.add(name)
        if numbers is None:
            numbers = _cells.to_numbers(self._tidy(cells, text=False), decimal)
        if self._na_numbers:
            numbers = pc.if_else(pc.is_in(numbers, pa.array(self._na_numbers)), None, numbers)
        return numbers


def _codes_among(cells: Any) -> Any:
    """Mark the cells such as 007, or return None if there are none or all are exact as integers."""
    codes = pc.match_substring_regex(cells, _CODE)
    return codes if codes.true_count and pc.match_substring_regex(cells, _WHOLE).false_count else None


def _complaint(field: Any, cell: Any, dayfirst: dict[str, bool | None]) -> str:
    as_text = f"or read the column as text with text=[{field.name!r}]"
    if field.type == DATE and dayfirst[field.name] is None and Dates(cell).order() != DayOrder():
        return (
            f"could have the day or the month first. Set scan(date_format='%d/%m/%Y') or the like, {as_text}"
        )
    if field.type == NUMBER and re.match(_CODE, cell[0].as_py().strip()):
        return f"would not be kept as it is written. Mend it, {as_text}"
    if field.type == NUMBER and _cells.is_number(cell[0].as_py().strip()):
        return f"does not use the decimal mark of the rows before it. Set scan(decimal=...), {as_text}"
    kind = {NUMBER: "a number", FLAG: "true or false", DATE: "a date"}[field.type]
    return f"is not {kind}, like the rest of its column. Mark it as missing with scan(na_values=[...]), {as_text}"


def _without_blank_rows(batch: Any) -> Any:
    blank = None
    for cells in batch.columns:
        empty = pc.utf8_is_space(cells).fill_null(True)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not blank.true_count:
            return batch
    return batch.filter(pc.invert(blank))
