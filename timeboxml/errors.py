"""The errors and warnings that a user can act on, and what helps to word them."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message is one line that gives the place, the cause and the remedy."""


class CheckpointMismatch(InputError):
    """A checkpoint's trials are of other data, or of other options."""


def error_at(path: Path | str, line: int | None, problem: str) -> InputError:
    place = f"{path}, line {line}" if line else str(path)
    return InputError(f"{place}: {problem}")


def warn_caller(messages: Iterable[str]) -> None:
    """Give warnings that name the user's own line, however deep in this package they arise."""
    for message in messages:
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        ours = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("timeboxml."), frames)
        warnings.warn(message, stacklevel=1 + len(list(ours)))


def one_line(error: BaseException) -> str:
    """Describe any exception briefly enough for a table cell or a run record."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"[:300]


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
