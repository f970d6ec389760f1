"""The commands' warnings and hints."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path


def as_argument(path: Path) -> str:
    """Return the path as a user must type it into this system's shell."""
    text = f"./{path}" if str(path).startswith("-") else str(path)
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:/\\-]+", text) else f'"{text}"'


def warn(messages: Iterable[str]) -> None:
    sys.stdout.flush()
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)
