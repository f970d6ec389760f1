"""Monotone constraints against LightGBM's, and a refit against a new search."""

from __future__ import annotations

import argparse
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.runtime.clock import Stopwatch


def _read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return X, X.pop(X.columns[-1])


def monotone(path: Path, budget: float, rising: list[str]) -> None:
    X, labels = _read(path)
    y = labels == labels.value_counts().idxmin()
    X, new, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=0, stratify=y)
    signs = {name: 1 for name in X if any(part in name for part in rising)}
    print("rising:", ", ".join(signs))
    options: dict[str, Any] = {"monotone_constraints": [signs.get(n, 0) for n in X], "verbose": -1}
    fit, stop = train_test_split(np.arange(len(X)), test_size=0.2, random_state=0, stratify=y)
    stopped = lightgbm.LGBMClassifier(n_estimators=2000, learning_rate=0.03, **options).fit(
        X.iloc[fit],
        y.iloc[fit],
        eval_set=[(X.iloc[stop], y.iloc[stop])],
        callbacks=[lightgbm.early_stopping(100, verbose=False)],
    )
    tuned: dict[str, Any] = {"n_estimators": stopped.best_iteration_, "learning_rate": 0.03}
    models: dict[str, Any] = {
        "LightGBM, default": lightgbm.LGBMClassifier(**options),
        "LightGBM, stopped early and refitted": lightgbm.LGBMClassifier(**tuned, **options),
        "timeboxml": AutoClassifier(budget, monotone=signs),
    }
    for name, model in models.items():
        risk = model.fit(X, y).predict_proba(new)[:, 1]
        raised = (model.predict_proba(new.assign(**{c: new[c] + 1}))[:, 1] for c in signs)
        falls = sum(int((after < risk).sum()) for after in raised)
        print(f"{name}: AUC {roc_auc_score(truth, risk):.4f}; {falls} predictions fall")


def refit(path: Path, budget: float, time: str) -> None:
    """Fits the first 55% of the rows. The refit and a new search get 75%, and predict the rest."""
    X, y = _read(path)
    times = pd.to_datetime(X[time])
    early, known = (times < times.quantile(share) for share in (0.55, 0.75))
    first = AutoRegressor(budget, time_order=time, metric="rmse").fit(X[early], y[early])
    for name in ("refit", "fit"):
        model, watch = deepcopy(first), Stopwatch()
        getattr(model, name)(X[known], y[known])
        seconds, errors = watch.seconds, np.square(model.predict(X[~known]) - y[~known].to_numpy())
        blocks = np.array([block.mean() for block in np.array_split(errors, 10)])
        noise = blocks.std(ddof=1) / np.sqrt(len(blocks)) / (2 * np.sqrt(errors.mean()))
        print(
            f"{path.name}, {name}: {seconds:.1f} s, {len(model.history_)} trials, "
            f"{len(model.ensemble_)} members against {len(first.ensemble_)} before, "
            f"RMSE {np.sqrt(errors.mean()):.5g} with a standard error of {noise:.2g}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV file with the target last")
    parser.add_argument("--budget", type=float, default=60)
    study = parser.add_mutually_exclusive_group(required=True)
    study.add_argument("--rising", action="append", help="part of the constrained columns' names")
    study.add_argument("--time", help="the column of dates, for the refit")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.rising:
        monotone(given.table, given.budget, given.rising)
    else:
        refit(given.table, given.budget, given.time)


if __name__ == "__main__":
    main()
