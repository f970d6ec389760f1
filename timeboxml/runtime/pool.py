"""Workers that can be killed: for running over time or memory, or because the search is over."""

from __future__ import annotations

import itertools
import os
import signal
import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait

from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.executor import Executor
from timeboxml.runtime.forking import ForkServer
from timeboxml.runtime.jobs import NEVER_STARTED, Job, Outcome, Status
from timeboxml.runtime.limits import Limits
from timeboxml.runtime.memory import MemoryGauge, resident_bytes
from timeboxml.runtime.shared import write_shared

POLL_SECONDS = 0.04
#: A worker is killed at this share of the limit, to leave room for what it adds between polls.
MEMORY_CEILING = 0.85


@dataclass
class _Worker:
    connection: Connection
    #: Known once the worker has started.
    pid: int | None = None
    ticket: int | None = None
    time_limit: float = 0.0
    watch: Stopwatch = field(default_factory=Stopwatch)


class WorkerPool(Executor):
    """One single-threaded worker per core."""

    def __init__(self, limits: Limits, server: ForkServer) -> None:
        """Closing it closes the `server`."""
        self.limits, self.workers, self.most_threads = limits, limits.cores, limits.cores
        self._server = server
        self._workers: list[_Worker] = []
        self._queue: deque[tuple[int, Job]] = deque()
        self._finished: dict[int, Outcome] = {}
        self._tickets = itertools.count()
        self._gauge = MemoryGauge()
        self._next_memory_check = Deadline.after(0)

    def close(self) -> None:
        self._server.close()

    def share(self, value: object) -> None:
        try:
            with open(self._server.data.fileno(), "wb", closefd=False) as file:
                write_shared(value, file)
        except OSError as error:
            cause = f"the temporary folder cannot hold the data ({error.strerror})"
            problem = f"{cause}; free some space, or set TMPDIR"
            raise OSError(error.errno, problem, tempfile.gettempdir()) from None
        self._workers = [_Worker(self._server.fork()) for _ in range(self.limits.cores)]

    def await_workers(self, deadline: Deadline) -> None:
        while not deadline.passed and any(worker.pid is None for worker in self._workers):
            self._step(deadline)

    @property
    def backlog(self) -> int:
        return len(self._queue) + sum(worker.ticket is not None for worker in self._workers)

    def memory_bytes(self) -> int:
        workers = [worker.pid for worker in self._workers if worker.pid]
        return self._gauge.measure([os.getpid(), self._server.pid, *workers])

    def submit(self, job: Job) -> int:
        ticket = next(self._tickets)
        self._queue.append((ticket, job))
        self._dispatch()
        return ticket

    def collect(self, deadline: Deadline) -> dict[int, Outcome]:
        while not self._finished and self.backlog and not deadline.passed:
            self._step(deadline)
        finished, self._finished = self._finished, {}
        return finished

    def cancel(self) -> dict[int, Outcome]:
        while self._queue:
            self._finished[self._queue.pop()[0]] = NEVER_STARTED
        for worker in self._workers:
            if worker.ticket is not None:
                self._replace(worker, Status.TIMEOUT, "stopped for the deadline")
        finished, self._finished = self._finished, {}
        return finished

    def reset(self) -> None:
        """An interrupt may have left half a message on any connection."""
        self._queue.clear()
        for worker in self._workers:
            self._replace(worker, Status.TIMEOUT, "interrupted")
        self._finished.clear()

    def _step(self, deadline: Deadline) -> None:
        connections = [worker.connection for worker in self._workers]
        ready = wait(connections, min(POLL_SECONDS, deadline.remaining))
        for worker in list(self._workers):
            if worker.connection in ready:
                self._receive(worker)
            elif worker.ticket is not None and worker.watch.seconds > worker.time_limit:
                self._replace(worker, Status.TIMEOUT, f"over {worker.time_limit:.1f} s")
        self._enforce_memory()
        self._dispatch()

    def _receive(self, worker: _Worker) -> None:
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            self._replace(worker, Status.ERROR, "the worker died")
            return
        if worker.ticket is None:
            worker.pid = message
        else:
            self._finish(worker.ticket, message)
            worker.ticket = None

    def _enforce_memory(self) -> None:
        if not self._next_memory_check.passed:
            return
        self._next_memory_check = Deadline.after(POLL_SECONDS)
        busy = [worker for worker in self._workers if worker.ticket is not None]
        if busy and self.memory_bytes() > MEMORY_CEILING * self.limits.memory_bytes:
            largest = max(self._workers, key=lambda worker: resident_bytes(worker.pid or 0))
            self._replace(largest, Status.MEMORY, "over the memory limit")

    def _dispatch(self) -> None:
        for worker in list(self._workers):
            if self._queue and worker.pid and worker.ticket is None:
                ticket, job = self._queue.popleft()
                worker.ticket, worker.time_limit, worker.watch = ticket, job.time_limit, Stopwatch()
                try:
                    worker.connection.send(job)
                except OSError:
                    self._replace(worker, Status.ERROR, "the worker died")

    def _replace(self, worker: _Worker, status: Status, detail: str) -> None:
        if worker.pid:
            with suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGKILL)
        worker.connection.close()
        if worker.ticket is not None:
            self._finish(worker.ticket, Outcome(status, None, worker.watch.seconds, detail))
        self._workers[self._workers.index(worker)] = _Worker(self._server.fork())

    def _finish(self, ticket: int, outcome: Outcome) -> None:
        self.busy_seconds += outcome.seconds
        self._finished[ticket] = outcome
