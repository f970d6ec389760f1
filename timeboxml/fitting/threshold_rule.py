"""What a user may give as a threshold. This module imports no library, so `--help` is instant."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

RULES = "a probability such as 0.2, or precision:0.8, recall:0.9 or costs:fp=1,fn=10"
PROBABILITY, PRECISION, RECALL, COSTS = "probability", "precision", "recall", "costs"


@dataclass(frozen=True)
class ThresholdRule:
    kind: str
    #: The wanted precision or recall, or else the thresholds: one for all outputs, or one for each.
    values: tuple[float, ...]

    @classmethod
    def of(cls, given: Any) -> ThresholdRule | None:
        """Read a number, several numbers or a text. Return None if it is no rule."""
        with suppress(ValueError, TypeError):
            kind, values = _parts(given)
            if kind == PROBABILITY:
                is_valid = values and all(0 <= value <= 1 for value in values)
            else:
                is_valid = kind in (PRECISION, RECALL, COSTS) and 0 < values[0] <= 1
            return cls(kind, values) if is_valid else None
        return None

    @property
    def needs_validation(self) -> bool:
        return self.kind in (PRECISION, RECALL)


def _parts(given: Any) -> tuple[str, tuple[float, ...]]:
    if not isinstance(given, str):
        given = given.tolist() if hasattr(given, "tolist") else given
        numbers = given if isinstance(given, (list, tuple)) else [given]
        return PROBABILITY, () if isinstance(given, bool) else tuple(map(float, numbers))
    kind, _, text = given.lower().replace(" ", "").rpartition(":")
    if kind == COSTS:
        return kind, (_cheapest_threshold(text),)
    if kind:
        return kind, (float(text),)
    return PROBABILITY, tuple(map(float, text.split(",")))


def _cheapest_threshold(text: str) -> float:
    """Return the probability over which a positive answer has the lower expected cost."""
    pairs = [part.split("=") for part in text.split(",")]
    costs = {name: float(cost) for name, cost in pairs}
    if sorted(name for name, _ in pairs) != ["fn", "fp"]:
        raise ValueError(text)
    if not all(0 < cost < math.inf for cost in costs.values()):
        raise ValueError(text)
    return costs["fp"] / (costs["fp"] + costs["fn"])
