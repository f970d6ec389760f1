"""Numbers, dates and gaps as people spell them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

MISSING = frozenset(("", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "null", "<na>"))
#: These mean a gap among numbers or dates, but may be a category's name.
PLACEHOLDERS = frozenset(
    ("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "missing", "unknown", "#div/0!")
)
_DECORATION = re.compile(
    r"[$€£¥%]|(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))"
    r"|^(?:usd|eur|gbp)|(?:usd|eur|gbp)$"
)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:(?:[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(?:\{mark}\d*)?|\{mark}\d+)"
        r"(?:e[+-]?\d+)?|inf|infinity)"
    )
    for mark, group in (".,", ",.")
}
_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|(?:[a-z]+,? )?"
    rf"(?:\d\d?(?:st|nd|rd|th|\.)?[ -]?{_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?)"
    rf"[ ,-]*(?:\d{{4}}|\d\d)){_TIME}",
    re.I,
)
_NUMERIC_DATE = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d)({_TIME})")
#: POSIX's rule for a two-digit year.
_CENTURY_PIVOT = 69


def parse_number(text: str, decimal: str) -> float | None:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    if decimal == "." and "_" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    bare = _DECORATION.sub("", text.lower()).replace("\N{MINUS SIGN}", "-").strip()
    bare = re.sub(r"^\((.*)\)$|^(.*\d)-$|^-\s+", r"-\1\2", bare)  # Accountants' negatives.
    if not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))
    return value / 100 if text.endswith("%") else value


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some text proves: it is a number with that one and none with the other."""
    marks: set[str] = set()
    for text in texts:
        if "," in text or "." in text:
            readable = [mark for mark in ".," if parse_number(text, mark) is not None]
            marks.update(readable if len(readable) == 1 else ())
    return marks


def parse_date(text: str, day_first: bool) -> pd.Timestamp | None:
    if parts := _NUMERIC_DATE.fullmatch(text):
        first, _, second, year, time = parts.groups()
        if len(year) == 2:
            year = f"{19 if int(year) >= _CENTURY_PIVOT else 20}{year}"
        day, month = (first, second) if day_first else (second, first)
        if not 1 <= int(month) <= 12:
            return None
        text = f"{year}-{month:0>2}-{day:0>2}{time}"
    elif not _CLEAR_DATE.fullmatch(text):
        return None
    try:
        moment = pd.Timestamp(text)
    except (ValueError, OverflowError):
        return None
    return moment.tz_convert(None) if moment.tzinfo else moment


def level_key(value: object) -> str:
    """One spelling for a category: 1, 1.0 and "1" are the same, and so are "Yes" and " yes"."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return str(int(text))
    number = parse_number(text, ".") if re.fullmatch(r"[+-]?[\d.]+", text) else None
    if number is not None and math.isfinite(number):
        return str(int(number)) if number.is_integer() else repr(number)
    # Single letters are often codes, in which case matters.
    return " ".join(text.casefold().split()) if len(text) > 1 else text
