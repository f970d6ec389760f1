"""Deciding what each column of text holds, and refusing to guess where it is ambiguous."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.data.lines import quoted
from timeboxml.data.tables.grid import name_key
from timeboxml.data.tables.spelling import (
    MISSING,
    PLACEHOLDERS,
    decimal_marks,
    parse_date,
    parse_number,
)
from timeboxml.errors import InputError, error_at

NUMBER, DATE, CATEGORY, TEXT = "number", "date", "category", "text"
#: A column is of numbers or dates if this share of its distinct values is.
MAJORITY = 0.9
_SAMPLE_VALUES = 2000


@dataclass
class Typist:
    path: Path
    decimal: str | None = None
    day_first: bool | None = None
    #: Kinds that are already settled, by `name_key`: by a saved model, or by the user.
    kinds: Mapping[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def typed(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Columns that hold only text are read; those that have a type already are kept."""
        textual = {
            name: pd.factorize(column.astype(object).fillna(""))
            for name, column in cells.items()
            if pd.api.types.infer_dtype(column, skipna=True) == "string"
        }
        samples = {name: _sample(values) for name, (_, values) in textual.items()}
        file_marks = {m for s in samples.values() if _mostly_numbers(s) for m in decimal_marks(s)}
        columns = dict(cells.items())
        for name, (codes, values) in textual.items():
            column = _Column(
                str(name), list(values), cells.index[np.unique(codes, return_index=True)[1]]
            )
            parsed = self._parse(column, samples[name], file_marks)
            columns[name] = parsed.take(codes).set_axis(cells.index)
        return pd.DataFrame(columns, index=cells.index)

    def _parse(self, column: _Column, sample: list[str], file_marks: set[str]) -> pd.Series:
        kind = self.kinds.get(name_key(column.name)) or _infer_kind(sample)
        if kind == NUMBER:
            mark = self.decimal or self._decimal_mark(column, file_marks)
            numbers = [parse_number(text, mark) for text in column.values]
            return pd.Series(self._checked(column, numbers, kind), dtype=float)
        if kind == DATE:
            return pd.to_datetime(
                pd.Series(self._checked(column, self._dates(column), kind), dtype=object)
            )
        texts = [None if text.lower() in MISSING else text for text in column.values]
        return pd.Series(texts, dtype=object)

    def _decimal_mark(self, column: _Column, file_marks: set[str]) -> str:
        commas = [at for at, text in enumerate(column.values) if "," in text]
        if not commas and "," not in file_marks:
            return "."
        marks = decimal_marks(column.values) or file_marks
        if len(marks) == 1:
            return next(iter(marks))
        marked = commas or [at for at, text in enumerate(column.values) if "." in text]
        if not marked:
            return "."
        remedy = "make the column consistent" if marks else "give --decimal , or --decimal ."
        raise self._fault(column, marked[0], f"has a comma or point of unclear meaning; {remedy}")

    def _dates(self, column: _Column) -> list[Any]:
        if self.day_first is not None:
            return [parse_date(text, self.day_first) for text in column.values]
        days, months = (
            [parse_date(text, first) for text in column.values] for first in (True, False)
        )
        unread = [sum(date is None for date in dates) for dates in (days, months)]
        if days != months and unread[0] == unread[1]:
            at = next(at for at, pair in enumerate(zip(days, months)) if pair[0] != pair[1])
            raise self._fault(
                column, at, "may be day or month first; give --dates dmy or --dates mdy"
            )
        return days if unread[0] <= unread[1] else months

    def _checked(self, column: _Column, parsed: list[Any], kind: str) -> list[Any]:
        bad = [
            at for at, text in enumerate(column.values) if parsed[at] is None and not _is_gap(text)
        ]
        if bad and name_key(column.name) in self.kinds:
            raise self._fault(column, bad[0], f"is not a {kind}; mend it or leave it empty")
        if bad:
            others = f", like {len(bad) - 1} other values," if len(bad) > 1 else ""
            self.warnings.append(
                str(self._fault(column, bad[0], f"is not a {kind} and{others} counts as missing"))
            )
        return parsed

    def _fault(self, column: _Column, at: int, problem: str) -> InputError:
        value = f"{quoted(column.values[at])} in the column {column.name!r}"
        return error_at(self.path, int(column.lines[at]), f"{value} {problem}")


@dataclass(frozen=True)
class _Column:
    name: str
    #: The distinct texts, and the line on which each first occurs.
    values: list[str]
    lines: Any


def _is_gap(text: str) -> bool:
    return text.lower() in MISSING or text.lower() in PLACEHOLDERS


def _sample(values: Any) -> list[str]:
    return [text for text in values[:: 1 + len(values) // _SAMPLE_VALUES] if not _is_gap(text)]


def _mostly_numbers(sample: list[str]) -> bool:
    count = sum(any(parse_number(text, mark) is not None for mark in ".,") for text in sample)
    return count >= MAJORITY * len(sample) > 0


def _infer_kind(sample: list[str]) -> str:
    if _mostly_numbers(sample):
        return NUMBER
    dates = sum(any(parse_date(text, first) for first in (True, False)) for text in sample)
    return DATE if dates >= MAJORITY * len(sample) > 0 else CATEGORY
