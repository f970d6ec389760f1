"""How often `evaluate` raises a false alarm, and how often it finds a real shift.

    python -m benchmarks.drift_alarms ARENA_FOLDER

Each table is shuffled, a cheap model is fitted on its first rows, and batches are drawn from the
other rows. A false alarm is any drift, of a column or of the predictions, in such a batch. A shift
adds or subtracts one standard deviation in one of the three most important numeric columns, and is
found if that column is named. It also checks the implied scores and the training-row warning.
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.arena_tables import ArenaTable, read_tables
from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.arrays import Array
from timeboxml.fitting.evaluation import drift_of
from timeboxml.fitting.predicted_rows import PredictedRows

#: Tables that are large enough to leave thousands of rows for the batches.
TABLES = [
    *("Bank_Customer", "coil2000", "diamonds", "E-Commere", "GiveMeSomeCredit", "heloc"),
    *("HR_Analytics", "physiochemical", "students_dropout", "wine_quality"),
]
FITTED_ROWS, POOL_ROWS = 2000, 8000
BATCH_ROWS, SHIFTED_COLUMNS = (50, 100, 300, 1000), 3
IMPLIED_ROWS, FITTED_SHARES = 500, (0, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Pool:
    """Rows that are encoded and predicted once, so that a batch of them costs little."""

    model: Any
    features: Any
    prediction: Array

    @classmethod
    def of(cls, model: Any, X: pd.DataFrame) -> Pool:
        features = model._features(X)
        return cls(model, features, model._predicted(features))

    def batch(self, rows: Array) -> PredictedRows:
        predicted = PredictedRows(self.model.result_, {})
        predicted.add(self.features[rows], self.prediction[rows], {})
        return predicted

    def drifts(self, size: int, count: int, random: np.random.Generator) -> list[dict[str, Any]]:
        draws = (random.choice(len(self.prediction), size, replace=False) for _ in range(count))
        return [drift_of(self.batch(rows)) for rows in draws]


def alarms(model: Any, new: pd.DataFrame, batches: int, seed: int) -> list[dict[str, Any]]:
    """Return a record for each batch, unshifted or shifted."""
    random, plain, records = np.random.default_rng(seed), Pool.of(model, new), []
    for size in BATCH_ROWS:
        for drift in plain.drifts(size, batches, random):
            moved = any(one["drifted"] for one in drift["predictions"])
            records.append({"rows": size, "false alarm": drift["drifted"], "of predictions": moved})
    numeric = model.schema_.index[model.schema_["kind"] == "number"]
    importances = pd.Series(model.feature_importances_, new.columns)[numeric]
    for name in importances.nlargest(SHIFTED_COLUMNS).index:
        for sign in (1, -1):
            shifted = Pool.of(model, new.assign(**{name: new[name] + sign * new[name].std()}))
            for size in BATCH_ROWS:
                for drift in shifted.drifts(size, batches // (2 * SHIFTED_COLUMNS), random):
                    found = name in [one["column"] for one in drift["drift"]]
                    records.append({"rows": size, "found": found})
    return records


def implied_errors(model: Any, new: pd.DataFrame, y: Array) -> list[dict[str, Any]]:
    """Compare the implied score with the true one, on batches that share no row."""
    records = []
    for start in range(0, min(len(y), 10 * IMPLIED_ROWS) - IMPLIED_ROWS + 1, IMPLIED_ROWS):
        rows = slice(start, start + IMPLIED_ROWS)
        implied = model.evaluate(new[rows]).to_dict()["implied"]
        actual, (low, high) = model.evaluate(new[rows], y[rows]).scores.iloc[0, 0], implied["range"]
        estimate = implied["scores"][0]["model"]
        records.append({"implied": estimate, "actual": actual, "within": low <= actual <= high})
    return records


def fitted_shares(model: Any, X: pd.DataFrame, seed: int) -> list[dict[str, Any]]:
    """Mix training rows, which come first in X, into batches of new rows."""
    random, pool, records = np.random.default_rng(seed), Pool.of(model, X), []
    for size in BATCH_ROWS[-2:]:
        for share in np.repeat(FITTED_SHARES, 10):
            seen = random.choice(FITTED_ROWS, round(share * size), replace=False)
            unseen = FITTED_ROWS + random.permutation(len(X) - FITTED_ROWS)[: size - len(seen)]
            estimate = pool.batch(np.append(seen, unseen)).fitted_share(0)
            records.append(
                {"rows": size, "share": share, "warned": bool(estimate), "estimate": estimate}
            )
    return records


def measure(table: ArenaTable, batches: int, seed: int) -> list[pd.DataFrame]:
    order = np.random.default_rng(seed).permutation(len(table.y))[: FITTED_ROWS + POOL_ROWS]
    X, y = table.X.iloc[order].reset_index(drop=True), table.y[order]
    kind = AutoRegressor if table.task == "regression" else AutoClassifier
    model = kind(max_trials=2, cv=3, n_jobs=1, time_order=False)
    model.fit(X[:FITTED_ROWS], y[:FITTED_ROWS])
    new, labels = X[FITTED_ROWS:], y[FITTED_ROWS:]
    parts = [
        alarms(model, new, batches, seed),
        implied_errors(model, new, labels) if kind is AutoClassifier else [],
        fitted_shares(model, X, seed),
    ]
    return [pd.DataFrame(part, dtype=float).assign(table=table.name[:20]) for part in parts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=TABLES, help="beginnings of tables' names")
    parser.add_argument("--batches", type=int, default=120, help="for each table and size")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = read_tables(given.folder, given.only)
    each = [measure(table, given.batches, given.seed) for table in tables]
    drift, implied, fitted = map(pd.concat, zip(*each))
    for name in ("false alarm", "of predictions", "found"):
        rates = drift.pivot_table(name, "table", "rows", margins=True)
        print(f"\nShare of batches: {name}\n{rates.round(3).to_string()}")
    if len(implied):
        print(f"\nImplied scores on {IMPLIED_ROWS} rows, and how often their 90% range held")
        print(implied.pivot_table(index="table", margins=True).round(3).to_string())
    print("\nBatches with a share of training rows")
    print(fitted.pivot_table(["warned", "estimate"], "share", "rows").round(3).to_string())


if __name__ == "__main__":
    main()
