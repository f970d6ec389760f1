"""A source whose rows get the features of related tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.budget import BudgetPlan
from timeboxml.data.tables.names import name_key
from timeboxml.errors import InputError
from timeboxml.fitting.frames import schema_of
from timeboxml.fitting.related_tables import TableReading, main_table, with_index_columns
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.source import Source, TrainingRows, limits_of, request_of
from timeboxml.fitting.spec import FitSpec
from timeboxml.persistence.checkpoint import mismatch, store_features, stored_features
from timeboxml.preparation.group_ids import group_numbers
from timeboxml.preparation.horizon import label_window
from timeboxml.preparation.labelled import labelled_rows
from timeboxml.preparation.prepare import Prepared
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.related.computation import computed
from timeboxml.related.coverage import note_coverage
from timeboxml.related.database import Database
from timeboxml.related.description import described
from timeboxml.related.flattening import Flattening, flat_table
from timeboxml.related.given import GivenTables
from timeboxml.related.keys import keys_of, shared_codes
from timeboxml.related.overlap import estimated_window
from timeboxml.related.relations import MAIN
from timeboxml.related.repeats import repeats_parents
from timeboxml.related.schema import DatabaseSchema
from timeboxml.related.selection import Choice, choose_features, unseen_rows
from timeboxml.related.spelling import as_written
from timeboxml.related.values import at_rows

#: The files of related tables may take this share of the memory, as their cells.
FILES_MEMORY_SHARE = 0.4
#: The least that a fit takes for each related row and column, and the memory for each row of the
#: longest table. They are measured on one core, and reading a file comes on top.
ROW_SECONDS, COLUMN_SECONDS, ROW_BYTES = 1.5e-6, 5e-3, 150


class RelatedSource(Source):
    def __init__(self, main: Source, tables: Any) -> None:
        self.path, self._main, self._tables = main.path, main, tables

    def spell(self, option: str, value: Any = None) -> str:
        return self._main.spell(option, value)

    def finish(self, prepared: Prepared) -> None:
        self._main.finish(prepared)

    def read(self, spec: FitSpec, plan: BudgetPlan, earlier: FitResult | None) -> TrainingRows:
        rows = self._main_rows(spec, plan, earlier)
        known = earlier.inputs.related if earlier else None
        main, memory = main_table(rows.X, rows.reading), limits_of(spec).memory_bytes
        reading = TableReading(
            self.spell, self._main.dialect, plan.related_reading_end(), FILES_MEMORY_SHARE * memory
        )
        tables = (
            reading.for_model(self._tables, known)
            if known
            else reading.at_fit(self._tables, rows.X, rows.spec.target or (), self.path)
        ).with_table(main)
        self._check_size(tables, spec.seconds, memory)
        types, of_related = _split_types(spec, rows, tables)
        schema = known.schema if known else _described(rows.spec, tables, types, of_related)
        database = schema.database(tables, at_fit=True)
        note_coverage(schema, database, tables)
        _check_target_is_hidden(rows, schema, database, tables)
        rows = self._with_horizon(rows, database, tables)
        choice = self._choice(rows, schema, database, tables, known, plan)
        related, features = Flattening(schema, choice.features), choice.frame
        added = {**_key_types(related.schema, tables, rows.spec, earlier), **_types_of(features)}
        facts = replace(
            rows.facts,
            has_cutoffs=bool(related.schema.tables[MAIN].time),
            has_tables=True,
            unseen=choice.unseen,
            repeats_parents=not spec.keep_rows and repeats_parents(database),
            deadline=plan.reading_end(),
        )
        (notes := rows.reading or Reading()).notes += tables.warnings()
        resolved = replace(
            rows.spec,
            column_types={**(spec.column_types or {}), **(rows.spec.column_types or {})} or None,
            relations=list(map(str, related.schema.relations)),
            table_times=related.schema.table_times,
        )
        flat = flat_table(rows.X, features)
        if self.path:  # Messages name a file's rows by their lines, which the labels still have.
            flat = flat.set_axis(rows.y.index)
        return TrainingRows(flat, rows.y, resolved, facts, notes, related, {**added, **types})

    def _main_rows(
        self, spec: FitSpec, plan: BudgetPlan, earlier: FitResult | None
    ) -> TrainingRows:
        """Read the main table, with its keys as they are written, and even if they are ignored."""
        types = {
            name: kind
            for name, kind in (spec.column_types or {}).items()
            if kind != "ignore" and "." not in str(name)
        }
        if earlier and (related := earlier.inputs.related):
            schema, count = (
                schema_of(earlier.inputs),
                earlier.inputs.columns - len(related.features),
            )
            own = replace(schema, names=schema.names[:count], columns=schema.columns[:count])
            earlier = replace(earlier, inputs=replace(earlier.inputs, schema=own))
        rows = self._main.with_exact_cells().read(replace(spec, column_types=types), plan, earlier)
        return replace(rows, X=with_index_columns(rows.X).reset_index(drop=True))

    def _check_size(self, tables: GivenTables, seconds: float, memory: float) -> None:
        related = [table for table in tables.by_name.values() if table.name != MAIN]
        rows = sum(table.rows for table in related)
        columns = sum(len(table.columns) for table in related)
        least_gb = ROW_BYTES * max(table.rows for table in related) / 2**30
        for option, least, given in (
            ("time_budget", ROW_SECONDS * rows + COLUMN_SECONDS * columns, seconds),
            ("memory_gb", least_gb, memory / 2**30),
        ):
            if least > given:
                cause = f"the related tables have {rows:,} rows and {columns:,} columns"
                remedy = f"give at least {self.spell(option, int(least) + 1)}, or fewer of them"
                raise InputError(f"{cause}; {remedy}")

    def _request(self, rows: TrainingRows) -> Request:
        return replace(request_of(rows), path=self.path, spell=self.spell)

    def _with_horizon(
        self, rows: TrainingRows, database: Database, tables: GivenTables
    ) -> TrainingRows:
        """Estimate the horizon from the targets, unless the user gave it or their own splits."""
        request = self._request(rows)
        if request.horizon is not None or not isinstance(request.cv or 0, Integral):
            return rows
        target, labelled, _ = labelled_rows(rows.X, rows.y, request, rows.reading)
        if not (window := estimated_window(database, target, labelled)):
            return rows
        unit = "days" if database.in_days else "units of time"
        tables[MAIN].reading.note(
            f"each target seems to cover the {window:g} {unit} after its row's time, so that is "
            f"taken as the horizon; give {self.spell('horizon')} to confirm or change it"
        )
        return replace(rows, spec=replace(rows.spec, horizon=window))

    def _choice(
        self,
        rows: TrainingRows,
        schema: DatabaseSchema,
        database: Database,
        tables: GivenTables,
        known: Flattening | None,
        plan: BudgetPlan,
    ) -> Choice:
        """Choose and compute the features. A refit and a resumed fit keep the earlier ones."""
        request = self._request(rows)
        target, labelled, weights = labelled_rows(rows.X, rows.y, request, rows.reading)
        groups = None if request.groups is None else group_numbers(request.groups)[labelled]
        folder = None if known else rows.spec.checkpoint
        if known := known or (stored_features(Path(folder)) if folder else None):
            if known.schema != schema:
                raise mismatch(str(folder), "other tables")
            unseen = unseen_rows(database, labelled, groups, request.seed)
            return Choice(known.features, computed(known.features, database), unseen)
        choice = choose_features(
            database,
            target,
            labelled,
            weights=weights,
            groups=groups,
            horizon=label_window(request, schema.in_days),
            deadline=plan.related_features_end(),
            seed=request.seed,
        )
        choice = as_written(choice, schema, tables)
        if folder:
            store_features(Path(folder), Flattening(schema, choice.features))
        return choice


def _described(
    spec: FitSpec, tables: GivenTables, types: dict[Any, str], of_related: dict[str, dict[str, str]]
) -> DatabaseSchema:
    of_main = {str(name): kind for name, kind in types.items()}
    # No feature may use the weights, a past-only column (it is unknown at the cut-off) or a
    # monotone column (the feature would escape the constraint).
    unknown = spec.past_only if isinstance(spec.past_only, (list, tuple)) else [spec.past_only]
    constrained = spec.monotone if isinstance(spec.monotone, Mapping) else ()
    apart = {name_key(name) for name in (spec.weight, *unknown, *constrained) if name is not None}
    of_main.update({name: "ignore" for name in tables[MAIN].columns if name_key(name) in apart})
    return described(
        tables,
        spec.time_order if isinstance(spec.time_order, str) else None,
        [spec.relations] if isinstance(spec.relations, str) else spec.relations or (),
        spec.table_times,
        {MAIN: of_main, **of_related},
    )


def _check_target_is_hidden(
    rows: TrainingRows, schema: DatabaseSchema, database: Database, tables: GivenTables
) -> None:
    """Raise if a parent has a copy of the target, as when the main table was made from it."""
    names = {name_key(name): at for at, name in enumerate(rows.spec.target or ())}
    for relation in (one for one in schema.relations if one.child == MAIN):
        parent = tables[relation.parent]
        for column in (c for c in schema.tables[parent.name].columns if name_key(c) in names):
            target = keys_of(pd.DataFrame(rows.y).iloc[:, names[name_key(column)]])
            own, codes = parent.keys(column), database.parent_rows[relation]
            ours, theirs = shared_codes([target, own])
            copies = at_rows(own.codes, np.where(codes < parent.rows, codes, -1), -1)
            both = (copies >= 0) & (target.codes >= 0)
            if both.any() and np.array_equal(theirs[copies[both]], ours[target.codes[both]]):
                named = f"{parent.name}.{column}"
                remedy = tables.spell("column_types", {named: "ignore"})
                raise parent.reading.error(f"{named} is the target itself; give {remedy}")


def _split_types(
    spec: FitSpec, rows: TrainingRows, tables: GivenTables
) -> tuple[dict[Any, str], dict[str, dict[str, str]]]:
    """Return the user's types of the main table's columns, and those of each related table's."""
    own = {name_key(name): name for name in rows.X.columns}
    targets = set(map(name_key, rows.spec.target or ()))
    of_main, of_related = dict[Any, str](), dict[str, dict[str, str]]()
    for name, kind in {**(spec.column_types or {}), **(rows.spec.column_types or {})}.items():
        table, column = (name_key(name) not in own and tables.split(str(name))) or (MAIN, name)
        if table != MAIN:
            of_related.setdefault(table, {})[tables[table].own([column])[0]] = kind
        elif kind != "ignore" or name_key(name) not in targets:
            of_main[own.get(name_key(column), column)] = kind
    return of_main, of_related


def _key_types(
    schema: DatabaseSchema, tables: GivenTables, spec: FitSpec, earlier: FitResult | None
) -> dict[str, str]:
    """Return the types of the main table's keys, which are never numbers."""
    series = spec.series if isinstance(spec.series, (list, tuple)) else [spec.series]
    types = {}
    for name in set(schema.main_keys) - {spec.time_order, *series}:
        are_kinds = tables[MAIN].keys(name).are_kinds
        is_used = name in schema_of(earlier.inputs).used if earlier else are_kinds
        types[name] = "category" if is_used else "ignore"
    return types


def _types_of(features: pd.DataFrame) -> dict[str, str]:
    """Name each feature's type, so that no count is taken for an id, a date or a missing value."""
    return {
        name: "number" if dtype.kind == "f" else "category" if dtype == "category" else "text"
        for name, dtype in features.dtypes.items()
    }
