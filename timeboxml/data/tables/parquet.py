"""Parquet files, a batch of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

from timeboxml.data.tables.names import column_names
from timeboxml.data.tables.reader import Reader, arrow_frame
from timeboxml.errors import error_at, one_line

PIECE_CELLS, FEWEST_PIECE_ROWS, MOST_PIECE_ROWS = 500_000, 1000, 20_000


class ParquetReader(Reader):
    pads_rows = False

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        import pyarrow.parquet as pq

        with _parquet_errors(path):
            self._file = pq.ParquetFile(file)
        # pandas stores an index that has no name under this one.
        self._fields = [n for n in self._file.schema_arrow.names if "__index_level_" not in n]
        if not self._fields:
            raise error_at(path, None, "holds no table; give some columns and rows")
        super().__init__(path, column_names(path, self._fields))
        self._size = min(max(PIECE_CELLS // len(self.names), FEWEST_PIECE_ROWS), MOST_PIECE_ROWS)
        self._row = self._resume_at = 0
        self._batches = self._wanted_batches()

    def progress(self) -> float:
        return float(max(self._row, self._resume_at) / max(self._file.metadata.num_rows, 1))

    def read(self) -> pd.DataFrame | None:
        with _parquet_errors(self.path):
            batch = next(self._batches, None)
        if batch is None:
            return None
        rows = range(self._row - len(batch) + 1, self._row + 1)
        return arrow_frame(batch).set_axis(self.names, axis=1).set_axis(rows)

    def skip(self, pieces: int) -> None:
        self._resume_at = self._row + pieces * self._size

    def _wanted_batches(self) -> Iterator[Any]:
        for group in range(self._file.num_row_groups):
            end = self._row + self._file.metadata.row_group(group).num_rows
            batches = self._file.iter_batches(self._size, [group])
            while self._resume_at < end and (batch := next(batches, None)) is not None:
                self._row += len(batch)
                if self._row > self._resume_at:
                    yield batch.select(self._fields)
            self._row = end


@contextmanager
def _parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, NotImplementedError) as error:
        problem = f"not readable as Parquet ({one_line(error)}); save it again"
        raise error_at(path, None, problem) from None
