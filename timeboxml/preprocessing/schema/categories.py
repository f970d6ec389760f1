"""Categories and booleans, each value known again in its other spellings."""

from __future__ import annotations

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from timeboxml.arrays import Array
from timeboxml.preprocessing.schema.cells import MISSING, Cells, is_gap, is_missing, text_of
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.tags import tagged

_TRUE = "1 true t yes y on ja j wahr oui vrai si sí sì sim verdadero vero waar да 是 はい ✓ ✔"
_FALSE = "0 false f no n off nein falsch non faux não falso nee onwaar нет 否 いいえ ✗ ✘"
_TRUTH = {**dict.fromkeys(_TRUE.split(), 1.0), **dict.fromkeys(_FALSE.split(), 0.0)}
_LETTER_PAIRS = ({"t", "f"}, {"y", "n"}, {"j", "n"})
#: What word processors and fixed-width exports do to a text.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\0\u200b\ufeff")
#: Among so few levels a new one is a surprise. Among more, only a majority of new ones is.
_FEW_LEVELS = 30
UNSEEN = -1


def level_key(value: object) -> str:
    """One spelling for a category: 1, 1.0 and "1" are the same, and so are "Yes" and " yes"."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if re.fullmatch(r"[+-]?[\d.]+", text):
        with suppress(ValueError):
            if re.fullmatch(r"[+-]?\d{1,30}", text):
                return str(int(text))
            if math.isfinite(number := float(text)):
                return str(int(number)) if number.is_integer() else repr(number)
    # Single letters are often codes, in which case matters.
    return " ".join(text.casefold().split()) if len(text) > 1 else text


def typed_key(value: object) -> str:
    """The key, whatever a keyboard or an editor did to the punctuation."""
    if isinstance(value, str) and len(value) > 1 and value.isascii() and value.isalnum():
        return level_key(value) if value.isdigit() else value.lower()  # The usual case, quickly.
    key = level_key(text_of(value).translate(_TYPOGRAPHY))
    return key[:-1] if len(key) > 2 and key[-1] == "." else key


def _loose_key(key: str) -> str:
    """For a value that fit never saw: also no letter case, accents, decimal comma or midnight."""
    text = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", key.removesuffix(" 00:00:00"))
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", level_key(text).casefold()))
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", " ", bare)


def truth_of(value: object) -> float | None:
    return _TRUTH.get(typed_key(value).casefold())


def is_boolean(cells: Cells) -> bool:
    """0 and 1 alone are numbers, and letters must be a pair: F and N may be two grades."""
    if len(cells.sample) > len(_TRUTH) or not cells.sample:
        return False
    keys = {typed_key(value).casefold() for value in cells.sample}
    letters = {key for key in keys if len(key) == 1 and key.isascii() and key.isalpha()}
    words = keys - letters - {"0", "1"}
    paired = letters in _LETTER_PAIRS or (bool(words) and len(letters) <= 1)
    # "Unknown" and "none" beside yes and no are a third answer.
    answers = all(is_missing(value) or not is_gap(value) for value in cells.distinct[1][:100])
    return keys <= set(_TRUTH) and paired and answers


@tagged("boolean_column")
@dataclass(frozen=True)
class Boolean(Column):
    kind = "boolean"
    categorical = True

    def encode(self, cells: Cells, reading: Reading) -> Array:
        values, unread = cells.convert(truth_of)
        reading.unread(cells, unread, "yes or no")
        return values[:, None]


@tagged("category_column")
@dataclass(frozen=True)
class Category(Column):
    #: Each level's key, and its code.
    levels: dict[str, int]
    #: As in format 1: no other spelling matches, and only a file's "NA" is a gap.
    verbatim: bool = False
    kind = "category"
    categorical = True

    @classmethod
    def fit(cls, cells: Cells, reading: Reading, convention: str | None) -> Category:
        codes, values = cells.distinct
        ordered = isinstance(cells.column.dtype, pd.CategoricalDtype) and cells.column.cat.ordered
        # Where gaps are left empty, "NA" means something else, such as North America.
        empties = (codes < 0).any() or any(isinstance(v, str) and not v.strip() for v in values)
        keys = [
            key
            for value in (cells.column.cat.categories if ordered else values)
            if (key := typed_key(value)) and (key not in MISSING or (empties and key == "na"))
        ]
        keys = list(dict.fromkeys(keys if ordered else sorted(keys, key=_natural_order)))
        return cls({key: code for code, key in enumerate(keys)})

    def encode(self, cells: Cells, reading: Reading) -> Array:
        def code(value: object) -> float:
            if self.verbatim:
                gap = reading.path and is_missing(value)
                return math.nan if gap else self.levels.get(level_key(value), UNSEEN)
            if (key := typed_key(value)) in self.levels:
                return self.levels[key]
            return math.nan if is_missing(value) else self._loose.get(_loose_key(key), UNSEEN)

        codes = cells.convert(code)[0]
        tolerated = 0 if len(self.levels) <= _FEW_LEVELS else 0.5
        outcome = "taken for a new category, of which the model knows nothing"
        reading.fault(cells, codes == UNSEEN, "was not in the fitted table", outcome, tolerated)
        return codes[:, None]

    def details(self) -> dict[str, Any]:
        return {"levels": tuple(self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        """Empty if the fitted levels differ in just those ways, which then mean something."""
        loose = {_loose_key(key): code for key, code in self.levels.items()}
        return loose if len(loose) == len(self.levels) else {}


def _natural_order(key: str) -> tuple[int, str]:
    return (len(key), key) if key.isdecimal() else (2**31, key)
