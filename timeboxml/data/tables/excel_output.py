"""Writing a table as one sheet of a workbook, whose other sheets stay as they are."""

from __future__ import annotations

import datetime as dt
import io
import math
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO, Any
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape
from zipfile import BadZipFile, ZipFile

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from timeboxml.data.tables.workbook import Workbook
from timeboxml.errors import InputError, error_at, one_line

TITLE = "predictions"
MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1
#: Excel keeps 15 digits of a number.
_EXACT = 10**15
#: Built-in number formats. A datetime is a date too, so it comes first.
_DATE_FORMATS = {dt.datetime: 22, dt.date: 14, dt.time: 21, dt.timedelta: 46}
#: A zip; and the container of a workbook that has a password.
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_RANGE_CHARACTERS = len("A1:XFD1048576")


def write_sheet(path: Path, file: IO[bytes], batches: Iterable[pd.DataFrame]) -> None:
    """Write to `file` the workbook at `path`, if there is one, with the sheet added or replaced."""
    with _workbook_errors(path):
        book = Workbook(ZipFile(_old_content(path) or _blank()))
        cells = _Cells(path, book)
    with tempfile.TemporaryFile(buffering=0) as sheet:
        _spool(sheet, f'<worksheet xmlns="{book.namespace}"><dimension ref=')
        extent = sheet.tell()
        _spool(sheet, f"{'':{_RANGE_CHARACTERS + 2}}/><sheetData>")
        for batch in batches:
            _spool(sheet, "".join(cells.rows(batch)))
        _spool(sheet, "</sheetData></worksheet>")
        sheet.seek(extent)
        _spool(sheet, f'"A1:{cells.last}"')
        with _workbook_errors(path):
            book.save(file, TITLE, sheet)


def _old_content(path: Path) -> IO[bytes] | None:
    content = path.read_bytes() if path.is_file() else b""
    return io.BytesIO(content) if content.startswith(_SIGNATURES) else None


def _blank() -> IO[bytes]:
    book = openpyxl.Workbook()
    book.worksheets[0].title = TITLE
    book.save(file := io.BytesIO())
    return file


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, ExpatError, LookupError, ValueError, RuntimeError) as error:
        cause = f"its other sheets cannot be read, and would be lost ({one_line(error)})"
        raise error_at(path, None, f"{cause}; give another file to write") from None


def _spool(sheet: IO[bytes], text: str) -> None:
    rest = memoryview(text.encode())
    try:
        while rest:
            rest = rest[sheet.write(rest) :]
    except OSError as error:
        cause = f"the temporary folder {tempfile.gettempdir()} cannot hold the sheet"
        raise InputError(f"{cause} ({error.strerror}); free some space, or set TMPDIR") from None


class _Cells:
    """Rows as SpreadsheetML. Text is inline, so it is never a formula."""

    def __init__(self, path: Path, book: Workbook) -> None:
        self._path, self._row = path, 0
        self._styles = dict(zip(_DATE_FORMATS, book.date_styles(tuple(_DATE_FORMATS.values()))))
        self._epoch = MAC_EPOCH if book.has_flag("workbookPr", "date1904") else WINDOWS_EPOCH
        self.last = "A1"

    def rows(self, batch: pd.DataFrame) -> Iterator[str]:
        if (self._row or 1) + len(batch) > MAX_ROWS:
            raise self._too_large(f"a sheet holds {MAX_ROWS - 1:,} rows")
        if batch.shape[1] > MAX_COLUMNS:
            raise self._too_large(f"a sheet holds {MAX_COLUMNS:,} columns")
        letters = [get_column_letter(at + 1) for at in range(batch.shape[1])]
        columns = [
            [name] * (not self._row) + [v if known else None for v, known in zip(own, own.notna())]
            for name, own in batch.items()
        ]
        for self._row, values in enumerate(zip(*columns), self._row + 1):  # noqa: B020
            filled = ((at, value) for at, value in zip(letters, values) if value is not None)
            cells = "".join(f'<c r="{at}{self._row}"{self._cell(v)}</c>' for at, v in filled)
            yield f'<row r="{self._row}">{cells}</row>'
        self.last = f"{letters[-1]}{self._row}"

    def _cell(self, value: Any) -> str:
        value = value.item() if isinstance(value, (np.number, np.bool_)) else value
        if isinstance(value, bool):
            return f' t="b"><v>{value:d}</v>'
        exact = isinstance(value, (int, Decimal)) and -_EXACT < value < _EXACT
        if exact or (isinstance(value, float) and math.isfinite(value)):
            return f"><v>{value}</v>"
        # A sheet knows no time zones, and no days before its epoch.
        early = isinstance(value, dt.date) and value.year <= self._epoch.year
        if not early and not getattr(value, "tzinfo", None):
            for kind, style in self._styles.items():
                if isinstance(value, kind):
                    return f' s="{style}"><v>{to_excel(value, self._epoch)}</v>'
        if len(text := str(value)) > MAX_CELL_CHARACTERS:
            raise self._too_large(f"a cell holds {MAX_CELL_CHARACTERS:,} characters")
        text = escape(_NOT_IN_XML.sub("\ufffd", text), {"\r": "&#13;"})
        return f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'

    def _too_large(self, limit: str) -> InputError:
        return error_at(self._path, None, f"{limit}; end the name in .csv or .parquet")
