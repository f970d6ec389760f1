"""Files as grids of cells: delimited text, Excel and ARFF, with the header found."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from timeboxml.errors import error_at, one_line

MAX_CELLS = 50_000_000
MAX_CELL_CHARACTERS = 1_000_000
SEPARATORS = (",", ";", "\t", "|")
#: The separator and the header are looked for in this many rows.
HEAD_ROWS = 100
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.I)

#: A line number and its cells.
Row = tuple[int, list[str]]


def name_key(name: object) -> str:
    """Names match whatever their letter case, and their spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", " ", str(name).casefold()).strip()


def read_delimited(path: Path, encoding: str, expected: Sequence[str]) -> pd.DataFrame:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        with path.open(encoding=encoding, newline="") as file:
            head = list(islice(file, HEAD_ROWS))
            separator = max(SEPARATORS, key=lambda mark: _fit_of(mark, head, expected))
            file.seek(0)
            return frame_from_rows(path, _csv_rows(path, file, separator), expected)
    except UnicodeError:
        remedy = "save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
        raise error_at(path, None, f"not text in the encoding {encoding}; {remedy}") from None


def read_excel(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    """The first sheet that has an expected column."""
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # Each engine has errors of its own.
        raise error_at(
            path, None, f"not a readable workbook ({one_line(error)}); save it as .xlsx"
        ) from None
    wanted = set(map(name_key, expected))
    having = (
        s for s in sheets.values() if wanted & set(map(name_key, s.head(HEAD_ROWS).values.flat))
    )
    sheet = next(having, next(iter(sheets.values())))
    rows = ((line, list(map(str, cells))) for line, cells in enumerate(sheet.values.tolist(), 1))
    return frame_from_rows(path, rows, expected)


def _csv_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    began = 1
    try:
        for cells in reader:
            yield began, cells
            began = reader.line_num + 1
    except csv.Error as error:
        raise error_at(
            path, began, f"{error}; check the quotation marks, and the encoding"
        ) from None


def _fit_of(
    separator: str, head: list[str], expected: Sequence[str]
) -> tuple[bool, bool, int, int]:
    """A separator is right if it reveals an expected name and gives many rows one width."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(head, delimiter=separator, skipinitialspace=True))
    width, count = (Counter(len(row) for row in rows if row).most_common(1) or [(0, 0)])[0]
    names = {name_key(cell) for row in rows for cell in row}
    return not names.isdisjoint(map(name_key, expected)), width > 1, count, width


def frame_from_rows(path: Path, rows: Iterable[Row], expected: Sequence[str]) -> pd.DataFrame:
    """A frame of text, indexed by line number. Empty rows and rows above the header are dropped."""
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    filled = (row for row in stripped if any(row[1]))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise error_at(path, None, "holds no table; give a header and some rows")
    at = _header_position(head, expected)
    header = head[at][1]
    named = max(index for index, name in enumerate(header) if name) + 1
    lines: list[int] = []
    body: list[list[str]] = []
    for part in (head[at + 1 :], filled):
        for line, cells in part:
            if len(cells) < named or any(cells[len(header) :]):
                cause = f"{len(cells)} cells where the header has {len(header)}"
                raise error_at(
                    path, line, f"{cause}; mend the row, or quote cells that hold the separator"
                )
            if len(body) * len(header) > MAX_CELLS:
                raise error_at(path, line, f"over {MAX_CELLS:,} cells; use Parquet, or a sample")
            if cells != header:  # Joined files repeat it.
                lines.append(line)
                body.append((cells + [""] * (len(header) - len(cells)))[: len(header)])
    if not body:
        raise error_at(path, head[at][0], "no rows follow the header; add some")
    _refuse_total(path, lines[-1], body)
    frame = pd.DataFrame(body, index=lines, dtype=object)
    frame.columns = [name or f"column {number}" for number, name in enumerate(header, 1)]
    unused = [not name and not frame.iloc[:, index].any() for index, name in enumerate(header)]
    return frame.loc[:, [not flag for flag in unused]]


def _header_position(head: list[Row], expected: Sequence[str]) -> int:
    wanted = set(map(name_key, expected))
    filled = [sum(map(bool, cells)) for _, cells in head]
    matches = [len(wanted & set(map(name_key, cells))) for _, cells in head]
    full = [at for at, count in enumerate(filled) if count > max(filled) / 2]
    return max(full, key=lambda at: (matches[at], -at))


def _refuse_total(path: Path, line: int, body: list[list[str]]) -> None:
    column, first = next((index, cell) for index, cell in enumerate(body[-1]) if cell)
    if _TOTAL.fullmatch(first) and sum(row[column] == first for row in body) == 1:
        raise error_at(path, line, f"this {first!r} row is no sample; remove it")
