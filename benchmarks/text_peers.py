"""Other systems for tables with text. Each gives values, or probabilities by sorted class."""

from __future__ import annotations

import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

from timeboxml.arrays import Array

#: The training rows, their target, the new rows, whether there are classes, and the budget.
Peer = Callable[[pd.DataFrame, pd.Series, pd.DataFrame, bool, float], Array]
#: A string column with more distinct values than this also counts as text.
MOST_PLAIN_LEVELS = 30
_DATE = r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{4}|[A-Z][a-z]+ \d{4}"


def expert(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, classes: bool, _: float) -> Array:
    """LightGBM on calendar parts, categories, and a ridge regression's out-of-fold predictions."""
    import lightgbm

    both, rows = pd.concat([X, new], ignore_index=True), len(X)
    columns, ngrams = {}, []
    for name, column in both.items():
        known = column[:rows].dropna()
        if column.dtype.kind in "fiub":
            columns[name] = column
        elif known.str.fullmatch(_DATE).mean() > 0.9:
            dates = pd.to_datetime(column, errors="coerce", utc=True).dt
            for part in ("year", "month", "day", "dayofweek", "hour"):
                columns[f"{name} {part}"] = getattr(dates, part)
        else:
            levels = known.unique()
            columns[name] = pd.Categorical(column.where(column.isin(levels)), levels)
            if len(levels) > MOST_PLAIN_LEVELS:
                ngrams += _tf_idf(column.fillna(""), rows)
    table = pd.DataFrame(columns)
    if ngrams:
        words, truth = (
            sparse.hstack(ngrams, "csr"),
            pd.get_dummies(y, dtype=float) if classes else y,
        )
        folds = KFold(5, shuffle=True, random_state=0)
        own = cross_val_predict(Ridge(), words[:rows], truth, cv=folds)
        scores = np.concatenate([own, Ridge().fit(words[:rows], truth).predict(words[rows:])])
        table = pd.concat([table, pd.DataFrame(scores)], axis=1)
    table = table.set_axis(range(table.shape[1]), axis=1)
    fit, held, fit_y, held_y = train_test_split(table[:rows], y, test_size=0.15, random_state=0)
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=3000, learning_rate=0.03, colsample_bytree=0.7, n_jobs=2, verbose=-1)
    stop = lightgbm.early_stopping(100, verbose=False)
    model.fit(fit, fit_y, eval_set=[(held, held_y)], callbacks=[stop])
    return np.asarray(getattr(model, "predict_proba", model.predict)(table[rows:]))


def _tf_idf(texts: pd.Series, rows: int) -> list[sparse.csr_matrix]:
    kinds = (("word", (1, 2)), ("char_wb", (3, 4)))
    return [
        TfidfVectorizer(analyzer=analyzer, ngram_range=lengths, min_df=2, sublinear_tf=True)
        .fit(texts[:rows])
        .transform(texts)
        for analyzer, lengths in kinds
    ]


def skrub(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, classes: bool, _: float) -> Array:
    from skrub import tabular_pipeline

    model = tabular_pipeline("classifier" if classes else "regressor").fit(X, y)
    return np.asarray(model.predict_proba(new) if classes else model.predict(new))


def autogluon(
    X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, classes: bool, budget: float
) -> Array:
    from autogluon.tabular import TabularPredictor

    task, metric = (None, "log_loss") if classes else ("regression", "rmse")
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(y.name, task, metric, folder, verbosity=0).fit(
            pd.concat([X, y], axis=1),
            time_limit=budget,
            presets="medium",
            excluded_model_types=["FASTAI"],
            num_cpus=2,
        )
        answer = model.predict_proba(new).sort_index(axis=1) if classes else model.predict(new)
    return np.asarray(answer)


PEERS: dict[str, Peer] = {"autogluon": autogluon, "expert": expert, "skrub": skrub}
