"""Validation splits that respect classes, groups and time, however rare a class is."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.validation.problem import Problem
from timeboxml.validation.timeline import YEAR_DAYS, known_by, time_span

#: A holdout is a whole number of these equal parts.
HOLDOUT_PARTS = 20
#: Other shares of the latest rows to hold out, tried if the wanted one leaves a side one class.
_LATEST_SHARES = {0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
#: A window of the user's horizon has at least so many rows, and at most this share of them.
FEWEST_WINDOW_ROWS, LONGEST_WINDOW = 10, 0.5
#: Under successive halving one window decides all, so it keeps this share of the usual rows.
SHORTEST_HOLDOUT = 0.25
#: A window keeps at least so many rows, even if features were chosen by some of them.
STEADY_WINDOW_ROWS = 400
#: The history that the earliest origin should have, where the table has years. A model that has
#: not seen the year repeat cannot tell trend from season.
ORIGIN_YEARS = 1.2


@dataclass(frozen=True)
class Split:
    #: Equal names mean equal rows, so the name is a cache key.
    name: str
    fit: Array
    score: Array
    #: If `fit` is a sample: the rows that it was drawn from. Cheap statistics use them all.
    population: Array | None = None
    #: Whether every row to score is later than those to fit.
    chronological: bool = False

    @classmethod
    def from_mask(cls, name: str, scored: Array) -> Split:
        return cls(name, np.flatnonzero(~scored), np.flatnonzero(scored))


def all_rows(problem: Problem) -> Split:
    return Split.from_mask("all", np.zeros(problem.rows, dtype=bool))


def scored_rows(splits: Iterable[Split]) -> Array:
    return np.concatenate([split.score for split in splits])


def holdout(problem: Problem, scored_share: float) -> Split:
    """Return one split that holds out this share of the rows.

    In time order it holds out the latest rows, unless that would leave a side with one class.
    """
    if problem.chronological and (split := _latest(problem, scored_share)):
        return split
    part = _assigned_folds(problem, HOLDOUT_PARTS, repeat=0)
    # The scored parts are spread evenly, so that a class of few rows reaches both sides.
    scored = np.floor((part + 1) * scored_share + 1e-9) > np.floor(part * scored_share + 1e-9)
    if not scored.any():
        scored = part == part.max()
    return Split.from_mask(f"holdout {scored_share:.0%}", scored)


def folds(problem: Problem, count: int, repeat: int = 0) -> list[Split]:
    part = _assigned_folds(problem, count, repeat)
    return [
        Split.from_mask(f"fold {index + 1}/{count} #{repeat + 1}", part == index)
        for index in np.unique(part)
    ]


def rolling_origins(problem: Problem, count: int, scored_share: float) -> list[Split]:
    """Return up to `count` splits in time, the latest first. Each fits on all earlier rows."""
    splits = [holdout(problem, scored_share)]
    window = len(splits[0].score)
    while len(splits) < count and problem.groups is None and splits[0].chronological:
        fit, score = np.split(splits[-1].fit, [_cut(problem, len(splits[-1].fit) - window)])
        split = purged(problem, Split(f"origin {len(splits) + 1}", fit, score, chronological=True))
        if len(split.fit) < problem.rows / 3 or not (
            _can_learn(problem, split.fit) and _can_learn(problem, score)
        ):
            break
        splits.append(split)
    return splits


def origin_share(problem: Problem, count: int, usual: float) -> float:
    """Return the share of the rows to score after each of `count` forecast origins."""
    timeline, times = problem.timeline, problem.times
    if problem.unseen is not None:  # The rows by which features were chosen would flatter models.
        return min(usual, max(problem.unseen.mean() / count, STEADY_WINDOW_ROWS / problem.rows))
    if timeline is None or times is None or timeline.horizon:
        return _horizon_share(problem) or usual
    # The final model trains on over a year of rows, so each validation model should too.
    share = float(np.mean(times > time_span(times)[0] + ORIGIN_YEARS * YEAR_DAYS)) / count
    return share if timeline.is_date and usual / 2 <= share < usual else usual


def _horizon_share(problem: Problem) -> float | None:
    """Return the share of the rows within the user's horizon of the last time, if any."""
    timeline, times = problem.timeline, problem.times
    if timeline is None or times is None or not timeline.horizon:
        return None
    share = float(np.mean(times > time_span(times)[1] - timeline.horizon))
    return min(max(share, FEWEST_WINDOW_ROWS / problem.rows), LONGEST_WINDOW)


def bounded_holdout(problem: Problem, scored: int) -> tuple[Split, Array]:
    """Return a split with about `scored` rows to score, and the other rows in sampling order."""
    if problem.chronological:
        return _bounded_window(problem, scored)
    split = holdout(problem, math.ceil(HOLDOUT_PARTS * scored / problem.rows) / HOLDOUT_PARTS)
    random = np.random.default_rng(problem.seed)
    score, spare = np.split(random.permutation(split.score), [scored])
    fit = split.fit if problem.groups is not None else np.append(split.fit, spare)
    return Split(f"{len(score):,} held-out rows", fit[:0], np.sort(score)), random.permutation(fit)


def _bounded_window(problem: Problem, scored: int) -> tuple[Split, Array]:
    """Do as `bounded_holdout` for rows in time order.

    Of a long horizon, evenly spaced rows are scored. The others come first in the sampling order,
    so that a refit gets them.
    """
    usual = scored / problem.rows
    share = _horizon_share(problem)
    split = holdout(problem, max(share, SHORTEST_HOLDOUT * usual) if share else usual)
    step = max(1, round(len(split.score) / scored)) if share and split.chronological else 1
    spare = np.delete(split.score, slice(None, None, step))
    window = replace(split, fit=split.fit[:0], score=split.score[::step])
    return window, np.append(split.fit, spare)[::-1]


def subsampled(problem: Problem, split: Split, rows: int) -> Split:
    """Return the split with only the first `rows` of `sample_order` to fit.

    A refit also gets the held-out rows.
    """
    sample_order = np.arange(problem.rows) if problem.sample_order is None else problem.sample_order
    if split.chronological and len(split.score):
        sample_order = sample_order[sample_order < split.score[0]]
    population = np.full(problem.rows, not len(split.score))
    population[sample_order] = True
    sample = population.copy()
    sample[sample_order[rows:]] = False
    name = f"{split.name}, {rows} rows"
    return replace(
        split, name=name, fit=np.flatnonzero(sample), population=np.flatnonzero(population)
    )


def purged(problem: Problem, split: Split) -> Split:
    """Return a split in time without the rows to fit whose label window overlaps those to score."""
    times, window = problem.times, problem.timeline and problem.timeline.label_window
    if times is None or not window or not len(split.score):
        return split
    return replace(split, fit=split.fit[known_by(times[split.fit], window, times[split.score[0]])])


def disorder_warning(problem: Problem, split: Split) -> str | None:
    if not problem.chronological or split.chronological:
        return None
    overlap = problem.timeline and problem.timeline.label_window
    alike = "one class or within one horizon" if overlap else "one class or one time"
    return (
        f"the early or the late rows are all of {alike}, so random rows are used for validation "
        "and the score may not hold in the future; check the time order"
    )


def _latest(problem: Problem, scored_share: float) -> Split | None:
    for share in sorted(_LATEST_SHARES | {scored_share}, key=lambda s: (abs(s - scored_share), s)):
        late = np.arange(problem.rows) >= _cut(problem, round(problem.rows * (1 - share)))
        scored = late if problem.groups is None else _latest_groups(problem.groups, share)
        # Of a group that spans the cut, only the rows on its own side are used.
        fit, score = np.flatnonzero(~late & ~scored), np.flatnonzero(late & scored)
        split = purged(problem, Split(f"latest {share:.0%}", fit, score, chronological=True))
        if _can_learn(problem, split.fit) and _can_learn(problem, split.score):
            return split
    return None


def _cut(problem: Problem, wanted: int) -> int:
    """Return the position nearest to `wanted` that separates two times.

    Undated rows stay before it.
    """
    times = problem.times
    if times is None or not 0 < wanted < problem.rows:
        return max(wanted, 0)
    first, after = (int(np.searchsorted(times, times[wanted], side)) for side in ("left", "right"))
    earlier = after == problem.rows or wanted - first <= after - wanted
    return first if first and earlier else after


def _latest_groups(groups: Array, share: float) -> Array:
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    order = np.argsort(-np.bincount(group, np.arange(len(group))) / sizes, kind="stable")
    count = min(
        int(np.searchsorted(np.cumsum(sizes[order]), share * len(group))) + 1, len(sizes) - 1
    )
    return np.isin(group, order[:count])


def _can_learn(problem: Problem, rows: Array) -> bool:
    return len(rows) > 0 and not (
        problem.target.has_classes and problem.target.take(rows).is_constant
    )


def _assigned_folds(problem: Problem, parts: int, repeat: int) -> Array:
    """Assign the rows to folds in turn, sorted by label.

    Unlike StratifiedKFold, this suits every task and every rare class.
    """
    random = np.random.default_rng([problem.seed, repeat])
    labels, group = problem.target.values.reshape(problem.rows, -1), None
    if problem.groups is not None:
        # A group goes to one fold, by the label of its first row.
        _, first, group = np.unique(problem.groups, return_index=True, return_inverse=True)
        labels = labels[first]
    units = len(labels)
    order = np.lexsort((random.permutation(units), *labels.T))
    turns = np.tile(np.arange(parts), (-(-units // parts), 1))
    if problem.target.is_regression:
        # Values seldom tie, so without this every seed would give the same folds.
        turns = random.permuted(turns, axis=1)
    part = np.empty(units, dtype=int)
    part[order] = turns.ravel()[:units]
    return part if group is None else np.asarray(part[group])
