"""A pool without processes, for one core and no deadline, when nothing would ever be killed."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable

from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.jobs import Job, Outcome, run_job


class InlinePool:
    def __init__(self) -> None:
        self.busy_seconds = 0.0
        self._shared: object = None
        self._queue: dict[int, Job] = {}
        self._tickets = itertools.count()

    def __enter__(self) -> InlinePool:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.clear()

    def share(self, value: object) -> None:
        self._shared = value

    def await_workers(self, deadline: Deadline) -> None:
        """There are none."""

    @property
    def backlog(self) -> int:
        return len(self._queue)

    def submit(self, job: Job) -> int:
        ticket = next(self._tickets)
        self._queue[ticket] = job
        return ticket

    def collect(self, deadline: Deadline) -> dict[int, Outcome]:
        queue, self._queue = self._queue, {}
        return dict(zip(queue, self.run(queue.values(), deadline)))

    def cancel(self) -> dict[int, Outcome]:
        self._queue.clear()
        return {}

    def restart_workers(self) -> None:
        self._queue.clear()

    def run(self, jobs: Iterable[Job], deadline: Deadline) -> list[Outcome]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            outcomes = [run_job(job, self._shared) for job in jobs]
        self.busy_seconds += sum(outcome.seconds for outcome in outcomes)
        return outcomes
