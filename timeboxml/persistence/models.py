"""Model files of any format."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from timeboxml.data.atomic import replacing
from timeboxml.errors import error_at
from timeboxml.persistence.archive import archive_versions, read_archive, write_archive
from timeboxml.persistence.format1.files import FORMAT_NAME, HEAD_BYTES, read_format1
from timeboxml.persistence.restricted import load_pickle

_KIND = "model"
_ZIP_START = b"PK"


def save_model(content: object, path: Path) -> None:
    with replacing(path) as file:
        write_archive(file, _KIND, content)


def load_model(path: Path, allow_pickle: bool | None) -> Any:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        file.seek(0)
        if head.startswith(_ZIP_START):
            return read_archive(file, _KIND, path, allow_pickle)
        if FORMAT_NAME in head:
            return read_format1(file, path, allow_pickle)
    raise error_at(path, None, "not a timeboxml model; give a file that timeboxml saved")


def saved_versions(path: Path) -> dict[str, str]:
    """Return the versions that saved a model which `load_model` has accepted."""
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_START)) == _ZIP_START
        file.seek(0)
        if is_zip:
            return archive_versions(file)
        return dict(load_pickle(file, path, None).get("versions", {}))


def as_bytes(content: object) -> bytes:
    """Return a model file's bytes, which a pickle can hold without naming a private class."""
    file = io.BytesIO()
    write_archive(file, _KIND, content)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    return read_archive(io.BytesIO(data), _KIND, "the pickled model", allow_pickle=True)
