"""A simulated survey: a long table of ratings and categories whose answer has little noise."""

from __future__ import annotations

import numpy as np
import pandas as pd

from timeboxml.arrays import Array

RATINGS, GRADES, CATEGORY_LEVELS = 14, 6, (2, 2, 2, 3)
#: Respondents belong to hidden types, half of which are satisfied.
TYPES = 24
#: A type gives one grade to each of so many groups of questions, but departs from it at this rate.
QUESTION_GROUPS, DEPARTING_SHARE = 5, 0.15


def survey(rows: int = 130_000, seed: int = 0) -> tuple[pd.DataFrame, Array]:
    """Return the answers, and whether each respondent is satisfied."""
    random = np.random.default_rng(seed)
    types = random.choice(TYPES, rows, p=random.dirichlet(np.full(TYPES, 3.0)))

    def drawn(levels: int, concentration: float) -> Array:
        """Draw a level for each row, from a distribution that depends on the row's type."""
        shares = random.dirichlet(np.full(levels, concentration), TYPES).cumsum(axis=1)
        return np.asarray((random.random((rows, 1)) > shares[types, :-1]).sum(axis=1))

    grades = np.column_stack([drawn(GRADES, 1.0) for _ in range(QUESTION_GROUPS)])
    groups = random.integers(QUESTION_GROUPS, size=(TYPES, RATINGS))[types]
    ratings = np.take_along_axis(grades, groups, axis=1)
    departs = random.random(ratings.shape) < DEPARTING_SHARE
    ratings = np.where(departs, random.integers(GRADES, size=ratings.shape), ratings)
    table = pd.DataFrame(ratings).add_prefix("rating ")
    for number, levels in enumerate(CATEGORY_LEVELS):
        table[f"category {number}"] = np.array(list("abc"))[drawn(levels, 1.0)]
    table["age"] = random.normal(random.uniform(30, 50, TYPES)[types], 13).round()
    table["distance"] = random.lognormal(random.uniform(6, 7, TYPES)[types], 0.8).round()
    table["delay"] = random.exponential(15, rows).round()
    return table, types % 2
