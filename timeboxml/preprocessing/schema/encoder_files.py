"""Where a sentence encoder's files are: in a folder, in Hugging Face's cache, or on its hub."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from timeboxml.errors import InputError, one_line

TOKENIZER = "tokenizer.json"
#: The first that exists is used. The quantised network is several times faster.
NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub")
_REMEDY = "name one that has them, such as Xenova/all-MiniLM-L6-v2"


class EncoderFiles(NamedTuple):
    #: A name on the hub, or a folder's absolute path.
    name: str
    #: One of `NETWORKS`.
    network: str
    folder: Path


def require_packages(name: str) -> None:
    if missing := [package for package in _PACKAGES if not find_spec(package)]:
        raise InputError(
            f"the text encoder {name!r} needs {missing[0]}; install timeboxml with its extra text"
        )


def local_files(name: str, networks: tuple[str, ...] = NETWORKS) -> EncoderFiles | None:
    """Those on this machine, if it has them. Nothing is sent or downloaded."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(name)
    if not folder.is_absolute():
        cached = None
        with suppress(ValueError):  # Not a name that the hub allows.
            cached = try_to_load_from_cache(name, TOKENIZER)
        if not isinstance(cached, str):
            return None
        folder = Path(cached).parent
    found = [one for one in NETWORKS if one in networks and (folder / one).is_file()]
    whole = found and (folder / TOKENIZER).is_file()
    return EncoderFiles(name, found[0], folder) if whole else None


def needs_no_download(name: str) -> bool:
    return Path(name).is_dir() or bool(find_spec("huggingface_hub") and local_files(name))


def requested_files(name: str, networks: tuple[str, ...] = NETWORKS) -> EncoderFiles:
    """Those of an encoder that the user has named, downloaded if need be."""
    require_packages(name)
    path = Path(name).expanduser()
    is_path = path.is_dir() or path.is_absolute() or name.startswith(".") or name.count("/") > 1
    name = str(path.absolute()) if is_path else name
    if found := local_files(name, networks):
        return found
    if is_path and not path.is_dir():
        raise InputError(f"the text encoder {name!r} is no folder; name a folder, or a hub's model")
    if not is_path:
        _download(name, networks)
    if found := local_files(name, networks):
        return found
    wanted = f"{TOKENIZER} or {networks[-1]}"
    raise InputError(f"the text encoder {name!r} lacks {wanted}; {_REMEDY}")


def _download(name: str, networks: tuple[str, ...]) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        hf_hub_download(name, TOKENIZER)
        for network in networks:
            with suppress(EntryNotFoundError):
                hf_hub_download(name, network)
                return
    except Exception as error:  # The hub's client lets those of its HTTP library through.
        cause = f"is no folder, and could not be downloaded ({one_line(error)[:120]})"
        remedy = "check the name and the connection"
        raise InputError(f"the text encoder {name!r} {cause}; {remedy}") from error


def files_in_background(name: str) -> Future[EncoderFiles]:
    """A download cannot be interrupted, so a fit must be able to go on, and exit, without it."""
    require_packages(name)
    future: Future[EncoderFiles] = Future()

    def fetch() -> None:
        try:
            future.set_result(requested_files(name))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return future
