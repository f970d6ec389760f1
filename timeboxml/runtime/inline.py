"""Jobs in this very process, for one core and no deadline, when nothing would ever be killed."""

from __future__ import annotations

import itertools
from collections import deque

from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.executor import Executor
from timeboxml.runtime.jobs import NEVER_STARTED, Job, Outcome, run_job


class InlineExecutor(Executor):
    workers = 1

    def __init__(self) -> None:
        self._shared: object = None
        self._queue: deque[tuple[int, Job]] = deque()
        self._tickets = itertools.count()

    def share(self, value: object) -> None:
        self._shared = value

    def await_workers(self, deadline: Deadline) -> None:
        """There are none."""

    @property
    def backlog(self) -> int:
        return len(self._queue)

    def submit(self, job: Job) -> int:
        self._queue.append((next(self._tickets), job))
        return self._queue[-1][0]

    def collect(self, deadline: Deadline) -> dict[int, Outcome]:
        if not self._queue or deadline.passed:
            return {}
        ticket, job = self._queue.popleft()
        outcome = run_job(job, self._shared)
        self.busy_seconds += outcome.seconds
        return {ticket: outcome}

    def cancel(self) -> dict[int, Outcome]:
        dropped = {ticket: NEVER_STARTED for ticket, _ in self._queue}
        self._queue.clear()
        return dropped
