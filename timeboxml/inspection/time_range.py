"""Where the training rows end in time, and how far new rows lie beyond that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from timeboxml.arrays import Array
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem
from timeboxml.validation.table import TableLike
from timeboxml.validation.timeline import Timeline, time_span

if TYPE_CHECKING:
    from timeboxml.engine.evaluator import Evaluator

#: The share by which float32 may have rounded down a large table's last time.
_FLOAT32_ROUNDING = 2.0**-23


@tagged("training_end")
@dataclass(frozen=True)
class TrainingEnd:
    name: str
    timeline: Timeline
    last: float
    #: Whether the latest rows validated, so that the score is one for the future.
    validated: bool

    def ahead(self, features: TableLike) -> Array:
        """Return each row's distance after the last training time, or NaN for an undated row."""
        return self.timeline.times(features) - self.last

    def warnings(self, features: TableLike) -> list[str]:
        """Warn if most rows are later than the training rows, although random folds validated."""
        if (
            self.validated
            or np.mean(self.ahead(features) > _FLOAT32_ROUNDING * abs(self.last)) <= 0.5
        ):
            return []
        return [
            f"these rows are later by {self.name!r} than all training rows, so the validation "
            "score may be too good for them; fit with that column as the time order"
        ]


def _last_time(times: Array, is_forecast: bool) -> float:
    """Return the last time, or if that may be one person's date, the mean of the last few.

    A forecast counts its distance ahead from the exact time. An even number is averaged, so that
    evenly spaced dates do not give one row's date.
    """
    latest = np.sort(times[np.isfinite(times)])[-FEWEST_SHARING - 1 :]
    if is_forecast or not len(latest) or np.sum(latest == latest[-1]) >= FEWEST_SHARING:
        return time_span(times)[1]
    return float(latest.mean(dtype=float))


def training_ends(problem: Problem) -> tuple[TrainingEnd, ...]:
    """Return the end of the column that orders the rows, or after random folds of every date."""
    timelines = [problem.timeline] if problem.timeline else []
    if not problem.chronological:
        days = [at for at, one in enumerate(problem.described) if one.date_part == "days"]
        timelines = [Timeline(at, is_date=True) for at in days]
    return tuple(
        TrainingEnd(
            problem.described[timeline.column].name,
            timeline,
            _last_time(timeline.times(problem.features), problem.chronological),
            problem.chronological,
        )
        for timeline in timelines
    )


def validation_origins(evaluator: Evaluator) -> Array | None:
    """Return the last time that each validation row's model knew, if a column orders the rows."""
    times = evaluator.problem.times
    if times is None or not evaluator.splits[0].chronological:
        return None
    origins = np.empty(len(evaluator.rows))
    for split in evaluator.splits:
        last = split.fit[-1] if len(split.fit) else max(split.score[0] - 1, 0)
        origins[np.searchsorted(evaluator.rows, split.score)] = times[last]
    return origins
