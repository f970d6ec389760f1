"""TabArena's tables, in its order of rows and with its folds.

The folder holds tables.tsv, published.csv and tables/NAME.csv.gz, with the target last.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.openml_folds import openml_folds
from timeboxml.arrays import Array

BUDGET_SECONDS = 60.0
#: TabArena's curation shuffles a table with this seed, as often as tables.tsv says.
SHUFFLE_SEED = 42


@dataclass(frozen=True)
class ArenaTable:
    name: str
    task: str
    X: pd.DataFrame
    #: Classes are numbered.
    y: Array
    budget: float = BUDGET_SECONDS

    def folds(self) -> list[tuple[Array, Array]]:
        """The published errors are those of the first."""
        return openml_folds(self.y, stratified=self.task != "regression")

    def error(self, rows: Array, prediction: Array) -> float:
        """1 - AUC, log loss or RMSE. For two classes the last column is the one that counts."""
        truth, prediction = self.y[rows], prediction.reshape(len(rows), -1)
        if self.task == "regression":
            return float(np.sqrt(np.mean(np.square(prediction[:, 0] - truth))))
        if self.task == "binary":
            return float(1 - roc_auc_score(truth, prediction[:, -1]))
        prediction = prediction / prediction.sum(axis=1, keepdims=True)
        return float(log_loss(truth, prediction, labels=np.unique(self.y)))


def read_tables(folder: Path, only: list[str] | None = None) -> list[ArenaTable]:
    """`only` holds beginnings of names."""
    tables = []
    for entry in pd.read_csv(folder / "tables.tsv", sep="\t").fillna("").itertuples():
        if only and not entry.name.startswith(tuple(only)):
            continue
        path = folder / "tables" / f"{entry.name}.csv.gz"
        X = pd.read_csv(path, keep_default_na=False, na_values=[""])
        for _ in range(entry.shuffles):
            X = X.sample(frac=1, random_state=SHUFFLE_SEED).reset_index(drop=True)
        y = X.pop(X.columns[-1]).to_numpy()
        named = [*filter(None, entry.categorical.split(",")), *X.select_dtypes(exclude="number")]
        y = y.astype(float) if entry.task == "regression" else np.unique(y, return_inverse=True)[1]
        tables.append(
            ArenaTable(entry.name, entry.task, X.astype(dict.fromkeys(named, "category")), y)
        )
    return tables


def suite_tables(folders: list[Path]) -> list[ArenaTable]:
    """The training rows of dense binary sets in the AutoML format."""
    tables = []
    for folder in folders:
        X = pd.DataFrame(np.loadtxt(folder / f"{folder.name}_train.data")).add_prefix("x")
        y = np.loadtxt(folder / f"{folder.name}_train.solution") > 0
        tables.append(ArenaTable(folder.name, "binary", X, y.astype(int)))
    return tables
