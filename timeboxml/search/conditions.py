"""The four data conditions of Kim and Choi (2018), and the search space of each."""

from __future__ import annotations

from dataclasses import dataclass

from timeboxml.models.space import Range

WEIGHT_RATIO = Range(10**-0.6, 10**0.7, log=True)


@dataclass(frozen=True)
class Condition:
    name: str
    trees: Range
    depth: Range
    searches: bool = True

    def space(self) -> dict[str, Range]:
        return {
            "extra_trees_weight": WEIGHT_RATIO,
            "random_forest_weight": WEIGHT_RATIO,
            "boosting_trees": self.trees,
            "extra_trees_trees": self.trees,
            "random_forest_trees": self.trees,
            "boosting_depth": self.depth,
        }

    def first_point(self) -> dict[str, float]:
        """Equal weights, with the most trees and the greatest depth."""
        return {name: 1.0 if span.log else span.high for name, span in self.space().items()}


def _whole(low: int, high: int) -> Range:
    return Range(low, high, integer=True)


def condition_for(rows: int, columns: int, chronological: bool) -> Condition:
    """`rows` counts train, valid and test together."""
    if rows > 10_000 and columns > 1_000:
        return Condition("large and wide", _whole(90, 90), _whole(3, 3), searches=False)
    if rows < 2_000 and columns > 5_000:
        return Condition("small and wide", _whole(150, 300), _whole(2, 7))
    if chronological:
        return Condition("chronological", _whole(200, 400), _whole(2, 7))
    return Condition("otherwise", _whole(400, 800), _whole(2, 7))
