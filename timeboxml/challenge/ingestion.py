"""Running a submission on every data set, each in a supervised process tree."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from timeboxml.challenge.own_command import run_own_commands
from timeboxml.challenge.predictions import prediction_path, write_prior
from timeboxml.challenge.progress import Progress
from timeboxml.challenge.records import RECORD_SUFFIX, Record, write_versioned
from timeboxml.challenge.submission import Submission, open_submission
from timeboxml.data.atomic import partial_path, write_text
from timeboxml.data.automl import DEFAULT_BUDGET, Outline, Source, find_sources, read_outline
from timeboxml.data.info import Info
from timeboxml.errors import InputError, error_at, one_line
from timeboxml.options import CHALLENGE_CORES, CHALLENGE_MEMORY_GB
from timeboxml.runtime.clock import Deadline, now
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.journal import Account
from timeboxml.runtime.launch import python_command
from timeboxml.runtime.limits import GIGABYTE, Limits, granted_limits
from timeboxml.runtime.supervisor import Ending, supervise

#: Killing the tree and writing the record happen inside the budget too.
CLOSING_SECONDS = 0.25
#: Kept back from a total limit, for starting the container and leaving it.
TOTAL_MARGIN_SECONDS, TOTAL_MARGIN_SHARE = 0.5, 0.03
SPLITS = ("valid", "test")


@dataclass(frozen=True)
class Options:
    submission: Path | None = None
    #: Replaces each data set's own `time_budget`.
    budget: float | None = None
    #: Seconds for all data sets together.
    total_budget: float | None = None
    cores: int = CHALLENGE_CORES
    memory_gb: float = CHALLENGE_MEMORY_GB
    only: Sequence[str] = ()
    #: False when this program is itself the submission's command.
    run_commands: bool = True
    #: Added to the info that the model gets: strategy, seed and the like.
    extras: Info = field(default_factory=dict)


def ingest(
    folder: Path, output: Path, options: Options, progress: Progress, started: float | None = None
) -> list[Record]:
    """`started` dates the program's start, which the first data set's budget pays for."""
    start = now() if started is None else started
    sources = select_sources(folder, options.only)
    limits = granted_limits(options.cores, options.memory_gb)
    total = options.total_budget
    end = start + total * (1 - TOTAL_MARGIN_SHARE) - TOTAL_MARGIN_SECONDS if total else math.inf
    wanted = [options.budget or _own_budget(source) for source in sources]
    records = []
    with open_submission(options.submission) as opened:
        submission = opened if options.run_commands else Submission(opened.folder)
        output.mkdir(parents=True, exist_ok=True)
        for index, source in enumerate(sources):
            budget = wanted[index] * min(1, max(0, end - start) / sum(wanted[index:]))
            run = _Run(source, output.resolve(), submission, limits, start, budget, progress)
            records.append(run.execute(options.extras))
            start = now()
    return records


def select_sources(folder: Path, only: Sequence[str]) -> list[Source]:
    sources = find_sources(folder)
    names = [source.name for source in sources]
    for name in only:
        if name not in names:
            raise error_at(folder, None, f"no data set {name!r}; choose from {', '.join(names)}")
    return [source for source in sources if not only or source.name in only]


def _own_budget(source: Source) -> float:
    with suppress(InputError):  # A bad info file is reported when its data set's turn comes.
        return float(source.declared_info().get("time_budget", DEFAULT_BUDGET))
    return 1.0


@dataclass
class _Run:
    source: Source
    output: Path
    submission: Submission
    limits: Limits
    start: float
    budget: float
    progress: Progress

    def execute(self, extras: Info) -> Record:
        name, account = self.source.name, Account(self.start)
        self.progress.begin(name, self.budget)
        info: Info = {}
        try:
            for split in SPLITS:  # An earlier run's answer must not be scored for this one.
                prediction_path(self.output, name, split).unlink(missing_ok=True)
            outline = read_outline(self.source)
            write_prior(outline, self.output)
            info = outline.info
            # If this process is killed, no earlier run's record must pass for this one's.
            self._write_unended(info, "unfinished", Account(self.start))
            ending = self._supervise(outline, extras, account)
        except KeyboardInterrupt:
            self._write_unended(info, "interrupted", account)
            raise
        except (InputError, OSError) as error:
            ending = Ending(Status.ERROR, one_line(error), 0, "")
        finally:
            for split in SPLITS:
                partial_path(prediction_path(self.output, name, split)).unlink(missing_ok=True)
        script = str(account.facts.pop("script", ""))
        record = self._record(info, ending, account)
        try:
            write_versioned(self.output / f"{name}{RECORD_SUFFIX}", record)
            for suffix, text in {".log": ending.output, "_pipeline.py": script}.items():
                path = self.output / f"{name}{suffix}"
                path.unlink(missing_ok=True)
                if text:
                    write_text(path, text)
        except OSError as error:
            record.update(status=Status.ERROR.value, detail=one_line(error))
        self.progress.end(record)
        return record

    def _write_unended(self, info: Info, status: str, account: Account) -> None:
        record = self._record(info, Ending(Status.ERROR, "ingestion was stopped", 0, ""), account)
        path = self.output / f"{self.source.name}{RECORD_SUFFIX}"
        write_versioned(path, {**record, "status": status})

    def _supervise(self, outline: Outline, extras: Info, account: Account) -> Ending:
        deadline = Deadline(self.start + self.budget - CLOSING_SECONDS)
        if deadline.passed:
            return Ending(Status.TIMEOUT, "no time was left to start the submission", 0, "")

        def show(memory_bytes: int) -> None:
            self.progress.update(now() - self.start, account, memory_bytes)

        if self.submission.commands:
            ending, written = run_own_commands(
                self.submission, outline, self.output, deadline, self.limits, show
            )
            account.facts.update({f"{split}_written": True for split in written}, finished=True)
            return ending
        scratch = Path(tempfile.mkdtemp(prefix="timeboxml-"))
        events = scratch / "events.jsonl"
        extras = {
            **extras,
            "cores": self.limits.cores,
            "memory_gb": self.limits.memory_bytes / GIGABYTE,
            "event_log": str(events),
        }
        folder = self.submission.folder
        command = python_command(
            "timeboxml.challenge.runner",
            "run_model",
            *(str(self.source.folder.resolve()), self.source.name, str(self.output)),
            *(folder and str(folder), deadline.at, extras),
        )
        events.touch()
        with events.open("rb") as log:  # It stays readable after the scratch folder has gone.

            def tick(memory_bytes: int) -> None:
                _read_events(log, account)
                show(memory_bytes)

            ending = supervise(command, deadline, self.limits, scratch, tick)
            _read_events(log, account)
        return ending

    def _record(self, info: Info, ending: Ending, account: Account) -> Record:
        facts = dict(account.facts)
        written = [split for split in SPLITS if facts.pop(f"{split}_written", False)]
        status, detail = ending.status, facts.pop("error", ending.detail)
        if not facts.pop("finished", False) and status is Status.OK:
            status, detail = Status.ERROR, "the submission exited before it had predicted"
        answer = facts.pop("answer", "model")
        seconds = now() - self.start
        return {
            "name": self.source.name,
            "status": status.value,
            "detail": detail,
            "answer": answer if "test" in written else "prior" if info else "none",
            "condition": facts.pop("condition", None),
            "budget": self.budget,
            "seconds": round(seconds, 3),
            "phases": account.close(seconds),
            "cores": self.limits.cores,
            "memory_limit_mb": self.limits.memory_bytes // 2**20,
            "peak_memory_mb": ending.peak_memory_bytes // 2**20,
            "info": info,
            "search": facts,
            "trials": account.trials,
        }


def _read_events(log: IO[bytes], account: Account) -> None:
    while (line := log.readline()).endswith(b"\n"):
        with suppress(ValueError, KeyError, TypeError):  # The submission can write here too.
            account.add(json.loads(line))
    log.seek(-len(line), 1)
