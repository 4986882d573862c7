"""Numbers and missing values in text."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from fastfeat.io._arrow import pa, pc

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "?", r"\N")
# In any letter case, where the column is not text: there they could be categories.
MISSING_NUMBER = (*{text.lower() for text in MISSING}, "none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = "[-+\N{MINUS SIGN}]?"


def _grouped(decimal: str | None) -> str:
    marks = _SPACES + {".": ",", ",": ".", None: ""}[decimal]
    return rf"^{_SIGN}[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+(?:[{decimal or '.'}]\d*)?$"


def number_pattern(decimal: str | None) -> str:
    point = f"[{decimal or '.'}]"
    plain = rf"^{_SIGN}(?:(?:\d+{point}?\d*|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)$"
    return f"(?i){plain}|{_grouped(decimal)}"


_WITH_POINT, _WITH_COMMA = (re.compile(number_pattern(mark), re.ASCII) for mark in ".,")


def is_number(text: str) -> bool:
    return bool(_WITH_POINT.match(text) or _WITH_COMMA.match(text))


def decimal_evidence(texts: Iterable[str]) -> dict[str | None, str]:
    """Return a text that only "." explains, one that only "," does, and under None one like 1,234."""
    found: dict[str | None, str] = {}
    for text in texts:
        if "," in text or ("." in text and "." not in found):
            point, comma = bool(_WITH_POINT.match(text)), bool(_WITH_COMMA.match(text))
            if point != comma:
                found.setdefault("." if point else ",", text)
            elif point and "," in text:
                found.setdefault(None, text)
    return found


class StrayCellError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def tidy(cells: Any, na_values: Sequence[str], text: bool) -> Any:
    """Trim the cells, and turn missing markers into nulls."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, pa.array([*MISSING, *na_values], cells.type))
    if not text:
        missing = pc.or_(missing, pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_NUMBER, cells.type)))
    return pc.if_else(missing, None, cells)


def require_all(fits: Any) -> None:
    if (row := pc.index(fits, False).as_py()) >= 0:
        raise StrayCellError(row)


def to_numbers(cells: Any, decimal: str | None) -> Any:
    """Convert tidy cells to float64. Without a `decimal`, a point is one and a comma is refused."""
    if decimal != "," or not pc.any(pc.match_substring(cells, ".")).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return (pc.replace_substring(cells, ",", ".") if decimal == "," else cells).cast(pa.float64())
    require_all(pc.match_substring_regex(cells, number_pattern(decimal)))
    cells = pc.replace_substring_regex(cells, f"^[+]|[{_SPACES}{'.' if decimal == ',' else ','}]", "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "\N{MINUS SIGN}", "-").cast(
        pa.float64()
    )
