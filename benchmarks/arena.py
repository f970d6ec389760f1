"""Our error on the first fold of TabArena's tables, against the published ones. It resumes.

With --no-budget each fit decides when to stop, and with --trials it runs without a clock. --against
compares the errors with those in another file of results, such as one made with another budget or
by another release, as a mean over the --folds.
"""

from __future__ import annotations

import argparse
import json
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.arena_tables import BUDGET_SECONDS, ArenaTable, read_tables
from benchmarks.time_profile import time_profile
from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.runtime.clock import Stopwatch

#: The published system that each table is shown against.
PEER = "autogluon14_best_4h"
#: Fewer than a timed fit would take, to keep the runs without a clock short.
UNTIMED_FOLDS = 3


def fitted_and_scored(table: ArenaTable, fold: int = 0, **parameters: Any) -> dict[str, Any]:
    fit, test = table.folds()[fold]
    model: Any = (AutoRegressor if table.task == "regression" else AutoClassifier)(**parameters)
    watch = Stopwatch()
    model.fit(table.X.iloc[fit], table.y[fit])
    seconds, X, truth = watch.seconds, table.X.iloc[test], table.y[test]
    error = table.error(test, getattr(model, "predict_proba", model.predict)(X))
    # The claim is AUC, the negated log loss or R squared.
    scores = {"binary": 1 - error, "multiclass": -error}
    score = scores.get(table.task, 1 - error**2 / truth.var())
    low, high = model.validation_interval_
    result: dict[str, Any] = {"seconds": seconds, "error": error, "trials": len(model.history_)}
    result["profile"] = time_profile(model.result_.record, model.n_jobs)
    result["phases"], result["converged"] = (
        model.result_.record.phases,
        model.result_.record.converged,
    )
    result["first_trial"] = model.result_.record.notes["search_began"]
    result.update(below_claim=bool(score < low), above_claim=bool(score > high))
    if table.task == "regression":
        low, high = model.predict_interval(X).T
        result["coverage"] = np.mean((low <= truth) & (truth <= high))
    blend = model.ensemble_.round(2).to_dict("records")
    return {**result, "blend": json.loads(json.dumps(blend, default=str))}


def summarise(runs: pd.DataFrame, published: pd.DataFrame) -> None:
    published = published.loc[runs.index]
    ratios = published.rdiv(runs["error"], axis=0)
    ranks = published.assign(timeboxml=runs["error"]).rank(axis=1)
    shown = {"error": runs["error"], f"% over {PEER}": 100 * (ratios[PEER] - 1)}
    print(pd.DataFrame({**shown, "rank": ranks["timeboxml"]}).round(4).to_string())
    systems = pd.DataFrame(
        {
            "mean rank": ranks.mean(),
            "our median % over it": 100 * (ratios.median() - 1),
            "our wins": (ratios < 1).sum(),
            "tables": ratios.count(),
        }
    ).sort_values("mean rank")
    print(systems.round(1).to_string(na_rep=""))
    print(f"place {systems.index.get_loc('timeboxml') + 1} of {len(systems)} by mean rank")
    late = runs["seconds"] > runs["budget"].astype(float).fillna(BUDGET_SECONDS)
    print(f"{late.sum()} of {len(runs)} fits late")
    first = runs["first_trial"]
    print(f"first trial after {first.median()} s, from {first.min()} to {first.max()}")
    print("Percent of the cores' time")
    print(
        pd.DataFrame(runs["profile"].tolist(), runs.index).assign(count=runs["trials"]).to_string()
    )
    below, above = runs["below_claim"].sum(), runs["above_claim"].sum()
    print(f"test score against the claimed 90% range: {below} below, {above} above")
    if "coverage" in runs:
        print("90% intervals cover", runs["coverage"].dropna().round(3).to_dict())


def compare(runs: pd.DataFrame, others: pd.DataFrame) -> None:
    both = runs.join(
        others.set_index("fold", append=True)["error"].rename("other error"),
        on=["table", "fold"],
        how="inner",
    )
    shown = both.groupby("table")[["seconds", "error", "other error"]].mean()
    percent = 100 * (shown["error"] / shown["other error"] - 1)
    print(shown.assign(percent=percent).round(4).to_string())
    print(
        f"the error over that of the other file: mean {percent.mean():+.2f}%, median "
        f"{percent.median():+.2f}%, worst {percent.max():+.2f}% ({percent.idxmax()}), on "
        f"{len(shown)} tables, in {shown['seconds'].median():.1f} s at the median"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    parser.add_argument("results", type=Path, help="a file of JSON lines")
    parser.add_argument("--only", action="append", help="the beginning of a table's name")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS)
    parser.add_argument("--no-budget", action="store_const", dest="budget")
    parser.add_argument("--folds", type=int, default=1, choices=(1, 2, 3))
    parser.add_argument("--rows-under", type=int, help="leave out the longer tables")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--keep-rows", action="store_true")
    parser.add_argument("--against", type=Path, metavar="RESULTS")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    stored = list(map(json.loads, given.results.read_text("utf-8").splitlines()))
    effort = {"max_trials": given.trials} if given.trials else {"budget": given.budget}
    effort["keep_rows"] = given.keep_rows
    options = {"random_state": given.seed, "n_jobs": given.cores, "keep_rows": given.keep_rows}
    untimed = {"max_trials": given.trials, "cv": UNTIMED_FOLDS}
    options.update(untimed if given.trials else {"time_budget": given.budget})
    runs = []
    tables = sorted(read_tables(given.arena, given.only), key=lambda table: len(table.y))
    tables = [table for table in tables if len(table.y) < (given.rows_under or np.inf)]
    for fold, table in product(range(given.folds), tables):
        key = {
            "table": table.name,
            "fold": fold,
            "seed": given.seed,
            "cores": given.cores,
            **effort,
        }
        run = next((run for run in stored if key.items() <= run.items()), None)
        if run is None:
            run = key | fitted_and_scored(table, fold, **options)
            with given.results.open("a", encoding="utf-8") as file:
                file.write(json.dumps(run) + "\n")
        runs.append(run)
    found = pd.DataFrame(runs).set_index("table")
    if given.against:
        compare(found, pd.read_json(given.against, lines=True).set_index("table"))
    elif given.trials:
        print(found["error"].to_string())
    else:
        summarise(
            found.query("fold == 0"), pd.read_csv(given.arena / "published.csv", index_col="set")
        )


if __name__ == "__main__":
    main()
