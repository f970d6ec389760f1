"""One peer on one data set. `compare.py` runs this in the peer's own environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.challenge.predictions import training_labels, write_prediction
from timeboxml.data.automl import Source, load_dataset, read_outline
from timeboxml.data.target import Target
from timeboxml.data.task import Task

#: What each environment needs, beside psutil.
REQUIREMENTS = {
    "autogluon": ["autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3"],
    "flaml": ["flaml[automl]==2.8.0"],
    "lightgbm": ["lightgbm", "scikit-learn", "pandas"],
}
PEERS = {"ag-best": "autogluon", "ag-medium": "autogluon", "flaml": "flaml", "lightgbm": "lightgbm"}
#: Each challenge metric's nearest, in AutoGluon and in FLAML.
_METRICS = {
    "auc_metric": ("roc_auc", "roc_auc"),
    "bac_metric": ("balanced_accuracy", "roc_auc"),
    "f1_metric": ("f1_macro", "macro_f1"),
    "pac_metric": ("log_loss", "log_loss"),
    "r2_metric": ("r2", "r2"),
    "a_metric": ("mean_absolute_error", "mae"),
}


def _frame(features: Any, categorical: list[int]) -> pd.DataFrame:
    frame = pd.DataFrame(features.toarray() if hasattr(features, "toarray") else features)
    return (
        frame.astype(dict.fromkeys(categorical, str))
        .astype(dict.fromkeys(categorical, "category"))
        .add_prefix("x")
    )


def _answer(peer: str, X: Any, target: Target, X_test: Any, metric: str, seconds: float) -> Array:
    regression, many = target.is_regression, target.task is Task.MULTICLASS
    names = (
        ("log_loss", "log_loss")
        if many and metric == "auc_metric"
        else _METRICS.get(metric, ("accuracy",) * 2)
    )
    if peer == "lightgbm":
        import lightgbm

        kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
        model: Any = kind(verbose=-1).fit(X, target.values)
    elif peer == "flaml":
        from flaml import AutoML

        model, task = AutoML(), "regression" if regression else "classification"
        model.fit(X, target.values, task=task, metric=names[1], time_budget=seconds, verbose=0)
    else:
        from autogluon.tabular import TabularPredictor

        problem = "regression" if regression else "multiclass" if many else "binary"
        model = TabularPredictor("y", problem, names[0], verbosity=0).fit(
            X.assign(y=target.values),
            presets=f"{peer.removeprefix('ag-')}_quality",
            time_limit=seconds,
            num_cpus=int(os.environ["OMP_NUM_THREADS"]),
        )
    if regression or (peer.startswith("ag-") and metric == "bac_metric" and not many):
        return np.asarray(model.predict(X_test), dtype=float).reshape(-1, 1)
    return np.asarray(model.predict_proba(X_test))[:, -target.width :]


def main(peer: str, folder: str, name: str, output: str, seconds: str) -> None:
    outline = read_outline(Source(Path(folder), name))
    dataset, labels = load_dataset(outline), training_labels(outline)
    target = Target.from_solution(labels.reshape(len(labels), -1), outline.task)
    X, X_test = dataset.train, dataset.unlabelled["test"]
    if peer.startswith("ag-") or not dataset.info["is_sparse"]:
        types = dataset.info.get("feat_types", ())
        categorical = [column for column, kind in enumerate(types) if kind == "Categorical"]
        X, X_test = _frame(X, categorical), _frame(X_test, categorical)
    parts = (
        [target.label(c) for c in range(target.width)]
        if target.task is Task.MULTILABEL
        else [target]
    )
    answers = [
        _answer(peer, X, part, X_test, dataset.info["metric"], float(seconds) / len(parts))
        for part in parts
    ]
    write_prediction(outline, Path(output), "test", np.hstack(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
