"""Reading a table from any supported file, and writing one that is safe in a spreadsheet."""

from __future__ import annotations

import codecs
import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from timeboxml.data.atomic import write_text
from timeboxml.data.tables.arff import read_arff
from timeboxml.data.tables.grid import name_key, read_delimited, read_excel
from timeboxml.data.tables.kinds import CATEGORY, Typist
from timeboxml.data.tables.spelling import parse_number
from timeboxml.errors import InputError, error_at, one_line

MAX_FILE_BYTES = 2 * 2**30
_LISTED_COLUMNS = 12


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say for itself."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Table:
    path: Path
    #: Indexed by line number.
    frame: pd.DataFrame
    warnings: list[str] = field(default_factory=list)

    def column(self, wanted: str) -> str:
        """The table's own spelling of a column's name."""
        names = list(self.frame.columns)
        matches = [n for n in names if n == wanted] or [
            n for n in names if name_key(n) == name_key(wanted)
        ]
        if len(matches) == 1:
            return str(matches[0])
        close = matches or difflib.get_close_matches(wanted, names, n=1)
        listed = ", ".join(map(repr, names[:_LISTED_COLUMNS])) + ", ..." * (
            len(names) > _LISTED_COLUMNS
        )
        remedy = f"did you mean {close[0]!r}?" if close else f"add it; the columns are {listed}"
        raise error_at(self.path, None, f"no column {wanted!r}; {remedy}")


def read_table(
    path: Path, dialect: Dialect, expected: Sequence[str], kinds: Mapping[str, str] | None = None
) -> Table:
    """`expected` names help to find the header. `kinds` settles some columns' types."""
    if not path.is_file():
        raise error_at(path, None, "no such file; give a CSV, TSV, Parquet, Excel or ARFF file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise error_at(path, None, f"over {MAX_FILE_BYTES >> 30} GB; give a sample of it")
    try:
        codecs.lookup(dialect.encoding)
    except LookupError:
        raise InputError(f"unknown encoding {dialect.encoding!r}; try cp1252 or utf-16") from None
    cells, nominal = _read_cells(path, dialect.encoding, expected)
    name, count = Counter(cells.columns).most_common(1)[0]
    if count > 1:
        raise error_at(path, None, f"{count} columns are named {name!r}; give each its own name")
    settled = {**dict.fromkeys(nominal, CATEGORY), **(kinds or {})}
    typist = Typist(
        path, dialect.decimal, dialect.day_first, {name_key(n): k for n, k in settled.items()}
    )
    return Table(path, typist.typed(cells), typist.warnings)


def _read_cells(
    path: Path, encoding: str, expected: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    suffix = path.suffix.lower()
    if suffix == ".arff":
        return read_arff(path)
    if suffix in (".xlsx", ".xlsm", ".xls"):
        return read_excel(path, expected), []
    if suffix not in (".parquet", ".pq"):
        return read_delimited(path, encoding, expected), []
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise error_at(
            path, None, f"not readable as Parquet ({one_line(error)}); save it again"
        ) from None
    if frame.empty:
        raise error_at(path, None, "holds no rows; add some")
    frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
    for name, column in frame.items():
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all():
            raise error_at(path, None, f"the column {name!r} holds lists or records; flatten it")
    return frame.set_axis(range(1, len(frame) + 1)), []


def write_table(path: Path, frame: pd.DataFrame) -> None:
    safe = frame.rename(columns=_inert)
    for name, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            safe[name] = column.map(_inert)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, safe.to_csv(index=False, sep="\t" if path.suffix.lower() == ".tsv" else ","))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    formula = isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@\t\r"
    return f"'{cell}" if formula and parse_number(str(cell), ".") is None else cell
