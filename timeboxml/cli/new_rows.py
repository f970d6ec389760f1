"""A saved model and a table for it, a batch at a time, so a file of any length fits in memory."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import pandas as pd

from timeboxml.api.prediction import FittedClassifier, FittedEstimator
from timeboxml.cli.messages import warn
from timeboxml.data.atomic import check_writable
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns
from timeboxml.data.tables.rows import batches
from timeboxml.errors import error_at
from timeboxml.fitting.frames import EncodedRows
from timeboxml.inspection.words import EXPLAINED_WORDS
from timeboxml.preprocessing.schema.reading import Reading

#: A text or a list becomes many numbers, and so does the answer for many classes or targets.
#: A batch of cells is therefore handled in slices of this many numbers.
_SLICE_NUMBERS = 4_000_000
#: The features of related tables come in larger slices, since each slice reads those tables anew.
_FLAT_SLICE_CELLS = 30_000_000


def load_for_tables(given: Namespace) -> FittedEstimator:
    model = FittedEstimator.load(given.model, given.allow_pickle, given.text_model)
    if given.threshold is not None:
        if not isinstance(model, FittedClassifier) or len(model.classes_) != 2:
            raise error_at(given.model, None, "does not have two classes; leave out --threshold")
        warn(model._apply_threshold(given.threshold, "--threshold"))
    return model


class NewRows:
    def __init__(self, model: FittedEstimator, given: Namespace) -> None:
        inputs, classes = model.result_.inputs, model.result_.classes
        schema = inputs.schema
        if schema is None or inputs.names is None or (classes and classes.multilabel):
            problem = "was not fitted on named columns, or has several labels; use it from Python"
            raise error_at(given.model, None, problem)
        self.reading = Reading(given.table, given.decimal, given.dates)
        self.count = 0
        self._classes = len(classes.labels) if classes else 1
        self._targets = len(model.result_.record.targets) or 1
        self._schema, self._given, self._findings = schema, given, model.result_.findings
        self._related, self._tables = inputs.related, None
        self._table_warnings: dict[str, None] = {}
        if given.tables and not self._related:
            raise error_at(given.model, None, "was fitted without --tables; leave them out")
        if self._related and (given.tables or not self._related.is_flat(self.names)):
            # Late, since most models have no related tables.
            from timeboxml.cli.table_summary import file_source
            from timeboxml.fitting.related_tables import TableReading

            source = file_source(given)
            reading = TableReading(source.spell, source.dialect)
            self._tables = reading.for_model(given.tables, self._related)
            if given.output:
                check_writable(given.output, *self._tables.paths)

    @cached_property
    def names(self) -> list[str]:
        """The names of all the table's columns."""
        given = self._given
        with open_table(
            given.table, list(self._schema.used), given.encoding, given.sheet
        ) as reader:
            return reader.names

    def batches(
        self,
        others: Sequence[str],
        usable: Callable[[pd.DataFrame], pd.DataFrame],
        explained: bool = False,
    ) -> Iterator[tuple[EncodedRows, pd.DataFrame]]:
        """Yield the `usable` rows encoded, and their cells in the `others` columns.

        Rows that are to be `explained` come in smaller slices, as each gets many effects.
        """
        given, schema, used = self._given, self._schema, self._schema.used
        with open_table(given.table, list(used), given.encoding, given.sheet) as reader:
            kept = find_columns(others, reader.names, given.table)
            if not self._tables:  # Otherwise any column may be a key, which must stay exact.
                names = find_columns(used, reader.names, given.table)
                reader.unused = set(reader.names) - {*names, *kept}
                reader.may_be_numbers = [
                    name
                    for name, column in zip(names, used.values())
                    if given.decimal != "," and column.details().get("decimal") == "."
                    if name not in kept
                ]
            late: list[str] = []
            effects = len(schema.names) + EXPLAINED_WORDS * len(schema.strings)
            answers = self._classes + self._targets * (effects if explained else 1)
            step = 1 + _SLICE_NUMBERS // max(len(schema.origins), answers)
            for batch in self._flat(map(usable, batches(reader))):
                for start in range(0, len(batch), step):
                    part = batch.iloc[start : start + step]
                    matrix = schema.encode(part, self.reading)
                    late = late or (self._findings.time_warnings(matrix) if self._findings else [])
                    yield EncodedRows(matrix, part), part[kept]
                self.count += len(batch)
            messages = self.reading.warnings()  # It may refuse, and then no file is replaced.
            warn(dict.fromkeys([*reader.warnings, *self._table_warnings, *messages, *late]))

    def flat_batches(self) -> Iterator[pd.DataFrame]:
        """Yield the table's rows, followed by the features of their related tables."""
        given = self._given
        with open_table(
            given.table, list(self._schema.used), given.encoding, given.sheet
        ) as reader:
            for batch in self._flat(batches(reader)):
                yield batch
                self.count += len(batch)
            warn([*reader.warnings, *self._table_warnings])

    def _flat(self, given: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        if not (self._related and self._tables):
            yield from given
            return
        from timeboxml.fitting.related_tables import flattened

        step = _FLAT_SLICE_CELLS // max(1, len(self._related.features))
        for batch in given:
            for start in range(0, len(batch), step):
                part = batch.iloc[start : start + step]
                flat, warnings = flattened(self._related, part, self._tables, self.reading)
                self._table_warnings.update(dict.fromkeys(warnings))
                yield flat
