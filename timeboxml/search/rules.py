"""The condition table of strategy `auto`: which portfolio, which validation and which blend."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Callable

import numpy as np

from timeboxml.arrays import Array
from timeboxml.search.portfolio import GENERAL, LONG, MANY_LEVELS, WIDE
from timeboxml.validation.given_splits import given_splits
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, bounded_holdout, folds, origin_share, rolling_origins
from timeboxml.validation.traits import Traits

FOLDS = 5
#: Models of fewer rows than this share, as the user's splits may give, add nothing to a refit.
LEAST_FIT_SHARE = 0.6
#: Of rows in time order: those that are scored after each origin. Shorter windows hide the drift.
ORIGIN_SHARE = 0.25
#: A short horizon multiplies the origins by up to this.
MOST_ORIGINS_FACTOR = 2
#: Every row costs as much as this many cells, whatever the width.
ROW_CELLS = 20
#: Past both of these, models are tried on a sample, whose load is the third.
HALVING_ROWS, HALVING_LOAD, SAMPLE_LOAD = 50_000, 60_000, 15_000
#: Bounds on the sample and the holdout. Each grows until it has so many rows of a rare class.
FEWEST_SAMPLE_ROWS, HOLDOUT_ROWS, RARE_ROWS = 3000, (10_000, 100_000), 300
#: From so many rows on, a table that affords only one fold gets few models and trains them long.
LONG_ROWS = 20_000
#: With so many rows, of which so many are not of the commonest class, a tenth is enough to score.
TENTH_ROWS, TENTH_OTHER_ROWS = 40_000, 8000
ONE_OF_TEN = "validation on 1 fold of 10"
#: The most load at which all five folds are run.
FOLDS_LOAD = 12_000
#: With more classes or labels, only models that fit all of them at once are worth their time.
MANY_OUTPUTS = 20


@dataclass(frozen=True)
class Shape:
    traits: Traits
    chronological: bool
    #: Cells to learn from, per second of one core.
    load: float
    #: Rows of the rarest class, or all rows where there are no classes.
    rarest: int
    outputs: int
    #: Only a clock makes a sample necessary.
    timed: bool

    @classmethod
    def of(cls, problem: Problem, traits: Traits, core_seconds: float, timed: bool = True) -> Shape:
        cells = problem.ordinary.size + ROW_CELLS * problem.rows
        load = cells * math.sqrt(problem.target.width) / max(core_seconds, 1e-3)
        return cls(
            traits, problem.chronological, load, traits.class_rows[0], problem.target.width, timed
        )

    @property
    def affords_repeats(self) -> bool:
        return self.load < (12_000 if self.traits.rows < 400 else 250 * self.timed)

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


#: The first row whose test holds names the portfolio, a list in portfolios.json.
_PORTFOLIO_RULES: tuple[tuple[str, Callable[[Shape], bool]], ...] = (
    ("sparse", lambda s: s.traits.has("sparse")),
    ("many outputs", lambda s: s.outputs > MANY_OUTPUTS),
    ("small and wide", lambda s: s.traits.rows < 1000 and s.traits.columns > s.traits.rows),
    ("large and wide", lambda s: s.traits.columns > 500),
    ("many rows", lambda s: s.needs_halving and not s.chronological),
    ("chronological", lambda s: s.chronological),
    (LONG, lambda s: s.is_long and not s.traits.has("wide")),
    (MANY_LEVELS, lambda s: s.traits.has("many_levels")),
    (WIDE, lambda s: s.traits.has("wide")),
    (GENERAL, lambda s: True),
)
#: Likewise: the name, how many folds of five or origins in time are run, and the test.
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
    portfolio: str
    validation: str
    splits: list[Split]
    #: The future may not rank the models as the latest rows do, so blend broadly.
    drifts: bool
    #: If models are first tried on a sample: its size, and the rows in the order that they join.
    sample_rows: int = 0
    sample_order: Array | None = None

    @property
    def condition(self) -> str:
        general = self.portfolio == GENERAL
        return self.validation if general else f"{self.portfolio}; {self.validation}"

    @property
    def is_long(self) -> bool:
        return self.portfolio == LONG and len(self.splits) == 1

    @property
    def model_splits(self) -> list[Split]:
        """Those whose models may answer. The models of earlier origins are out of date."""
        return self.splits[:1] if self.drifts else self.splits

    @property
    def held_out_share(self) -> float:
        """Of the rows that the first split has. That of a sample counts as one fold's."""
        first = self.splits[0]
        return (
            1 / FOLDS
            if self.sample_rows
            else len(first.score) / (len(first.fit) + len(first.score))
        )

    @cached_property
    def folds_stand_in(self) -> bool:
        """Whether each fold model has learned from most rows, and is as recent as a refit."""
        if self.drifts or self.sample_rows:
            return False
        rows = 1 + max(max(split.fit[-1], split.score[-1]) for split in self.splits)
        return bool(min(len(split.fit) for split in self.splits) >= LEAST_FIT_SHARE * rows)

    @property
    def has_five_folds(self) -> bool:
        """Whether the first five splits score every row once, as the second layer needs."""
        scored = [split.score for split in self.splits[:FOLDS]]
        rows = len(self.splits[0].fit) + len(scored[0])
        return not self.drifts and len(np.unique(np.concatenate(scored))) == rows == sum(
            map(len, scored)
        )


def rules_for(shape: Shape) -> tuple[str, str, int, tuple[int, int] | None]:
    """The arguments of `plan_for`, as plain data."""
    portfolio = next(name for name, holds in _PORTFOLIO_RULES if holds(shape))
    validation, count = next(
        (name, count) for name, count, holds in _VALIDATION_RULES if holds(shape)
    )
    return portfolio, validation, count, _sample_and_holdout(shape) if shape.needs_halving else None


def _sample_and_holdout(shape: Shape) -> tuple[int, int]:
    rows = shape.traits.rows
    for_rarest = rows * RARE_ROWS // shape.rarest if shape.outputs == 1 else 0
    sample = min(
        max(int(rows * SAMPLE_LOAD / shape.load), FEWEST_SAMPLE_ROWS, for_rarest), rows // 4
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
    if problem.chronological:
        share = origin_share(problem, count, ORIGIN_SHARE)
        if share == ORIGIN_SHARE:
            return Plan(portfolio, validation, rolling_origins(problem, count, share), drifts=True)
        # Short windows say less each, so there are more of them.
        if problem.timeline and problem.timeline.horizon:
            count *= min(max(1, int(ORIGIN_SHARE / share)), MOST_ORIGINS_FACTOR)
        splits = rolling_origins(problem, count, share)
        windows = f"{len(splits)} windows" if len(splits) > 1 else "window"
        validation = f"validation on the last {windows} of {len(splits[0].score):,} rows"
        return Plan(portfolio, validation, splits, drifts=True)
    parts = 10 if validation == ONE_OF_TEN else FOLDS
    splits = [
        s for repeat in range(math.ceil(count / parts)) for s in folds(problem, parts, repeat)
    ]
    return Plan(portfolio, validation, splits[:count], drifts=False)


def _given_plan(problem: Problem, portfolio: str, splits: list[Split], sample_rows: int) -> Plan:
    """Only a single split lets the models be tried on a sample first."""
    first, timed = splits[0], problem.chronological
    if len(splits) > 1:
        return Plan(portfolio, f"validation on {len(splits)} given splits", splits, timed)
    validation = f"validation on {len(first.score):,} given rows"
    if not sample_rows:
        return Plan(portfolio, validation, splits, timed)
    order = first.fit[::-1] if timed else np.random.default_rng(problem.seed).permutation(first.fit)
    split = replace(first, fit=first.fit[:0])
    return Plan(portfolio, validation, [split], timed, min(sample_rows, len(order)), order)
