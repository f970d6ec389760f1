"""Finding columns that give the target away."""

from __future__ import annotations

import numpy as np
import pandas as pd

from timeboxml.arrays import Array

SAMPLE_ROWS = 5000
BINS = 32
FEWEST_ROWS = 40
WIDEST = 300
#: The share of the target's variance that one column, or a sum of columns, explains.
SINGLE_LEAK, SUM_LEAK = 0.97, 0.9999


def leak_warnings(features: pd.DataFrame, target: pd.Series, regression: bool) -> list[str]:
    if len(target) < FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(len(target))[:SAMPLE_ROWS]
    features, target = features.iloc[rows, :WIDEST], target.iloc[rows]
    truth = (target.rank().to_frame() if regression else pd.get_dummies(target)).to_numpy(float)
    names = [name for name, column in features.items() if _explained(column, truth) > SINGLE_LEAK]
    advice = "if that is unknown when predicting, use --ignore"
    if names:
        return [f"{name!r} alone gives the target away; {advice}" for name in names]
    terms = _linear_terms(features, target.to_numpy(float)) if regression else []
    return (
        [f"{' and '.join(map(repr, terms))} together give the target away; {advice}"]
        if terms
        else []
    )


def _explained(column: pd.Series, truth: Array) -> float:
    """Each row is predicted by the other rows of its level or bin."""
    if column.dtype.kind in "fiuM" and column.nunique() > BINS:
        bins = min(BINS, len(column) // 4)
        column = np.ceil(column.rank(pct=True) * bins)
    level = pd.factorize(column)[0] + 1
    others = (np.bincount(level)[level] - 1)[:, None]
    sums = np.column_stack([np.bincount(level, values)[level] for values in truth.T]) - truth
    guess = np.where(others > 0, sums / np.maximum(others, 1), truth.mean(axis=0))
    return 1 - float(np.mean((truth - guess) ** 2) / max(truth.var(axis=0).mean(), 1e-12))


def _linear_terms(features: pd.DataFrame, target: Array) -> list[str]:
    numbers = features.select_dtypes("number").astype(float)
    scaled = (
        ((numbers - numbers.mean()) / numbers.std()).replace([np.inf, -np.inf], np.nan).fillna(0)
    )
    if not 0 < scaled.shape[1] < len(target) / 2 or not target.std():
        return []
    truth = (target - target.mean()) / target.std()
    slopes = np.linalg.lstsq(scaled.to_numpy(), truth, rcond=None)[0]
    exact = 1 - np.mean((truth - scaled.to_numpy() @ slopes) ** 2) > SUM_LEAK
    return list(scaled.columns[np.abs(slopes) > 0.01]) if exact else []
