"""What one column of a matrix of features is, and which of the table's columns it comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

CATEGORICAL_KINDS = ("category", "boolean")


class Feature(NamedTuple):
    name: str
    #: The type of its column in the schema, such as "category" or "date". A step makes "number".
    kind: str
    #: Positions among the columns that the user gave.
    sources: frozenset[int]

    @property
    def is_categorical(self) -> bool:
        return self.kind in CATEGORICAL_KINDS


def derived(name: str, *parents: Feature) -> Feature:
    return Feature(name, "number", frozenset().union(*(parent.sources for parent in parents)))


def array_features(columns: int, categorical: Sequence[int] = ()) -> tuple[Feature, ...]:
    named = set(categorical)
    return tuple(
        Feature(f"column {at + 1}", "category" if at in named else "number", frozenset([at]))
        for at in range(columns)
    )
