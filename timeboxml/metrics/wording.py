"""Scores as people read them: by a familiar name, and an error as a positive number."""

from __future__ import annotations

import math

_NAMES = {
    "roc_auc": "AUC",
    "roc_auc_ovr": "AUC",
    "auc_metric": "AUC",
    "r2": "R²",
    "r2_metric": "R²",
    "f1": "F1",
    "f1_macro": "macro F1",
    "f1_weighted": "weighted F1",
    "bac_metric": "normalised balanced accuracy",
    "brier_score": "Brier score",
    "matthews_corrcoef": "Matthews correlation",
    "root_mean_squared_error": "RMSE",
    "mean_absolute_error": "MAE",
    **{name: name.upper() for name in ("mse", "rmse", "mae", "msle", "rmsle", "mape")},
}


def metric_name(metric: str) -> str:
    plain = metric.removeprefix("neg_")
    return _NAMES.get(plain, plain.replace("_", " "))


def unsigned(metric: str, score: float) -> float:
    return 0.0 - score if metric.startswith("neg_") else score


def number_text(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.01 < abs(value) < 10 or not value else f"{value:.4g}"


def score_text(metric: str, score: float) -> str:
    return number_text(unsigned(metric, score))


def range_text(metric: str, ends: tuple[float, float]) -> str:
    return " to ".join(map(number_text, sorted(unsigned(metric, end) for end in ends)))
