"""Ranges of hyperparameters, mapped to and from the unit interval."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    integer: bool = False

    def value(self, unit: float) -> float:
        if self.log:
            value = float(self.low * (self.high / self.low) ** unit)
        else:
            value = float(self.low + unit * (self.high - self.low))
        # Five digits read well, and make points that barely differ count as repeats.
        value = round(value) if self.integer else float(f"{value:.5g}")
        return min(max(value, self.low), self.high)

    def unit(self, value: float) -> float:
        if self.high == self.low:
            return 0.0
        value = min(max(value, self.low), self.high)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)
