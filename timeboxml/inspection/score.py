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

    def interval(self, new_rows: int | None = None) -> tuple[float, float]:
        """The range of the score on so many new rows, which add sampling noise of their own."""
        error = self.error * math.sqrt(1 + self.rows / (new_rows or self.rows))
        reach = _QUANTILE * math.hypot(WIDENING * error, self.drift)
        return self.value - reach, min(self.value + reach, self.ceiling)
