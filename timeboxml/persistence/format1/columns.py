"""Format 1's column encoders. Each turns into its part of a `Schema` as it is unpickled."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from timeboxml.preprocessing.schema.categories import Category
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.frames import plain_name
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.preprocessing.schema.texts import Text


class _Former:
    def __setstate__(self, state: dict[str, Any]) -> None:
        present = self.migrated(**state)
        self.__dict__.update(vars(present))
        self.__class__ = type(present)

    @staticmethod
    def migrated(*args: Any, **state: Any) -> Any:
        raise NotImplementedError


# These two had no fields, so pickle restores no state to them.
class NumberColumn:
    def __new__(cls) -> Any:
        return Number()


class DateColumn:
    def __new__(cls) -> Any:
        return Date(zone="UTC", minutes=False)


class CategoryColumn(_Former):
    @staticmethod
    def migrated(levels: dict[str, int]) -> Category:
        return Category(levels, verbatim=True)


class TextColumn(_Former):
    @staticmethod
    def migrated(vectoriser: Any, axes: Any, common: Any) -> Text:
        words = tuple(map(str, sorted(vectoriser.vocabulary_, key=vectoriser.vocabulary_.get)))
        # Where the weights are depends on the scikit-learn that saved them.
        weights = vars(vectoriser._tfidf)
        idf = weights["idf_"] if "idf_" in weights else weights["_idf_diag"].diagonal()
        return Text((vectoriser.token_pattern,), words, np.array(idf), axes, common, verbatim=True)


class FrameEncoder(_Former):
    @staticmethod
    def migrated(treatments: dict[Any, Any]) -> Schema:
        return Schema(tuple(map(plain_name, treatments)), tuple(treatments.values()))


class Inputs(_Former):
    @staticmethod
    def migrated(columns: int, is_sparse: bool, encoder: Schema | None) -> Any:
        # By name, as in `modules`, since that layer is above this one.
        return importlib.import_module("timeboxml.preparation.inputs").Inputs(
            columns, is_sparse, encoder
        )
