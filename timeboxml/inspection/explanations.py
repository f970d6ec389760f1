"""Why the final model predicts what it does, measured against summaries of the fitted rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.profiles import Profile
from timeboxml.preprocessing.schema.categories import Boolean, Category
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.validation.table import Table, TableLike, dense

#: Each column costs a prediction for each hub, a reference row that is walked to the row in full.
#: Further columns are credited together.
EXPLAINED_COLUMNS, OTHERS = 40, "(other columns)"
#: There are as many hubs as so many predictions for each explained row pay for, or the fewest.
ROW_PREDICTIONS, FEWEST_HUBS = 80, 8
CURVES, CURVE_POINTS = 6, 10
_BATCH_ROWS, _EXPLAINED_CELLS = 16_000, 4_000_000
_EPOCH = pd.Timestamp("2000-01-01")


@dataclass(frozen=True)
class Explainer:
    predict: Callable[[TableLike], Array]
    layout: Layout
    reference: TableLike
    #: The used columns, the most important first.
    ranking: Array

    def contributions(self, features: TableLike, outputs: Array) -> pd.DataFrame:
        """Shapley values of each row's output, by sampling (Štrumbelj and Kononenko, 2014).

        A reference row is turned into the row a column at a time, in an order of its own, and a
        column is credited with the change that it makes. Among many columns only some reference
        rows, the hubs, go all that way. The others are turned into a hub, once for all rows.

        `outputs` has one output for each row, or several. The table then has a block of columns
        for each, from the same predictions.
        """
        outputs = outputs.reshape(len(outputs), -1)
        columns = self.ranking[:EXPLAINED_COLUMNS]
        has_others = len(columns) < len(self.ranking)
        players, references = len(columns) + has_others, self.reference.shape[0]
        random = np.random.default_rng(0)
        # An order and its reverse together credit any interaction of two columns evenly.
        turns = np.array([random.permutation(players) for _ in range((references + 1) // 2)])
        turns = np.stack([turns, players - 1 - turns], axis=1).reshape(-1, players)[:references]
        count = min(references, max(FEWEST_HUBS, ROW_PREDICTIONS // (2 * players + 2) * 2))
        # Reference rows come in the order of their predictions, so neighbours are alike.
        served = np.array_split(np.arange(references), count)
        hubs, sizes = np.array([part[len(part) // 2] for part in served]), list(map(len, served))
        shares, credits = np.divide(sizes, references), []
        cells = max(self.reference.size // references, self.predict(self.reference[:1]).shape[1])
        step = max(1, min(_BATCH_ROWS, _EXPLAINED_CELLS // cells) // (count * (players + 1)))
        for start in range(0, features.shape[0], step):
            rows, own = features[start : start + step], outputs[start : start + step]
            which = np.arange(len(own))
            paths = np.tile(hubs, len(own)), rows[which.repeat(count)]
            changes = self._changes(*paths, columns, np.tile(turns[:count], (len(own), 1)))
            changes = changes.reshape(len(own), count, players, -1)
            credits.append(shares @ changes[which[:, None], ..., own])
        values = np.vstack(credits)  # By row, output and player.
        if count < references:
            ends = self.reference[hubs.repeat(sizes)]
            values += self._changes(np.arange(references), ends, columns, turns).mean(0).T[outputs]
        names = [self.layout.names[at] for at in columns] + ([OTHERS] if has_others else [])
        order = [*np.argsort(columns), len(columns)]

        def block(effects: Array) -> pd.DataFrame:
            table = pd.DataFrame(effects, columns=names)
            if has_others:
                return table.iloc[:, order]
            return table.reindex(columns=list(self.layout.names), fill_value=0.0)

        return pd.concat(map(block, values.swapaxes(0, 1)), axis=1)

    def curves(self, profiles: dict[int, Profile]) -> Iterator[tuple[int, list[Any], Array]]:
        """Yield each leading column's partial dependence: position, values and predictions."""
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
                grid = profiles[position].marks[profiles[position].shown][:CURVE_POINTS, None]
            if len(grid):
                rows = self.reference[np.tile(np.arange(references), len(grid))]
                values = [shown_value(self.layout, position, value) for value in grid[:, 0]]
                tried = grid.repeat(references, axis=0), np.repeat(values, references).tolist()
                answers = self.predict(self.layout.with_column(rows, position, *tried))
                yield position, values, answers.reshape(len(grid), references, -1).mean(axis=1)

    def _changes(self, starts: Array, ends: TableLike, columns: Array, turns: Array) -> Array:
        """Return how the prediction changes as reference rows are turned into the rows `ends`.

        The result is by path, player and output. A player is one of `columns`, or last all other
        columns together. `turns` gives each player's place in each path.
        """
        paths, players = turns.shape
        both = Table.stacked([ends, self.reference])
        taken = turns[:, None, :] < np.arange(players + 1)[:, None]
        sources = np.where(taken, np.arange(paths)[:, None, None], paths + starts[:, None, None])
        sources = sources.reshape(-1, players)
        answers = self.predict(self.layout.recombined(both, sources[:, -1], columns, sources))
        changes = np.diff(answers.reshape(paths, players + 1, -1), axis=1)
        return np.take_along_axis(changes, turns[..., None], axis=1)


def shown_value(layout: Layout, position: int, value: float) -> Any:
    """Return an encoded value as the user would write it."""
    column = layout.column(position)
    if isinstance(column, (Boolean, Category)):
        return column.level(value)
    if column.kind == "date":
        return (_EPOCH + pd.Timedelta(days=float(value))).round("s")
    return float(value)
