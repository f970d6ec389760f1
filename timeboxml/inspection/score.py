"""The score to expect on new rows, and how sure it is."""

from __future__ import annotations

import math
from dataclasses import dataclass

from timeboxml.tags import tagged

#: How often the stated range holds the score, and the normal quantile for that.
CONFIDENCE, _QUANTILE = 0.9, 1.645
#: The standard error counts sampling noise alone. The folds' models also share their training
#: rows, and differ from the final one. The factor is measured, by benchmarks/after_fit.py.
WIDENING = 1.4
#: Drift is measured between so many stretches of time. So few call for Student's quantile.
STRETCHES, _STUDENT_QUANTILE = 4, 2.353
#: Keeps the range finite where the score is all but perfect.
_MOST_LOG_RATIO = 5.0


@tagged("expected_score")
@dataclass(frozen=True)
class ExpectedScore:
    value: float
    #: The standard error that the validation rows leave. NaN if they are too few to tell.
    error: float
    rows: int
    #: That of a perfect prediction.
    ceiling: float
    #: Of rows in time order: how far a later window's score may stray, which more rows do not mend.
    drift: float = 0.0
    #: Beside that: the score of the worst prediction, if there is such.
    floor: float = -math.inf

    def interval(self, new_rows: int | None = None) -> tuple[float, float]:
        """The range of the score on so many new rows, which add sampling noise of their own."""
        error = self.error * math.sqrt(1 + self.rows / (new_rows or self.rows))
        quantile = _STUDENT_QUANTILE if self.drift else _QUANTILE
        reach, gap = quantile * math.hypot(WIDENING * error, self.drift), self.ceiling - self.value
        if self.drift and 0 < gap < math.inf:
            # Drift multiplies an error, so it doubles as readily as it halves.
            ratio = math.exp(min(reach / gap, _MOST_LOG_RATIO))
            return max(self.ceiling - gap * ratio, self.floor), self.ceiling - gap / ratio
        return self.value - reach, min(self.value + reach, self.ceiling)
