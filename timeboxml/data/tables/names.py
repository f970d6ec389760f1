"""Column names: matching them however they are typed, and finding the row that holds them."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from timeboxml.errors import InputError, error_at

#: The separator and the header are looked for in this many rows.
HEAD_ROWS = 100
_LISTED_NAMES = 12


def name_key(name: object) -> str:
    """Names match whatever their letter case, and their spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def listed(names: Iterable[Any]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:_LISTED_NAMES]) + ", ..." * (len(shown) > _LISTED_NAMES)


def find_columns(wanted: Iterable[Any], names: Iterable[Any], path: Path | None) -> list[Any]:
    """The table's own spelling of each wanted name."""
    wanted, own = list(wanted), dict.fromkeys(names)
    # A column that one name claims exactly is no stand-in for another.
    claimed, alike = set(wanted), dict[str, list[Any]]()
    for name in own:
        if name not in claimed:
            alike.setdefault(name_key(name), []).append(name)
    found = []
    for name in wanted:
        matches = [name] if name in own else alike.get(name_key(name), [])
        if len(matches) != 1:
            spare = [str(other) for other in own if other not in claimed]
            close = matches or difflib.get_close_matches(str(name), spare, n=1)
            remedy = f"did you mean {close[0]!r}?" if close else f"add it; there are {listed(own)}"
            problem = f"no column {name!r}; {remedy}"
            raise error_at(path, None, problem) if path else InputError(problem)
        found.append(matches[0])
    return found


def match_counts(rows: Iterable[Sequence[str]], expected: Sequence[str]) -> Iterator[int]:
    """How many of the expected names each row holds."""
    wanted = set(map(name_key, expected))
    return (len(wanted.intersection(map(name_key, set(cells)))) for cells in rows)


def header_position(path: Path, head: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """Titles and export details above the header fill few cells, or lack the expected names."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells in head]
    if not any(filled):
        raise error_at(path, None, "holds no table; give a header and some rows")
    if len(head[0]) == 2 and head[0][1].strip():  # Such as an unnamed index and one column.
        filled[0] = 2
    full = [at for at, count in enumerate(filled) if count > max(filled) / 2]
    best, most = full[0], 0
    for at, count in zip(full, match_counts((head[at] for at in full), expected)):
        if count > most:
            best, most = at, count
        if most == len(expected):
            break
    return best


def unnamed(number: int) -> str:
    return f"column {number}"


def column_names(path: Path, header: Sequence[str]) -> list[str]:
    names = [cell.strip() or unnamed(number) for number, cell in enumerate(header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise error_at(path, None, f"{count} columns are named {name!r}; give each its own name")
    return names
