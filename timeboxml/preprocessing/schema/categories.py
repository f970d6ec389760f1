"""Categories and booleans, each value known again in its other spellings."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.preprocessing.schema.cells import (
    MISSING,
    Cells,
    is_missing,
    is_placeholder,
    spread,
    text_of,
)
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.significance import SIGNIFICANT, p_value
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged

_TRUE = "1 true t yes y on ja j wahr oui vrai si sí sì sim verdadero vero waar да 是 はい ✓ ✔"
_FALSE = "0 false f no n off nein falsch non faux não falso nee onwaar нет 否 いいえ ✗ ✘"
TRUTH_WORDS = {**dict.fromkeys(_TRUE.split(), 1.0), **dict.fromkeys(_FALSE.split(), 0.0)}
_LETTER_PAIRS = ({"t", "f"}, {"y", "n"}, {"j", "n"})
#: What word processors and fixed-width exports do to a text.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\0\u200b\ufeff")
#: No number, and nothing to tidy but the letter case.
_PLAIN = re.compile(r"(?![\d.-]+$)[a-z\d][a-z\d@._-]*[a-z\d]", re.I | re.A)
_PLAIN_WORDS = re.compile(rf"{_PLAIN.pattern}(?: [a-z\d@._-]*[a-z\d])*", re.I | re.A)
_PLAIN_DIGITS = re.compile(r"[0-9]{1,30}")
_SEPARATOR = re.compile(r"(?<=[^\W\d])[\s_-]+(?=\w)")
#: A hash has so few bits that one guess in 2**10 matches some rare level by chance. Trying every
#: telephone number then finds thousands that are not in the table for each that is.
_SPARE_LEVEL_BITS, _FEWEST_BITS = 10, 16
#: So many levels of one row each are kept only if the target varies by level at this p-value.
_MANY_SINGLES, _HINT = 20, 0.05
_TESTED_ROWS = 50_000
UNSEEN = -1


def level_key(value: object, cased: bool = False) -> str:
    """Return one spelling for a level, so that 1, 1.0 and "1" match, as do "Yes" and " yes"."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if re.fullmatch(r"[+-]?[\d.]+", text):
        with suppress(ValueError):
            if re.fullmatch(r"[+-]?\d{1,30}", text):
                return str(int(text))
            if math.isfinite(number := float(text)):
                return str(int(number)) if number.is_integer() else repr(number)
    # Single letters are often codes, in which case matters.
    return " ".join((text if cased or len(text) == 1 else text.casefold()).split())


def typed_key(value: object, cased: bool = False) -> str:
    """Return a level's key, also ignoring what keyboards and editors do to punctuation."""
    if isinstance(value, str) and _PLAIN_WORDS.fullmatch(value):  # The usual cases, quickly.
        return value if cased else value.lower()
    if type(value) is str and len(value) < 2 and (value.isalpha() or not value) and value.isascii():
        return value
    if type(value) in (int, str) and (digits := _PLAIN_DIGITS.fullmatch(str(value))):
        return str(int(digits[0]))
    key = level_key(text_of(value).translate(_TYPOGRAPHY), cased)
    return key[:-1] if len(key) > 2 and key[-1] == "." else key


def _loose_key(key: str) -> str:
    """Return a key for unseen values, without letter case, accents, decimal comma or midnight."""
    is_padded = key.isdigit() and (key[0] == "0" or len(key) > 30)
    if key.isascii() and key.isalnum() and not is_padded:
        return key.lower()
    if _PLAIN.fullmatch(key):
        return _SEPARATOR.sub(" ", key.lower())
    text = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", key.removesuffix(" 00:00:00"))
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", level_key(text).casefold()))
    return _SEPARATOR.sub(" ", bare)


def truth_of(value: object) -> float | None:
    return TRUTH_WORDS.get(typed_key(value).casefold())


def is_boolean(cells: Cells) -> bool:
    """Return whether the cells are words for yes and no.

    0 and 1 alone are numbers, and single letters must be a known pair, since F and N may be two
    grades.
    """
    if len(cells.sample) > len(TRUTH_WORDS) or not cells.sample:
        return False
    keys = {typed_key(value).casefold() for value in cells.sample}
    letters = {key for key in keys if len(key) == 1 and key.isascii() and key.isalpha()}
    words = keys - letters - {"0", "1"}
    paired = letters in _LETTER_PAIRS or (bool(words) and len(letters) <= 1)
    # "Unknown" and "none" beside yes and no are a third answer.
    answers = all(
        is_missing(value) or not is_placeholder(value) for value in cells.distinct[1][:100]
    )
    return keys <= set(TRUTH_WORDS) and paired and answers


@tagged("boolean_column")
@dataclass(frozen=True)
class Boolean(Column):
    #: The commonest spelling of no and of yes, by their codes 0 and 1.
    written: dict[int, str] = field(default_factory=dict, compare=False)
    kind = "boolean"
    categorical = True

    @classmethod
    def fit(cls, cells: Cells, reading: Reading, convention: str | None) -> Boolean:
        truths = list(map(truth_of, cells.distinct[1][: len(TRUTH_WORDS)]))
        spelt = commonest_spellings(cells, truths, (0.0, 1.0))
        return cls({int(truth): text for truth, text in spelt.items()})

    def level(self, code: float) -> str:
        return self.written.get(int(code), "yes" if code else "no")

    def encode(self, cells: Cells, reading: Reading) -> Array:
        values, unread = cells.convert(truth_of)
        reading.unread(cells, unread, "yes or no")
        return values[:, None]


@tagged("category_column")
@dataclass(frozen=True)
class Category(Column):
    #: Each common level's key, and its code.
    levels: dict[str, int]
    #: As in format 1: no other spelling matches, and only a file's "NA" is missing.
    verbatim: bool = False
    #: Whether letter case tells levels apart.
    cased: bool = False
    #: The codes of the rare levels by a hash of so many bits: of the key, or of the loose key.
    rare: dict[int, int] = field(default_factory=dict)
    bits: int = 0
    hashes_loosely: bool = False
    #: The common levels as they were spelt, if that differs from the key in more than ASCII case.
    #: An ONNX graph cannot fold those, so it lists them.
    spellings: tuple[str, ...] = ()
    #: Each common level's commonest spelling, by its key, where the two differ.
    written: dict[str, str] = field(default_factory=dict)
    kind = "category"
    categorical = True

    @classmethod
    def fit(cls, cells: Cells, reading: Reading, convention: str | None) -> Category:
        codes, values = cells.distinct
        own = list(map(typed_key, values))
        if cased := _case_matters(cells, own):
            own = [typed_key(value, True) for value in values]
        rows = Counter[str]()
        for key, count in zip(own, cells.counts.tolist()):
            rows[key] = rows.get(key, 0) + count
        if isinstance(cells.column.dtype, pd.CategoricalDtype) and cells.column.cat.ordered:
            keys = list(dict.fromkeys(typed_key(v, cased) for v in cells.column.cat.categories))
        else:
            keys = sorted(sorted(key for key in rows if key.isdecimal()), key=len)
            keys += sorted(key for key in rows if not key.isdecimal())
        # Where missing values are left empty, "NA" means something else, such as North America.
        missing = MISSING - {"na"} if (codes < 0).any() or "" in rows else MISSING
        keys = [key for key in keys if key.lower() not in missing]
        if sum(rows[key] == 1 for key in keys) >= _MANY_SINGLES and _is_noise(cells):
            keys = [key for key in keys if rows[key] != 1]
        levels = {key: at for at, key in enumerate(keys) if rows[key] >= FEWEST_SHARING}
        spellings = _unusual_spellings(values, own, MISSING.union(levels))
        written = {k: s for k, s in commonest_spellings(cells, own, levels).items() if s != k}
        column = cls(levels, cased=cased, spellings=spellings, written=written)
        if len(levels) == len(keys):
            return column
        bits = max((len(keys) - len(levels)).bit_length() + _SPARE_LEVEL_BITS, _FEWEST_BITS)
        loose = list(map(_loose_key, keys))
        hashed = loose if (loosely := len(set(loose)) == len(keys)) else keys
        rare = {_hash(hashed[at], bits): at for at, key in enumerate(keys) if key not in levels}
        return replace(column, rare=rare, bits=bits, hashes_loosely=loosely)

    def level(self, code: float) -> str:
        """Return the level that has this code, as the table spelt it."""
        key = next((key for key, own in self.levels.items() if own == code), None)
        return "rare level" if key is None else self.written.get(key, key)

    def encode(self, cells: Cells, reading: Reading) -> Array:
        def code(value: object) -> float:
            if self.verbatim:
                is_empty = reading.path and is_missing(value)
                return math.nan if is_empty else self.levels.get(level_key(value), UNSEEN)
            if (key := typed_key(value, self.cased)) in self.levels:
                return self.levels[key]
            loose = _loose_key(key)
            if (missing := is_missing(value)) and loose != "na":
                return math.nan
            hashed = _hash(loose if self.hashes_loosely else key, self.bits)
            other = math.nan if missing else self._loose.get(loose, UNSEEN)
            return self.rare.get(hashed, other)

        codes = cells.convert(code)[0]
        if cells.target is None:  # At fit they are the levels that were not worth keeping.
            reading.new_levels(cells, codes == UNSEEN)
        return codes[:, None]

    def with_new_levels(self, cells: Cells) -> Category:
        """Return the column with a code for each level of the cells that it has not seen.

        The codes are negative, so that a fitted model still takes them for unseen levels.
        """
        unseen = cells.take(np.flatnonzero(self.encode(cells, Reading())[:, 0] == UNSEEN))
        keys = dict.fromkeys(typed_key(value, self.cased) for value in unseen.distinct[1])
        lowest = min([UNSEEN, *self.levels.values()])
        added = {key: lowest - number for number, key in enumerate(keys, 1)}
        return replace(self, levels={**self.levels, **added})

    def details(self) -> dict[str, Any]:
        return {"levels": tuple(self.written.get(key, key) for key in self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        """The codes by loose key. Empty if two fitted levels differ only in what that ignores."""
        loose = {_loose_key(key): code for key, code in self.levels.items()}
        return loose if len(loose) == len(self.levels) else {}


def commonest_spellings(cells: Cells, keys: list[Any], shown: Container[Any]) -> dict[Any, str]:
    """Return the commonest text for each `shown` key. `keys` has one for each distinct value."""
    texts = [
        (-rows, value.strip(), key)
        for rows, value, key in zip(cells.counts.tolist(), cells.distinct[1], keys)
        if key in shown and isinstance(value, str)
    ]
    # The commonest comes last, and so replaces the others.
    return {key: text for _, text, key in sorted(texts, reverse=True)}


def _unusual_spellings(
    values: list[Any], keys: list[str], shown: frozenset[str]
) -> tuple[str, ...]:
    """Return the spellings of the `shown` keys, sorted so that they give away no order of rows."""
    texts = ((v, key) for v, key in zip(values, keys) if key in shown and isinstance(v, str))
    return tuple(
        sorted(v for v, key in texts if key != v and not (v.isascii() and key == v.lower()))
    )


def _hash(key: str, bits: int) -> int:
    digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> (64 - bits)


def _case_matters(cells: Cells, keys: list[str]) -> bool:
    """Return whether letter case tells levels apart: in codes such as kLm, or by the target."""
    if len(set(keys)) == len(keys):
        return False
    codes, values = cells.distinct
    cased, spellings = [typed_key(value, True) for value in values], defaultdict(set)
    for key, spelling in zip(keys, cased):
        spellings[key].add(spelling)
    clashes = {key for key, own in spellings.items() if len(own) > 1 and key not in MISSING}
    # People write a name in lower case, in capitals or with capital initials, and in one way more.
    odd = [
        sum(
            any(w not in (w.lower(), w.upper(), w.title()) for w in s.split())
            for s in spellings[key]
        )
        for key in clashes
    ]
    if sum(count > 1 for count in odd) > len(odd) / 3:
        return True
    if cells.target is None:
        return False
    rows = np.flatnonzero(np.array([*(key in clashes for key in keys), False])[codes])
    rows = rows[spread(len(rows), _TESTED_ROWS)]
    fine, coarse = (pd.factorize(np.array(k, dtype=object))[0][codes[rows]] for k in (cased, keys))
    return p_value(cells.target[rows], fine, coarse) < SIGNIFICANT


def _is_noise(cells: Cells) -> bool:
    """Return whether the levels that recur show no sign of telling the target."""
    codes = cells.distinct[0]
    rows = np.flatnonzero(np.append(cells.counts, 0)[codes] > 1)
    rows = rows[spread(len(rows), _TESTED_ROWS)]
    return cells.target is not None and p_value(cells.target[rows], codes[rows]) > _HINT
