"""Run a container's commands without a container, with a local Python in a sandbox."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from timeboxml.challenge.archives import copy_folder
from timeboxml.challenge.interpreter import Interpreter, find_interpreter
from timeboxml.challenge.platforms.containers import Container, Launch, Mount, platform_limits
from timeboxml.challenge.platforms.images import UNINSTALLED_LIBRARIES, Image
from timeboxml.challenge.sandbox import Sandbox, missing_sandbox, not_isolated
from timeboxml.challenge.source_scan import MAX_SOURCE_BYTES
from timeboxml.runtime.scratch import scratch_folder

APP = "/app"
#: This matches `/app` at the start of a path, but not in `/apple`, `src/app` or `{root}/app`. Its
#: group is the folder that follows.
_APP_PATH = re.compile(rb"(?<![\w./~})-])/app(?![\w.-])(/[\w.-]+)?")
_CODE_SUFFIXES = ("", ".py", ".sh", ".r", ".jl", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg")
_ISOLATION = Path(__file__).with_name("isolation")


@dataclass(frozen=True)
class LocalEngine:
    """An engine in which temporary folders stand in for the container's `/app`."""

    python: Interpreter
    image: Image
    #: Why no container can be used. It is empty if none was wanted.
    reason: str
    isolated: bool

    @classmethod
    def with_python(
        cls, given: str | None, image: Image, reason: str, isolated: bool
    ) -> LocalEngine:
        if isolated and missing_sandbox():
            raise not_isolated("without a container, the rehearsal", reason)
        wanted = ["python2.7", "python2"] if image.python_2 and not image.python else []
        name = given or next(filter(shutil.which, wanted), sys.executable)
        return cls(find_interpreter(name), image, reason, isolated)

    def describe(self) -> str:
        own, used = ("{}.{}".format(*v) for v in (self.image.python or (2, 7), self.python.version))
        isolation = "bubblewrap hides your files and the network"
        if not self.isolated:
            isolation = "the programs are not isolated from your files or the network, as asked"
        return (
            f"no container is used ({self.reason or 'as asked'}), so this is an approximation: "
            f"Python {used} ({self.python.executable}) stands in for {self.image.name}"
            f"{f' (Python {own})' if self.image.known else ''}, and a temporary folder for {APP}; "
            f"{isolation}"
        )

    @contextmanager
    def prepared(self, container: Container) -> Iterator[Launch]:
        with scratch_folder() as root:
            app = _AppFolder([mount for mount in container.mounts if not mount.keeps_path], root)
            paths = [container.environment.get("PYTHONPATH")]
            paths += [str(_ISOLATION)] if self.python.version >= (3, 0) else []
            hidden = ["timeboxml", "model", *(UNINSTALLED_LIBRARIES if self.image.known else ())]
            variables = {
                "PATH": f"{self._scripts(root)}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                "PYTHONPATH": os.pathsep.join(filter(None, paths)),
                "TIMEBOXML_HIDDEN_MODULES": " ".join(hidden),
                "TIMEBOXML_PYTHON": self.python.executable,
                "MPLBACKEND": "Agg",
            }
            commands = [list(map(app.moved, words)) for words in container.commands]
            for words in commands:
                if words and words[0] in self._python_names:
                    words[0] = self.python.executable
            folder = Path(app.moved(container.folder))
            data = [mount.source for mount in container.mounts if not mount.is_code]
            writable = [root, app.path, *data]
            measured = [path for path in writable if path.parent not in writable]
            if not self.isolated:
                yield Launch(commands, folder, measured, variables)
                return
            (root / "tmp").mkdir()
            confined = [
                Sandbox().around(
                    words,
                    readable=[*self.python.installation, _ISOLATION],
                    writable=writable,  # Each is mounted, so none can be swapped for a link.
                    scratch=root / "tmp",
                    limits=platform_limits(),
                    folder=folder,
                    variables=variables,
                )
                for words in commands
            ]
            yield Launch(confined, folder, measured)

    @property
    def _python_names(self) -> tuple[str, str]:
        return "python", f"python{self.python.version[0]}"

    def _scripts(self, root: Path) -> Path:
        """Return a folder whose `python` and `python3` start the chosen interpreter in a shell."""
        (root / "bin").mkdir()
        for name in self._python_names:
            path = root / "bin" / name
            path.write_bytes(b'#!/bin/sh\nexec "$TIMEBOXML_PYTHON" "$@"\n')
            path.chmod(0o755)
            path.with_suffix(".bat").write_bytes(b'@"%TIMEBOXML_PYTHON%" %*\r\n')
        return root / "bin"


class _AppFolder:
    """The folder that stands in for a container's `/app`, with a copy of its code.

    A step's first container takes the folder in which the step's data lies, so it needs no links,
    for which Windows asks a privilege. Another gets a new folder below `root`.
    """

    def __init__(self, mounts: Sequence[Mount], root: Path) -> None:
        self._data = {mount.target: mount.source for mount in mounts if not mount.is_code}
        unused = (path.parent for path in self._data.values())
        self.path = next((p for p in unused if not (p / "program").exists()), root / "app")
        self.path.mkdir(exist_ok=True)
        for mount in mounts:
            target = self.path / Path(mount.target).name
            if mount.is_code:
                self._copy_code(mount, target)
            elif target != mount.source:
                with suppress(OSError):  # Only a path that is not spelled out needs the link.
                    target.symlink_to(mount.source, target_is_directory=True)

    def moved(self, text: str) -> str:
        """Return a text with this machine's paths in place of those below `/app`."""
        return os.fsdecode(self._moved(os.fsencode(text))) if self._data else text

    def _moved(self, text: bytes) -> bytes:
        def replacement(found: re.Match[bytes]) -> bytes:
            # Backslashes would be escapes in source code, and Windows takes slashes too.
            if data := self._data.get(found[0].decode()):
                return os.fsencode(data.as_posix())
            return os.fsencode(self.path.as_posix()) + (found[1] or b"")

        return _APP_PATH.sub(replacement, text)

    def _copy_code(self, mount: Mount, target: Path) -> None:
        copy_folder(mount.source, target)
        for path in (target, *target.rglob("*")):
            is_source = path.is_file() and path.suffix.lower() in _CODE_SUFFIXES
            small = is_source and path.stat().st_size <= MAX_SOURCE_BYTES
            if small and b"\0" not in (text := path.read_bytes()) and _APP_PATH.search(text):
                path.write_bytes(self._moved(text))
            if mount.read_only:
                path.chmod(path.stat().st_mode & ~0o222)
