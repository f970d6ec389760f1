"""Local stand-ins for a platform's containers: commands run side by side under one time limit."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from timeboxml.errors import InputError
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.limits import granted_limits, usable_cpus
from timeboxml.runtime.supervisor import Ending, supervise

#: The platforms cap memory only at the host's.
_NO_MEMORY_LIMIT_GB = 1e6


@dataclass(frozen=True)
class Program:
    name: str
    #: Run in turn until one fails.
    commands: Sequence[Sequence[str]]
    folder: Path
    environment: Mapping[str, str] = field(default_factory=dict)


def substituted(command: str, variables: Mapping[str, object]) -> str:
    """Plain replacement in order, as the platforms do it."""
    for variable, value in variables.items():
        command = command.replace(variable, str(value))
    return command


def resolve_python(given: str | None) -> str:
    found = shutil.which(given or sys.executable)
    if found is None:
        raise InputError(f"{given} is no Python interpreter; give the path of one")
    return str(Path(found).absolute())


def run_side_by_side(programs: Sequence[Program], seconds: float, python: str) -> dict[str, Ending]:
    deadline = Deadline.after(seconds)
    limits = granted_limits(len(usable_cpus()), _NO_MEMORY_LIMIT_GB)

    def run(program: Program) -> Ending:
        ending = Ending(Status.OK, "", 0, "")
        for words in program.commands:
            if ending.status is Status.OK:
                command = [python if words[0] in ("python", "python3") else words[0], *words[1:]]
                ending = supervise(
                    command,
                    deadline,
                    limits,
                    Path(tempfile.mkdtemp(prefix="timeboxml-")),
                    environment={"PYTHONPATH": "", **program.environment},
                    folder=program.folder,
                )
        return ending

    if len(programs) == 1:  # On this thread Ctrl-C reaches it at once.
        return {programs[0].name: run(programs[0])}
    with ThreadPoolExecutor() as threads:
        return dict(zip((program.name for program in programs), threads.map(run, programs)))
