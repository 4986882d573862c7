"""Where the table lies in a text file: its separator, title rows and header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from fastfeat.io._arrow import pa
from fastfeat.io._cells import MISSING_NUMBER, is_number
from fastfeat.io._dates import Dates

_DELIMITERS = "\t;|, "  # of equally good ones the first, since commas and spaces also occur inside cells
_HEAD_LINES, _HEAD_CHARACTERS = 2000, 1 << 18
_LONGEST_LINE = 1 << 24
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")
INDEX = "index"  # the name given to an unnamed first column


class TextOptions(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    na_values: tuple[Any, ...] = ()
    date_format: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    text: tuple[str, ...] = ()
    encoding: str | None = None
    text_dates: bool = False


class Row(NamedTuple):
    line: int  # on which it ends, counting from 1
    cells: list[str]


class Layout(NamedTuple):
    delimiter: str
    n_skipped: int  # lines before the first row of data
    names: list[str]
    unnamed: list[int]
    head: list[Row]


def open_text(path: Path, encoding: str | None) -> IO[str]:
    return io.TextIOWrapper(pa.input_stream(path, buffer_size=1 << 16), encoding or "utf-8-sig", newline="")


def rows_of(lines: Any, delimiter: str, n_skipped: int = 0) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(itertools.islice(lines, n_skipped, None), delimiter=delimiter)
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(n_skipped + reader.line_num, cells)


def unquoted(cell: str) -> str:
    """Undo the quotes that a space after the separator hid from the parser."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def find_layout(path: Path, options: TextOptions) -> Layout:
    lines, n_characters, skipped = [], 0, options.skip_rows or 0
    with open_text(path, options.encoding) as file:
        for line in itertools.islice(iter(lambda: file.readline(_LONGEST_LINE), ""), skipped, None):
            lines.append(line)
            n_characters += len(line)
            if len(lines) >= _HEAD_LINES or n_characters > _HEAD_CHARACTERS * (1 if len(lines) > 20 else 64):
                break
    if any("\0" in line for line in lines[:5]):
        raise UnicodeError("it holds zero bytes")
    tried = {d: list(rows_of(lines, d)) for d in options.delimiter or _DELIMITERS}
    delimiter = max(tried, key=lambda d: _fitness(d, tried[d]))
    rows = [Row(row.line + skipped, row.cells) for row in tried[delimiter]]
    if not rows:
        raise ValueError(f"X has 0 samples: {path} is empty.")
    width = _usual_width(rows)
    n_titles = 0 if options.skip_rows is not None else _count_titles(rows, width)
    titles, (first, *rest) = rows[:n_titles], rows[n_titles:]
    body = [row for row in rest if len(row.cells) == width]
    cells = [unquoted(cell) for cell in first.cells]
    if (
        len(cells) == width - 1 and body
    ):  # a header without the row names' column, or without a last separator
        cells = ["", *cells] if any(row.cells[-1] for row in body) else [*cells, ""]
    header = _is_header(path, first.line, cells, body) if options.header is None else options.header
    if header and len(cells) != width:
        raise ValueError(
            f"{path}, line {first.line}: the header has {len(cells)} cells, but most rows have {width}. "
            "Set scan(skip_rows=..., delimiter=...)."
        )
    if header:
        names = [cell or (f"column{i}" if i or INDEX in cells else INDEX) for i, cell in enumerate(cells)]
        if rest and width > 1 and _is_rule(rest[0], width, options.na_values):
            first, body = rest[0], [row for row in body if row is not rest[0]]
        return Layout(delimiter, first.line, names, [i for i, cell in enumerate(cells) if not cell], body)
    for title in titles:
        if not title.cells[0].startswith("#") and (len(title.cells) > 1 or is_number(title.cells[0])):
            raise ValueError(
                f"{path}, line {title.line}: this could be a title, a header or a row with cells missing. "
                "Set scan(skip_rows=..., header=...)."
            )
    head = [row for row in (first, *body) if len(row.cells) == width]
    unnamed = [] if not head or any(row.cells[-1] for row in head) else [width - 1]
    names = [f"column{i}" for i in range(width)]
    return Layout(delimiter, titles[-1].line if titles else skipped, names, unnamed, head)


def _is_rule(row: Row, width: int, na_values: tuple[Any, ...]) -> bool:
    """Return whether a row only underlines the header. One or two dashes in a cell could be gaps, or text."""
    marks = set(filter(None, row.cells))
    across = len(row.cells) == 1 or sum(map(bool, row.cells)) == width
    longer = marks.difference(MISSING_NUMBER, map(str, na_values))
    return across and bool(longer) and all(map(_DASHES.fullmatch, marks))


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _fitness(delimiter: str, rows: list[Row]) -> float:
    """Return the share of rows that it cuts alike, or a little if it cuts nothing."""
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.4
    usual = [row for row in rows if len(row.cells) == width]
    if delimiter == " " and not all(is_number(cell) for row in usual[1:] for cell in row.cells):
        return 0
    under_one_name = width == 2 and len(rows[0].cells) == 1 and not rows[0].cells[0].startswith("#")
    if delimiter in ", " and under_one_name and all(is_number(delimiter.join(row.cells)) for row in usual):
        return 0
    return round(len(usual) / len(rows), 1) + 0.15 * (delimiter in "\t;") * (len(usual) > len(rows) / 2)


def _count_titles(rows: list[Row], width: int) -> int:
    n_used = max(sum(map(bool, row.cells)) for row in rows)
    for count, (row, below) in enumerate(itertools.pairwise(rows)):
        n_filled = sum(map(bool, row.cells))
        if len(row.cells) == width and (2 * n_filled > n_used or (n_used == 2 and not row.cells[0])):
            return count
        if len(row.cells) == n_filled == width - 1 > 1 and _kinds(row.cells) != _kinds(below.cells)[1:]:
            return count
    return len(rows) - 1 if len(rows[-1].cells) == width else 0


def _kinds(cells: list[str]) -> list[bool | None]:
    """Say of each cell whether it is a number or date, or None if it is missing."""
    dates = Dates(pa.array(cells, pa.string())).readable()
    return [
        None if cell.lower() in MISSING_NUMBER else bool(date) or is_number(cell)
        for cell, date in zip(cells, dates, strict=True)
    ]


def _is_header(path: Path, line: int, cells: list[str], body: list[Row]) -> bool:
    own, below = _kinds(cells), [_kinds(row.cells) for row in body[:20]]
    typed = [column.count(True) > column.count(False) for column in zip(*below, strict=True)]
    if not any(own) or any(kind is False and is_typed for kind, is_typed in zip(own, typed, strict=False)):
        return any(kind is False for kind in own)
    if _could_be_names([cell for cell, kind in zip(cells, own, strict=True) if kind], cells, body):
        raise ValueError(
            f"{path}, line {line}: {', '.join(cells[:4])} could be a header or data. Set scan(header=True or False)."
        )
    return False


def _could_be_names(numbers: list[str], cells: list[str], body: list[Row]) -> bool:
    """Return whether numbers in the first row look like positions, years or wavelengths."""
    if not cells[0] and body and all(row.cells[0] for row in body):
        return True
    if len(numbers) < 2 or not all(re.fullmatch(r"\d+(\.\d+)?", text) for text in numbers):
        return False
    values = np.array(numbers, float)
    steps = np.diff(values)
    if (steps == 1).all() and (values[0] == 0 or 1800 < values[0] < 2200):
        return True
    below = [cell for row in body[:20] for cell in row.cells[-len(numbers) :]]
    over_fractions = all(map(str.isdecimal, numbers)) and 2 * sum(
        not cell.isdecimal() for cell in below
    ) > len(below)
    evenly = len(numbers) > 4 and np.ptp(steps) < 0.1 * abs(steps[0]) and not all(map(str.isdecimal, below))
    return evenly or (len(numbers) > 2 and over_fractions and bool((steps > 0).all() or (steps < 0).all()))
