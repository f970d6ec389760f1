"""How each column's values were spread at fit, and how far new rows have drifted from that."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from timeboxml.arrays import Array
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged

PROFILE_BINS, MOST_PROFILED_LEVELS = 10, 20
#: The population stability index from which a shift is commonly held to matter.
NOTABLE_INDEX = 0.1
#: How often chance alone may report any column of a table.
FALSE_ALARMS = 0.01
#: A value with this share of its bin gets a bin of its own, so that a move off it shows.
TIED_SHARE = 0.9
#: A large table is held in single precision, and its values must stay in their bins.
_ROUNDING = 1e-7


@tagged("column_profile")
@dataclass(frozen=True)
class Profile:
    categorical: bool
    #: The codes of the commonest levels, or the smoothed quantiles that part a number's bins.
    marks: Array
    #: Rows by bin. The last two hold other levels, or the highest numbers, and missing values.
    counts: Array
    #: For each mark of a number: the rows that equal it, if they nearly fill its bin, or else 0.
    ties: Array = field(default_factory=lambda: np.zeros(0, dtype=int))

    @classmethod
    def of(cls, values: Array, categorical: bool) -> Profile:
        known = np.sort(values[np.isfinite(values)]).astype(float)
        levels, sizes = np.unique(known, return_counts=True)
        shared = (sizes >= FEWEST_SHARING) & ((levels >= 0) | (not categorical))
        if categorical or len(known) < FEWEST_SHARING:
            marks = levels[shared][np.argsort(-sizes[shared], kind="stable")[:MOST_PROFILED_LEVELS]]
        else:
            places = (np.arange(PROFILE_BINS) * 2 + 1) * len(known) // (2 * PROFILE_BINS)
            # A value of few rows gives way to the mean of its neighbours. An even number of them is
            # averaged, so that evenly spaced values do not give one row's value.
            reach = min(FEWEST_SHARING + 1, len(known))
            near = (places - reach // 2).clip(0, len(known) - reach)[:, None] + np.arange(reach)
            common = np.isin(known[places], levels[shared])
            marks = np.unique(np.where(common, known[places], known[near].mean(axis=1)))
        counts = _counts(values, marks, categorical)
        if categorical:
            return cls(categorical, marks, counts)
        ties = _ties(values, marks)
        are_kept = (ties >= FEWEST_SHARING) & (ties >= TIED_SHARE * counts[:-2])
        return cls(categorical, marks, counts, ties * are_kept)

    @property
    def shown(self) -> Array:
        """A mask of the marks that may be shown.

        An earlier release's profile also has rare levels.
        """
        if not self.categorical:
            return np.ones(len(self.marks), dtype=bool)
        return np.asarray(self.counts[:-2] >= FEWEST_SHARING)

    def count(self, values: Array) -> Array:
        """Return the `counts` of new values, followed by their `ties`."""
        ties = _ties(values, self.marks) * (self.ties > 0) if len(self.ties) else self.ties
        return np.append(_counts(values, self.marks, self.categorical), ties)

    def drift(self, counted: Array, columns: int) -> float | None:
        """Return the population stability index, unless it is small or chance may explain it."""
        from scipy.special import chdtri

        fitted, counts = both = np.array([np.append(self.counts, self.ties), counted])
        both[:, : len(self.ties)] -= both[:, len(self.counts) :]
        used = (fitted + counts) > 0
        then, now = ((c[used] + 0.5) / (c[used] + 0.5).sum() for c in (fitted, counts))
        index = float(((now - then) * np.log(now / then)).sum())
        chance = chdtri(max(1, used.sum() - 1), FALSE_ALARMS / columns)
        chance *= 1 / self.counts.sum() + 1 / counts.sum()
        return index if index > max(NOTABLE_INDEX, chance) else None


def _counts(values: Array, marks: Array, categorical: bool) -> Array:
    known = values[np.isfinite(values)]
    if categorical:
        bins = np.column_stack([known[:, None] == marks, np.ones(len(known), bool)]).argmax(axis=1)
    else:
        bins = np.searchsorted(marks + _ROUNDING * np.abs(marks), known)
    return np.append(np.bincount(bins, minlength=len(marks) + 1), len(values) - len(known))


def _ties(values: Array, marks: Array) -> Array:
    """Return how many of the values in each mark's bin equal that mark."""
    reach = _ROUNDING * np.abs(marks)
    bins = np.searchsorted(marks + reach, values)
    are_tied = values >= np.append(marks - reach, np.nan)[bins]
    return np.bincount(bins[are_tied], minlength=len(marks))
