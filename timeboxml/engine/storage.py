"""Saved models: one file, holding a header and then the model, each as a pickle."""

from __future__ import annotations

import pickle
import platform
import sys
from pathlib import Path
from typing import Any, TypeVar

from timeboxml import __version__
from timeboxml.data.atomic import replacing
from timeboxml.errors import error_at, one_line

FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "lightgbm")
_FORMAT_NAME = "timeboxml model"
#: Every header starts within these bytes, so another file is refused before it is unpickled.
_HEAD_BYTES = 64

Saved = TypeVar("Saved")


def _versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    return {"timeboxml": __version__, "python": platform.python_version(), **loaded}


def save_model(model: object, path: Path) -> None:
    header = {"format": _FORMAT_NAME, "format_version": FORMAT_VERSION, "versions": _versions()}
    with replacing(path) as file:
        pickle.dump(header, file, protocol=4)
        pickle.dump(model, file, protocol=4)


def load_model(path: Path, expected: type[Saved]) -> Saved:
    """Unpickling runs code: load only files that you trust."""
    with path.open("rb") as file:
        if _FORMAT_NAME.encode() not in file.read(_HEAD_BYTES):
            raise error_at(path, None, "not a timeboxml model; give a file that timeboxml saved")
        file.seek(0)
        header: dict[str, Any] = {}
        try:
            header = pickle.load(file)
            model = pickle.load(file) if header["format_version"] <= FORMAT_VERSION else None
        except Exception as error:  # Unpickling may raise anything.
            saved = ", ".join(f"{name} {v}" for name, v in header.get("versions", {}).items())
            remedy = f"if the file is whole, install what it was saved with: {saved or 'unknown'}"
            raise error_at(path, None, f"cannot be loaded ({one_line(error)}); {remedy}") from None
    if model is None:
        newer = header["versions"]["timeboxml"]
        raise error_at(path, None, f"saved in a newer format; upgrade to timeboxml {newer}")
    if not isinstance(model, expected):
        kind = type(model).__name__
        raise error_at(path, None, f"holds a {kind}; load it the same way that it was saved")
    return model
