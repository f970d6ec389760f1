"""The labels and the weights of the rows to evaluate, read as the fitted model knows them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.errors import InputError, error_at
from timeboxml.fitting.known_labels import class_numbers, target_values
from timeboxml.fitting.predicted_rows import PredictedRows, PredictedTarget
from timeboxml.preparation.classes import Classes
from timeboxml.preprocessing.schema.cells import Cells, is_missing
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.reading import Reading


@dataclass(frozen=True)
class Labelled:
    """The rows that have a label of one target."""

    #: A mask over all rows. The other fields have only the rows that it selects.
    known: Array
    truth: Target
    weights: Array | None


@dataclass(frozen=True)
class LabelReader:
    rows: PredictedRows
    reading: Reading
    warn: Callable[[Iterable[str]], None]

    def labelled(self, target: PredictedTarget) -> Labelled:
        classes, cells = self.rows.result.classes, pd.concat(target.cells)
        if classes and classes.multilabel:
            truth, known = _label_matrix(cells, classes), np.ones(len(cells), dtype=bool)
        else:
            truth, known = self._truth(classes, Cells(cells, target.name))
        if (weights := self._weights(needed=known)) is None:
            return Labelled(known, truth, None)
        if not weights[known].any():
            name = self.rows.weights[0].name
            raise self.reading.error(f"every labelled row has 0 in {name!r}; give some a weight")
        return Labelled(known, truth, weights[known])

    def weights_without_labels(self) -> Array | None:
        """Return the weights if every row has one. Those that are given must still be valid."""
        if (weights := self._weights(needed=np.zeros(self.rows.count, dtype=bool))) is None:
            return None
        return weights if np.isfinite(weights).all() and weights.any() else None

    def _truth(self, classes: Classes | None, cells: Cells) -> tuple[Target, Array]:
        """Return the true labels, and which of the rows have one that can be scored."""
        if classes:
            values, strange = class_numbers(cells, classes.labels)
            messages: list[str] = []
        else:
            values, messages = target_values(cells, self.reading)
            strange = []
        known = np.isfinite(values)
        if not known.any():
            wanted = f" among {listed(classes.labels.tolist())}" if classes and strange else ""
            problem = f"no row has a label{wanted} in {cells.name!r}; check the column"
            raise self.reading.error(problem)
        if not known.all():
            why = f", or one that the model never saw ({listed(strange)})," if strange else ""
            count = f"{np.sum(~known):,} of {len(known):,} rows"
            messages.append(f"{count} have no {cells.name!r}{why} and are not scored")
        self.warn(messages)
        if classes:
            return classes.target(values[known].astype(int)), known
        return Target(Task.REGRESSION, values[known], 1), known

    def _weights(self, needed: Array) -> Array | None:
        """Return every row's weight. It may be missing, as NaN, unless it is `needed`."""
        if not self.rows.weights:
            return None
        column, reading = pd.concat(self.rows.weights), self.reading.blank()
        blank = column.isna().to_numpy()
        Number().observe(cells := Cells(column, column.name), reading)
        if not cells.is_numeric:
            blank = blank | column.map(is_missing).to_numpy(dtype=bool)
        weights = Number.fit(cells, reading, None).encode(cells, reading)[:, 0]
        wrong = ~(np.isfinite(weights) & (weights >= 0)) & (needed | ~blank)
        if wrong.any():
            at = int(wrong.argmax())
            remedy = "give one in every labelled row" if blank[at] else "correct it"
            problem = f"the weight in {column.name!r} must be a number of 0 or more; {remedy}"
            if reading.path:
                raise error_at(reading.path, int(column.index[at]), problem)
            raise InputError(f"at position {at}, {problem}")
        return np.asarray(weights)


def _label_matrix(cells: pd.DataFrame, classes: Classes) -> Target:
    values, width = cells.to_numpy(), len(classes.labels)
    if values.shape[1:] != (width,) or not np.isin(values, (0, 1)).all():
        raise InputError(f"the model predicts {width} labels; give y a column of 0 and 1 for each")
    return Target(Task.MULTILABEL, values.astype(int), width)
