"""Which column tells when a table's rows became known.

A wrong answer lets a model see the future, so only a clear case is decided without the user.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed, name_key
from timeboxml.errors import InputError
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.related import names
from timeboxml.related.columns import read_numbers
from timeboxml.related.given import GivenTables
from timeboxml.related.joins import joined
from timeboxml.related.relations import MAIN, Relation, parents_first

#: A column that is empty more often tells of something that may happen to a row later.
_LEAST_DATED_SHARE = 0.9


@dataclass(frozen=True)
class TimeInference:
    tables: GivenTables
    columns: Mapping[str, Mapping[str, Column]]
    relations: Sequence[Relation]
    #: The main table's column of cut-offs.
    cutoff: str | None

    def times(self, given: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return each related table's own time column, where the user has not `given` it."""
        times, dated, unclear = dict(given), set[str](), {}
        for table in parents_first(self.columns, self.relations):
            parents = {r.parent for r in self.relations if r.child == table} & dated
            # An order's lines come with it, but a loan's payments come long after its start.
            inherits = bool(parents - self._looked_up)
            if table != MAIN and table not in given:
                choices = self._choices(table, inherits)
                times[table] = choices[0]
                # Events whose time was not recognised would be seen at every cut-off.
                is_doubtful = self.cutoff and not (given or inherits) and self._are_events(table)
                if len(choices) > 1 or (is_doubtful and not times[table]):
                    unclear[table] = choices[:-1]
            if table != MAIN and (times[table] or parents):
                dated.add(table)
        if not self.cutoff and (first := next(filter(times.get, times), None)):
            raise self._no_cutoff(first, times)
        if unclear:
            raise self._question(unclear)
        return times

    def _choices(self, table: str, inherits: bool) -> list[str | None]:
        """Return the one right answer, or else all possible ones, of which None is the last."""
        columns = self.columns[table]
        dates = [name for name in columns if isinstance(columns[name], Date)]
        dates = [name for name in dates if not names.is_birth_name(name)]
        if not self.cutoff:
            return [*dates[:1]] or [None]
        is_child = any(relation.child == table for relation in self.relations)
        is_events = self._are_events(table)
        others = [name for name in self.tables[table].columns if names.is_time_name(name)]
        if not isinstance(self.columns[MAIN][self.cutoff], Date):
            alike = [name for name in columns if name_key(name) == name_key(self.cutoff)]
            return [*alike] or [*dict.fromkeys([*(others if is_child else ()), *dates]), None]
        if not dates:  # A year or a count of seconds may be the time, but is not on one scale.
            return [*(others if is_events and not inherits else ()), None]
        are_past = not is_child and all(self._is_past(table, name) for name in dates)
        if are_past and table in self._looked_up:
            return [None]
        first = dates[0]
        begins = names.is_beginning_name(first) or (is_events and not names.is_later_name(first))
        if len(dates) == 1 and begins and self._is_filled(table, first):
            return [first]
        return [None] if are_past else [*dates, None]

    def _are_events(self, table: str) -> bool:
        """Return whether a row of the main table may have any number of the table's rows."""
        return table not in self._looked_up and any(r.child == table for r in self.relations)

    @cached_property
    def _looked_up(self) -> set[str]:
        """The tables in which a row of the main table has one row."""
        found = {MAIN}
        for table in reversed(parents_first(self.columns, self.relations)):
            found |= {r.parent for r in self.relations if r.child == table and table in found}
        return found

    @cached_property
    def _cutoffs(self) -> Array:
        return self._read(MAIN, str(self.cutoff))

    def _read(self, table: str, column: str) -> Array:
        return read_numbers(self.tables[table].unheard(), column, self.columns[table][column])

    def _is_filled(self, table: str, column: str) -> bool:
        return bool(self.tables[table].sample(column).column.notna().mean() >= _LEAST_DATED_SHARE)

    def _is_past(self, table: str, column: str) -> bool:
        """Return whether no row of the main table would see a date after its cut-off."""
        days = self._read(table, column)
        direct = [r for r in self.relations if (r.child, r.parent) == (MAIN, table)]
        if not direct:
            return not (days > np.fmin.reduce(self._cutoffs)).any()
        joins = joined(self.tables, [MAIN, table], direct)
        days = np.append(days, np.full(joins.rows[table] - len(days) + 1, np.nan))
        return not any((days[rows] > self._cutoffs).any() for rows in joins.parent_rows.values())

    def _no_cutoff(self, first: str, times: Mapping[str, str | None]) -> InputError:
        spell, main = self.tables.spell, self.columns[MAIN]
        dates = [name for name in main if isinstance(main[name], Date)]
        timeless = spell("table_times", {table: None for table in times if times[table]})
        return InputError(
            f"{first}.{times[first]} dates its rows, but the main table has no time column, so "
            f"features could leak the future; name the column with "
            f"{spell('time_order', dates[0] if len(dates) == 1 else 'COLUMN')}, "
            f"or give {timeless} if all rows were known before any target"
        )

    def _question(self, unclear: Mapping[str, Sequence[str | None]]) -> InputError:
        spell = self.tables.spell
        asked = "; ".join(
            f"of {table!r}, {listed(own) or 'none was found'}" for table, own in unclear.items()
        )
        return InputError(
            f"which column tells when a row became known ({asked})? A wrong one would leak the "
            f"future, so give {spell('table_times', dict.fromkeys(unclear, 'COLUMN'))}, or "
            f"{spell('table_times', {next(iter(unclear)): None})} for a table without a time"
        )
