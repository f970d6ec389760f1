"""When the search must stop, so that the ending is on time."""

from __future__ import annotations

from timeboxml.engine.ensembler import Ensembler, ending_seconds
from timeboxml.engine.session import Session, parallel_seconds
from timeboxml.engine.trials import Trial
from timeboxml.runtime.clock import Deadline, Stopwatch

#: Of the budget: the most that refitting and predicting are planned to take.
ENDING_SHARE = 0.3
#: Replanning the ending takes no more than this share of the parent's time.
REPLAN_SHARE = 0.02
ENDING_SAFETY = 1.1


class TimePlan:
    def __init__(self, session: Session, ensembler: Ensembler) -> None:
        self.budget = session.deadline.remaining
        self._session, self._ensembler = session, ensembler
        self._planned_for: list[Trial] = []
        self._next_plan = Deadline.after(0)
        self._seconds = self._refit_seconds = 0.0

    def stop(self) -> Deadline:
        """When the search must stop. It moves as the cost of the ending becomes known."""
        session, kept = self._session, self._ensembler.kept
        if session.timed and kept != self._planned_for and self._next_plan.passed:
            watch = Stopwatch()
            members = self._ensembler.choose(ENDING_SHARE * self.budget)
            # The ending chooses once more, and calibrates, which costs about as much.
            self._seconds = (
                ENDING_SAFETY * ending_seconds(members, session.cores) + 4 * watch.seconds
            )
            refits = (member.refit_seconds for member in members)
            self._refit_seconds = parallel_seconds(sorted(refits, reverse=True), session.cores)
            self._planned_for, self._next_plan = (
                list(kept),
                Deadline.after(watch.seconds / REPLAN_SHARE),
            )
        return session.deadline.earlier(self._seconds + session.after_refit_seconds)

    def stop_without_refits(self) -> Deadline:
        """The latest stop after which the fold models can still answer."""
        return self.stop().earlier(-self._refit_seconds)
