"""Where a matrix holds the time and the series of each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.tags import tagged

YEAR_DAYS = 365.2425
#: Rows show a season once they span so many of its cycles. The overlap tells it from a trend.
SHOWN_CYCLES = 1.1
#: The earliest rows of this share do not count for the span, since 1900 may stand for "unknown".
_STRAY_SHARE = 0.005
#: In place of a timeline's column, where only the order of the training rows tells the time.
NO_COLUMN = -1


@tagged("timeline")
@dataclass(frozen=True)
class Timeline:
    column: int
    #: Whether it counts days, with the calendar's parts in the next columns. Else it has no unit.
    is_date: bool
    #: The categories that together name a store, a product or a station.
    series: tuple[int, ...] = ()
    #: How far ahead the model will predict, in the column's unit, if the user has said.
    horizon: float | None = None
    #: They undo the rescaling of a column that float32 would blur.
    centre: float = 0.0
    spread: float = 1.0

    def times(self, features: Array) -> Array:
        """NaN for an undated row."""
        if self.column == NO_COLUMN:
            return np.full(len(features), np.nan)
        times = self.centre + self.spread * features[:, self.column].astype(float)
        return np.where(np.isfinite(times), times, np.nan)

    def training_times(self, features: Array, rows: Array) -> Array:
        """The times of these rows of the problem. Without a column, those are their positions."""
        return rows.astype(float) if self.column == NO_COLUMN else self.times(features)


#: Every new row is undated, and so counts as the latest.
ROW_ORDER = Timeline(NO_COLUMN, is_date=False)


def time_span(times: Array) -> tuple[float, float]:
    """The first and the last time. Both are 0 if no row has one."""
    known = times[np.isfinite(times)]
    if not len(known):
        return 0.0, 0.0
    stray = int(_STRAY_SHARE * len(known))
    return float(np.partition(known, stray)[stray]), float(known.max())
