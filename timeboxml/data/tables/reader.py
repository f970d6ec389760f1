"""What every format's reader offers: the file's rows, a piece at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

#: Older releases have too few methods for Arrow's types, and get NumPy's instead.
_ARROW_PANDAS = (2, 2)
_WIDE = 200


class Reader(ABC):
    #: Whether rows can be passed over faster than they can be read.
    can_skip = True
    #: Whether a spreadsheet may have left empty rows after the last.
    pads_rows = True
    #: Columns that the file itself declares to be categories.
    nominal: Sequence[str] = ()
    #: Set before reading: columns whose spelling is not needed if they hold only plain numbers.
    may_be_numbers: Sequence[str] = ()

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names = path, names
        self.warnings: list[str] = []

    @abstractmethod
    def read(self) -> pd.DataFrame | None:
        """The next piece, indexed by line number, which is 0 where a skip has lost count."""

    @abstractmethod
    def progress(self) -> float:
        """The share of the file that lies behind."""

    def skip(self, pieces: int) -> None:
        for _ in range(pieces):
            self.read()


def arrow_frame(table: Any) -> pd.DataFrame:
    """An Arrow table as a frame, with no change of value."""
    release = tuple(map(int, pd.__version__.split(".")[:2]))

    def mapper(kind: Any) -> Any:
        # NumPy's floats cost a copy, and Arrow's a fixed time for each column.
        copied = str(kind) == "double" and table.num_columns > _WIDE
        return None if copied or release < _ARROW_PANDAS else pd.ArrowDtype(kind)

    return table.to_pandas(types_mapper=mapper, ignore_metadata=True, use_threads=False)
