"""What this package needs from an operating system."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, cast

import psutil

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


#: As in a shell, a command that a signal killed exits with this plus the signal's number.
SIGNAL_EXIT_BASE = 128
KILLED_EXIT = SIGNAL_EXIT_BASE + 9
#: On Linux, files in this folder are memory.
SHARED_MEMORY_FOLDER = "/dev/shm"


class ProcessTree(ABC):
    """A process that was started here, and every process that it starts."""

    process: subprocess.Popen[bytes]

    @abstractmethod
    def pids(self) -> list[int]:
        """Return the ids of the processes that are running."""

    @abstractmethod
    def kill(self) -> None:
        """Kill the processes, without waiting for them to end."""

    @abstractmethod
    def close(self) -> None:
        """Kill the processes and wait for them. A second call does nothing."""


class System(ABC):
    """The calls that differ between Linux, macOS and Windows."""

    #: The system's name, for messages. No code branches on it.
    name: str
    #: A sentence on the limits that a supervised command cannot be held to, if there are any.
    unlimited = ""
    #: Whether a process that has loaded the numerical libraries may fork.
    can_fork = False
    #: Whether bubblewrap exists for this system.
    has_bubblewrap = False

    @abstractmethod
    def clock(self) -> float:
        """Return the seconds on a fine, monotonic clock that all processes of the machine share."""

    def quoted(self, argument: str) -> str:
        """Return a command's argument as a user must type it into this system's shell."""
        return shlex.quote(argument)

    def process_age(self) -> float:
        """Return the seconds since this program began. Call this before any waiting."""
        # A shell may run its last command in its own process, whose creation is then long past.
        return time.process_time()

    @abstractmethod
    def start(
        self, command: Sequence[str], handles: Sequence[int] = (), tied: bool = True, **options: Any
    ) -> ProcessTree:
        """Start a command, with `Popen`'s options, that has no window and gets no Ctrl-C.

        It inherits `handles`. If it is `tied`, it is killed when this process ends in any way.
        """

    @abstractmethod
    def start_confined(
        self, command: Sequence[str], cpus: Sequence[int], most_file_bytes: int | None
    ) -> ProcessTree:
        """Start a supervised command, from a process that does nothing else and shares its limits.

        Closing the tree also kills processes that have detached themselves.
        """

    @abstractmethod
    def describe_exit(self, code: int) -> str:
        """Return a few words on a command's exit code, which is not zero."""

    @abstractmethod
    def start_janitor(self, path: str) -> subprocess.Popen[bytes]:
        """Start a process that outlives this one, and removes the path when its input closes."""

    def pipe(self) -> tuple[Connection, Connection]:
        """Return the two ends of a connection to a worker."""
        from multiprocessing.connection import Pipe

        ours, theirs = cast("tuple[Connection, ...]", Pipe())  # Windows has a class of its own.
        return ours, theirs

    def handle_of(self, descriptor: int) -> int:
        """Return the handle by which a child can inherit an open file."""
        return descriptor

    def inherited_file(self, handle: int) -> int:
        """Return a descriptor for reading the file that this process has inherited."""
        return handle

    @abstractmethod
    def inherited_connection(self, handle: int) -> Connection:
        """Return the end of a `pipe` that this process has inherited."""

    @abstractmethod
    def memory_bytes(self, pids: Sequence[int]) -> int:
        """Return the processes' resident memory, with shared pages counted once if possible."""

    @abstractmethod
    def file_facts(self, entry: os.DirEntry[str]) -> tuple[bool, int]:
        """Return whether an entry is a real folder and not a link, and its bytes on the disk."""

    def unseen_file_bytes(self, pids: Sequence[int]) -> tuple[int, int]:
        """Return the bytes of the processes' files in memory, and of nameless ones on disk."""
        return 0, 0

    def mapped_file_bytes(self, pids: Sequence[int]) -> int:
        """Return the bytes of those files in memory that are part of `memory_bytes` too."""
        return 0

    def usable_cpus(self) -> list[int]:
        return list(range(os.cpu_count() or 1))

    def keep_on_cpus(self, pids: Sequence[int], cpus: Sequence[int]) -> None:  # noqa: B027
        """Move back whatever has taken other CPUs, which every program is free to do."""

    def held_names(self, names: Iterable[str]) -> set[str]:
        """Return those of the names that a process of this machine holds."""
        return set()

    def hold_name(self, name: str) -> AbstractContextManager[object] | None:
        """Take a name until the context or this process ends. Return None if another holds it."""
        return nullcontext()


def resident_bytes(pid: int) -> int:
    with suppress(psutil.Error, OSError):
        return int(psutil.Process(pid).memory_info().rss)
    return 0
