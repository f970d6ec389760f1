"""Finding target leakage: columns that give the target away."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from timeboxml.arrays import Array, midranks, most_varying
from timeboxml.data.target import Target
from timeboxml.preparation.series import series_numbers
from timeboxml.preparation.time_order import is_constant_within

LEAK_SAMPLE_ROWS, FEWEST_LEAK_ROWS, LEAK_COLUMNS = 2000, 40, 300
LEAK_BINS = 32
#: The most targets, or classes, that are checked.
CHECKED_TARGETS = 8
#: The share of the target's variance that one column, or a sum of columns, explains.
SINGLE_LEAK, SUM_LEAK = 0.97, 0.9999
#: The words by which a later check knows that a column has been reported.
GIVES_AWAY = "the target away"


def leak_warnings(
    numbers: Mapping[Any, Array], categories: Mapping[Any, Array], target: Target, remedy: str
) -> list[str]:
    """Return a warning for each column, or sum of columns, that gives these rows' target away."""
    if len(target) < FEWEST_LEAK_ROWS or target.is_constant:
        return []
    truth = midranks(target.values)[:, None] if target.is_regression else target.matrix()
    truth = truth[:, most_varying(truth, CHECKED_TARGETS)]
    levels = {**{name: _binned(column) for name, column in numbers.items()}, **categories}
    advice = f"if that is unknown when predicting, {remedy}"
    if names := [name for name in levels if _explained(levels[name], truth) > SINGLE_LEAK]:
        return [f"{_named(name)} alone gives {GIVES_AWAY}; {advice}" for name in names]
    terms = _linear_terms(numbers, target.values) if target.is_regression else []
    together = " and ".join(map(_named, terms))
    return [f"{together} together give {GIVES_AWAY}; {advice}"] if terms else []


def known_ahead(
    columns: Mapping[Any, Array], of_time: Collection[Any], series: Collection[Any]
) -> list[Any]:
    """Return the columns that cannot leak: the time, the series, and a series' fixed properties."""
    keys = [columns[name] for name in series if name in columns]
    key = series_numbers(keys) if keys else None
    return [
        name
        for name, values in columns.items()
        if name in of_time or name in series or (keys and is_constant_within(values, key))
    ]


def _named(name: Any) -> str:
    return repr(name) if isinstance(name, str) else f"column {name + 1}"


def _binned(column: Array) -> Array:
    if len(np.unique(column)) <= LEAK_BINS:
        return column
    bins = midranks(column) * min(LEAK_BINS, len(column) // 4) // 1
    return np.asarray(np.where(np.isnan(column), -1, bins))


def _explained(column: Array, truth: Array) -> float:
    """Return the R² of predicting each row by the other rows of its level."""
    level = np.unique(column, return_inverse=True)[1]
    others = (np.bincount(level)[level] - 1)[:, None]
    sums = np.column_stack([np.bincount(level, values)[level] for values in truth.T]) - truth
    guess = np.where(others > 0, sums / np.maximum(others, 1), truth.mean(axis=0))
    return 1 - float(np.mean((truth - guess) ** 2) / max(truth.var(axis=0).mean(), 1e-12))


def _linear_terms(numbers: Mapping[Any, Array], target: Array) -> list[Any]:
    if not 0 < len(numbers) < len(target) / 2:
        return []
    table = np.ma.masked_invalid(np.column_stack([*numbers.values(), target]).astype(float))
    table = table / abs(table).max(axis=0)  # So that no square overflows.
    scaled = ((table - table.mean(axis=0)) / table.std(axis=0)).filled(0)
    columns, truth = scaled[:, :-1], scaled[:, -1]
    weights = np.linalg.lstsq(columns, truth, rcond=None)[0]
    exact = 1 - np.mean((truth - columns @ weights) ** 2) > SUM_LEAK
    return [name for name, weight in zip(numbers, weights) if exact and abs(weight) > 0.01]
