"""Starting a function of this very copy of the package in a new interpreter."""

from __future__ import annotations

import json
import sys
from pathlib import Path

_PACKAGE_PARENT = str(Path(__file__).resolve().parents[2])
_BOOTSTRAP = (
    "import importlib, json, sys; "
    "first, path, module, name, arguments = json.loads(sys.argv.pop()); "
    "sys.path[:] = [first, *path]; importlib.import_module('timeboxml'); sys.path[:] = path; "
    "getattr(importlib.import_module(module), name)(*arguments)"
)


def python_command(module: str, function: str, *arguments: object) -> list[str]:
    """The caller's `__main__` is not imported again, so its script needs no guard."""
    path = [str(Path(entry).absolute()) for entry in sys.path]
    call = json.dumps([_PACKAGE_PARENT, path, module, function, arguments])
    return [sys.executable, "-c", _BOOTSTRAP, call]
