"""The feature steps that leave out what only stands in for time, or drifts away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.preprocessing.categories import Levels
from timeboxml.preprocessing.history import time_blocks
from timeboxml.preprocessing.seasons import shown_seasons
from timeboxml.preprocessing.steps import Columns, Fold
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.problem import Problem
from timeboxml.validation.timeline import ROW_ORDER

#: Chance alone lets blocks of so many rows explain a twentieth of a variance.
DRIFT_BLOCKS, DRIFT_BLOCK_ROWS = 32, 20
#: A column stands in for time if its correlation with time, within series, is above this.
PROXY_CORRELATION = 0.9
#: A column drifts if the blocks of time explain more than this share of its variance.
DRIFT_SHARE = 0.3
#: One direction of common drift is removed for so many drifting columns, within these bounds.
#: Few columns would keep too little of what they say.
COLUMNS_PER_DIRECTION, FEWEST_DIRECTIONS, MOST_DIRECTIONS = 4, 2, 4
#: It is removed if it explains this share of the time itself. A season that repeats does not.
COMMON_DRIFT_SHARE = 0.5
#: Evenly spaced rows are measured, no more than so many.
_MOST_ROWS = 20_000
#: Offsets from a date's first column: the year; month, day and day of the year; weekday and hour.
_YEAR, _WITHIN_YEAR, _WITHIN_WEEK = 1, (2, 3, 5), (4, 6)


@tagged("common_drift")
@dataclass(frozen=True)
class CommonDrift:
    """Subtracts from some columns their projection on the directions in which they drift together.

    Sensors that all warm up leave the training's range, and trees then answer every row from their
    most extreme leaves. The differences between the sensors stay in range.
    """

    columns: Array
    means: Array
    #: From the centred columns to each direction's score, and from the scores back.
    scores: Array
    loadings: Array

    def transform(self, features: Array) -> Array:
        centred, made = features[:, self.columns] - self.means, features.copy()
        made[:, self.columns] = centred - np.nan_to_num(centred) @ self.scores @ self.loadings
        return made

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made, parents = list(given), [given[at] for at in self.columns]
        for at in self.columns:
            made[at] = derived(f"{given[at].name} less the common drift", *parents)
        return made


@dataclass(frozen=True)
class _Survey:
    """How the columns of a fold move with time."""

    proxies: Array
    drifting: Array
    common: CommonDrift | None


def without_drift(fold: Fold, strictly: bool) -> Fold:
    """Leave out proxies of time, and the common drift or, `strictly`, every column that drifts."""
    survey = _survey(fold.problem, fold.split.fit, fold.features)
    if survey.common and not strictly:
        fold = fold.then(survey.common)
    left_out = survey.proxies | (survey.drifting & strictly)
    return fold if left_out.all() else fold.then(Columns(np.flatnonzero(~left_out)))


def drift_found(problem: Problem) -> tuple[bool, bool]:
    """Whether any column drifts or stands in for time, and whether many drift together."""
    survey = _survey(problem, np.arange(problem.rows), problem.features)
    return bool((survey.proxies | survey.drifting).any()), survey.common is not None


def _survey(problem: Problem, rows: Array, features: Array) -> _Survey:
    timeline, step = problem.timeline or ROW_ORDER, 1 + len(rows) // _MOST_ROWS
    proxies, drifting = np.zeros((2, features.shape[1]), dtype=bool)
    times, others = timeline.training_times(features, rows), list(problem.categorical)
    if problem.timeline:
        proxies[timeline.column] = True
    if timeline.is_date:
        yearly = any(season.is_yearly for season in shown_seasons(timeline, times))
        proxies[timeline.column + _YEAR] = True
        proxies[np.add(timeline.column, _WITHIN_YEAR)] = not yearly
        others += [timeline.column + offset for offset in (*_WITHIN_YEAR, *_WITHIN_WEEK)]
    features, times = features[::step], times[::step]
    series = Levels.fit(features, timeline.series).index(features)
    block = time_blocks(times, int(np.clip(len(times) // DRIFT_BLOCK_ROWS, 1, DRIFT_BLOCKS)))
    clock, moves = _within(series, times), {}
    for at in np.setdiff1d(np.arange(problem.columns), others):
        values = _within(series, features[:, at].astype(float))
        total, slow = values @ values, _means(block, values)
        proxies[at] |= (values @ clock) ** 2 > PROXY_CORRELATION**2 * total * (clock @ clock)
        drifting[at] = np.sum(slow[block] ** 2) > DRIFT_SHARE * total
        if drifting[at] and not proxies[at] and at not in dict(problem.monotone):
            moves[at] = slow, np.sqrt(total / len(values))
    return _Survey(proxies, drifting, _common_drift(features, moves, _means(block, clock)))


def _common_drift(
    features: Array, moves: dict[int, tuple[Array, float]], clock: Array
) -> CommonDrift | None:
    """`moves` has each drifting column's means by block of time, and its spread."""
    count = min(len(moves) // COLUMNS_PER_DIRECTION, MOST_DIRECTIONS, len(clock) // 4)
    if count < FEWEST_DIRECTIONS:
        return None
    slow, spreads = map(np.array, zip(*moves.values()))
    courses, _, directions = np.linalg.svd(slow.T / spreads, full_matrices=False)
    if np.sum((clock @ courses[:, :count]) ** 2) <= COMMON_DRIFT_SHARE * (clock @ clock):
        return None
    columns, kept = np.array(list(moves)), directions[:count]
    means = np.nanmean(features[:, columns], axis=0, dtype=float)
    return CommonDrift(columns, means, (kept / spreads).T, kept * spreads)


def _means(groups: Array, values: Array) -> Array:
    rows = np.bincount(groups, ~np.isnan(values))
    return np.asarray(np.bincount(groups, np.nan_to_num(values)) / np.maximum(rows, 1))


def _within(groups: Array, values: Array) -> Array:
    """The values less their group's mean, and 0 where they are missing."""
    return np.where(np.isnan(values), 0.0, values - _means(groups, values)[groups])
