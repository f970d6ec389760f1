"""Giving related features' levels the spelling of their table, in place of their matching keys."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import pandas as pd

from timeboxml.preprocessing.schema.categories import commonest_spellings, typed_key
from timeboxml.preprocessing.schema.cells import spread
from timeboxml.related.columns import Named
from timeboxml.related.features import Aggregate, Compared, Joined, RelatedFeature
from timeboxml.related.given import GivenTables
from timeboxml.related.schema import DatabaseSchema
from timeboxml.related.selection import Choice

#: Spellings are read from so many rows. A level that none of them has is shown by its key.
_READ_ROWS = 5000


def as_written(choice: Choice, schema: DatabaseSchema, tables: GivenTables) -> Choice:
    """Return the same features, with names and levels that are spelt as in the tables."""

    @cache
    def spellings(table: str, name: str) -> dict[str, str]:
        column = schema.tables[table].columns.get(name)
        if not isinstance(column, Named) or column.is_text:
            return {}
        cells = tables[table].cells(name, spread(tables[table].rows, _READ_ROWS))
        keys = [typed_key(value, column.cased) for value in cells.distinct[1]]
        return commonest_spellings(cells, keys, set(keys))

    def of_operand(one: Joined | Aggregate) -> Joined | Aggregate:
        if isinstance(one, Joined):
            known = spellings(one.table, one.column) if one.levels else {}
            return replace(one, written=tuple(known.get(key, key) for key in one.levels or ()))
        if one.by and one.by.name and isinstance(one.level, str):
            return replace(one, written=spellings(one.by.table, one.by.name).get(one.level, ""))
        return one

    def of_feature(one: RelatedFeature) -> RelatedFeature:
        if isinstance(one, Compared):
            return replace(one, left=of_operand(one.left), right=of_operand(one.right))
        return of_operand(one)

    features = tuple(map(of_feature, choice.features))
    names = {old.name: new.name for old, new in zip(choice.features, features)}
    frame = choice.frame.rename(columns=names)
    for one in features:
        if isinstance(one, Joined) and one.written:
            frame[one.name] = pd.Categorical(frame[one.name]).rename_categories(one.written)
    return replace(choice, features=features, frame=frame)
