"""Running a command under bubblewrap: no network, and no files but those that it is given."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from timeboxml.runtime.limits import thread_environment

_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SETTINGS = ("alternatives", "fonts", "group", "hosts", "ld.so.cache", "localtime", "passwd", "R")
_SYSTEM = (
    *(Path(prefix, part) for prefix in ("/", "/usr", "/usr/local") for part in _PROGRAMS),
    *(Path("/etc", name) for name in _SETTINGS),
    *map(Path, ("/usr/include", "/usr/share", "/sys/devices/system", "/sys/fs/cgroup")),
)
#: Root would otherwise keep the right to undo the mounts.
_CONFINED = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--hostname", "localhost")
#: Any other variable may hold a secret.
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Sandbox:
    #: Files and folders that stay out of sight even if they lie inside a readable folder.
    hidden: Sequence[Path] = ()

    def around(
        self,
        command: Sequence[str],
        *,
        readable: Iterable[Path],
        writable: Iterable[Path],
        scratch: Path,
        cores: int,
        folder: Path | None = None,
    ) -> list[str]:
        """The command that runs `command` inside. Every path keeps its name there."""
        shown = [*_SYSTEM, *readable]
        mounts = [
            (Path("/tmp"), ["--bind", str(scratch)]),
            *((path, ["--ro-bind-try", str(path)]) for path in shown),
            *((path, ["--bind", str(path)]) for path in (scratch, *writable)),
            *self._masks(shown),
        ]
        mounts.sort(key=lambda mount: len(mount[0].parts))  # An outer mount covers an inner one.
        variables = {
            **{name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ},
            **thread_environment(cores),
            **{"HOME": scratch, "TMPDIR": scratch, "PYTHONUNBUFFERED": "1"},
        }
        return [
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *("bwrap", *_CONFINED, "--proc", "/proc", "--dev", "/dev"),
            *(str(word) for target, how in mounts for word in (*how, target)),
            *("--remount-ro", "/", "--chdir", str(folder or scratch), "--", *command),
        ]

    def _masks(self, shown: Sequence[Path]) -> Iterable[tuple[Path, list[str]]]:
        secrets = [path.resolve() for path in self.hidden if path.exists()]
        for folder in shown:
            real = folder.resolve()
            for path in secrets:
                if real in path.parents:
                    cover = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
                    yield folder / path.relative_to(real), cover


@cache
def missing_sandbox() -> str:
    """Why nothing can be isolated on this machine, or an empty text if it can."""
    trial = Sandbox().around(["true"], readable=(), writable=(), scratch=Path("/tmp"), cores=1)
    done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode == 127:
        return "bubblewrap is not installed"
    return f"bubblewrap does not run: {done.stderr.strip()[:200]}" if done.returncode else ""
