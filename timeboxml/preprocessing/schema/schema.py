"""The schema: every column's type, fitted once, and the encoding of a table by those types."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import find_columns, listed
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.column import Column, Ignored
from timeboxml.preprocessing.schema.column_types import Choices, column_types
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.embeddings import Embedder
from timeboxml.preprocessing.schema.missing_codes import coded_columns
from timeboxml.preprocessing.schema.narrowing import fits_float32, has_close_pair
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.plain_numbers import PlainNumbers
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.strings import Tokeniser
from timeboxml.preprocessing.schema.table_encoder import TableEncoder
from timeboxml.preprocessing.schema.time_budget import TimeBudget
from timeboxml.preprocessing.schema.typer import is_empty, parse_kind
from timeboxml.runtime.clock import now
from timeboxml.tags import tagged
from timeboxml.validation.table import Table, TableLike, Tokens

_DETAILS = ["kind", "decimal", "unit", "date_order", "time_zone", "levels", "reason"]
#: A smaller matrix is not worth narrowing.
_COMPACT_CELLS = 1_000_000
#: Rows are joined in slices that stay in the processor's cache.
_SLICE_CELLS = 2**17
#: In fewer rows a column may be empty by chance.
_FEWEST_ROWS_FOR_EMPTY = 20
_NO_TIME = Ignored("no time")


@tagged("schema")
@dataclass(frozen=True)
class Schema:
    names: tuple[Any, ...]
    columns: tuple[Column, ...]
    #: By position: how each column that is also read by its tokens is tokenised.
    strings: dict[int, Tokeniser] = field(default_factory=dict)

    @property
    def used(self) -> dict[Any, Column]:
        return {name: column for name, column in zip(self.names, self.columns) if column.width}

    @property
    def origins(self) -> list[Any]:
        """For each column of the matrix, the name of the user's column that it comes from."""
        return [name for name, column in self.used.items() for _ in range(column.width)]

    def with_text_model(self, name: str) -> Schema:
        """Return the schema with its sentence encoder taken from this folder, or by this name."""
        strings = {
            at: replace(parts, encoder=parts.encoder and parts.encoder.found_at(name))
            for at, parts in self.strings.items()
        }
        return replace(self, strings=strings)

    def describe(self) -> pd.DataFrame:
        rows = [
            {**dict.fromkeys(_DETAILS), "kind": column.kind, **column.details()}
            for column in self.columns
        ]
        return pd.DataFrame(rows, pd.Index(self.names, name="column"), dtype=object)

    def encode(self, frame: pd.DataFrame, reading: Reading) -> TableLike:
        """Encode new rows, as a plain matrix unless some column has tokens."""
        used = self.used
        own_names = find_columns(used, frame.columns, reading.path)
        table = [(used[name], Cells(frame[own], own)) for name, own in zip(used, own_names)]
        for column, cells in table:
            column.observe(cells, reading)
        judged = table if len(frame) >= _FEWEST_ROWS_FOR_EMPTY else []
        if empty := [cells.name for _, cells in judged if is_empty(cells)]:
            others = f"; likewise {listed(empty[1:])}" if empty[1:] else ""
            reading.note(f"the column {empty[0]!r} is empty, but had values at fit{others}")
        named = {name: cells for name, (_, cells) in zip(used, table)}
        # A new level is no cause for a warning where its tokens speak for it.
        quiet = {self.names[at] for at, parts in self.strings.items() if parts.levels}
        blocks = [
            column.encode(named[name], reading, named)
            if isinstance(column, Date)
            else column.encode(named[name], Reading(reading.path) if name in quiet else reading)
            for name, column in used.items()
        ]
        strings = (parts.encode(named[self.names[at]], at) for at, parts in self.strings.items())
        return Table(_joined(blocks), tuple(strings)).plainest()


@dataclass(frozen=True)
class Encoded:
    """A fitted schema, and the training table as it encodes it."""

    schema: Schema
    matrix: Array
    strings: tuple[Tokens, ...]
    #: The table's rows that the matrix holds: all, unless the time ran out.
    rows: Array
    #: Exact values by which those rows can be put in order: of the dates, and of `timed`.
    times: dict[Any, Array]


def fit_schema(
    frame: pd.DataFrame,
    reading: Reading,
    types: Mapping[Any, str] | None = None,
    timed: Any = None,
    deadline: float = math.inf,
    compact: bool = True,
    keep_all: bool = False,
    target: Array | None = None,
    with_tokens: bool = False,
    text_model: str | None = None,
    threads: int = 1,
    required: Collection[Any] = (),
) -> Encoded:
    """Type and encode a table. Rows, columns and rare levels are left out to meet the `deadline`.

    `types` overrules the typer. `timed` names the column that orders the rows. Neither it nor the
    `required` columns are left out for lack of time.
    `target` has a number for each row, and settles what the cells alone cannot.
    `with_tokens` tokenises texts, and categories that have useful tokens. `text_model`
    names a sentence encoder for them, which runs on `threads`.
    """
    target = None if target is None else np.asarray(target, dtype=float)
    names, budget = frame.columns.tolist(), TimeBudget(deadline)
    named = find_columns(types or {}, names, reading.path)
    given = {n: parse_kind(n, kind, reading) for n, kind in zip(named, (types or {}).values())}
    choices = Choices(given, timed, {*required, timed}, keep_all, with_tokens)
    plain, typed = column_types(frame, reading, choices, target, budget)
    encoder = TableEncoder(frame, reading, choices, budget)
    encoder.fit(typed, may_leave_all=bool(plain))
    columns = _all_columns(names, plain, encoder.columns, choices, reading)
    for said in filter(None, map(encoder.remarks.get, names)):
        reading.note(said)
    strings = {name: encoder.strings[name] for name in names if name in encoder.strings}
    left = deadline - now()
    embedder = Embedder(text_model, threads, encoder.cells, strings, left) if text_model else None

    width = sum(column.width for column in columns.values())
    size = len(frame) * (width + sum(parts.width for parts in strings.values()))
    narrow = compact and size >= _COMPACT_CELLS and not has_close_pair(frame, columns, reading)
    rows = encoder.encode_rows(narrow)
    narrow = narrow and all(block.is_narrow for block in encoder.blocks.values())
    narrow = narrow and all(fits_float32(batch.values, are_columns=True) for batch in plain)
    # Last, so that no row is given up for them.
    embeddings = embedder.embeddings(rows, reading) if embedder else {}

    pieces, times = _runs(plain, rows), {}
    for at, name in enumerate(names):
        if block := encoder.blocks.get(name):
            pieces[at] = encoder.gathered(block, block.parts, rows)
            if block.times:
                times[name] = encoder.gathered(block, block.times, rows)
    matrix = _joined([pieces.pop(at) for at in sorted(pieces)], narrow)
    del plain
    _find_codes(frame, rows, columns, matrix, choices, reading)
    tokens = {
        n: encoder.gathered(encoder.tokens[n], encoder.tokens[n].parts, rows) for n in strings
    }
    for name, (sentence_encoder, embedding) in embeddings.items():
        strings[name] = replace(strings[name], encoder=sentence_encoder)
        tokens[name] = replace(tokens[name], embedding=embedding)
    parts = {at: strings[name] for at, name in enumerate(names) if name in strings}
    schema = Schema(tuple(names), tuple(columns.values()), parts)
    return Encoded(schema, matrix, tuple(tokens.values()), rows, times)


def _all_columns(
    names: list[Any],
    plain: list[PlainNumbers],
    others: dict[Any, Column],
    choices: Choices,
    reading: Reading,
) -> dict[Any, Column]:
    """Return every column in the table's order, and note those that there was no time for."""
    columns: dict[Any, Column] = dict.fromkeys(names, _NO_TIME)
    columns.update(
        (name, Ignored()) for name, (kind, _) in choices.given.items() if kind is Ignored
    )
    columns.update(others)
    for batch in plain:
        columns.update(zip(map(names.__getitem__, batch.positions.tolist()), batch.columns))
    reading.omissions.columns += [name for name, column in columns.items() if column is _NO_TIME]
    return columns


def _runs(plain: list[PlainNumbers], rows: Array) -> dict[int, Array]:
    """Return these rows of each run of neighbouring plain columns, by its position in the table."""
    runs: dict[int, Array] = {}
    for batch in plain:
        values = batch.values if len(batch.values) == len(rows) else batch.values[rows]
        cuts = np.flatnonzero(np.diff(batch.positions) > 1) + 1
        runs.update(zip(batch.positions[[0, *cuts]].tolist(), np.split(values, cuts, axis=1)))
    return runs


def _find_codes(
    frame: pd.DataFrame,
    rows: Array,
    columns: dict[Any, Column],
    matrix: Array,
    choices: Choices,
    reading: Reading,
) -> None:
    """Give the numeric `columns` their codes for missing values, and blank those in the matrix."""
    at, coded = 0, {} if choices.keep_all else coded_columns(matrix)
    literal = {choices.timed, *(n for n, kind in choices.given.items() if kind == (Number, None))}
    for name, column in () if choices.keep_all else columns.items():
        if isinstance(column, Number) and name not in literal:
            if at in coded:
                cells = Cells(frame[name].iloc[rows], name)
                columns[name] = column.with_codes(coded[at], cells, matrix[:, at], reading)
            elif column.codes is None:
                columns[name] = replace(column, codes=())
        at += column.width


def _joined(blocks: list[Array], narrow: bool = False) -> Array:
    width = sum(block.shape[1] for block in blocks)
    matrix = np.empty((len(blocks[0]), width), np.float32 if narrow else float)
    step = max(_SLICE_CELLS // width, 1000)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        np.concatenate([block[rows] for block in blocks], axis=1, out=matrix[rows])
    return matrix
