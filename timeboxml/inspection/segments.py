"""The segments of the validation rows, each by one column, in which the errors are largest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from timeboxml.arrays import Array
from timeboxml.tags import tagged

MOST_SEGMENTS = 5
#: A segment needs this many rows and this share of all, both inside it and outside it.
FEWEST_SEGMENT_ROWS, LEAST_SEGMENT_SHARE = 10, 0.02
#: A segment is listed only if its mean error is this many times that of all rows.
LEAST_RATIO = 1.15
#: How often chance alone may make any segment stand out.
_FALSE_SEGMENTS = 0.05
#: A segment repeats another if they share this much of the rows that are in either.
_MOST_OVERLAP = 0.6
_BIN_LEVELS = (0.2, 0.4, 0.6, 0.8)


@tagged("segment")
@dataclass(frozen=True)
class Segment:
    #: The position of the user's column.
    column: int
    #: The segment is `low` < encoded value <= `high`. Equal ends mean one value, and NaN missing.
    low: float
    high: float
    rows: int
    #: Its rows' mean error, target and prediction.
    error: float
    actual: float
    predicted: float


@dataclass(frozen=True)
class SegmentColumn:
    values: Array
    is_categorical: bool


def worst_segments(
    columns: Mapping[int, SegmentColumn], measures: Array, weights: Array
) -> tuple[Segment, ...]:
    """Return the segments whose error is larger than chance explains, at most one for a column.

    `measures` has the shape (3, rows), and holds the errors, the targets and the predictions.
    """
    errors, rows = measures[0], len(weights)
    fewest = max(FEWEST_SEGMENT_ROWS, LEAST_SEGMENT_SHARE * rows)
    if rows < 2 * fewest or not np.ptp(errors) > 0:
        return ()
    # Relative errors do not overflow when they are squared.
    errors = errors / np.average(errors, weights=weights)
    variance, candidates = np.average((errors - 1) ** 2, weights=weights), []
    for position, column in columns.items():
        for low, high, inside in _parts(column, fewest):
            if fewest <= np.count_nonzero(inside) <= rows - fewest:
                own, shares = errors[inside], weights[inside] / weights[inside].sum()
                mean, outside = shares @ own, 1 - weights[inside].sum() / weights.sum()
                # One wild error widens its segment's spread, and so cannot make it stand out.
                spread = max(variance, shares @ (own - mean) ** 2)
                noise = math.sqrt(spread * (shares @ shares) * outside)
                candidates.append((mean, noise, position, low, high, inside))
    critical = NormalDist().inv_cdf(1 - _FALSE_SEGMENTS / max(1, len(candidates)))
    chosen: dict[int, tuple[Segment, Array]] = {}
    judged = set()
    for mean, noise, position, low, high, inside in sorted(candidates, key=lambda one: -one[0]):
        stands_out = mean >= LEAST_RATIO and mean - 1 > critical * noise
        if stands_out and position not in judged and len(chosen) < MOST_SEGMENTS:
            judged.add(position)  # Its second worst segment must not pass for its worst.
            overlaps = ((inside & old).sum() / (inside | old).sum() for _, old in chosen.values())
            if max(overlaps, default=0) <= _MOST_OVERLAP:
                means = np.average(measures[:, inside], axis=1, weights=weights[inside]).tolist()
                chosen[position] = Segment(position, low, high, int(inside.sum()), *means), inside
    return tuple(segment for segment, _ in chosen.values())


def _parts(column: SegmentColumn, fewest: float) -> Iterator[tuple[float, float, Array]]:
    """Yield the ends and the mask of each level, or of each fifth of a number's range."""
    values = column.values
    missing = ~np.isfinite(values)
    yield math.nan, math.nan, missing
    levels, sizes = np.unique(values[~missing], return_counts=True)
    if column.is_categorical or len(levels) <= len(_BIN_LEVELS) + 1:
        for level in levels[sizes >= fewest].tolist():
            yield level, level, values == level
        return
    edges = np.quantile(values[~missing], _BIN_LEVELS)
    # Round edges read better, and are no row's exact value.
    width = np.ptp(edges) or np.abs(edges).max() or 1.0
    step = 10.0 ** math.floor(math.log10(width) - 1)
    is_whole = bool((levels == levels.round()).all())
    step = max(step, 1.0) if is_whole else step
    ends = [-math.inf, *np.unique(np.round(edges / step) * step).tolist(), math.inf]
    for low, high in zip(ends, ends[1:]):
        yield low, high, ~missing & (values > low) & (values <= high)
