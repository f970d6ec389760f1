"""The commands' warnings and hints."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

from timeboxml.runtime.system import SYSTEM


def as_argument(path: Path) -> str:
    """Return the path as a user must type it into this system's shell."""
    return SYSTEM.quoted(f"./{path}" if str(path).startswith("-") else str(path))


def warn(messages: Iterable[str]) -> None:
    sys.stdout.flush()
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)
