"""The feature steps that leave out columns which only stand in for time, or which drift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from timeboxml.arrays import Array
from timeboxml.preprocessing.categories import Levels
from timeboxml.preprocessing.history import time_blocks
from timeboxml.preprocessing.seasons import shown_seasons
from timeboxml.preprocessing.steps import Columns, FeatureStep, Fold
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import all_rows
from timeboxml.validation.table import TimeAxis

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
_MOST_SURVEYED_ROWS = 20_000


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
    survey = _survey(fold)
    if survey.common and not strictly:
        fold = fold.then(survey.common)
    left_out = survey.proxies | (survey.drifting & strictly)
    return fold if left_out.all() else fold.then(Columns(np.flatnonzero(~left_out)))


def _step(choice: str, label: str, strictly: bool) -> FeatureStep:
    fit = partial(without_drift, strictly=strictly)
    return FeatureStep("without", label, fit, choice, takes_sparse=False, follows_time=True)


WITHOUT_PROXIES = _step("proxies", "the columns that do not track time", strictly=False)
WITHOUT_DRIFT = _step("drift", "the columns that do not drift", strictly=True)


def drift_found(problem: Problem) -> tuple[bool, bool]:
    """Return whether any column drifts or stands in for time, and whether many drift together."""
    survey = _survey(Fold(problem, all_rows(problem)))
    return bool((survey.proxies | survey.drifting).any()), survey.common is not None


def _survey(fold: Fold) -> _Survey:
    """Measure the problem's own numeric columns. Those that earlier steps have added all stay."""
    problem, step = fold.problem, 1 + len(fold.split.fit) // _MOST_SURVEYED_ROWS
    time, given = problem.training_time(fold.split.fit), problem.feature_descriptions
    known = (
        _calendar_proxies(given, given[problem.timeline.column], time) if problem.timeline else {}
    )
    measured = {feature for feature in given if not feature.is_categorical} - known.keys()
    constrained = {given[column] for column, _ in problem.monotone}
    features, time, described = fold.features[::step], time[::step], fold.described
    proxies = np.array([known.get(feature, False) for feature in described])
    drifting = np.zeros(len(described), dtype=bool)
    series = Levels.of_all(time.series).index(time.series)
    blocks = int(np.clip(len(features) // DRIFT_BLOCK_ROWS, 1, DRIFT_BLOCKS))
    block, clock, moves = time_blocks(time.times, blocks), _within(series, time.times), {}
    for at in (at for at, feature in enumerate(described) if feature in measured):
        values = _within(series, features[:, at].astype(float))
        total, slow = values @ values, _means(block, values)
        proxies[at] = (values @ clock) ** 2 > PROXY_CORRELATION**2 * total * (clock @ clock)
        drifting[at] = np.sum(slow[block] ** 2) > DRIFT_SHARE * total
        if drifting[at] and not proxies[at] and described[at] not in constrained:
            moves[at] = slow, np.sqrt(total / len(values))
    return _Survey(proxies, drifting, _common_drift(features, moves, _means(block, clock)))


def _calendar_proxies(
    given: Sequence[Feature], clock: Feature, time: TimeAxis
) -> dict[Feature, bool]:
    """Return, for each feature of the time column, whether it only stands in for the time."""
    repeating = ["day of week", "hour", "days left in month"]
    if any(season.is_yearly for season in shown_seasons(time)):
        repeating += ["month", "day of month", "day of year"]
    return {one: one.date_part not in repeating for one in given if one.sources == clock.sources}


def _common_drift(
    features: Array, moves: dict[int, tuple[Array, float]], clock: Array
) -> CommonDrift | None:
    """Fit the directions in which columns drift together, if they explain the time.

    `moves` has each drifting column's means by block of time, and its spread.
    """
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
    """Return the values less their group's mean, and 0 where they are missing."""
    return np.where(np.isnan(values), 0.0, values - _means(groups, values)[groups])
