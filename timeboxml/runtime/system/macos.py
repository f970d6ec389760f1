"""The contract on macOS, which can neither pin a process to cores nor adopt orphans."""

from __future__ import annotations

import ctypes
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from timeboxml.runtime.system.contract import ProcessTree, resident_bytes
from timeboxml.runtime.system.posix import Posix, Sessions, start_limited

assert sys.platform != "win32"  # Type checkers skip this module elsewhere.

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

#: Builds of Python for old releases of macOS have neither this constant nor `time.clock_gettime`.
_CLOCK_MONOTONIC = getattr(time, "CLOCK_MONOTONIC", 6)
_TIMESPEC = ctypes.c_long * 2
_LIBC = ctypes.PyDLL(None)
#: A process that multiplies faster than it is killed is left after so many rounds.
_MOST_SWEEPS = 20
#: With the default of 8 KB, the search would wait for thousands of reads of each large model.
_SOCKET_BUFFER_BYTES = 2**19


class _Swept(Sessions):
    """Sessions that are searched for processes before they are killed."""

    def close(self) -> None:
        for _ in range(_MOST_SWEEPS):
            if self._closed or not self.pids():
                break
            self.kill()
        super().close()


class MacOS(Posix):
    name = "macOS"
    unlimited = (
        "macOS cannot hold a submission to its cores or stop a process that detaches itself, "
        "and the limits miss deleted files that stay open and overcount shared memory"
    )

    def clock(self) -> float:
        # time.monotonic will not do: before Python 3.10, macOS starts it anew in each process.
        moment = _TIMESPEC()
        _LIBC.clock_gettime(_CLOCK_MONOTONIC, moment)
        return float(moment[0] + moment[1] * 1e-9)

    def start_confined(
        self, command: Sequence[str], cpus: Sequence[int], most_file_bytes: int | None
    ) -> ProcessTree:
        return _Swept(start_limited(command, most_file_bytes), tied=False)

    def pipe(self) -> tuple[Connection, Connection]:
        ends = super().pipe()
        for end in ends:
            with socket.fromfd(end.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as copy:
                copy.setblocking(True)  # A program's default time-out would reach the original.
                for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                    with suppress(OSError):  # The system's maximum may be lower.
                        copy.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER_BYTES)
        return ends

    def memory_bytes(self, pids: Sequence[int]) -> int:
        # Telling shared pages apart needs a privilege here, and can hang.
        return sum(map(resident_bytes, pids))
