"""Our error on long tables with shuffled rows, against the best peer's. It resumes.

The folder is that of `text_tables`. hotel_bookings and the simulated survey are set against default
CatBoost, which must be installed, and which has no limit on time.
"""

from __future__ import annotations

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.arena import fitted_and_scored
from benchmarks.arena_tables import ArenaTable
from benchmarks.survey_table import survey
from benchmarks.text_tables import Run, resumed
from timeboxml.arrays import Array
from timeboxml.runtime.clock import Stopwatch

SURVEY = "survey"
AGAINST_CATBOOST = ("hotel_bookings", SURVEY)
BUDGETS = {"connect_4": 30, "sleep": 30, **dict.fromkeys(AGAINST_CATBOOST, 60)}


class ShuffledTable(ArenaTable):
    def folds(self) -> list[tuple[Array, Array]]:
        fit, test = train_test_split(np.arange(len(self.y)), test_size=1 / 3, random_state=0)
        return [(fit, test)]


def read_table(folder: Path, name: str) -> ShuffledTable:
    if name == SURVEY:
        return ShuffledTable(name, "binary", *survey(), BUDGETS[name])
    X = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    y = np.unique(X.pop(X.columns[-1]), return_inverse=True)[1]
    return ShuffledTable(name, "binary" if y.max() == 1 else "multiclass", X, y, BUDGETS[name])


def catboost(table: ArenaTable) -> Run:
    from catboost import CatBoostClassifier

    (fit, test), strings = table.folds()[0], list(table.X.select_dtypes(exclude="number"))
    X, watch = table.X.fillna(dict.fromkeys(strings, "")), Stopwatch()
    model = CatBoostClassifier(thread_count=2, verbose=0, allow_writing_files=False)
    model.fit(X.iloc[fit], table.y[fit], cat_features=strings)
    return {"seconds": watch.seconds, "error": table.error(test, model.predict_proba(X.iloc[test]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, help="a file of JSON lines")
    parser.add_argument("--only", action="append", choices=BUDGETS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = pd.read_csv(given.folder / "errors.csv").query("system != 'timeboxml'")
    best = peers.groupby("set")["error"].min().to_dict()
    for name in given.only or BUDGETS:
        table, budget = read_table(given.folder, name), BUDGETS[name]
        fit = partial(
            fitted_and_scored, table, time_budget=budget, random_state=given.seed, n_jobs=2
        )
        run = resumed(given.results, {"table": name, "seed": given.seed}, fit)
        if name in AGAINST_CATBOOST:
            peer = resumed(
                given.results, {"peer": "catboost", "of": name}, partial(catboost, table)
            )
            best[name] = peer["error"]
        change = 100 * (run["error"] / best[name] - 1)
        print(f"{name}: {run['error']:.4f} in {run['seconds']:.1f} s, {change:+.1f}% over the peer")


if __name__ == "__main__":
    main()
