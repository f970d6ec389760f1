"""How the time budget of a fit is divided between reading, searching, reviewing and saving."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from timeboxml.runtime.clock import Deadline, now

#: Encoding a table in memory may take this share of the budget.
ENCODING_SHARE = 0.35
#: Shares of the time that is left: for parsing a file, and for parsing and encoding it.
PARSING_SHARE, READING_SHARE = 0.25, 0.4
#: Shares of the time that is left: for reading the files of related tables, and then for choosing
#: and computing their features.
RELATED_READING_SHARE, RELATED_FEATURES_SHARE = 0.5, 0.25
#: However short the budget is, a small table is read in full.
LEAST_PARSING_SECONDS, LEAST_ENCODING_SECONDS = 0.5, 1.0
#: The search keeps this much back, for stopping the workers and for stalls of the machine.
STALL_SECONDS, STALL_SHARE, MOST_STALL_SECONDS = 0.25, 0.015, 10.0
#: The review gets this share of the budget, up to the given seconds.
REVIEW_SHARE, MOST_REVIEW_SECONDS = 0.05, 20.0
#: The review also gets the search's unused margin, so beyond these seconds this share is enough.
AMPLE_REVIEW_SECONDS, AMPLE_REVIEW_SHARE = 1.0, 0.01
#: The review leaves this much unused, for returning the result.
RETURNING_SECONDS, RETURNING_SHARE = 0.12, 0.008
#: The review's limit after Ctrl-C, when the user is waiting, and its limit without a budget, when
#: it would otherwise use up the time that an early end of the search has saved.
INTERRUPTED_REVIEW_SECONDS, UNBUDGETED_REVIEW_SECONDS = 1.0, 3.0
#: A command keeps this much back, for saving the model and for exiting.
SAVING_SECONDS, SAVING_SHARE = 0.5, 0.04
#: Saving takes this much longer for each column's description and each rare level's hash.
SAVED_COLUMN_SECONDS, SAVED_LEVEL_SECONDS = 2e-5, 2e-6


@dataclass(frozen=True)
class BudgetPlan:
    """The deadlines of the steps of one fit. All are infinite if the budget is."""

    start: float
    seconds: float = math.inf

    @property
    def end(self) -> Deadline:
        return Deadline(self.start + self.seconds)

    @property
    def parsing_seconds(self) -> float:
        return max(self.end.remaining * PARSING_SHARE, LEAST_PARSING_SECONDS)

    def encoding_end(self) -> float:
        """Return when a table that is in memory must be encoded."""
        return self.start + max(self.seconds * ENCODING_SHARE, LEAST_ENCODING_SECONDS)

    def reading_end(self) -> float:
        """Return when a file that is opened now must be parsed and encoded."""
        return now() + max(self.end.remaining * READING_SHARE, LEAST_ENCODING_SECONDS)

    def related_reading_end(self) -> Deadline:
        return Deadline.after(
            max(self.end.remaining * RELATED_READING_SHARE, LEAST_ENCODING_SECONDS)
        )

    def related_features_end(self) -> float:
        return now() + max(self.end.remaining * RELATED_FEATURES_SHARE, LEAST_ENCODING_SECONDS)

    def before_saving(self, columns: int, rare_levels: int) -> BudgetPlan:
        """Return the plan that leaves the time to save a model of such a table."""
        saving = SAVING_SECONDS + SAVED_COLUMN_SECONDS * columns + SAVED_LEVEL_SECONDS * rare_levels
        return replace(self, seconds=max(self.seconds * (1 - SAVING_SHARE) - saving, 0))

    def search_end(self) -> Deadline:
        """Return when the model must be fitted, so that there is time to review it."""
        ample = max(AMPLE_REVIEW_SECONDS, AMPLE_REVIEW_SHARE * self.seconds)
        return self.end.earlier(min(REVIEW_SHARE * self.seconds, ample, MOST_REVIEW_SECONDS))

    def review_end(self, interrupted: bool, stops_when_done: bool) -> Deadline:
        end = Deadline(self.start + self.seconds * (1 - RETURNING_SHARE) - RETURNING_SECONDS)
        seconds = INTERRUPTED_REVIEW_SECONDS if interrupted else UNBUDGETED_REVIEW_SECONDS
        return min(end, Deadline.after(seconds)) if interrupted or stops_when_done else end

    @staticmethod
    def with_stall_margin(search_end: Deadline) -> Deadline:
        """Return the earlier deadline at which the engine aims, so that a stall is survived."""
        margin = STALL_SECONDS + STALL_SHARE * search_end.remaining
        return search_end.earlier(min(margin, MOST_STALL_SECONDS))
