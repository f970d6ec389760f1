"""AutoML that meets its deadline.

The names in `__all__` are the public interface. Every submodule is private.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from timeboxml.engine.entry import Entry
    from timeboxml.errors import InputError

__version__ = "0.1.0"
__all__ = ["Entry", "InputError"]

_HOMES = {
    "Entry": "timeboxml.engine.entry",
    "InputError": "timeboxml.errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: every helper process imports this package, on the budget's clock.
    if name not in _HOMES:
        raise AttributeError(f"module 'timeboxml' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
