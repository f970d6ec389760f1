"""Deciding a database's schema at fit: its relations, its columns' types and its times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.errors import InputError
from timeboxml.preprocessing.schema.cells import spread
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.typer import kind_of
from timeboxml.related.columns import fitted_columns, read_numbers
from timeboxml.related.coverage import SAMPLED_TIMES, early_time, longest_pause
from timeboxml.related.given import GivenTable, GivenTables
from timeboxml.related.inferred_relations import resolved_relations
from timeboxml.related.inferred_times import TimeInference
from timeboxml.related.periods import period_of
from timeboxml.related.relations import MAIN, Relation, key_columns
from timeboxml.related.schema import DatabaseSchema, TableSchema

#: Each column takes some milliseconds to type, and the search for relations compares them in pairs.
MOST_TABLES, MOST_RELATED_COLUMNS = 50, 2000
#: Only so many of the main table's own columns are compared with related ones.
_MOST_MAIN_COLUMNS = 100


def described(
    tables: GivenTables,
    cutoff: str | None = None,
    written_relations: Sequence[str] = (),
    given_times: Mapping[str, str | None] | None = None,
    types: Mapping[str, Mapping[str, str]] | None = None,
) -> DatabaseSchema:
    """Return the schema of the tables, the main one among them. `types` are by table and column."""
    _check_size(tables)
    relations = resolved_relations(tables, written_relations)
    given = {
        tables.own(name): time and tables[name].own([time])[0]
        for name, time in (given_times or {}).items()
    }
    if (stated := given.pop(MAIN, cutoff)) != cutoff:
        remedy = f"give {tables.spell('time_order', stated or False)} instead"
        raise InputError(f"the main table's time cannot be given among the tables' times; {remedy}")
    cutoff = cutoff and tables[MAIN].own([cutoff])[0]
    columns = {
        name: _columns(table, relations, {MAIN: cutoff, **given}.get(name), (types or {}).get(name))
        for name, table in tables.by_name.items()
    }
    times = {MAIN: cutoff, **TimeInference(tables, columns, relations, cutoff).times(given)}
    schemas = {name: TableSchema(tables[name].rows, columns[name], times[name]) for name in columns}
    return DatabaseSchema(_on_one_scale(tables, schemas) if cutoff else schemas, relations)


def _check_size(tables: GivenTables) -> None:
    related = [table for name, table in tables.by_name.items() if name != MAIN]
    columns = sum(len(table.columns) for table in related)
    if len(related) > MOST_TABLES or columns > MOST_RELATED_COLUMNS:
        remedy = f"give at most {MOST_TABLES} with {MOST_RELATED_COLUMNS:,}"
        raise InputError(f"there are {len(related)} tables with {columns:,} columns; {remedy}")
    for table in related:
        if not table.rows:
            raise table.reading.error(f"the table {table.name!r} has no rows; leave it out")


def _columns(
    table: GivenTable,
    relations: Sequence[Relation],
    time: str | None,
    types: Mapping[str, str] | None,
) -> dict[str, Column]:
    keys, types = key_columns(table.name, relations), dict(types or {})
    if time and types.get(time, "ignore") == "ignore":  # Neither an id nor with codes for missing.
        types[time] = "date" if kind_of(table.sample(time)) is Date else "number"
    own = table.columns[: _MOST_MAIN_COLUMNS if table.name == MAIN else None]
    used = [name for name in own if name not in {*keys, time}]
    table = table.unheard() if table.name == MAIN else table
    return fitted_columns(table, [*used, time] if time else used, types)


def _on_one_scale(tables: GivenTables, schemas: dict[str, TableSchema]) -> dict[str, TableSchema]:
    """Check that every time can be compared with the cut-offs, and return the schemas that do."""
    timed = {name: one.columns[one.time] for name, one in schemas.items() if one.time}
    is_date = isinstance(timed[MAIN], Date)
    for name, column in timed.items():
        if not isinstance(column, Date if is_date else Number):
            cause = f"{name}.{schemas[name].time} is not on the scale of the cut-offs"
            as_date = tables.spell("column_types", {f"{name}.{schemas[name].time}": "date"})
            remedy = "make both dates, or both numbers in one unit"
            remedy += f"; for a spreadsheet's day numbers, give {as_date}" if is_date else ""
            raise tables[name].reading.error(f"{cause}, {MAIN}.{schemas[MAIN].time}; {remedy}")
    zones = {name: getattr(column, "zone", None) for name, column in timed.items()}
    zone = next(filter(None, zones.values()), None)
    if all(zones.values()):  # Days that are stored as local midnights are no whole days in UTC.
        daily = (name for name in timed if _are_days(_sampled_times(tables[name], schemas[name])))
        zone = next((zones[name] for name in daily if name != MAIN), "UTC")
    for name in (name for name in zones if zone and not zones[name]):
        cause = f"{name}.{schemas[name].time} has no time zone, unlike other times"
        tables[name].reading.note(
            f"{cause}, and is taken to be in {zone}; give it one if it is not"
        )

    def in_zone(column: Column) -> Column:
        return replace(column, zone=zone) if zone and isinstance(column, Date) else column

    found, dated_by_day = {}, set[str]()
    for name, schema in schemas.items():
        schema = replace(schema, columns={c: in_zone(schema.columns[c]) for c in schema.columns})
        if schema.time:
            if not len(times := _sampled_times(tables[name], schema)):
                cause = f"{name}.{schema.time} holds no dates or numbers"
                raise tables[name].reading.error(f"{cause}; name another column as the time")
            pause, early = longest_pause(times, is_date), early_time(times)
            period = "" if name == MAIN else period_of(schema.columns[schema.time])
            if is_date and not period and _are_days(times):
                dated_by_day.add(name)
            schema = replace(schema, period=period, longest_pause=pause, early_time=early)
        found[name] = schema
    # A row with only a day must not be seen during that day. If the cut-offs have hours, it counts
    # from the day's end. If they have none, the hours of new cut-offs are dropped.
    if related := dated_by_day - {MAIN}:
        for name in [MAIN] if MAIN in dated_by_day else related:
            found[name] = replace(found[name], period="day")
    return found


def _sampled_times(table: GivenTable, schema: TableSchema) -> Array:
    sample, time = table.unheard(spread(schema.rows, SAMPLED_TIMES)), str(schema.time)
    times = read_numbers(sample, time, schema.columns[time])
    return np.asarray(times[np.isfinite(times)])


def _are_days(times: Array) -> bool:
    return bool((times % 1 == 0).all())
