"""Absolute error on skewed targets, beside LightGBM fitted on the target's logarithm.

A synthetic log-normal target always runs. Each TABLE is a CSV with a positive target last.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from timeboxml import AutoRegressor
from timeboxml.compat import lightgbm


def tables(paths: list[Path]) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(6000, 8))).add_prefix("x")
    yield (
        "log-normal",
        X,
        np.exp(X.x0 + 0.5 * X.x1 * X.x2 + np.sin(X.x3) + random.normal(0, 0.5, len(X))),
    )
    for path in paths:
        frame = pd.read_csv(path)
        texts = frame.select_dtypes(exclude="number").columns
        yield (
            path.name,
            frame.iloc[:, :-1].astype(dict.fromkeys(texts, "category")),
            frame.iloc[:, -1],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, metavar="TABLE")
    parser.add_argument("--budget", type=float, default=15)
    given = parser.parse_args()
    for name, X, y in tables(given.tables):
        X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, random_state=0)
        ours = AutoRegressor(given.budget, metric="mae").fit(X, y).predict(X_test)
        theirs = np.exp(lightgbm().LGBMRegressor(verbosity=-1).fit(X, np.log(y)).predict(X_test))
        errors = [np.abs(prediction - y_test).mean() for prediction in (ours, theirs)]
        print(
            f"{name}: {errors[0]:.5g} against {errors[1]:.5g}, ratio {errors[0] / errors[1]:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
