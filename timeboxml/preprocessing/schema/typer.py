"""Inferring a column's type from its values, whatever file or library they come from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.lines import quoted
from timeboxml.preprocessing.schema.categories import Boolean, Category, is_boolean
from timeboxml.preprocessing.schema.cells import Cells, is_missing, spread
from timeboxml.preprocessing.schema.column import MAJORITY, Column, Ignored
from timeboxml.preprocessing.schema.date_fields import number_form
from timeboxml.preprocessing.schema.dates import Date, are_serials, are_whole_dates, date_strays
from timeboxml.preprocessing.schema.lists import Tags, is_list
from timeboxml.preprocessing.schema.numbers import (
    Number,
    number_strays,
    parse_number,
    split_texts,
    units_of,
)
from timeboxml.preprocessing.schema.period_labels import period_label
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.significance import SIGNIFICANT, p_value
from timeboxml.preprocessing.schema.strings import has_useful_tokens
from timeboxml.preprocessing.schema.texts import Text, is_text
from timeboxml.preprocessing.schema.times import Time, time_strays

KINDS = {kind.kind: kind for kind in (Number, Category, Boolean, Date, Time, Text, Tags, Ignored)}
_CONVENTIONS = {"number": (".", ","), "date": ("dmy", "mdy")}
#: With fewer rows, all-different values are no sign of an id.
FEWEST_ROWS_FOR_ID = 20
#: A few rows that were entered twice do not make a category of an id.
_ID_DISTINCT_SHARE = 0.95
#: A shorter count that starts anywhere but at 0 or 1 may be of years.
_LONG_COUNT = 300
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index)|^id[\W_].*|^unnamed: 0|^column 1|^(no|nr|row|#)\.?"
    r"|(row|line|record|serial|case|order|invoice|account|customer)[\W_]?(no|nr|num|number)\.?)$"
    r"|[a-z]I[dD]$"
)
_MANY_VALUES = 20
_TREND_TEST_ROWS = 5000
_NUMERAL = re.compile(r"-?[\d.]+")
_DATELIKE = re.compile(r".{0,12}\b\d\d?\b\D.{0,15}\b(19|20)\d\d\b[\d\W]{0,15}")


def parse_kind(name: Any, text: object, reading: Reading) -> tuple[type[Column], str | None]:
    """Parse a type that the user wrote, such as "category" or, with a convention, "date dmy"."""
    kind, _, convention = str(text).strip().lower().partition(" ")
    if kind not in KINDS or (convention and convention not in _CONVENTIONS.get(kind, ())):
        choices = ", ".join([*KINDS, *(f"'{k} {c}'" for k, v in _CONVENTIONS.items() for c in v)])
        raise reading.error(f"unknown type {text!r} for the column {name!r}; choose from {choices}")
    return KINDS[kind], convention or None


def is_empty(cells: Cells) -> bool:
    if cells.is_numeric:
        return bool(pd.isna(cells.column.array[0]) and not cells.column.count())
    if cells.column.dtype.kind in "mM":
        return bool(cells.column.array.isna().all())
    return not cells.sample and all(map(is_missing, cells.distinct[1]))


def kind_of(cells: Cells) -> type[Column]:
    dtype = cells.column.dtype
    if native := {"b": Boolean, "M": Date, "m": Time}.get(dtype.kind):
        return native
    if isinstance(dtype, pd.PeriodDtype):
        return Date
    if not isinstance(dtype, pd.CategoricalDtype) and (
        are_serials(cells) or are_whole_dates(cells)
    ):
        return Date
    if cells.is_numeric:
        return Number
    if is_boolean(cells):
        return Boolean
    if _is_meant_as_category(cells) or not cells.sample or _are_codes(cells):
        return Category
    if period_label(cells):
        return Date
    for kind, strays in ((Date, date_strays), (Time, time_strays), (Number, number_strays)):
        if strays(cells) is not None:
            return kind
    if is_list(cells):
        return Tags
    return Text if is_text(cells) else Category


def _is_meant_as_category(cells: Cells) -> bool:
    """Return whether pandas' category type says more than that the column holds strings.

    Users cast all their strings to it for other libraries, with the texts, dates and amounts. It
    is believed for an order, for few levels, and for levels that could pass for plain numbers.
    """
    dtype, texts = cells.column.dtype, cells.texts
    if not isinstance(dtype, pd.CategoricalDtype):
        return False
    are_numerals = sum(bool(_NUMERAL.fullmatch(text)) for text in texts) > len(texts) / 2
    return bool(dtype.ordered) or len(texts) <= _MANY_VALUES or are_numerals


def _are_codes(cells: Cells) -> bool:
    """Return whether the cells are digits with a leading zero, such as postcodes."""
    texts = cells.texts
    return all(map(str.isdecimal, texts)) and any(len(t) > 1 and t[0] == "0" for t in texts)


def is_identifier(cells: Cells, kind: type[Column]) -> bool:
    """Return whether a column has a new value in each row and tells nothing.

    That is a short text, a number that is named like an id, or a counter that does not predict.
    """
    if len(cells) < FEWEST_ROWS_FOR_ID or kind not in (Number, Category):
        return False
    if number_form(cells) not in (None, "YYYY"):
        return False
    named = is_id_name(cells.name)
    if kind is Category:
        unique = len(cells.distinct[1]) >= _ID_DISTINCT_SHARE * len(cells)
        return unique and (named or not has_useful_tokens(cells, unique=True))
    head = np.array([parse_number(v) for v in cells.column.array[:5]], dtype=float)
    if not named and not (np.diff(head) == 1).any():
        return False
    values = Number(grouped=True).encode(cells, Reading())[:, 0]
    if not (values % 1 == 0).all() or len(pd.unique(values)) < _ID_DISTINCT_SHARE * len(values):
        return False
    from_start = values[0] in (0, 1) or len(values) >= _LONG_COUNT
    counts = np.mean(np.diff(values) == 1) > _ID_DISTINCT_SHARE
    if cells.target is not None and counts and _predicts(values, cells.target, named):
        return False
    return bool(named or (from_start and counts))


def is_id_name(name: object) -> bool:
    return bool(_ID_NAME.search(str(name)))


def may_be_identifiers(names: Sequence[Any], values: Array) -> Array:
    """Return which numeric columns may be identifiers. This quick test never misses one."""
    found = np.zeros(len(names), dtype=bool)
    if len(values) < FEWEST_ROWS_FOR_ID:
        return found
    with np.errstate(invalid="ignore", over="ignore"):
        whole = np.flatnonzero((values[:5] % 1 == 0).all(axis=0))
        spans = (values.max(axis=0) - values.min(axis=0))[whole]
        whole = whole[spans + 1 >= _ID_DISTINCT_SHARE * len(values)]
        found[whole] = np.mean(np.diff(values[:, whole], axis=0) == 1, axis=0) > _ID_DISTINCT_SHARE
    found[[at for at in whole.tolist() if is_id_name(names[at])]] = True
    return found


def _predicts(counter: Array, targets: Array, named: bool) -> bool:
    """Return whether a target has a trend or a cycle, and the table was not sorted by one."""
    targets = targets.reshape(len(counter), -1)[np.argsort(counter, kind="stable")]
    if any(_is_sorted(target, named) for target in targets.T):
        return False
    targets = targets[spread(len(targets), _TREND_TEST_ROWS)]
    places = np.arange(len(targets))
    return any(
        p_value(targets, places * parts // len(targets)) < SIGNIFICANT
        for parts in (4, len(targets) // 5)
    )


def _is_sorted(target: Array, named: bool) -> bool:
    steps, distinct = np.diff(target), len(pd.unique(target))
    # Sorting leaves each value in one run. A running total rises too, but seldom repeats a value.
    in_runs = np.count_nonzero(steps) < 2 * distinct <= len(target)
    return bool(in_runs or (named and ((steps >= 0).all() or (steps <= 0).all())))


def doubt(cells: Cells) -> tuple[str, str] | None:
    """Return why a column did not get the type that it seems to have, and that type."""
    if len(cells.texts) < _MANY_VALUES or isinstance(cells.column.dtype, pd.CategoricalDtype):
        return None
    if np.mean([bool(_DATELIKE.fullmatch(text)) for text in cells.texts]) > MAJORITY:
        return "may hold dates, but in a spelling that is not known", "date"
    others = [text for text, parts in zip(cells.texts, split_texts(cells)) if not parts]
    if len(others) > len(cells.texts) / 2 or _are_codes(cells):
        return None
    if len(units := units_of(cells)) > 1:
        return f"has numbers in several units, {units[0]!r} and {units[1]!r}", "number"
    return (f"has numbers, but also values like {quoted(others[0])}", "number") if others else None
