"""Warnings of tables whose times do not cover the cut-offs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.preprocessing.schema.cells import spread
from timeboxml.related.database import Database
from timeboxml.related.given import GivenTables
from timeboxml.related.relations import MAIN
from timeboxml.related.schema import DatabaseSchema

#: A table's pauses and its beginning are measured on so many rows.
SAMPLED_TIMES = 50_000
#: A table is out of date after so many times the longest pause among its later rows, and at the
#: earliest after this share of its span or a week.
_PAUSE_FACTOR, _LEAST_PAUSE_SHARE, _WEEK = 2, 0.05, 7.0
#: A table lacks its past if it begins after this share of the rows at fit.
_EARLY_SHARE = 0.1
#: A shorter table may be all that a few customers have, so it may begin late or end very early.
_FEWEST_JUDGED_ROWS = 100
#: Cut-offs that are so many times a table's times are in a finer unit, and would see its future.
_UNIT_FACTOR = 50


def note_coverage(schema: DatabaseSchema, database: Database, tables: GivenTables) -> None:
    """Leave a warning with each table that is empty, out of date, too late or partly undated."""
    if (cutoffs := database.tables[MAIN].times) is None:
        cutoffs = np.empty(0)
    first_cutoff, last_cutoff = (end.reduce(cutoffs, initial=np.nan) for end in (np.fmin, np.fmax))

    def text(time: float) -> str:
        if not database.in_days:
            return f"{time:.12g}"
        return str(np.datetime64("2000-01-01") + np.timedelta64(int(np.floor(time)), "D"))

    for name, described in schema.tables.items():
        given, times = tables[name], database.tables[name].times
        if not given.rows:
            given.reading.note(f"the table {name!r} is empty, but had rows at fit")
        if times is None or not given.rows:
            continue
        times = times[: given.rows]
        if undated := int(pd.isna(times).sum()):
            lack = (
                f"have no {described.time!r}"
                if described.time
                else "belong to no row that has a time"
            )
            fate = "get no features from dated tables" if name == MAIN else "are not used"
            given.reading.note(f"{undated:,} of {given.rows:,} rows of {name!r} {lack}, and {fate}")
        if name == MAIN or undated == given.rows:
            continue
        first, last = np.fmin.reduce(times), np.fmax.reduce(times)
        is_events = any(relation.child == name for relation in schema.relations)
        begins, ends = f"{name!r} begins at {text(first)}", f"{name!r} ends at {text(last)}"
        is_long = given.rows >= _FEWEST_JUDGED_ROWS
        if is_long and not database.in_days and 0 < _UNIT_FACTOR * last < first_cutoff:
            cause = f"{ends}, and the cut-offs at {text(last_cutoff)}, so their units differ"
            raise given.reading.error(f"{cause}; give both in one unit")
        if not described.time:
            parents: list[Any] = [database.tables[r.parent].times for r in schema.dating(name)]
            due = min(last_cutoff, *map(np.fmax.reduce, parents))
            sample = times[spread(len(times), SAMPLED_TIMES)]
            if due - last > longest_pause(sample[np.isfinite(sample)], database.in_days):
                cause = f"{ends}, although its parents go on until {text(due)}"
                given.reading.note(f"{cause}; give its newer rows")
        elif first >= last_cutoff:
            cause = f"{begins}, and the cut-offs end at {text(last_cutoff)}"
            given.reading.note(f"{cause}, so none of its rows is used; check both columns")
        elif is_events and last_cutoff - last > described.longest_pause:
            cause = f"{ends}, long before the cut-off {text(last_cutoff)}"
            given.reading.note(f"{cause}, so it seems that nothing happened; give its newer rows")
        elif is_events and is_long and first > described.early_time:
            cause = f"{begins}, later than at fit, so counts over the past may be too low"
            given.reading.note(f"{cause}; if it has earlier rows, give them too")


def longest_pause(times: Array, in_days: bool) -> float:
    """Return how long after the last of these times their table may still be up to date."""
    if len(distinct := np.unique(times)) < 2:
        return np.inf
    least = min(_LEAST_PAUSE_SHARE * (distinct[-1] - distinct[0]), _WEEK if in_days else np.inf)
    pauses = np.diff(distinct[(len(distinct) - 1) // 2 :])
    return float(f"{max(_PAUSE_FACTOR * pauses.max(), least):.2g}")


def early_time(times: Array) -> float:
    """Return a time by which a table has begun."""
    return float(np.ceil(np.quantile(times, _EARLY_SHARE)))
