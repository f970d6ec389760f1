"""What a feature of related tables is: a small description that can be named, chosen and saved."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Union

from timeboxml.related.relations import MAIN, Relation
from timeboxml.tags import tagged

#: The statistics of rows, which take no column. The times run to the cut-off.
COUNT, RECENCY, AGE = "count", "time since the last", "time since the first"
#: The statistics of a column of numbers. `TREND` is the mean of the later half of the rows less
#: that of the earlier half.
FIRST, LAST, MEAN, SUM = "first value", "last value", "mean", "sum"
MINIMUM, MAXIMUM = "minimum", "maximum"
TREND, DEVIATION, MISSING = "trend", "standard deviation", "missing share"
#: The statistic of a column of categories or keys, over the whole past.
DISTINCT = "distinct values"
#: A window of years has room for the leap days, so that it reaches the same date of a past year.
YEAR_WINDOW_DAYS = 365.25


@tagged("latest_child")
@dataclass(frozen=True)
class Latest:
    """The step from a parent's row to the last of its children before the cut-off."""

    relation: Relation


#: The steps from a row of the main table to one row of another table.
Lookup = tuple[Union[Relation, Latest], ...]
#: The steps from a row to its parent, to that one's parent, and so on.
Path = tuple[Relation, ...]


def end_of(lookup: Lookup) -> str:
    """Return the table to which the steps lead."""
    if not lookup:
        return MAIN
    step = lookup[-1]
    return step.relation.child if isinstance(step, Latest) else step.parent


@tagged("related_match")
@dataclass(frozen=True)
class Match:
    """Selects the rows whose `path` ends at the same parent as the main row's `lookup`."""

    lookup: Lookup
    path: Path


@tagged("related_rows")
@dataclass(frozen=True)
class RelatedRows:
    """The rows of one table that belong to a row of the main table, by one key or by two."""

    matches: tuple[Match, ...]
    #: Tells them from the same table's rows by other keys, as in " by carrier".
    label: str = ""

    @property
    def table(self) -> str:
        return self.matches[0].path[0].child


@tagged("related_column")
@dataclass(frozen=True)
class Column:
    """A column of the aggregated rows, of their parents, or summed over their children."""

    table: str
    #: None counts the children.
    name: str | None
    path: Path = ()
    children: Relation | None = None

    def __str__(self) -> str:
        text = f"count of {self.table}" if self.name is None else f"{self.table}.{self.name}"
        if self.children:
            return f"{'total ' if self.name else ''}{text} per {self.children.column}"
        return f"{text} via {self.path[0].child}.{self.path[0].column}" if self.path else text


@tagged("related_window")
@dataclass(frozen=True)
class Window:
    """The time before the cut-off, or the number of last rows. By default, the whole past."""

    length: float = math.inf
    in_days: bool = True
    rows: int = 0

    def __str__(self) -> str:
        if self.rows:
            return f"last {self.rows} rows"
        if math.isinf(self.length):
            return ""
        if not self.in_days:
            return f"last {self.length:g} units of time"
        count, unit = self.length, "day"
        if count < 1:
            count, unit = round(24 * count, 6), "hour"
        elif count == years_window(years := round(count / YEAR_WINDOW_DAYS)):
            count, unit = years, "year"
        return f"last {unit}" if count == 1 else f"last {count:g} {unit}s"


WHOLE_PAST = Window()


def years_window(years: int) -> float:
    return float(math.ceil(years * YEAR_WINDOW_DAYS))


@tagged("joined_feature")
@dataclass(frozen=True)
class Joined:
    """A column of the one row to which a lookup leads."""

    lookup: Lookup
    column: str
    label: str = ""
    #: "days" or "years" if the column holds dates or years, and the feature is the time since then.
    since: str = ""
    #: For categories: the levels that enough of the table's rows share. Others become missing.
    levels: tuple[str, ...] | None = None
    #: Those levels as the table spells them. Without this, their keys are shown.
    written: tuple[str, ...] = field(default=(), compare=False)

    @property
    def table(self) -> str:
        return end_of(self.lookup)

    @property
    def name(self) -> str:
        latest = "latest " if self.lookup and isinstance(self.lookup[-1], Latest) else ""
        text = f"{latest}{self.table}.{self.column}{self.label}"
        return f"{self.since} since {text}" if self.since else text


@tagged("aggregate_feature")
@dataclass(frozen=True)
class Aggregate:
    """A statistic of the related rows within a window.

    A column of dates is read as the time from each row's own time to its date.
    """

    rows: RelatedRows
    statistic: str
    column: Column | None = None
    window: Window = WHOLE_PAST
    #: If given, only the rows count that have the `level` in the column `by`.
    by: Column | None = None
    level: str | float | None = None
    #: That level as the table spells it. Without this, its key is shown.
    written: str = field(default="", compare=False)

    @property
    def table(self) -> str:
        return self.column.table if self.column else self.rows.table

    @property
    def name(self) -> str:
        text = f"{self.statistic} of {self.column or self.table}{self.rows.label}"
        if self.by:
            level = self.level if isinstance(self.level, str) else f"{self.level:.15g}"
            text += f" where {self.by if self.by.path else self.by.name} is {self.written or level}"
        return f"{text}, {self.window}" if self.window != WHOLE_PAST else text


@tagged("compared_feature")
@dataclass(frozen=True)
class Compared:
    """The difference or the ratio of two features."""

    left: Joined | Aggregate
    #: "-" or "/".
    operator: str
    right: Joined | Aggregate

    @property
    def table(self) -> str:
        return self.right.table if self.left.table == MAIN else self.left.table

    @property
    def name(self) -> str:
        return f"({self.left.name}) {self.operator} ({self.right.name})"


RelatedFeature = Union[Joined, Aggregate, Compared]


def operands(feature: RelatedFeature) -> tuple[Joined | Aggregate, ...]:
    return (feature.left, feature.right) if isinstance(feature, Compared) else (feature,)
