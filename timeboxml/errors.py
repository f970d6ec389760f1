"""The error that a user can mend."""

from __future__ import annotations

from pathlib import Path


class InputError(ValueError):
    """Bad input. The message is one line that gives the place, the cause and the remedy."""


def error_at(path: Path | str, line: int | None, problem: str) -> InputError:
    place = f"{path}, line {line}" if line else str(path)
    return InputError(f"{place}: {problem}")


def one_line(error: BaseException) -> str:
    """Describe any exception briefly enough for a table cell or a run record."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"[:300]
