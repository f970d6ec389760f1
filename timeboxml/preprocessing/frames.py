"""Data frames as matrices. Each column's treatment is decided once and replayed at predict time.

Saved models refer to these classes and their fields by name: renaming one needs a migration.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Union

import numpy as np
import pandas as pd
from pandas.api import types

from timeboxml.arrays import Array
from timeboxml.data.tables.kinds import CATEGORY, DATE, NUMBER, TEXT
from timeboxml.data.tables.spelling import MISSING, level_key, parse_date, parse_number
from timeboxml.errors import InputError

#: Free text has this many words per value at least, and mostly differs from row to row.
TEXT_WORDS, TEXT_DISTINCT_SHARE = 3, 0.3
TEXT_SAMPLE_ROWS, TEXT_VOCABULARY, TEXT_TOPICS, TEXT_TOP_WORDS = 5000, 4000, 24, 40
_DATE_PARTS = ("year", "month", "day", "dayofweek", "dayofyear", "hour")
_KIND_SAMPLE = 500


def _by_value(column: pd.Series, convert: Any) -> Array:
    """Convert each distinct value once. A missing one becomes NaN."""
    codes, values = pd.factorize(column)
    return np.asarray(np.array([*map(convert, values), np.nan], dtype=float)[codes])


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in MISSING


@dataclass(frozen=True)
class NumberColumn:
    kind = NUMBER

    def encode(self, column: pd.Series) -> Array:
        if types.is_timedelta64_dtype(column):
            column = column.dt.total_seconds()
        if types.is_numeric_dtype(column):
            return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))[:, None]

        def number(value: object) -> float:
            parsed = np.nan if _is_blank(value) else parse_number(str(value).strip(), ".")
            if parsed is None or "," in str(value):
                raise InputError(
                    f"{value!r} in the column {column.name!r} is not a number; mend it"
                )
            return parsed

        return _by_value(column, number)[:, None]


@dataclass(frozen=True)
class CategoryColumn:
    levels: dict[str, int]
    kind = CATEGORY

    @classmethod
    def fit(cls, column: pd.Series) -> CategoryColumn:
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        keys = [
            level_key(v) for v in (column.cat.categories if ordered else column.dropna().unique())
        ]
        return cls(
            {key: code for code, key in enumerate(dict.fromkeys(keys if ordered else sorted(keys)))}
        )

    def encode(self, column: pd.Series) -> Array:
        return _by_value(column, lambda value: self.levels.get(level_key(value), -1))[:, None]


@dataclass(frozen=True)
class DateColumn:
    kind = DATE

    def encode(self, column: pd.Series) -> Array:
        moments = as_moments(column)
        days = (moments - pd.Timestamp("2000-01-01")) / pd.Timedelta(days=1)
        parts = [days, *(getattr(moments.dt, part) for part in _DATE_PARTS)]
        return np.column_stack([part.to_numpy(dtype=float, na_value=np.nan) for part in parts])


def as_moments(column: pd.Series) -> pd.Series:
    if types.is_datetime64_any_dtype(column):
        return column.dt.tz_convert(None) if column.dt.tz else column
    codes, values = pd.factorize(column)
    moments = [None if _is_blank(value) else _clear_date(value) for value in values]
    for value, moment in zip(values, moments):
        if moment is None and not _is_blank(value):
            cause = f"{value!r} in the column {column.name!r} is not a clear date"
            raise InputError(f"{cause}; convert the column with pandas.to_datetime")
    return pd.to_datetime(pd.Series([*moments, None], dtype=object)).take(codes)


def _clear_date(value: object) -> pd.Timestamp | None:
    readings = {parse_date(str(value).strip(), first) for first in (True, False)}
    return readings.pop() if len(readings) == 1 else None


@dataclass(frozen=True)
class TextColumn:
    """Leading tf-idf topics, the commonest words and the length."""

    vectoriser: Any
    axes: Array
    common: Array
    kind = TEXT

    @classmethod
    def fit(cls, column: pd.Series) -> TextColumn:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd

        sample = _texts(column.iloc[:: 1 + len(column) // TEXT_SAMPLE_ROWS])
        vectoriser = TfidfVectorizer(
            max_features=TEXT_VOCABULARY, sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"
        )
        words = vectoriser.fit_transform(sample)
        axes = randomized_svd(words, min(TEXT_TOPICS, *words.shape), random_state=0)[2]
        common = np.argsort(-np.bincount(words.indices), kind="stable")[:TEXT_TOP_WORDS]
        return cls(vectoriser, axes.T, common)

    def encode(self, column: pd.Series) -> Array:
        texts = _texts(column)
        words = self.vectoriser.transform(texts)
        lengths = np.log1p([len(text) for text in texts])
        return np.column_stack([words @ self.axes, words[:, self.common].toarray(), lengths])


def _texts(column: pd.Series) -> list[str]:
    return [str(value) if known else "" for value, known in zip(column, column.notna())]


Treatment = Union[NumberColumn, CategoryColumn, DateColumn, TextColumn]


def _treatment(column: pd.Series) -> Treatment:
    if types.is_complex_dtype(column):
        raise InputError(f"Complex data not supported; split the column {column.name!r} in two")
    if isinstance(column.dtype, pd.CategoricalDtype) or types.is_bool_dtype(column):
        return CategoryColumn.fit(column)
    if types.is_datetime64_any_dtype(column):
        return DateColumn()
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return NumberColumn()
    values = [value for value in column.dropna().unique() if not _is_blank(value)]
    if not values:
        return CategoryColumn({})
    if not any(isinstance(v, (str, bool)) or parse_number(str(v), ".") is None for v in values):
        return NumberColumn()
    if all(_clear_date(value) for value in values):
        return DateColumn()
    words = np.mean([len(str(value).split()) for value in values[:_KIND_SAMPLE]])
    if words >= TEXT_WORDS and len(values) > max(20, TEXT_DISTINCT_SHARE * column.count()):
        return TextColumn.fit(column)
    return CategoryColumn.fit(column)


@dataclass(frozen=True)
class FrameEncoder:
    treatments: dict[Any, Treatment]

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> FrameEncoder:
        if not frame.columns.is_unique:
            name = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"several columns are named {name!r}; give each its own name")
        return cls({name: _treatment(column) for name, column in frame.items()})

    @property
    def kinds(self) -> dict[Any, str]:
        return {name: treatment.kind for name, treatment in self.treatments.items()}

    def transform(self, frame: pd.DataFrame) -> tuple[Array, list[Any]]:
        """The matrix, and the name of the column that each of its columns came from."""
        if absent := [name for name in self.treatments if name not in frame.columns]:
            raise InputError(
                f"no column {', '.join(map(repr, absent))}; give every column that fit had"
            )
        blocks = {
            name: treatment.encode(frame[name]) for name, treatment in self.treatments.items()
        }
        origins = [name for name, block in blocks.items() for _ in range(block.shape[1])]
        return np.hstack(list(blocks.values())), origins
