"""The rules by which strategy `auto` picks its portfolio and its validation scheme."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Callable

import numpy as np

from timeboxml.arrays import Array
from timeboxml.search.portfolio import GENERAL_LIST, LONG_LIST, MANY_LEVELS_LIST, WIDE_LIST
from timeboxml.validation.given_splits import given_splits
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, bounded_holdout, folds, origin_share, rolling_origins
from timeboxml.validation.traits import Traits

AUTO_FOLDS = 5
#: A fold model that was fitted on a smaller share of the rows adds nothing to a refit. Only the
#: user's splits can be so small.
LEAST_FIT_SHARE = 0.6
#: The share of time-ordered rows that is scored after each origin. Shorter windows hide drift.
SCORED_WINDOW_SHARE = 0.25
#: A short horizon multiplies the number of origins by up to this.
MOST_ORIGINS_FACTOR = 2
#: The fixed cost of a row, counted in cells.
ROW_CELLS = 20
#: Successive halving is used above both these rows and this `Shape.load`. Its sample is sized to
#: have the third value as its load.
HALVING_ROWS, HALVING_LOAD, SAMPLE_LOAD = 50_000, 60_000, 15_000
#: The bounds on the rows of the sample and the holdout. Both grow until they have `RARE_ROWS` rows
#: of the rarest class.
FEWEST_HALVING_ROWS, HOLDOUT_ROWS, RARE_ROWS = 3000, (10_000, 100_000), 300
#: From this many rows, a table with time for only one fold gets few models, and trains them long.
LONG_ROWS = 20_000
#: A tenth of the rows is enough for validation with this many rows, if this many of them are
#: outside the commonest class.
TENTH_ROWS, TENTH_OTHER_ROWS = 40_000, 8000
ONE_OF_TEN = "validation on 1 fold of 10"
#: All five folds are run below this load.
FOLDS_LOAD = 12_000
#: A tiny table's folds are repeated whenever all five are run. Other tables repeat theirs below a
#: load, which is higher for a small table, where more candidates would only overfit.
TINY_ROWS, SMALL_ROWS = 400, 3000
REPEATS_LOAD, SMALL_REPEATS_LOAD = 250, 1000
#: With more classes or labels, only models that fit all of them at once are worth their time.
MANY_OUTPUTS = 20


@dataclass(frozen=True)
class Shape:
    """The properties of the data and the budget that the rules depend on."""

    traits: Traits
    chronological: bool
    #: The cells to learn from, divided by the budget in core-seconds.
    load: float
    #: The rows of the rarest class, or all rows where there are no classes.
    rarest: int
    outputs: int
    #: Whether time may run short. Otherwise no sample is needed.
    timed: bool
    #: Whether the rows are in time order, and have not shown that they are steady.
    drifts: bool

    @classmethod
    def of(
        cls,
        problem: Problem,
        traits: Traits,
        core_seconds: float,
        timed: bool = True,
        steady: bool = False,
    ) -> Shape:
        cells = problem.features.size + ROW_CELLS * problem.rows
        load = cells * math.sqrt(problem.target.width) / max(core_seconds, 1e-3)
        ordered, rarest = problem.chronological, traits.class_rows[0]
        drifts = ordered and not steady
        return cls(traits, ordered, load, rarest, problem.target.width, timed, drifts)

    @property
    def affords_repeats(self) -> bool:
        if self.traits.rows < TINY_ROWS:
            return self.load < FOLDS_LOAD
        spare = SMALL_REPEATS_LOAD if self.traits.rows < SMALL_ROWS else REPEATS_LOAD
        return self.timed and self.load < spare

    @property
    def has_rare_class(self) -> bool:
        return self.rarest < 200 and self.outputs <= MANY_OUTPUTS

    @property
    def is_long(self) -> bool:
        return self.traits.rows >= LONG_ROWS and self.load >= FOLDS_LOAD and not self.has_rare_class

    @property
    def spares_a_tenth(self) -> bool:
        rows, (_, commonest) = self.traits.rows, self.traits.class_rows
        return rows >= TENTH_ROWS and (commonest == rows or rows - commonest >= TENTH_OTHER_ROWS)

    @property
    def needs_halving(self) -> bool:
        return self.timed and self.traits.rows > HALVING_ROWS and self.load > HALVING_LOAD


#: The first entry whose test holds names the portfolio, a list in portfolios.json.
_PORTFOLIO_RULES: tuple[tuple[str, Callable[[Shape], bool]], ...] = (
    ("sparse", lambda s: s.traits.has("sparse")),
    ("many outputs", lambda s: s.outputs > MANY_OUTPUTS),
    ("small and wide", lambda s: s.traits.rows < 1000 and s.traits.columns > s.traits.rows),
    ("large and wide", lambda s: s.traits.columns > 500),
    ("many rows", lambda s: s.needs_halving and not s.drifts),
    ("chronological", lambda s: s.drifts),
    (LONG_LIST, lambda s: s.is_long and not s.traits.has("wide")),
    (MANY_LEVELS_LIST, lambda s: s.traits.has("many_levels")),
    (WIDE_LIST, lambda s: s.traits.has("wide")),
    (GENERAL_LIST, lambda s: True),
)
#: The first entry whose test holds gives the validation's name and its number of splits.
_VALIDATION_RULES: tuple[tuple[str, int, Callable[[Shape], bool]], ...] = (
    ("validation on the last two quarters", 2, lambda s: s.chronological and s.load < 15_000),
    ("validation on the last quarter", 1, lambda s: s.chronological),
    ("5-fold cross-validation, repeated 3 times", 15, lambda s: s.affords_repeats),
    ("5-fold cross-validation", 5, lambda s: s.load < FOLDS_LOAD),
    ("5-fold cross-validation", 5, lambda s: s.has_rare_class and s.load < 200_000),
    ("validation on 2 folds of 5", 2, lambda s: s.traits.rows < 10_000 and s.load < 60_000),
    (ONE_OF_TEN, 1, lambda s: s.spares_a_tenth),
    ("validation on 1 fold of 5", 1, lambda s: True),
)


@dataclass(frozen=True)
class Plan:
    """The portfolio and the validation splits that were chosen for a table."""

    portfolio: str
    validation: str
    splits: list[Split]
    #: Whether the data may drift. The blend is then broad, since future rows may rank the models
    #: differently.
    drifts: bool
    #: Under successive halving, the size of the sample, and the order in which rows are added to
    #: it.
    sample_rows: int = 0
    sample_order: Array | None = None

    @property
    def condition(self) -> str:
        general = self.portfolio == GENERAL_LIST
        return self.validation if general else f"{self.portfolio}; {self.validation}"

    @property
    def is_ordered(self) -> bool:
        """Whether the rows that validate are the latest, with or without drift."""
        return self.drifts or self.splits[0].chronological

    @property
    def is_long(self) -> bool:
        """Whether few models are trained long, if need be at the cost of their refits."""
        return self.portfolio == LONG_LIST and len(self.splits) == 1 and not self.is_ordered

    @property
    def model_splits(self) -> list[Split]:
        """The splits whose models may be used. The models of earlier origins are out of date."""
        return self.splits[:1] if self.is_ordered else self.splits

    @property
    def held_out_share(self) -> float:
        """The share of the first split's rows that is scored. Halving counts as one fold."""
        first = self.splits[0]
        rows = len(first.fit) + len(first.score)
        return 1 / AUTO_FOLDS if self.sample_rows else len(first.score) / rows

    @cached_property
    def folds_stand_in(self) -> bool:
        """Whether each fold model has learned from most rows, and is as recent as a refit."""
        if self.is_ordered or self.sample_rows:
            return False
        rows = 1 + max(max(split.fit[-1], split.score[-1]) for split in self.splits)
        return bool(min(len(split.fit) for split in self.splits) >= LEAST_FIT_SHARE * rows)

    @property
    def has_five_folds(self) -> bool:
        """Whether the first five splits score every row once, as the second layer needs."""
        scored = [split.score for split in self.splits[:AUTO_FOLDS]]
        rows = len(self.splits[0].fit) + len(scored[0])
        joined = np.concatenate(scored)
        return not self.is_ordered and len(np.unique(joined)) == rows == len(joined)


def rules_for(shape: Shape) -> tuple[str, str, int, tuple[int, int] | None]:
    """Return the arguments of `plan_for`, as plain data that a checkpoint can store."""
    portfolio = next(name for name, holds in _PORTFOLIO_RULES if holds(shape))
    validation, count = next(
        (name, count) for name, count, holds in _VALIDATION_RULES if holds(shape)
    )
    return portfolio, validation, count, _sample_and_holdout(shape) if shape.needs_halving else None


def _sample_and_holdout(shape: Shape) -> tuple[int, int]:
    rows = shape.traits.rows
    for_rarest = rows * RARE_ROWS // shape.rarest if shape.outputs == 1 else 0
    sample = min(
        max(int(rows * SAMPLE_LOAD / shape.load), FEWEST_HALVING_ROWS, for_rarest), rows // 4
    )
    fewest, most = HOLDOUT_ROWS
    return sample, min(max(min(sample, most), fewest, for_rarest), rows // 5)


def plan_for(
    problem: Problem, portfolio: str, validation: str, count: int, sizes: tuple[int, int] | None
) -> Plan:
    if splits := given_splits(problem):
        return _given_plan(problem, portfolio, splits, sizes[0] if sizes else 0)
    if sizes:
        split, sample_order = bounded_holdout(problem, sizes[1])
        rows = min(sizes[0], len(sample_order))
        return Plan(portfolio, split.name, [split], problem.chronological, rows, sample_order)
    if problem.panel and problem.panel.has_horizon and (splits := problem.panel.windows(count)):
        rows, horizon = sum(len(split.score) for split in splits), problem.panel.past.horizon
        validation = f"validation on the last {rows:,} rows, updated every {horizon:,} steps"
        return Plan(portfolio, validation.replace("every 1 steps", "at every step"), splits, True)
    if problem.chronological:
        share = origin_share(problem, count, SCORED_WINDOW_SHARE)
        if share == SCORED_WINDOW_SHARE:
            return Plan(portfolio, validation, rolling_origins(problem, count, share), drifts=True)
        # A short window gives a noisy score, so more windows are used.
        if problem.timeline and problem.timeline.horizon:
            count *= min(max(1, int(SCORED_WINDOW_SHARE / share)), MOST_ORIGINS_FACTOR)
        splits = rolling_origins(problem, count, share)
        windows = f"{len(splits)} windows" if len(splits) > 1 else "window"
        validation = f"validation on the last {windows} of {len(splits[0].score):,} rows"
        return Plan(portfolio, validation, splits, drifts=True)
    parts = 10 if validation == ONE_OF_TEN else AUTO_FOLDS
    splits = [
        s for repeat in range(math.ceil(count / parts)) for s in folds(problem, parts, repeat)
    ]
    return Plan(portfolio, validation, splits[:count], drifts=False)


def _given_plan(problem: Problem, portfolio: str, splits: list[Split], sample_rows: int) -> Plan:
    """Return the plan for the user's splits. Successive halving needs a single split."""
    first, timed = splits[0], problem.chronological
    if len(splits) > 1:
        return Plan(portfolio, f"validation on {len(splits)} given splits", splits, timed)
    validation = f"validation on {len(first.score):,} given rows"
    if not sample_rows:
        return Plan(portfolio, validation, splits, timed)
    order = first.fit[::-1] if timed else np.random.default_rng(problem.seed).permutation(first.fit)
    split = replace(first, fit=first.fit[:0])
    return Plan(portfolio, validation, [split], timed, min(sample_rows, len(order)), order)
