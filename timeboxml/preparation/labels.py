"""A target that is written as text: numbers such as "$1,200", or labels in several spellings."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed
from timeboxml.preparation.request import CLASSIFICATION, Request
from timeboxml.preparation.tasks import FEW_CLASSES
from timeboxml.preprocessing.schema.categories import Boolean, Category, truth_of, typed_key
from timeboxml.preprocessing.schema.cells import Cells, is_missing, text_of
from timeboxml.preprocessing.schema.numbers import Number, number_strays, observe_decimal_marks
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.typer import kind_of, parse_kind

#: Among names these may be one too: North America, or not applicable.
_NAMELIKE_MISSING = ("na", "n/a")
#: In a code this short, such as a letter or a genotype, case often matters.
_LONGEST_CODE = 2


class WrittenTarget:
    """Reads a target's cells as numbers or as labels, and tells which rows have one."""

    def __init__(self, y: Any, request: Request, reading: Reading, table: Any) -> None:
        name = request.target_name or "y"
        self._from_text = request.labels_are_text
        cells = self._cells = Cells(y if self._from_text else pd.Series(np.asarray(y)), name)
        numeric = bool(cells.sample) and number_strays(cells) is not None
        given = request.target_types.get(name)
        said, mark = parse_kind(name, given, reading) if given else (None, None)
        if request.task == "regression" and not numeric and said is not Number:
            remedy = f"fit a classifier ({request.spell('task', CLASSIFICATION)})"
            remedy = "fit it by itself" if request.target_names else remedy
            raise reading.error(f"the target {name!r} does not hold numbers; mend it, or {remedy}")
        kind = Number if request.task == "regression" else said or kind_of(cells)
        if kind is Category and numeric and not request.task and _are_padded_amounts(cells):
            kind = Number
        #: An array of strings or of dates gets labels of its own type back.
        self._dtype = y.dtype.str if isinstance(y, np.ndarray) and y.dtype != object else None
        self._reading, self._boolean = reading, kind is Boolean
        #: None unless it may be a numeric target.
        self.numbers: Array | None = None
        # Beside numbers a stray word is a slip in a file, but in a program it was meant.
        if kind is Number and (self._from_text or request.task != CLASSIFICATION):
            self.numbers = _numbers(cells, reading, table, mark)
            self.known = np.isfinite(self.numbers)
        else:
            self.known = cells.convert(self._is_label)[0] == 1
        self.is_whole = cells.column.dtype.kind != "f" and "." not in "".join(cells.texts)

    @property
    def codes(self) -> Array:
        return self._cells.distinct[0].astype(float)

    def _is_label(self, value: object) -> bool:
        text = text_of(value).lower()  # Only a file writes a missing value as null.
        meant = text in _NAMELIKE_MISSING or (text == "null" and not self._from_text)
        namelike = meant and not self._boolean
        return namelike or not is_missing(value)

    def describe_missing(self) -> list[str]:
        """Return how the missing values are written, and where the first one is."""
        missing = self._cells.take(np.flatnonzero(~self.known))
        written = [text for text in map(text_of, missing.distinct[1]) if text]
        line = int(missing.column.index[0]) if self._reading.path else 0
        first = f"first: line {-line} of the validation file" if line < 0 else f"first: line {line}"
        return list(
            filter(None, [f"written {listed(written)}" if written else "", first if line else ""])
        )

    def labels(self, rows: Array) -> Array:
        """Return each row's class, in its most usual spelling."""
        cells = self._cells if len(rows) == len(self._cells) else self._cells.take(rows)
        codes, values = cells.distinct
        if all(isinstance(value, (bool, np.bool_)) for value in values):
            return np.asarray(np.array(values, dtype=bool)[codes])
        counts = Counter(dict(enumerate(np.bincount(codes))))
        usual = {at: same[0] for same in self._classes(values, counts) for at in same}
        for at, value in enumerate(values):
            if (text := _written(value)) != _written(values[usual[at]]):
                self._reading.note(f"the label {text!r} is read as {_written(values[usual[at]])!r}")
            elif is_missing(text):
                remedy = "if it means no label, leave it empty"
                self._reading.note(f"the label {text!r} is a class; {remedy}")
        labels = self._typed([values[usual[at]] for at in range(len(values))])
        return np.asarray(labels.astype(self._dtype or labels.dtype)[codes])

    def _classes(self, values: list[Any], counts: Counter[int]) -> list[list[int]]:
        """Return for each class the positions of its spellings, the most frequent first."""
        keys = [self._key(value) for value in values]
        by_key, folded = defaultdict(list), defaultdict(list)
        for at, _ in counts.most_common():
            by_key[keys[at]].append(at)
        for key, same in by_key.items():
            folded[key.casefold()].append(same)
        short = [cases for key, cases in folded.items() if len(key) <= _LONGEST_CODE]
        sizes = [[sum(counts[at] for at in same) for same in cases] for cases in short]
        balanced = any(len(rows) > 1 and 2 * sorted(rows)[-2] >= max(rows) for rows in sizes)
        if balanced or len(folded) == 1 or len(short) > FEW_CLASSES:
            return list(by_key.values())
        return [[at for same in cases for at in same] for cases in folded.values()]

    def _key(self, value: object) -> str:
        text = _written(value)
        if self._boolean:
            return str(truth_of(text))
        if re.fullmatch(r"[+-]?[\d.,]+", text):  # 01 and 1, or 1.1 and 1.10, may be two codes.
            return re.sub(r"[.,]0+$", "", text)
        return text if len(text) <= _LONGEST_CODE else typed_key(text).casefold()

    def _typed(self, labels: list[Any]) -> Array:
        """Return a program's labels as they were, and a file's as whole numbers if all read so."""
        texts, are_text = list(map(_written, labels)), {isinstance(v, str) for v in labels}
        if not self._from_text and len(are_text) == 1:
            return np.array(labels, object if True in are_text else None)
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
        return np.array(list(map(int, texts))) if whole else np.array(texts, object)


def _numbers(cells: Cells, reading: Reading, table: Any, mark: str | None) -> Array:
    if isinstance(table, pd.DataFrame) and re.search(r"\d[.,]\d{3}\b", " ".join(cells.texts)):
        observe_decimal_marks(table, reading)
    Number().observe(cells, reading)
    return Number.fit(cells, reading, mark).encode(cells, reading)[:, 0]


def _are_padded_amounts(cells: Cells) -> bool:
    """Return whether zero-padded numbers are too many to be the codes of classes."""
    declared = isinstance(cells.column.dtype, pd.CategoricalDtype)
    return not declared and len(cells.distinct[1]) > max(2 * FEW_CLASSES, len(cells) / 2)


def _written(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else text_of(value)
