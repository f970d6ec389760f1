"""The score to expect on new rows, and how sure it is."""

from __future__ import annotations

import math
from dataclasses import dataclass

from timeboxml.tags import tagged

#: The normal quantile for a range of the `CONFIDENCE` in `options.py`.
_NORMAL_QUANTILE = 1.645
#: The standard error counts sampling noise alone. The folds' models also share their training
#: rows, and differ from the final one. The factor is measured, by benchmarks/after_fit.py.
WIDENING = 1.4
#: Drift is measured between so many stretches of time. So few call for Student's quantile.
STRETCHES, _STUDENT_QUANTILE = 4, 2.353
#: Stretches may agree by chance, so errors are taken to drift by this share beyond what they show.
_UNSEEN_DRIFT = 0.07
#: Where the stretches differ widely, one hard stretch has raised the validation error already. A
#: later window's is then seldom over this many times as large.
_MOST_WORSENING = 2.0


@tagged("expected_score")
@dataclass(frozen=True)
class ExpectedScore:
    value: float
    #: The standard error that the validation rows leave. NaN if they are too few to tell.
    error: float
    rows: int
    #: The score of a perfect prediction.
    ceiling: float
    #: In time order: how far a later window's score may stray, however many rows it has.
    drift: float = 0.0
    #: In time order: the score of the worst possible prediction, if there is one.
    floor: float = -math.inf
    #: In time order: the distance to the ceiling grows by this power of the errors' size.
    power: float = 2.0

    def interval_around(self, estimate: float, noise: float) -> tuple[float, float]:
        """Return the range of a score that was estimated from probabilities, without labels.

        `noise` is the standard deviation that the unknown labels add. The validation's error
        counts too, since the probabilities were calibrated on its rows.
        """
        reach = _NORMAL_QUANTILE * math.hypot(WIDENING * self.error, noise, self.drift)
        return estimate - reach, min(estimate + reach, self.ceiling)

    def interval(self, new_rows: int | None = None) -> tuple[float, float]:
        """Return the range of the score on so many new rows, which add their own sampling noise."""
        fewer = self.rows / (new_rows or self.rows)
        spread = math.hypot(WIDENING * self.error * math.sqrt(1 + fewer), self.drift)
        if not self.drift or not 0 < (gap := self.ceiling - self.value) < math.inf:
            reach = (_STUDENT_QUANTILE if self.drift else _NORMAL_QUANTILE) * spread
            return self.value - reach, min(self.value + reach, self.ceiling)
        # Drift multiplies the errors, so they shrink by a factor as readily as they grow by it.
        factor = 1 + _STUDENT_QUANTILE * math.hypot(spread / gap / self.power, _UNSEEN_DRIFT)
        worse = min(factor, 1 + (_MOST_WORSENING - 1) * math.sqrt(max(fewer, 1)))
        lowest = max(self.ceiling - gap * worse**self.power, self.floor)
        return lowest, self.ceiling - gap / factor**self.power
