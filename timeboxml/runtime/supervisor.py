"""Hold a command's whole process tree to a deadline and to limits of cores, memory and disk."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Callable

from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.cores import claimed_cpus
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.launch import python_command
from timeboxml.runtime.limits import GIGABYTE, Limits, thread_environment
from timeboxml.runtime.memory import MemoryGauge
from timeboxml.runtime.storage import DiskLimit, StorageGauge
from timeboxml.runtime.system import SYSTEM
from timeboxml.runtime.system.contract import KILLED_EXIT

#: Limits are checked only so often, so a submission can pass one for a moment.
SUPERVISOR_POLL_SECONDS = 0.05
#: The time at each poll for adding up file sizes. A longer walk goes on at the next poll.
WALK_SECONDS = 0.005
#: Only the end of the output is kept, so a flood fills neither memory nor disk.
KEPT_OUTPUT_BYTES = 1_000_000


@dataclass(frozen=True)
class Ending:
    """How a supervised command ended, and the last of what it printed."""

    status: Status
    detail: str
    peak_memory_bytes: int
    output: str
    #: The exit code of a command that ended by itself.
    exit_code: int = 0


def supervise(
    command: Sequence[str],
    deadline: Deadline,
    limits: Limits,
    scratch: Path,
    on_tick: Callable[[int], None] = lambda memory_bytes: None,
    folder: Path | None = None,
    disk: DiskLimit | None = None,
    variables: Mapping[str, str] | None = None,
) -> Ending:
    """Run a command in `folder`, or else in `scratch`, its temporary folder, which is removed.

    `variables` are added to the command's environment.
    """
    gauge, storage, peak = MemoryGauge(), StorageGauge(disk), 0
    exit_code = 0
    verdict: tuple[Status, str] | None = None
    with ExitStack() as stack:
        cpus = stack.enter_context(claimed_cpus(limits.cores))
        most_file_bytes = disk and disk.most_bytes
        watched = (command, dict(variables or {}), cpus, str(scratch), deadline.at, most_file_bytes)
        tree = SYSTEM.start(
            python_command("timeboxml.runtime.subreaper", "watch", *watched),
            tied=False,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            cwd=folder or scratch,
            env={**os.environ, **supervised_environment(limits, scratch)},
        )
        subreaper = stack.enter_context(closing(tree)).process
        output = _Output(subreaper)
        # This closes the subreaper's input, whereupon it kills the command and cleans up.
        stack.callback(subreaper.communicate)
        while verdict is None:
            output.join(min(SUPERVISOR_POLL_SECONDS, deadline.remaining))
            pids = [pid for pid in tree.pids() if pid != subreaper.pid]
            SYSTEM.keep_on_cpus(pids, cpus)
            resident = gauge.measure(pids)
            in_files, on_disk = storage.measure(pids, resident, Deadline.after(WALK_SECONDS))
            memory = resident + in_files
            peak = max(peak, memory)
            on_tick(memory)
            code = subreaper.poll()
            if code is not None and not (code == KILLED_EXIT and deadline.passed):
                output.join(SUPERVISOR_POLL_SECONDS)
                exit_code = code
                verdict = (Status.ERROR, SYSTEM.describe_exit(code)) if code else (Status.OK, "")
            elif memory > limits.memory_bytes:
                verdict = Status.MEMORY, f"killed at over {limits.memory_bytes / GIGABYTE:.3g} GB"
            elif disk and on_disk > disk.most_bytes:
                size = f"{disk.most_bytes / GIGABYTE:.3g} GB"
                verdict = Status.ERROR, f"killed at over {size} of disk space"
            elif storage.is_blocked:
                verdict = Status.ERROR, "killed for making a folder whose size cannot be measured"
            elif deadline.passed:
                verdict = Status.TIMEOUT, "killed at the deadline"
    return Ending(*verdict, peak, output.text, exit_code)


def supervised_environment(limits: Limits, scratch: Path) -> dict[str, str]:
    """Return the environment variables that a supervised command gets."""
    return {
        **thread_environment(limits.cores),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch)),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",  # As on the platforms, whatever the code page here.
    }


class _Output(Thread):
    """The end of what a process prints. A thread reads it, since Windows cannot poll a pipe."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__(daemon=True)
        # Only this thread may close the pipe, or closing would wait for its read.
        self._pipe, process.stdout = process.stdout, None
        self._kept = bytearray()
        self.start()

    @property
    def text(self) -> str:
        text = self._kept[-KEPT_OUTPUT_BYTES:].decode(errors="replace")
        return text.replace(os.linesep, "\n")

    def run(self) -> None:
        if self._pipe:
            with self._pipe:
                while chunk := self._pipe.read(KEPT_OUTPUT_BYTES):
                    self._kept += chunk
                    del self._kept[:-KEPT_OUTPUT_BYTES]
