"""Why the final model predicts what it does, measured against summaries of the fitted rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
import pandas as pd

from timeboxml.arrays import Array, Matrix
from timeboxml.inspection.columns import Layout, dense, stacked, with_values
from timeboxml.inspection.profiles import Profile
from timeboxml.preprocessing.schema.categories import Category
from timeboxml.preprocessing.schema.dates import Date

#: Each costs a prediction for each reference row. Further columns are credited together.
EXPLAINED_COLUMNS, OTHERS = 40, "(other columns)"
CURVES, CURVE_POINTS = 6, 10
_BATCH_ROWS, _BATCH_CELLS = 16_000, 4_000_000
_EPOCH = pd.Timestamp("2000-01-01")


@dataclass(frozen=True)
class Explainer:
    predict: Callable[[Matrix], Array]
    layout: Layout
    reference: Matrix
    #: The used columns, the most important first.
    ranking: Array

    def contributions(self, features: Matrix, outputs: Array) -> pd.DataFrame:
        """Shapley values of each row's output, by sampling (Štrumbelj and Kononenko, 2014).

        Each reference row is turned into the row a column at a time, in an order of its own, and
        a column is credited with the mean change that it makes.
        """
        columns = self.ranking[:EXPLAINED_COLUMNS]
        has_others = len(columns) < len(self.ranking)
        players, references = len(columns) + has_others, self.reference.shape[0]
        random = np.random.default_rng(0)
        # An order and its reverse together credit any interaction of two columns evenly.
        turns = np.array([random.permutation(players) for _ in range((references + 1) // 2)])
        turns = np.stack([turns, players - 1 - turns], axis=1).reshape(-1, players)[:references]
        taken = (turns[:, None, :] < np.arange(players + 1)[:, None]).reshape(-1, players)
        cells = max(1, self.reference.size // references)
        step = max(1, min(_BATCH_ROWS, _BATCH_CELLS // cells) // len(taken))
        credits = []
        for start in range(0, features.shape[0], step):
            own = outputs[start : start + step]
            answers = self.predict(self._mixed(features[start : start + step], columns, taken))
            chosen = answers[np.arange(len(answers)), np.repeat(own, len(taken))]
            changes = np.diff(chosen.reshape(len(own), references, players + 1), axis=2)
            credits.append(np.take_along_axis(changes, turns[None], axis=2).mean(axis=1))
        names = [self.layout.names[at] for at in columns] + [OTHERS] * has_others
        table = pd.DataFrame(np.vstack(credits), columns=names)
        if has_others:
            return table.iloc[:, [*np.argsort(columns), len(columns)]]
        return table.reindex(columns=list(self.layout.names), fill_value=0.0)

    def curves(self, profiles: dict[int, Profile]) -> Iterator[tuple[int, list[Any], Array]]:
        """Partial dependence: a leading column, values of it, and the mean prediction at each."""
        references = self.reference.shape[0]
        shown = [
            at for at in self.ranking if at in profiles or self.layout.column(at).kind == "date"
        ]
        for position in shown[:CURVES]:
            places = self.layout.places(position)
            column = self.layout.column(position)
            if isinstance(column, Date):  # Its parts must agree with each other.
                days = np.unique(dense(self.reference, places)[:, 0])
                grid = column.of_days(days[np.isfinite(days)][:: 1 + references // CURVE_POINTS])
            else:
                marks = profiles[position].marks[profiles[position].shown][:CURVE_POINTS]
                grid = self.layout.level_rows(position, marks)
            if len(grid):
                rows = self.reference[np.tile(np.arange(references), len(grid))]
                answers = self.predict(with_values(rows, places, grid.repeat(references, axis=0)))
                values = [shown_value(self.layout, position, value) for value in grid[:, 0]]
                yield position, values, answers.reshape(len(grid), references, -1).mean(axis=1)

    def _mixed(self, rows: Matrix, columns: Array, taken: Array) -> Matrix:
        """For each row and each line of `taken`: a reference row with those columns of the row."""
        count, references = rows.shape[0], self.reference.shape[0]
        both = stacked([rows, self.reference])
        own = np.repeat(np.arange(count), len(taken))
        other = count + np.tile(np.repeat(np.arange(references), len(taken) // references), count)
        sources = np.where(np.tile(taken, (count, 1)), own[:, None], other[:, None])
        each = [self.layout.places(at) for at in columns]
        places = np.concatenate(each)
        owners = np.repeat(np.arange(len(columns)), list(map(len, each)))
        values = dense(both, places)[sources[:, owners], np.arange(len(places))]
        return with_values(both[sources[:, -1]], places, values)


def shown_value(layout: Layout, position: int, value: float) -> Any:
    """An encoded value as the user knows it."""
    column = layout.column(position)
    if isinstance(column, Category):
        return next((key for key, code in column.levels.items() if code == value), "rare level")
    if column.kind == "date":
        return (_EPOCH + pd.Timedelta(days=float(value))).round("s")
    if column.kind == "boolean":
        return "yes" if value else "no"
    return float(value)
