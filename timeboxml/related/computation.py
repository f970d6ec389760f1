"""Computing features from their descriptions, for the rows of the main table."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain, takewhile
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.related.blocks import BLOCK_ROWS, Block, blocks
from timeboxml.related.database import Database, Levels
from timeboxml.related.features import (
    Aggregate,
    Compared,
    Joined,
    Latest,
    Lookup,
    Match,
    RelatedFeature,
    end_of,
    operands,
)
from timeboxml.related.history import Grouping, History, numbers_of, remembered
from timeboxml.related.relations import MAIN
from timeboxml.related.values import Values, at_rows, cells, times_at
from timeboxml.runtime.clock import Deadline
from timeboxml.validation.timeline import YEAR_DAYS

Statistic = Callable[[History], Array]

#: Sorted tables are kept for later features up to about so many rows, which bounds the memory.
KEPT_SORTED_ROWS = 4_000_000
#: A cautious time to sort one row. A table is not begun that would pass a deadline by itself.
SORTED_ROW_SECONDS = 4e-7
#: A smaller divisor is taken for zero, since a difference of cumulative sums is seldom exactly 0.
_LEAST_DIVISOR = 1e-9
#: The year from which the database counts its days.
_EPOCH_YEAR = 2000
_NEVER = Deadline(math.inf)


def computed(features: Sequence[RelatedFeature], database: Database) -> pd.DataFrame:
    """Return a column for each feature, with a row for each row of the main table."""
    return computed_by(_NEVER, features, database)


def computed_by(
    deadline: Deadline, features: Sequence[RelatedFeature], database: Database
) -> pd.DataFrame:
    """Do as `computed`, but leave out the last features if there is no time for them."""
    rows = database.tables[MAIN].rows
    computation = Computation(database, np.arange(rows))
    found: dict[Joined | Aggregate, Values] = {}
    for shared, some in _by_shared_work(features, database).items():
        if not computation.affords(some[0], deadline):
            continue
        if isinstance(shared, Grouping):
            statistics = [partial(History.statistic, feature=one) for one in some]
            found.update(zip(some, computation.by_block(shared, statistics, deadline)))
        else:
            found.update((one, computation.values(one)) for one in some if not deadline.passed)
    columns = {}
    for feature in features:
        if not all(one in found for one in operands(feature)):
            continue
        if isinstance(feature, Compared):
            columns[feature.name] = _compared(feature, found[feature.left], found[feature.right])
        else:
            columns[feature.name] = _as_column(feature, found[feature])
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


class Computation:
    """Computes features one by one, for these rows of the main table."""

    def __init__(self, database: Database, rows: Array) -> None:
        self.database, self._rows = database, rows
        times = database.tables[MAIN].times
        self._cutoffs = np.full(len(rows), np.inf) if times is None else times[rows]
        largest = max(table.rows for table in database.tables.values())
        self._most_histories = max(1, KEPT_SORTED_ROWS // max(largest, 1))
        self._histories: dict[Grouping, History] = {}
        self._keys: dict[Lookup, Array] = {(): rows}

    def values(self, feature: RelatedFeature) -> Values:
        if isinstance(feature, Compared):
            return _compared(feature, self.values(feature.left), self.values(feature.right))
        if isinstance(feature, Joined):
            return self._joined(feature)
        return self.history(Grouping.of(feature, self.database)).statistic(feature)

    def affords(self, feature: RelatedFeature, deadline: Deadline) -> bool:
        """Return whether there is time to sort the rows that the feature needs."""
        aggregates = (one for one in operands(feature) if isinstance(one, Aggregate))
        unsorted = {Grouping.of(one, self.database) for one in aggregates} - self._histories.keys()
        rows = sum(self.database.tables[grouping.table].rows for grouping in unsorted)
        share = len(self._rows) / max(1, self.database.tables[MAIN].rows)
        return deadline.remaining > rows * share * SORTED_ROW_SECONDS

    def history(self, grouping: Grouping) -> History:
        """Return the past of all rows as one block, which is kept for further features."""

        def sort() -> History:
            return self._sorted(grouping, *self._blocks(grouping, math.inf))

        return remembered(self._histories, grouping, sort, self._most_histories)

    def by_block(
        self, grouping: Grouping, statistics: Sequence[Statistic], deadline: Deadline = _NEVER
    ) -> list[Array]:
        """Return the first of the statistics, as many as the largest block has time for."""
        largest, *others = self._blocks(grouping, BLOCK_ROWS)
        rows = 1 + len(largest.related)
        end = deadline.share(rows / (rows + sum(len(block.related) for block in others)))
        history, found = self._sorted(grouping, largest), list[Array]()
        for statistic in takewhile(lambda _: not (found and end.passed), statistics):
            values = statistic(history)
            found.append(np.empty(len(self._rows), values.dtype))
            found[-1][largest.main] = values
        for block in others:
            history = self._sorted(grouping, block)
            for statistic, values in zip(statistics, found):
                values[block.main] = statistic(history)
        return found

    def _blocks(self, grouping: Grouping, block_rows: float) -> list[Block]:
        first = grouping.matches[0]
        return blocks(self.database, first.path, self._keys_of(first.lookup), block_rows)

    def _sorted(self, grouping: Grouping, block: Block) -> History:
        wanted = [self._keys_of(match.lookup) for match in grouping.matches]
        return History(self.database, grouping, block, wanted, self._cutoffs)

    def _keys_of(self, lookup: Lookup) -> Array:
        """Return the row that the lookup names for each main row, even if that row is later."""
        if lookup not in self._keys:
            earlier, step = lookup[:-1], lookup[-1]
            if isinstance(step, Latest):
                grouping = Grouping((Match(earlier, (step.relation,)),))
                (keys,) = self.by_block(grouping, [History.latest_rows])
            else:
                keys = at_rows(self.database.parent_rows[step], self.known_rows(earlier), -1)
            self._keys[lookup] = keys
        return self._keys[lookup]

    def known_rows(self, lookup: Lookup) -> Array:
        """Return the row to which the lookup leads, or -1 unless it is before the cut-off."""
        rows, table = self._keys_of(lookup), self.database.tables[end_of(lookup)]
        if not lookup or table.times is None:
            return rows
        return np.where(times_at(table, rows) < self._cutoffs, rows, -1)

    def _joined(self, feature: Joined) -> Values:
        table = self.database.tables[feature.table]
        values = cells(table, feature.column, self.known_rows(feature.lookup))
        if isinstance(values, Levels):
            if feature.levels is None:
                return values
            code = pd.Index(feature.levels, dtype=object).get_indexer(values.names)
            return Levels(at_rows(code, values.codes, -1), np.array(feature.levels, dtype=object))
        if feature.since == "years":
            return np.asarray(_EPOCH_YEAR + self._cutoffs / YEAR_DAYS - values)
        if feature.since:
            # A date of another table that is still to come, such as a cancellation, is not known.
            return np.where(
                (values < self._cutoffs) | (not feature.lookup), self._cutoffs - values, np.nan
            )
        return values


def _by_shared_work(
    features: Sequence[RelatedFeature], database: Database
) -> dict[Hashable, list[Any]]:
    """Return the features' operands by their grouping or lookup, with each column's together."""
    groups: dict[Hashable, dict[Hashable, list[Joined | Aggregate]]] = {}
    for one in dict.fromkeys(one for feature in features for one in operands(feature)):
        grouping = Grouping.of(one, database) if isinstance(one, Aggregate) else one.lookup
        groups.setdefault(grouping, {}).setdefault(one.column, []).append(one)
    return {shared: list(chain(*columns.values())) for shared, columns in groups.items()}


def _compared(feature: Compared, left: Values, right: Values) -> Array:
    first, second = numbers_of(left), numbers_of(right)
    if feature.operator == "-":
        return np.asarray(first - second)
    return np.asarray(first / np.where(np.abs(second) > _LEAST_DIVISOR, second, np.nan))


def _as_column(feature: Joined | Aggregate, values: Values) -> Any:
    if not isinstance(values, Levels):
        return values
    if isinstance(feature, Joined) and feature.levels is not None:
        return pd.Categorical.from_codes(values.codes, feature.written or values.names)
    return pd.Series(np.append(values.names, [None])[values.codes], dtype=object)
