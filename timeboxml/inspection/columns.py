"""The user's columns within the encoded matrix, where a date or a text is many numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from timeboxml.arrays import Array, Matrix
from timeboxml.preprocessing.schema.categories import Category
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.preprocessing.schema.strings import StringParts


@dataclass(frozen=True)
class Layout:
    """Columns go by their position in the user's table."""

    count: int
    schema: Schema | None

    @property
    def names(self) -> Sequence[Any]:
        return self.schema.names if self.schema else range(self.count)

    @cached_property
    def widths(self) -> Array:
        if not self.schema:
            return np.ones(self.count, dtype=int)
        return np.array([column.width for column in self.schema.columns])

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.widths) - self.widths)

    @property
    def strings(self) -> dict[int, StringParts]:
        return self.schema.strings if self.schema else {}

    def column(self, position: int) -> Column:
        return self.schema.columns[position] if self.schema else Number()

    def label(self, position: int) -> str:
        name = self.names[position]
        return name if isinstance(name, str) else f"column {position + 1}"

    def places(self, position: int) -> Array:
        """Those of its ordinary columns, and then those of its parts as a string."""
        own = np.asarray(self.starts[position] + np.arange(self.widths[position]))
        strings = self.strings
        if position not in strings:
            return own
        start = self.widths.sum() + sum(p.width for at, p in strings.items() if at < position)
        return np.append(own, start + np.arange(strings[position].width))

    def level_rows(self, position: int, codes: Array) -> Array:
        """The values at a column's places for these codes of common levels, or these numbers."""
        column, strings = self.column(position), self.strings
        if position not in strings or not isinstance(column, Category):
            return codes[:, None]
        keys = {code: key for key, code in column.levels.items()}
        levels = pd.Series([keys.get(code, "") for code in codes], dtype=object)
        return np.column_stack([codes, strings[position].encode(Cells(levels, position))])

    def ranked(self, shares: Sequence[tuple[int, float]]) -> Array:
        """The used columns, led by those whose numbers have the largest shares."""
        owners, total = np.repeat(np.arange(self.count), self.widths), np.zeros(self.count)
        for place, share in shares:
            total[owners[place]] += share
        order = np.argsort(-total, kind="stable")
        return np.asarray(order[self.widths[order] > 0])


def dense(features: Matrix, places: Array) -> Array:
    part = features[:, places]
    return np.asarray(part.toarray() if sparse.issparse(part) else part)


def with_values(features: Matrix, places: Array, values: Array) -> Matrix:
    """A copy with other values in these places."""
    if not sparse.issparse(features):
        changed = features.astype(np.result_type(features, values))
        changed[:, places] = values
        return changed
    rest, new = features.copy(), sparse.csr_matrix(values)
    rest.data[np.isin(rest.indices, places)] = 0
    moved = (new.data, places[new.indices].astype(np.int32), new.indptr)
    return (rest + sparse.csr_matrix(moved, features.shape)).sorted_indices()


def stacked(parts: Sequence[Matrix]) -> Matrix:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
