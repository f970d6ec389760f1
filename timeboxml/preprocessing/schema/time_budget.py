"""The time for typing and encoding a table, and a record of what was left out for lack of it.

Every decision to leave out rows, columns or levels is made here. Without a deadline the clock
decides nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed
from timeboxml.runtime.clock import Stopwatch, now

#: However late it is, each stage has this long, so that no ordinary table loses a column.
LEAST_STAGE_SECONDS = 0.5
#: Rows are encoded for at least this share of the time, even if typing has used it all.
_LEAST_ROWS_SHARE = 0.25
#: Work is timed on a sample that grows by this factor, until it takes this long.
_FIRST_SAMPLE, _SAMPLE_GROWTH, _RELIABLE_SECONDS = 4, 8, 0.002
#: Estimates of the work that follows typing, for each column of the matrix and each of its cells.
_MATRIX_COLUMN_SECONDS, _MATRIX_CELL_SECONDS = 1e-5, 1e-8


@dataclass
class Omissions:
    """What a fit left out of a table for lack of time."""

    #: The number of rows that are used and of those that could have been, if they differ.
    rows: tuple[int, int] | None = None
    columns: list[Any] = field(default_factory=list)
    #: The columns whose rarest levels are taken for new ones.
    levels: list[Any] = field(default_factory=list)

    def keep_rows(self, kept: int, among: int) -> None:
        if kept < among:
            self.rows = kept, self.rows[1] if self.rows else among

    def message(self) -> str | None:
        parts = []
        if self.rows:
            parts.append(
                "{:,} of {:,} rows are used, sampled from the whole table".format(*self.rows)
            )
        if self.columns:
            count = (
                "1 column is" if len(self.columns) == 1 else f"{len(self.columns):,} columns are"
            )
            parts.append(f"{count} left out ({listed(self.columns)})")
        if self.levels:
            parts.append(f"only the commonest values of {listed(self.levels)} are told apart")
        if not parts:
            return None
        cause = "there is no time to read all of the table"
        return f"{cause}, so {', and '.join(parts)}; a larger budget uses more"


class TimeBudget:
    def __init__(self, deadline: float) -> None:
        self.deadline, self.is_limited = deadline, math.isfinite(deadline)
        self.seconds = max(deadline - now(), 0)

    def stage(self, share: float = 1) -> Callable[[float], bool]:
        """Begin a stage that has this share of the remaining time.

        Returns a test of whether it is over, given the seconds that later work will need.
        """
        start = now()
        end = start + share * (self.deadline - start)

        def is_over(reserved: float) -> bool:
            late = self.is_limited and now() + reserved > end
            return late and now() > start + LEAST_STAGE_SECONDS

        return is_over

    def affordable(self, seconds_each: float, total: int, share: float) -> int:
        """Return how many of `total` items fit into this share of the remaining time."""
        seconds = max(share * (self.deadline - now()), LEAST_STAGE_SECONDS)
        return total if seconds_each * total <= seconds else int(seconds / seconds_each)

    def rounds(self, rows: Array, done: int) -> Iterator[Array]:
        """Yield growing parts of the rows after the first `done`, while each can end in time."""
        end = max(self.deadline, now() + _LEAST_ROWS_SHARE * self.seconds)
        size = done if now() < end else 0
        while size and done < len(rows):
            watch, part = Stopwatch(), np.sort(rows[done : done + size])
            yield part
            done += len(part)
            # Aiming at most of the time left lets a slower round still end before it is up.
            size = int(min(3 * done, 0.7 * (end - now()) * len(part) / max(watch.seconds, 1e-9)))
            size = size if size >= min(len(part) / 8, len(rows) - done) else 0


def matrix_seconds(rows: int, columns: int) -> float:
    """Estimate the time to join, check and describe a matrix, once its columns are encoded."""
    return columns * (_MATRIX_COLUMN_SECONDS + rows * _MATRIX_CELL_SECONDS)


def seconds_per_item(work: Callable[[int], object], total: int) -> float:
    """Measure `work`, which handles a given number of items, on samples of up to `total`."""

    def seconds(count: int) -> float:
        watch = Stopwatch()
        work(count)
        return watch.seconds

    count, least = min(_FIRST_SAMPLE, total), math.inf
    while True:
        taken = seconds(count)
        if taken > _RELIABLE_SECONDS:  # The process may only have been interrupted.
            taken = min(taken, seconds(count))
        least = min(least, taken / count)
        if taken > _RELIABLE_SECONDS or count == total:
            return least
        count = min(count * _SAMPLE_GROWTH, total)
