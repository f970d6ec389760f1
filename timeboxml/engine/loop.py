"""The one loop of every strategy: ask, run a trial on the workers, tell."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Callable

from timeboxml.engine.session import Session
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.jobs import Job, Outcome, Status
from timeboxml.search.proposer import Candidate, Proposer, Result

#: A trial yields batches of jobs, is sent their outcomes, and returns its result.
Trial = Generator[list[Job], list[Outcome], Result]


@dataclass
class _Waiting:
    trial: Trial
    tickets: list[int]


def search(
    session: Session,
    proposer: Proposer,
    evaluate: Callable[[Candidate], Trial],
    stop: Callable[[], Deadline],
) -> None:
    """Search until `stop()`, which moves as the cost of the ending becomes known."""
    loop, watch = _Loop(session, proposer, evaluate), Stopwatch()
    busy_before = session.pool.busy_seconds
    with session.journal.phase("search"):
        try:
            loop.run(stop)
        except KeyboardInterrupt as interrupt:
            session.survive_interrupt(interrupt)
        else:
            loop.abandon()
    busy = (session.pool.busy_seconds - busy_before) / (session.cores * watch.seconds)
    session.journal.note(worker_share=round(busy, 3))


class _Loop:
    def __init__(
        self, session: Session, proposer: Proposer, evaluate: Callable[[Candidate], Trial]
    ) -> None:
        self._session, self._proposer, self._evaluate = session, proposer, evaluate
        self._waiting: list[_Waiting] = []
        self._outcomes: dict[int, Outcome] = {}
        self._closing = False

    def run(self, stop: Callable[[], Deadline]) -> None:
        while not (deadline := stop()).passed:
            if self._has_room() and (candidate := self._proposer.ask()):
                self._session.trials += 1
                self._advance(self._evaluate(candidate), None)
            elif self._waiting:
                self._deliver(self._session.pool.collect(deadline))
            else:
                return

    def abandon(self) -> None:
        self._closing = True
        self._deliver(self._session.pool.cancel())

    def _has_room(self) -> bool:
        session = self._session
        if session.trials == session.settings.max_trials:
            return False
        # One job waits in line, so that a worker never idles while the proposer thinks.
        return session.pool.backlog <= session.cores if session.timed else not self._waiting

    def _deliver(self, outcomes: dict[int, Outcome]) -> None:
        self._outcomes.update(outcomes)
        for waiting in list(self._waiting):
            if all(ticket in self._outcomes for ticket in waiting.tickets):
                self._waiting.remove(waiting)
                self._advance(waiting.trial, [self._outcomes.pop(t) for t in waiting.tickets])

    def _advance(self, trial: Trial, outcomes: list[Outcome] | None) -> None:
        try:
            jobs = next(trial) if outcomes is None else trial.send(outcomes)
            while self._closing or not jobs:
                jobs = trial.send([Outcome(Status.TIMEOUT, detail="never started")] * len(jobs))
        except StopIteration as end:
            self._record(end.value)
        else:
            self._waiting.append(_Waiting(trial, [self._session.pool.submit(job) for job in jobs]))

    def _record(self, result: Result) -> None:
        self._proposer.tell(result)
        self._session.journal.trial(
            family=result.candidate.family,
            settings=result.candidate.values,
            status=result.status.value,
            score=result.score,
            seconds=round(result.seconds, 3),
            detail=result.detail,
        )
