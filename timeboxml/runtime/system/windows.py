"""The contract on Windows, where a Job Object holds each process tree together."""

from __future__ import annotations

import msvcrt
import os
import re
import stat
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import psutil

from timeboxml.runtime.system import kernel32
from timeboxml.runtime.system.contract import KILLED_EXIT, ProcessTree, System, resident_bytes

assert sys.platform == "win32"  # Type checkers skip this module elsewhere.

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

#: A hidden console of the process's own. Ctrl-C does not reach it, and its children open no other.
_HIDDEN = subprocess.CREATE_NO_WINDOW
_SUSPENDED = 0x4
#: Before Python 3.13, one call can wait for about 60 pipes. Some of those are for spare workers.
_MOST_CPUS = 56
#: Killed processes keep their files open for a moment, and are awaited for at most so long.
_KILL_SECONDS, _KILL_POLL_SECONDS = 5.0, 0.002
#: Exit codes from here on are the system's own, such as that of an access violation.
_LEAST_CRASH_CODE = 0xC0000000
#: Neither an open nor a read-only file can be removed, so this script tries for half a minute.
_JANITOR = """
import contextlib, os, shutil, sys, time
def unlock(function, path, error):
    with contextlib.suppress(OSError):
        os.chmod(path, 0o700)
os.read(0, 1)
for _ in range(300):
    with contextlib.suppress(OSError):
        os.remove(sys.argv[1])
    shutil.rmtree(sys.argv[1], False, unlock)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


class _Job(ProcessTree):
    def __init__(self, command: Sequence[str], tied: bool, **options: Any) -> None:
        self._job = kernel32.JobObject(kill_on_close=tied)
        with ExitStack() as undo:
            undo.callback(self._job.close)
            # It runs only once it is in the job, or a child of its own could miss the job. In a
            # virtual environment, python.exe starts the real interpreter at once.
            self.process = subprocess.Popen(command, creationflags=_HIDDEN | _SUSPENDED, **options)
            undo.callback(self.process.kill)
            self._job.add(self.process.pid)
            psutil.Process(self.process.pid).resume()
            undo.pop_all()

    def pids(self) -> list[int]:
        return self._job.pids()

    def kill(self) -> None:
        self._job.kill(KILLED_EXIT)

    def close(self) -> None:
        self.kill()
        end = time.monotonic() + _KILL_SECONDS
        while self.pids() and time.monotonic() < end:
            time.sleep(_KILL_POLL_SECONDS)
        self._job.close()
        self.process.wait()


class Windows(System):
    name = "Windows"

    def quoted(self, argument: str) -> str:
        return argument if re.fullmatch(r"[\w.:/\\-]+", argument) else f'"{argument}"'

    def clock(self) -> float:
        # Before Python 3.13 time.monotonic ticks every 16 ms, and before 3.10 time.perf_counter
        # starts anew in each process.
        return kernel32.counter_seconds()

    def process_age(self) -> float:
        # Much of a start is spent waiting for the virus scanner, which no CPU time shows.
        return max(super().process_age(), time.time() - float(psutil.Process().create_time()))

    def start(
        self, command: Sequence[str], handles: Sequence[int] = (), tied: bool = True, **options: Any
    ) -> ProcessTree:
        if sys.__stderr__ is None:  # pythonw.exe has no streams to pass on.
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            options = {**streams, **options}
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
        with ExitStack() as stack:
            for handle in handles:
                os.set_handle_inheritable(handle, True)
                stack.callback(os.set_handle_inheritable, handle, False)
            return _Job(command, tied, startupinfo=inherited, **options)

    def start_confined(
        self, command: Sequence[str], cpus: Sequence[int], most_file_bytes: int | None
    ) -> ProcessTree:
        self.keep_on_cpus([os.getpid()], cpus)  # Children inherit that.
        return self.start(command, stdin=subprocess.DEVNULL)

    def describe_exit(self, code: int) -> str:
        return f"crashed with 0x{code:X}" if code >= _LEAST_CRASH_CODE else f"exit code {code}"

    def start_janitor(self, path: str) -> subprocess.Popen[bytes]:
        # A virtual environment's python.exe only starts the real one. If it is killed at that
        # moment, the real one stays suspended for ever.
        python = getattr(sys, "_base_executable", sys.executable)
        return subprocess.Popen(
            [python, "-I", "-S", "-c", _JANITOR, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=Path(python).parent,  # A working folder cannot be removed.
            creationflags=subprocess.DETACHED_PROCESS,  # It starts nothing, so it needs no console.
        )

    def handle_of(self, descriptor: int) -> int:
        return msvcrt.get_osfhandle(descriptor)

    def inherited_file(self, handle: int) -> int:
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

    def inherited_connection(self, handle: int) -> Connection:
        from multiprocessing.connection import PipeConnection

        return cast("Connection", PipeConnection(handle))

    def memory_bytes(self, pids: Sequence[int]) -> int:
        # Windows tells only a process's private pages from the others. The processes of a run share
        # the same libraries and data, so the largest shared part stands for all.
        parts = [_private_and_shared_bytes(pid) for pid in pids]
        return sum(private for private, _ in parts) + max((part[1] for part in parts), default=0)

    def file_facts(self, entry: os.DirEntry[str]) -> tuple[bool, int]:
        try:
            facts = os.lstat(entry)  # A folder's listing has the size at which a file was opened.
        except PermissionError:  # The file is being deleted.
            facts = entry.stat(follow_symlinks=False)
        is_link = facts.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
        return stat.S_ISDIR(facts.st_mode) and not is_link, facts.st_size // max(1, facts.st_nlink)

    def usable_cpus(self) -> list[int]:
        # A process that spans several processor groups has no mask.
        return (psutil.Process().cpu_affinity() or super().usable_cpus())[:_MOST_CPUS]

    def keep_on_cpus(self, pids: Sequence[int], cpus: Sequence[int]) -> None:
        for pid in pids:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if set(process.cpu_affinity()).difference(cpus):
                    process.cpu_affinity(list(cpus))

    def held_names(self, names: Iterable[str]) -> set[str]:
        return set(filter(kernel32.mutex_exists, names))

    def hold_name(self, name: str) -> AbstractContextManager[object] | None:
        if (handle := kernel32.new_mutex(name)) is None:
            return None
        holder = ExitStack()
        holder.callback(kernel32.close_handle, handle)
        return holder


def _private_and_shared_bytes(pid: int) -> tuple[int, int]:
    with suppress(psutil.Error, OSError):
        usage = psutil.Process(pid).memory_full_info()
        return usage.uss, max(0, usage.rss - usage.uss)
    return resident_bytes(pid), 0
