"""Format 2: a zip of `header.json`, `content.json`, NumPy arrays and perhaps marked pickles."""

from __future__ import annotations

import io
import json
import platform
import sys
import zipfile
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from timeboxml import __version__
from timeboxml.errors import InputError, error_at, one_line
from timeboxml.persistence.codec import Encoder, UnknownTag, decoder
from timeboxml.persistence.restricted import load_pickle, refusal

ARCHIVE_VERSION = 2
#: Unpacked. The arrays are stored as they are, so only the JSON can be larger than the file.
MOST_JSON_BYTES = 2**30
_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "lightgbm")
_HEADER, _CONTENT = "header.json", "content.json"
#: The number by which a zip names the system that wrote it.
_UNIX = 3


def loaded_versions() -> dict[str, str]:
    """Return the versions of timeboxml, of Python and of the libraries that are in use."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    return {"timeboxml": __version__, "python": platform.python_version(), **loaded}


def archive_versions(file: IO[bytes]) -> dict[str, str]:
    """Return the versions that wrote a file which `read_archive` has accepted."""
    with zipfile.ZipFile(file) as archive:
        return dict(json.loads(archive.read(_HEADER)).get("versions", {}))


def write_archive(file: IO[bytes], kind: str, content: object) -> None:
    encoder = Encoder()
    text = json.dumps(encoder.encode(content), allow_nan=False, separators=(",", ":"))
    header = {
        "format": f"timeboxml {kind}",
        "format_version": ARCHIVE_VERSION,
        "versions": loaded_versions(),
        "pickled": list(encoder.pickled),
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(_HEADER), json.dumps(header, indent=1))
        archive.writestr(_entry(_CONTENT), text, zipfile.ZIP_DEFLATED, compresslevel=1)
        for number, array in enumerate(encoder.arrays):
            with archive.open(_entry(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        for number, pickled in enumerate(encoder.pickles):
            archive.writestr(_entry(f"pickles/{number}.pickle"), pickled)


def _entry(name: str) -> zipfile.ZipInfo:
    """Return a member's header. It has no time of writing and is the same on every system."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = _UNIX
    return entry


def read_archive(file: IO[bytes], kind: str, shown: Path | str, allow_pickle: bool | None) -> Any:
    """Read a file.

    With `allow_pickle` None it builds only listed classes, with True any class, and with False it
    refuses all pickles.
    """
    header: dict[str, Any] = {}
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if sum(member.file_size - member.compress_size for member in members) > MOST_JSON_BYTES:
                raise error_at(
                    shown,
                    None,
                    f"unpacks to over {MOST_JSON_BYTES >> 30} GB of text; save it again",
                )
            header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else {}
            if header.get("format") != f"timeboxml {kind}":
                raise error_at(
                    shown, None, f"not a timeboxml {kind}; give a file that timeboxml saved"
                )
            if header["format_version"] > ARCHIVE_VERSION:
                raise UnknownTag

            @cache
            def array(number: int) -> Any:
                with archive.open(f"arrays/{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            def pickled(number: int) -> Any:
                if allow_pickle is not None and not allow_pickle:
                    raise refusal(shown, f"holds {', '.join(header['pickled'])} as a pickle")
                member = io.BytesIO(archive.read(f"pickles/{number}.pickle"))
                return load_pickle(member, shown, allow_pickle)

            return json.loads(archive.read(_CONTENT), object_hook=decoder(array, pickled))
    except InputError:
        raise
    except UnknownTag:
        raise error_at(
            shown, None, f"saved in a newer format; upgrade to {saved_with(header, 1)}"
        ) from None
    except Exception as error:  # A damaged zip, or a pickle, may raise anything.
        if header.get("pickled") and not isinstance(error, zipfile.BadZipFile):
            raise unpickling_failure(shown, error, header) from None
        raise error_at(
            shown, None, f"is damaged ({one_line(error)}); copy or save it again"
        ) from None


def unpickling_failure(shown: Path | str, error: Exception, header: dict[str, Any]) -> InputError:
    remedy = f"if the file is whole, install what it was saved with: {saved_with(header)}"
    return error_at(shown, None, f"cannot be loaded ({one_line(error)}); {remedy}")


def saved_with(header: dict[str, Any], count: int | None = None) -> str:
    versions = list(header.get("versions", {}).items())[:count]
    return ", ".join(f"{name} {version}" for name, version in versions) or "unknown"
