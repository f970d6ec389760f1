"""Finding a few target values that dominate a squared error, such as mistyped prices."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from timeboxml.arrays import Array

#: Among fewer rows, an ordinary skewed target often has one value that rules its variance.
FEWEST_ROWS_FOR_EXTREME = 100
RULING_VARIANCE_SHARE = 0.5
#: The most rows that count as extreme, and not as a long tail, and the most that a warning names.
MOST_EXTREME_ROWS, NAMED_ROWS = 10, 3
#: Several rows are extreme only if each is this many times as far from the mean as any other row,
#: and if its square is at least this share of the sum over the other rows.
EXTREME_GAP, LEAST_OWN_SHARE = 2.0, 0.1


def extreme_target_warnings(
    values: Array, weights: Array | None, name: object, place: Callable[[int], str], remedy: str
) -> list[str]:
    """Return a warning if a few rows make up most of the target's variance.

    `place` says where the user finds the value with a given position, such as "line 9".
    """
    if len(values) < FEWEST_ROWS_FOR_EXTREME or not (largest := np.abs(values).max()):
        return []
    scaled = values / largest  # Squares of huge values would overflow.
    squares = (scaled - np.average(scaled, weights=weights)) ** 2
    furthest = np.argpartition(-squares, MOST_EXTREME_ROWS)[:MOST_EXTREME_ROWS]
    squares = squares if weights is None else squares * weights
    if not len(rows := _ruling_rows(squares, furthest)):
        return []
    named = [f"{place(row)} ({values[row]:,.12g})" for row in rows[:NAMED_ROWS].tolist()]
    named += [f"{len(rows) - NAMED_ROWS} more"] if len(rows) > NAMED_ROWS else []
    share = f"{squares[rows].sum() / squares.sum():.0%} of the variance of {name!r}"
    if len(rows) == 1:
        cause = f"{named[0]} makes up {share}, so the score depends mostly on that row"
    else:
        listed = f"{', '.join(named[:-1])} and {named[-1]}"
        cause = f"{listed} make up {share}, so the score depends mostly on those rows"
    return [f"{cause}; correct what is wrong, or {remedy}"]


def _ruling_rows(squares: Array, candidates: Array) -> Array:
    """Return the largest set of `candidates` that stands apart and dominates the squares' sum."""
    order, total = candidates[np.argsort(-squares[candidates], kind="stable")], squares.sum()
    largest_other = np.delete(squares, order).max()
    for count in range(len(order), 0, -1):
        own, least = squares[order[:count]].sum(), squares[order[count - 1]]
        is_apart = least > max(EXTREME_GAP**2 * largest_other, LEAST_OWN_SHARE * (total - own))
        if own > RULING_VARIANCE_SHARE * total and (is_apart or count == 1):
            return np.asarray(order[:count])
        largest_other = max(largest_other, least)
    return order[:0]
