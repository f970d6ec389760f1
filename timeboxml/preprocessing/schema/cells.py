"""One column's cells: a sample to decide by, and conversion by distinct value."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.preprocessing.schema.frames import plain

MISSING = frozenset(("", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "null", "<na>"))
#: These mean a missing value among numbers or dates, but may be a category's name.
PLACEHOLDERS = frozenset(
    (
        *("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "missing", "unknown", "\\n"),
        *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    )
)
_ALL_PLACEHOLDERS = MISSING | PLACEHOLDERS
SAMPLE_VALUES = 1000
#: If a sample of the rows shows fewer values, it is cheap to look at all, and rare ones matter.
_FEW_VALUES = 50


def text_of(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def is_missing(value: object) -> bool:
    return isinstance(value, (str, bytes)) and text_of(value).lower() in MISSING


def is_placeholder(value: object) -> bool:
    return (
        value.strip().lower() in _ALL_PLACEHOLDERS if isinstance(value, str) else is_missing(value)
    )


def spread(count: int, most: int) -> Array:
    """Positions all over a table. Even steps would fall in with the period of regular rows."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.asarray(np.random.default_rng(0).integers(edges[:-1], edges[1:]))


class Cells:
    def __init__(self, column: pd.Series, name: Any, target: Array | None = None) -> None:
        #: At fit, `target` has each row's numeric target or class number.
        self.column, self.name, self.target = plain(column), name, target

    def __len__(self) -> int:
        return len(self.column)

    @property
    def is_numeric(self) -> bool:
        return bool(self.column.dtype.kind in "fiub")

    @cached_property
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each row's position among the distinct values, or -1 if it is empty; and the values."""
        # Of a series of objects, old pandas would make an index, and guess its type.
        column = self.column
        codes, values = pd.factorize(column.to_numpy() if column.dtype == object else column)
        return codes, list(values.tolist())

    @cached_property
    def counts(self) -> Array:
        """The number of rows of each distinct value."""
        codes, values = self.distinct
        return np.bincount(codes + 1, minlength=len(values) + 1)[1:]

    @cached_property
    def sample(self) -> list[Any]:
        """Distinct values from all over the column, without missing ones."""
        rows = self.column
        if len(rows) > SAMPLE_VALUES:
            rows = rows.take(spread(len(rows), SAMPLE_VALUES))
        values = list(dict.fromkeys(rows.dropna().tolist() if rows.hasnans else rows.tolist()))
        if len(values) < _FEW_VALUES and len(self) > SAMPLE_VALUES:
            values = self.distinct[1]
            values = [values[at] for at in spread(len(values), SAMPLE_VALUES)]
        return (
            values if self.is_numeric else [value for value in values if not is_placeholder(value)]
        )

    @cached_property
    def texts(self) -> list[str]:
        """Those of the sample that are spelt, and not held as numbers or dates."""
        if self.column.dtype.kind in "fiubmM":
            return []
        return [text_of(value) for value in self.sample if isinstance(value, (str, bytes))]

    def take(self, rows: Array) -> Cells:
        target = None if self.target is None else self.target[rows]
        return Cells(self.column.iloc[rows], self.name, target)

    def convert(self, function: Callable[[Any], float | None]) -> tuple[Array, Array]:
        """Each row's number, and whether it is unread: not missing, yet `function` gave None."""
        codes, values = self.distinct
        numbers = [function(value) for value in values]
        unread = [
            number is None and not is_placeholder(value) for number, value in zip(numbers, values)
        ]
        return np.array([*numbers, None], dtype=float)[codes], np.array([*unread, False])[codes]
