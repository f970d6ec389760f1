"""Numbers and names as a report's sentences give them: rounded, for a reader who is no expert."""

from __future__ import annotations

from collections.abc import Sequence

#: A sentence names so many things, and counts the others.
_NAMED = 4


def amount(value: float) -> str:
    """Return a number with three significant digits, or from 100 up as a whole number."""
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """Return a percentage, with enough decimals that it is not rounded to 0% or to 100%."""
    if not 0 < (gap := min(share, 1 - share)) < 0.095:
        return f"{share:.0%}"
    return f"{share:.{1 if gap >= 0.001 else 2 if gap >= 0.0001 else 4}%}"


def ratio_percent(part: float, whole: float) -> str:
    return percent(part / whole) if whole else "none"


def joined(names: Sequence[str]) -> str:
    """Return the names as a list in a sentence, such as "a, b and c" or "a, b, c, d and 7 more"."""
    if len(names) > _NAMED + 1:
        names = [*names[:_NAMED], f"{len(names) - _NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def named(name: object) -> str:
    return f"“{name}”"


def sentence(text: str) -> str:
    """Return one of the fit's messages with a capital and a full stop. A name keeps its case."""
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.isalpha() else text).rstrip(".") + "."
