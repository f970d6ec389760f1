"""The rows of a forecast: each series at each of the next steps, with every column filled in."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import find_columns, listed, name_key
from timeboxml.ensemble.forecaster import forecasters_of
from timeboxml.errors import InputError
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.update import with_new_series
from timeboxml.fitting.written_times import time_text, written_times
from timeboxml.preparation.calendar_rules import Calendar
from timeboxml.preparation.future_times import time_columns
from timeboxml.preparation.inputs import Inputs
from timeboxml.preparation.known_series import KnownSeries, places_of
from timeboxml.preprocessing.observations import Observations
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.column import Ignored
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.validation.frequency import YEAR_DAYS
from timeboxml.validation.table import Table, TableLike, values_of

#: A forecast is held in memory, so its rows times their encoded columns may be at most this many.
MOST_FORECAST_VALUES = 200_000_000
#: Older releases of pandas have no later dates.
LAST_YEAR = 2261
#: With more steps that have no row, the table may have left out its zeros. Holidays are fewer.
MOST_ABSENT_SHARE = 0.1
#: A message names so many series.
_NAMED_SERIES = 5


@dataclass(frozen=True)
class FutureRows:
    """The rows to forecast, sorted by series and then by time."""

    #: The columns of the series and of the time, as the user wrote them.
    labels: pd.DataFrame
    features: TableLike
    warnings: list[str]


@dataclass(frozen=True)
class Asker:
    """How the caller reads the future table, and how its messages spell the options."""

    reading: Reading = field(default_factory=Reading)
    future: str = "X"
    horizon: str = 'horizon="{} steps"'
    past_only: str = "past_only"


def series_of(result: FitResult) -> KnownSeries:
    """Return the model's series, or raise an InputError that says why it has none."""
    ends = result.findings.ends if result.findings else ()
    timeline = next((end.timeline for end in ends if end.validated), None)
    remedy = "give the future rows to predict"
    if result.inputs.series:
        return result.inputs.series
    if result.classes:
        cause, remedy = "is a classifier", f"{remedy}, or fit a numeric target as a regression"
    elif result.inputs.related:
        cause = "uses related tables"
    elif not timeline:
        cause, remedy = "has no column of times", "fit it with a time order"
    elif not timeline.frequency:
        cause = "is of an earlier release, or found no regular step between its times"
        remedy = f"refit it on regular times, or {remedy}"
    else:
        cause = "was not fitted on one row for each series and time"
        remedy = f"name the series, or sum the rows of each time, and fit again; or {remedy}"
    raise InputError(f"the model {cause}, so it has no next periods; {remedy}")


def future_rows(
    result: FitResult, periods: Any, future: pd.DataFrame | None = None, asker: Asker | None = None
) -> FutureRows:
    """Return the rows of the periods after the last observation. `future` has values for them."""
    known, schema = series_of(result), cast(Schema, result.inputs.schema)
    _check_periods(known, schema, periods)
    asker = asker or Asker()
    grid = _Grid(result.inputs, known, periods, asker)
    if future is not None:
        grid.read(future)
    features = grid.features()
    warnings = [*grid.reading.warnings(), *grid.warnings(), *_beyond(result, periods, asker)]
    return FutureRows(grid.labels(), features, warnings)


def _check_periods(known: KnownSeries, schema: Schema, periods: Any) -> None:
    if not isinstance(periods, Integral) or isinstance(periods, bool) or int(periods) < 1:
        raise InputError(f"periods is {periods!r}; give a whole number of steps, such as 8")
    most = MOST_FORECAST_VALUES // (len(known.last.series) * len(schema.origins))
    if known.timeline.is_date:
        end = known.frequency.steps(np.array([(LAST_YEAR - 2000) * YEAR_DAYS]))[0]
        most = min(most, max(int(end) - known.last_step, 1))
    if int(periods) > most:
        raise InputError(f"{periods:,} periods are too many; ask for at most {most:,}")


def horizon_of(result: FitResult) -> int | None:
    """Return the steps ahead that the lags have learned, or else those that the user named."""
    learned = (one.past.horizon for one in forecasters_of(result.model) if one)
    return min(learned, default=series_of(result).timeline.horizon_steps)


def _beyond(result: FitResult, periods: int, asker: Asker) -> list[str]:
    if not (horizon := horizon_of(result)) or periods <= horizon:
        return []
    cause = f"the model was fitted to forecast {horizon:,} steps, and later ones are less sure"
    return [f"{cause}; fit with {asker.horizon.format(periods)} to learn and validate them all"]


def _only(schema: Schema, names: Collection[Any]) -> Schema:
    """Return the schema that reads only these columns."""
    columns = (
        own if name in names else Ignored() for name, own in zip(schema.names, schema.columns)
    )
    strings = {at: parts for at, parts in schema.strings.items() if schema.names[at] in names}
    return Schema(schema.names, tuple(columns), strings)


class _Grid:
    """The series and the steps to forecast, and the user's rows that belong to them."""

    def __init__(self, inputs: Inputs, known: KnownSeries, periods: int, asker: Asker) -> None:
        self._inputs, self._known, self._asker = inputs, known, asker
        self._schema, self.reading = cast(Schema, inputs.schema), asker.reading
        self._of_time = known.time_names
        self._steps, self._encoded_times = self._next_steps(periods)
        self._wanted, self._is_new = ~known.has_ended, np.zeros(len(known.rows), dtype=bool)
        #: The user's table: the model's columns that it has, encoded, and its row at each step.
        self._given: list[Any] = []
        self._table = Table(np.empty((0, 0)))
        self._rows: Observations | None = None

    def _next_steps(self, periods: int) -> tuple[Array, Array]:
        """Return the next steps, without hours that the clocks skip, and their encoded times."""
        known, schema = self._known, _only(self._schema, self._of_time)
        # The clocks skip an hour in a year, which may hold many steps.
        spare = periods // 1000 + int(1 / 24 / known.frequency.mean_step) + 1
        steps = known.last_step + 1 + np.arange(periods + spare * known.timeline.is_date)
        times = values_of(
            schema.encode(time_columns(self._inputs, known.timeline, steps), Reading())
        )
        place = schema.origins.index(self._of_time[0])
        exists = np.flatnonzero(known.frequency.steps(times[:, place]) == steps)[:periods]
        return steps[exists], times[exists]

    def read(self, future: pd.DataFrame) -> None:
        known, schema = self._known, self._schema
        present = set(map(name_key, future.columns))
        self._given = [name for name in schema.used if name_key(name) in present]
        if any(name not in self._given for name in self._of_time):
            raise self._lacking([*self._of_time, *known.needed(schema)], "")
        keys = [at for at in known.timeline.series if schema.origins[at] in self._given]
        own = _only(with_new_series(schema, future, keys), self._given)
        self._table = Table.of(own.encode(future, self.reading))
        matrix = np.full((len(future), len(schema.origins)), np.nan)
        matrix[:, places_of(schema, self._given)] = self._table.values
        steps = known.frequency.steps(known.timeline.times(matrix))
        rows = np.flatnonzero(np.isin(steps, self._steps))
        self._table, matrix, steps = self._table[rows], matrix[rows], steps[rows]
        if not len(rows):
            raise self._lacking(known.needed(schema), f"rows for {self._span}")
        numbers = np.arange(len(rows), dtype=float)[:, None]
        self._rows = Observations.of(matrix[:, keys], steps, numbers)
        kept = self._found(matrix[:, keys], steps)
        if (unlike := ~np.isclose(matrix[kept], matrix, 0, 0, equal_nan=True).all(axis=1)).any():
            lacking = [name for name in known.keys if name not in self._given]
            remedy = f"add {listed(lacking)}" if lacking else "give one for each series and time"
            when = time_text(self._inputs, known, steps[unlike][0])
            raise self._error(f"has several rows with different values for {when}; {remedy}")
        if len(keys) == len(known.keys):
            self._include(future.iloc[rows], matrix)

    def _include(self, future: pd.DataFrame, matrix: Array) -> None:
        """Forecast every series that the user's rows name, also a new one or one that has ended."""
        old, places = self._known, list(self._known.timeline.series)
        is_new = old.last.index(matrix[:, places]) < 0
        if is_new.any():
            if lacking := [name for name in old.constant if name not in self._given]:
                first = future[find_columns(old.keys, future.columns, None)].iloc[is_new.argmax()]
                name = " / ".join(map(str, first))
                raise self._lacking(
                    [*old.needed(self._schema), *lacking], "", f"the new series {name!r}"
                )
            steps = np.where(is_new, old.last_step, np.nan)
            self._known = replace(old, rules={}).joined(self._schema, future, matrix, steps)[0]
            self._known = replace(self._known, rules=old.rules)
        self._is_new = old.last.index(self._known.last.series) < 0
        self._wanted = ~self._known.has_ended
        self._wanted[self._known.last.index(matrix[:, places])] = True

    def _found(self, codes: Array, steps: Array) -> Array:
        """Return the position of the user's row for each series and step, or -1."""
        if self._rows is None:
            return np.full(len(steps), -1)
        rows = self._rows
        windows = rows.events.before(rows.index(codes), np.full(len(steps), np.inf))
        places = rows.events.at(windows, steps.astype(np.int64)[:, None])[:, 0]
        return np.where(places < 0, -1, rows.values[places, 0]).astype(int)

    @property
    def _series(self) -> Array:
        """The series to forecast, in the order of their levels. Levels from updates come last."""
        wanted = np.flatnonzero(self._wanted)
        codes = self._known.last.series[wanted]
        codes = np.where(codes < 0, np.nanmax(codes, initial=0) - codes, codes)
        return wanted[np.lexsort(codes.T[::-1])] if codes.size else wanted

    def features(self) -> TableLike:
        known, schema, periods = self._known, self._schema, len(self._steps)
        series = self._series.repeat(periods)
        step = np.tile(np.arange(periods), len(series) // periods)
        matrix = np.full((len(series), len(schema.origins)), np.nan)
        matrix[:, list(known.timeline.series)] = known.last.series[series]
        matrix[:, places_of(schema, known.constant)] = known.last.values[series]
        needed, calendar = known.needed(schema), Calendar(known.timeline, self._steps)
        for name, rule in known.rules.items():
            values, column = rule.at(calendar), schema.used[name]
            needed += [name] if np.isnan(values).any() else []
            block = column.of_days(values) if isinstance(column, Date) else values[:, None]
            matrix[:, places_of(schema, [name])] = block[step]
        keys = [at for at in known.timeline.series if schema.origins[at] in self._given]
        found = self._found(matrix[:, keys], self._steps[step])
        self._check(needed, series, step, found)
        if self._rows is not None:
            places = places_of(schema, self._given)
            given = np.where(found[:, None] < 0, np.nan, self._table.values[found])
            matrix[:, places] = np.where(np.isnan(given), matrix[:, places], given)
            self._note_empty_cells(needed, matrix)
        matrix[:, places_of(schema, self._of_time)] = self._encoded_times[step]
        tokens = {own.source: own for own in self._table.strings}
        strings = [
            tokens[at][found]
            if at in tokens and (found >= 0).all()
            else parts.encode(Cells(pd.Series(known.cells[name], dtype=object), name), at)[series]
            for at, parts in schema.strings.items()
            for name in [schema.names[at]]
        ]
        return Table(matrix, tuple(strings)).plainest()

    def _check(self, needed: list[Any], series: Array, step: Array, found: Array) -> None:
        """Raise an error that names every missing column, and the series that lack rows."""
        missing, rows = np.flatnonzero(found < 0), ""
        if needed and self._rows is not None and len(missing):
            times = np.unique(self._steps[step[missing]])
            rows = f"{len(missing):,} of the {len(found):,} rows: {self._span_of(times)}"
            if self._known.keys:
                rows += f" of {self._named(np.unique(series[missing]))}"
        if rows or any(name not in self._given for name in needed):
            raise self._lacking(needed, rows)

    def _note_empty_cells(self, needed: list[Any], matrix: Array) -> None:
        origins = self._schema.origins
        if empty := [name for name in needed if np.isnan(matrix[:, origins.index(name)]).any()]:
            self.reading.note(
                f"some future values of {listed(empty)} are empty, and count as unknown"
            )

    def _lacking(self, wanted: list[Any], rows: str, whose: str = "the forecast") -> InputError:
        columns = ", ".join(repr(name) for name in wanted if name not in self._given)
        remedy = f"fit with {self._asker.past_only} if they are not known ahead"
        if not self._given and self._table.shape == (0, 0) and self._of_time[0] not in wanted:
            by = listed([*self._known.keys, *self._of_time])
            cause = f"the forecast needs {columns} for {self._span}"
            table = f"give them by {by} with {self._asker.future}"
            return InputError(f"{cause}; {table}, or {remedy}")
        parts = " and ".join(filter(None, [columns and f"the columns {columns}", rows]))
        return self._error(f"lacks {parts}, which {whose} needs; add them")

    def _error(self, problem: str) -> InputError:
        return self.reading.error(problem if self.reading.path else f"X {problem}")

    @property
    def _span(self) -> str:
        return self._span_of(self._steps)

    def _span_of(self, steps: Array) -> str:
        ends = (time_text(self._inputs, self._known, step) for step in steps[[0, -1]])
        return " to ".join(dict.fromkeys(ends))

    def _named(self, series: Array) -> str:
        names = ", ".join(map(repr, self._known.labels(series[:_NAMED_SERIES])))
        more = len(series) - _NAMED_SERIES
        return f"{names} and {more:,} more series" if more > 0 else names

    def labels(self) -> pd.DataFrame:
        series, periods = self._series, len(self._steps)
        keys = pd.DataFrame(
            {name: self._known.cells[name] for name in self._known.keys}, range(len(self._wanted))
        )
        times = written_times(self._inputs, self._known, self._steps)
        parts = (
            keys.take(series.repeat(periods)),
            times.take(np.tile(np.arange(periods), len(series))),
        )
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    def warnings(self) -> list[str]:
        known, found = self._known, []
        latest = time_text(self._inputs, known, known.last_step)
        remedy = f"to forecast one, give its rows with {self._asker.future}"
        if len(ended := np.flatnonzero(~self._wanted)):
            cause = f"had no observation in the {known.longest_pause + 1:,} steps up to {latest}"
            found.append(
                f"series that {cause} are left out as ended ({self._named(ended)}); {remedy}"
            )
        if len(late := np.flatnonzero(self._wanted & (known.last.steps < known.last_step))):
            found.append(
                f"the forecast starts after {latest}, which some series have not reached "
                f"({self._named(late)}); update the model if their values have come"
            )
        if len(new := np.flatnonzero(self._is_new)):
            found.append(
                f"series that were never observed are forecast from the others ({self._named(new)})"
            )
        if known.absent_share > MOST_ABSENT_SHARE:
            found.append(
                f"{known.absent_share:.0%} of the series' periods had no row at fit; if a missing "
                "row means zero, this forecast is too high: fit again with those rows"
            )
        if known.is_partial:
            found.append(
                f"series with too few rows for their names to be stored are left out; {remedy}"
            )
        return found
