"""Our error on TabArena's tables, over AutoGluon's published one at four hours. It resumes.

A small table is scored on three folds. A large one is scored on the first, and that fold's luck is
taken out by how a fixed cheap model does on it and on all three.
"""

from __future__ import annotations

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble

from benchmarks.arena_tables import ArenaTable, read_tables
from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.arrays import Array
from timeboxml.runtime.clock import Stopwatch

PEER = "autogluon_best_4h"


def _answer(model: Any, X: Any) -> Array:
    return np.asarray(getattr(model, "predict_proba", model.predict)(X))


def luck(table: ArenaTable) -> float:
    """The reference's mean error on all folds over its error on the first."""
    role = "Regressor" if table.task == "regression" else "Classifier"
    X = table.X.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
    models = [
        getattr(lightgbm, f"LGBM{role}")(n_estimators=120, learning_rate=0.06, verbose=-1),
        getattr(ensemble, f"RandomForest{role}")(
            40, min_samples_leaf=3, max_features=0.33, n_jobs=2, random_state=0
        ),
    ]
    errors = [
        table.error(
            test, np.mean([_answer(m.fit(X[fit], table.y[fit]), X[test]) for m in models], 0)
        )
        for fit, test in table.folds()
    ]
    return float(np.mean(errors) / errors[0])


def run_fold(table: ArenaTable, fold: int, budget: float, seed: int) -> dict[str, Any]:
    fit, test = table.folds()[fold]
    kind = AutoRegressor if table.task == "regression" else AutoClassifier
    model: Any = kind(budget, random_state=seed)
    watch = Stopwatch()
    model.fit(table.X.iloc[fit], table.y[fit])
    seconds, X = watch.seconds, table.X.iloc[test]
    error = table.error(test, _answer(model, X))
    result = {"table": table.name, "fold": fold, "budget": budget, "seed": seed}
    result.update(seconds=seconds, error=error, luck=1.0 if table.is_small else luck(table))
    # The claim is AUC, the negated log loss or R squared.
    scores = {"binary": 1 - error, "multiclass": -error}
    score, (low, high) = (
        scores.get(table.task, 1 - error**2 / table.y[test].var()),
        model.validation_interval_,
    )
    result.update(below_claim=bool(score < low), above_claim=bool(score > high))
    if table.task == "regression":
        low, high = model.predict_interval(X).T
        result["coverage"] = np.mean((low <= table.y[test]) & (table.y[test] <= high))
    blend = model.ensemble_.round(2).to_dict("records")
    return {
        **result,
        "trials": len(model.history_),
        "blend": json.loads(json.dumps(blend, default=str)),
    }


def summarise(runs: pd.DataFrame, published: pd.Series) -> None:
    errors = (runs["error"] * runs["luck"]).groupby(runs["table"]).mean()
    table = pd.DataFrame({"error": errors, PEER: published}).dropna()
    ratios = table["error"] / table[PEER]
    print(table.assign(percent=(100 * (ratios - 1)).round(1)).to_string())
    logs = np.log(ratios)
    others = logs.drop(extreme := logs.abs().idxmax())
    print(f"geometric mean {np.expm1(logs.mean()):+.1%}, median {ratios.median() - 1:+.1%}")
    print(f"without {extreme}: {np.expm1(others.mean()):+.1%}; ahead on {(ratios < 1).sum()}")
    print(f"{(runs['seconds'] > runs['budget']).sum()} of {len(runs)} fits late")
    below, above = runs["below_claim"].sum(), runs["above_claim"].sum()
    print(f"test score against the claimed 90% range: {below} below, {above} above")
    if "coverage" in runs:
        print(
            "90% intervals cover",
            runs.groupby("table")["coverage"].mean().dropna().round(3).to_dict(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    parser.add_argument("results", type=Path, help="a file of JSON lines")
    parser.add_argument("--only", action="append", help="the beginning of a table's name")
    parser.add_argument("--budget", type=float, help="instead of 12 or 60 seconds")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    stored = list(map(json.loads, given.results.read_text().splitlines()))
    done = {(run["table"], run["fold"], run["budget"], run["seed"]): run for run in stored}
    runs = []
    for table in read_tables(given.arena, given.only):
        budget = given.budget or table.budget
        for fold in range(3 if table.is_small else 1):
            run = done.get((table.name, fold, budget, given.seed))
            if run is None:
                run = run_fold(table, fold, budget, given.seed)
                with given.results.open("a") as file:
                    file.write(json.dumps(run) + "\n")
            runs.append(run)
    summarise(pd.DataFrame(runs), pd.read_csv(given.arena / "published.csv", index_col="set")[PEER])


if __name__ == "__main__":
    main()
