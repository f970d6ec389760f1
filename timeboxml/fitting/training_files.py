"""Reading a training file, and perhaps a validation file whose rows follow, into one frame."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.paths import is_same_file
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns, listed, name_key, unnamed
from timeboxml.data.tables.reader import Reader
from timeboxml.data.tables.rows import keep_affordable_columns, read_rows
from timeboxml.errors import error_at
from timeboxml.fitting.dialect import Dialect
from timeboxml.fitting.spec import FitSpec
from timeboxml.preprocessing.schema.cells import SAMPLE_VALUES, Cells, spread
from timeboxml.preprocessing.schema.numbers import Number, observe_decimal_marks, units_of
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.typer import kind_of
from timeboxml.preprocessing.totals import total_rows
from timeboxml.runtime.clock import Deadline


@dataclass(frozen=True)
class TrainingFiles:
    path: Path
    validation: Path | None
    dialect: Dialect
    spec: FitSpec
    reading: Reading
    #: Whether numbers stay as they are written.
    exact: bool = False

    def read(
        self, seconds: float, memory: float, needed: Sequence[str] = ()
    ) -> tuple[pd.DataFrame, Array | None, int]:
        """Return the rows, their weights if any are given, and how many of the last are held out.

        The `needed` columns, and those that options name, are never left out for lack of time.
        """
        if not (path := self.validation):
            return *self._file(self.path, seconds, memory, needed), 0
        if is_same_file(path, self.path):
            raise error_at(path, None, "is the table that is fitted; give other rows to validate")
        share = path.stat().st_size / (path.stat().st_size + self.path.stat().st_size or 1)
        frame, weights = self._file(self.path, seconds * (1 - share), memory / 2, needed)
        texts = list(frame.select_dtypes(exclude="number"))
        held, held_weights = self._file(path, seconds / 2, memory / 2, list(frame), texts)
        ignored = set(find_columns(self._ignored, frame.columns, self.path))
        names = [name for name in frame if name not in ignored]
        held = held[find_columns(names, held.columns, path)].set_axis(names, axis=1)
        if (weights is None) != (held_weights is None):
            raise error_at(
                path, None, "only one of the two files has weights; give both or neither"
            )
        held = self._in_own_decimals(frame, held)
        self.reading.second_path = path
        both = pd.concat([frame, held.set_axis(-held.index)])
        nominal = list(frame.select_dtypes("category"))
        if weights is not None and held_weights is not None:
            weights = np.append(weights, held_weights)
        return _with_categories(both, nominal), weights, len(held)

    @property
    def _ignored(self) -> list[str]:
        """The columns whose cells need not be read."""
        spec = self.spec
        wanted = set(map(name_key, [*(spec.target or ()), spec.group, spec.weight]))
        ignored = [name for name, kind in (spec.column_types or {}).items() if kind == "ignore"]
        return [name for name in ignored if name_key(name) not in wanted]

    @property
    def _named_keys(self) -> set[str]:
        """The keys of the columns that any option names."""
        spec = self.spec
        series = [spec.series] if isinstance(spec.series, str) else spec.series
        lists = spec.target, spec.column_types, spec.monotone, series
        names = [spec.group, spec.weight, spec.time_order, *(n for one in lists for n in one or ())]
        return {name_key(name) for name in names if isinstance(name, str)}

    def _file(
        self,
        path: Path,
        seconds: float,
        memory: float,
        needed: Sequence[str],
        texts: Sequence[str] = (),
    ) -> tuple[pd.DataFrame, Array | None]:
        """Return one file's rows and weights. The `texts` are columns that stay text."""
        spec, dialect, reading = self.spec, self.dialect, self.reading
        first, deadline, targets = path == self.path, Deadline.after(seconds), spec.target or ()
        with open_table(path, targets, dialect.encoding, dialect.sheet) as reader:
            typed = [name for name, kind in (spec.column_types or {}).items() if kind != "ignore"]
            own = set(reader.names)
            spelt = {
                name if name in own else find_columns([name], reader.names, path)[0]
                for name in (*targets, *typed)
            }
            spelt |= {new for new, old in reader.renamed.items() if {new, old} & spelt}
            spelt |= {old for new, old in reader.renamed.items() if new in spelt}
            if dialect.decimal != "," and not self.exact:
                reader.may_be_numbers = list(own - spelt - {*reader.nominal, *texts})
            reader.unused = find_columns(self._ignored, reader.names, path) if first else []
            # Opening a large workbook or a wide Parquet file may itself take long.
            seconds = max(deadline.remaining, seconds / 2)
            if math.isfinite(seconds) and reader.column_seconds:
                keys = {*map(name_key, needed), *self._named_keys}
                wanted = {name for name in reader.names if name_key(name) in keys}
                left_out = keep_affordable_columns(reader, seconds * first, wanted)
                reading.omissions.columns += left_out if first else []
            frame = read_rows(reader, seconds, memory)
        reading.notes += reader.warnings
        weights = frame.pop(reader.weights).to_numpy(float) if reader.weights else None
        blank = [
            name for at, name in enumerate(reader.names, 1) if name == unnamed(at) and name in frame
        ]
        if blank:
            frame = frame.drop(columns=frame[blank].columns[frame[blank].count() == 0])
        frame = _with_categories(frame, [name for name in reader.nominal if name in frame])
        if first:
            frame = self._without_copies(frame, reader)
        if totals := total_rows(frame):
            lines = listed(int(line) for line in frame.index[totals] if line) or "at the end"
            reading.notes.append(f"{path}: rows that hold totals are left out (line {lines})")
            frame = frame.iloc[np.delete(np.arange(len(frame)), totals)]
            weights = None if weights is None else np.delete(weights, totals)
        if spec.weight:
            name = find_columns([spec.weight], frame.columns, path)[0]
            if name in spelt:
                raise error_at(path, None, f"{name!r} holds the weights; give it no other role")
            read = column_weights(frame, name, Reading(path, dialect.decimal))
            frame, weights = frame.drop(columns=name), read if weights is None else read * weights
        return frame, weights

    def _without_copies(self, frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
        """Remove the columns that repeat both the name and the values of another, as after a join.

        New rows then need not repeat them, and a copy of the target cannot give it away.
        """
        named, targets, copies = self._named_keys, set(map(name_key, self.spec.target or ())), []
        for new, old in reader.renamed.items():
            if name_key(new) in named or new not in frame or old not in frame:
                continue
            if frame[new].equals(frame[old]):
                copies.append(new)
            elif name_key(old) in targets:
                cause = f"two columns with different values are named {old!r}, like the target"
                remedy = (
                    f'to predict the first, give --ignore "{new}"; for the second, --target "{new}"'
                )
                raise self.reading.error(f'{cause}; {remedy} --ignore "{old}"')
        if copies:
            self.reading.note(
                f"a repeated column with the same name and values is left out: {listed(copies)}"
            )
        return frame.drop(columns=copies) if copies else frame

    def _in_own_decimals(self, frame: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        """Return `held` with its numbers read, where the two files' decimal marks may differ."""
        first, second = (
            Reading(path, self.dialect.decimal) for path in (self.path, self.validation)
        )
        spelt = {*_with_marked_digits(frame), *_with_marked_digits(held)}
        pairs = [(Cells(frame[n], n), Cells(held[n], n)) for n in held if n in spelt]
        pairs = [(ours, theirs) for ours, theirs in pairs if kind_of(ours) is Number]
        for ours, theirs in pairs:
            Number().observe(ours, first)
            Number().observe(theirs, second)
        held = held.copy()
        for ours, theirs in pairs:
            if "," in "".join([*ours.texts, *theirs.texts]) and not units_of(ours) + units_of(
                theirs
            ):
                held[ours.name] = Number.fit(theirs, second, None).encode(theirs, second)[:, 0]
        self.reading.notes += second.warnings()
        return held


def _with_categories(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if not names:
        return frame
    declared = frame[list(names)].astype(object).astype("category")
    return pd.concat([frame.drop(columns=names), declared], axis=1)[frame.columns]


def _with_marked_digits(frame: pd.DataFrame) -> list[str]:
    """Return the columns of text whose sample has a comma or a point before a digit."""
    texts = frame.select_dtypes(exclude="number")
    cells = texts.iloc[spread(len(texts), SAMPLE_VALUES)].to_numpy(dtype=object)
    return [
        name for name, own in zip(texts, cells.T) if re.search(r"[.,]\d", " ".join(map(str, own)))
    ]


def column_weights(frame: pd.DataFrame, name: str, reading: Reading) -> Array:
    """Return the numbers in a file's column of sample weights."""
    observe_decimal_marks(frame, reading)
    Number().observe(cells := Cells(frame[name], name), reading)
    weights = Number.fit(cells, reading, None).encode(cells, reading)[:, 0]
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        problem = f"the weight in {name!r} is no number from 0 up; give one in every row"
        raise error_at(str(reading.path), int(frame.index[wrong.argmax()]), problem)
    return weights
