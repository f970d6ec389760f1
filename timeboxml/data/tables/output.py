"""Writing a table in the format that its file's name says, a batch at a time and atomically."""

from __future__ import annotations

import gzip
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pandas as pd

from timeboxml.data.atomic import replacing
from timeboxml.data.tables.files import FOREIGN, PARQUET
from timeboxml.errors import InputError, error_at

EXCEL_ROWS, EXCEL_CELL_CHARACTERS = 2**20, 2**15 - 1
#: A spreadsheet would run such text, unless a quote comes first. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-][\d\s.,%$€£¥]*(?:[eE][+-]?\d+)?\Z)[=+\-@\t\r].", re.S)
#: Excel keeps 15 digits of a number.
_EXCEL_EXACT = 10**15


def check_format(path: Path) -> None:
    suffix, packed = _suffix(path)
    if suffix in (*FOREIGN, ".zip", ".arff", ".xlsm") or (packed and suffix in (*PARQUET, ".xlsx")):
        remedy = "end the name in .csv, .tsv, .csv.gz, .parquet or .xlsx"
        raise error_at(path, None, f"this format cannot be written; {remedy}")


def write_table(path: Path, batches: Iterable[pd.DataFrame]) -> None:
    suffix, packed = _suffix(path)
    with replacing(path) as file:
        if suffix in PARQUET:
            _write_parquet(file, batches)
        elif suffix == ".xlsx":
            _write_excel(path, file, batches)
        elif packed:
            with gzip.GzipFile(path.name, "wb", 6, file) as packing:
                _write_text(packing, batches, suffix)
        else:
            _write_text(file, batches, suffix)


def _suffix(path: Path) -> tuple[str, bool]:
    packed = path.suffix.lower() == ".gz"
    return Path(path.stem if packed else path).suffix.lower(), packed


def _write_text(file: Any, batches: Iterable[pd.DataFrame], suffix: str) -> None:
    for number, batch in enumerate(batches):
        columns = {
            _inert(name): column if column.dtype.kind in "fb" else _objects(column, _inert)
            for name, column in batch.items()
        }
        separator = "\t" if suffix == ".tsv" else ","
        text = pd.DataFrame(columns).to_csv(index=False, header=not number, sep=separator)
        file.write(text.encode())


def _objects(column: pd.Series, convert: Any) -> pd.Series:
    cells = [convert(cell) if known else None for cell, known in zip(column, column.notna())]
    return pd.Series(cells, column.index, dtype=object)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_parquet(file: IO[bytes], batches: Iterable[pd.DataFrame]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(column: pd.Series) -> Any:
        try:
            return pa.array(column)
        except (pa.ArrowException, OverflowError):  # A sheet's column may mix numbers and text.
            return pa.array(_objects(column, str))

    writer = None
    try:
        for batch in batches:
            table = pa.table({name: array(column) for name, column in batch.items()})
            writer = writer or pq.ParquetWriter(file, table.schema)
            writer.write_table(table)
    finally:
        if writer:
            writer.close()


def _write_excel(path: Path, file: IO[bytes], batches: Iterable[pd.DataFrame]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet, rows = book.create_sheet("predictions"), 1
    try:
        for batch in batches:
            if rows == 1:
                sheet.append([_excel_cell(path, sheet, name) for name in batch.columns])
            if (rows := rows + len(batch)) > EXCEL_ROWS:
                limit = f"a sheet holds {EXCEL_ROWS - 1:,} rows"
                raise error_at(path, None, f"{limit}; end the name in .csv or .parquet")
            columns = [
                _objects(column, lambda value: _excel_cell(path, sheet, value))
                for _, column in batch.items()
            ]
            for cells in zip(*columns):
                sheet.append(cells)
        sheet.close()
    except OSError as error:  # openpyxl gathers the rows in a temporary file.
        cause = f"the temporary folder {tempfile.gettempdir()} cannot hold the sheet"
        raise InputError(f"{cause} ({error.strerror}); free some space, or set TMPDIR") from None
    finally:
        if not sheet.closed:  # Left open, it would complain when it is collected.
            with suppress(Exception):
                sheet.close()
    book.save(file)


def _excel_cell(path: Path, sheet: Any, value: Any) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES, WriteOnlyCell

    long = isinstance(value, int) and abs(value) >= _EXCEL_EXACT
    native = isinstance(value, KNOWN_TYPES) and not isinstance(value, (str, bytes))
    if native and not long and not getattr(value, "tzinfo", None):
        return value
    if len(text := str(value)) > EXCEL_CELL_CHARACTERS:
        limit = f"a cell holds {EXCEL_CELL_CHARACTERS:,} characters"
        raise error_at(path, None, f"{limit}; end the name in .csv or .parquet")
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
    cell.data_type = "s"  # Never a formula.
    return cell
