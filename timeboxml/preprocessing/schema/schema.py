"""The schema: every column's kind, fitted once, and the matrix that it makes of a table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.data.tables.names import find_columns
from timeboxml.preprocessing.schema.categories import Category
from timeboxml.preprocessing.schema.cells import Cells, spread
from timeboxml.preprocessing.schema.column import Column, Ignored
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.embeddings import Embedder
from timeboxml.preprocessing.schema.missing_codes import coded_columns
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.strings import StringParts, has_useful_parts
from timeboxml.preprocessing.schema.texts import Text
from timeboxml.preprocessing.schema.times import Time
from timeboxml.preprocessing.schema.typer import doubt, is_empty, is_identifier, kind_of, parse_kind
from timeboxml.runtime.clock import now
from timeboxml.tags import tagged
from timeboxml.validation.string_block import StringBlock

_DETAILS = ["kind", "decimal", "unit", "date_order", "time_zone", "levels", "reason"]
#: Within these magnitudes the models work in float32 themselves, so narrowing loses nothing,
_FLOAT32_RANGE = (1e-4, 2.0**24)
#: unless a column, or the difference of two, varies by less than this share of its size.
_CLOSE, _COMPARED_ROWS, _COMPARED_COLUMNS = 1e-4, 64, 100
#: A smaller matrix is not worth narrowing.
_COMPACT_CELLS = 1_000_000
#: Slow columns are encoded in this many rounds of rows, until the time is up.
_ROUNDS, _FEWEST_ROUND_ROWS = 32, 250
#: Rows are joined in slices that stay in the processor's cache.
_SLICE_CELLS = 2**17
#: In fewer rows a column may be empty by chance.
_FEWEST_ROWS_FOR_EMPTY = 20


@tagged("schema")
@dataclass(frozen=True)
class Schema:
    names: tuple[Any, ...]
    columns: tuple[Column, ...]
    #: By position: the columns that are also read by their parts, which follow all others.
    strings: dict[int, StringParts] = field(default_factory=dict)

    @property
    def used(self) -> dict[Any, Column]:
        return {name: column for name, column in zip(self.names, self.columns) if column.width}

    @property
    def origins(self) -> list[Any]:
        """For each column of the matrix, the table's column that it comes from."""
        widths = [(name, column.width) for name, column in self.used.items()]
        widths += [(self.names[at], parts.width) for at, parts in self.strings.items()]
        return [name for name, width in widths for _ in range(width)]

    @property
    def string_blocks(self) -> tuple[StringBlock, ...]:
        own = list(self.strings.values())
        return tuple(
            StringBlock(sum(p.width for p in own[at:]), *one.widths) for at, one in enumerate(own)
        )

    def with_text_model(self, name: str) -> Schema:
        """With its sentence encoder taken from this folder, or by this name."""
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

    def encode(self, frame: pd.DataFrame, reading: Reading) -> Array:
        used = self.used
        own_names = find_columns(used, frame.columns, reading.path)
        table = [(used[name], Cells(frame[own], own)) for name, own in zip(used, own_names)]
        for column, cells in table:
            column.observe(cells, reading)
            if len(cells) >= _FEWEST_ROWS_FOR_EMPTY and is_empty(cells):
                reading.note(f"the column {cells.name!r} is empty, and was not at fit")
        named = {name: cells for name, (_, cells) in zip(used, table)}
        # A new level is no cause for a warning where its parts speak for it.
        quiet = {self.names[at] for at, parts in self.strings.items() if parts.levels}
        blocks = [
            used[name].encode(cells, Reading(reading.path) if name in quiet else reading)
            for name, cells in named.items()
        ]
        blocks += [parts.encode(named[self.names[at]]) for at, parts in self.strings.items()]
        return _joined(blocks)


@dataclass(frozen=True)
class Encoded:
    """A table as the schema that was fitted to it makes it."""

    schema: Schema
    matrix: Array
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
    with_parts: bool = False,
    text_model: str | None = None,
    threads: int = 1,
) -> Encoded:
    """`types` overrules the typer. `timed` names the column that orders the rows.

    `target` has a number for each row, and settles what the cells alone cannot.
    `with_parts` appends the tokens of texts, and of categories that have useful parts. `text_model`
    names a sentence encoder for them, which runs on `threads`.
    """
    target = None if target is None else np.asarray(target, dtype=float)
    table = {name: Cells(column, name, target) for name, column in frame.items()}
    names = find_columns(types or {}, table, reading.path)
    given = {n: parse_kind(n, kind, reading) for n, kind in zip(names, (types or {}).values())}
    columns = _fitted(table, reading, given, timed, keep_all)
    blocks: dict[Any, list[Array]] = {name: [] for name in columns if columns[name].width}
    strings = _string_parts(table, columns, given) if with_parts else {}
    tokens: dict[Any, list[Array]] = {name: [] for name in strings}
    left = deadline - now()
    embedder = Embedder(text_model, threads, table, strings, left) if text_model else None
    width = sum(c.width for c in columns.values()) + sum(p.width for p in strings.values())
    narrow = compact and len(frame) * width >= _COMPACT_CELLS
    narrow = narrow and not _has_close_pair(table, columns, reading)
    times: dict[Any, list[Array]] = {
        name: [] for name in blocks if name == timed or isinstance(columns[name], Date)
    }

    wide: list[Any] = []

    def encode(name: Any, cells: Cells) -> None:
        block = columns[name].encode(cells, reading)
        if name in times:
            times[name].append(block[:, 0].copy())
        if not narrow or not _fits_float32(block):
            wide.append(name)
        elif not cells.is_numeric:  # Those are views, and cost nothing until they are joined.
            block = block.astype(np.float32)
        blocks[name].append(block)
        if name in strings:
            tokens[name].append(strings[name].encode(cells))

    slow = [
        name for name in blocks if math.isfinite(deadline) and columns[name].is_slow(table[name])
    ]
    rounds = []
    for rows in _rounds(len(frame)) if slow else ():
        rounds.append(rows)
        for name in slow:
            encode(name, table[name].take(rows))
        if now() > deadline:
            break
    rows = np.concatenate(rounds) if slow else np.arange(len(frame))
    order = np.argsort(rows, kind="stable")
    for name in blocks:
        if name not in slow:
            cells = table.pop(name)
            encode(name, cells if len(rows) == len(frame) else cells.take(rows[order]))
    if len(rows) < len(frame):
        reading.note(
            f"there is no time to read all of {', '.join(map(repr, slow[:3]))}, so {len(rows):,} "
            f"of {len(frame):,} rows are used, spread over the table; a larger budget uses more"
        )

    def gathered(name: Any, parts: list[Array]) -> Array:
        return np.concatenate(parts)[order] if name in slow else parts[0]

    # Last, so that no row is given up for them.
    embeddings = embedder.embeddings(rows[order], reading) if embedder else {}
    pieces = [gathered(name, blocks.pop(name)) for name in list(blocks)]
    for name in strings:
        pieces.append(gathered(name, tokens.pop(name)))
        if name in embeddings:
            strings[name] = replace(strings[name], encoder=embeddings[name][0])
            pieces.append(embeddings.pop(name)[1])
    matrix = _joined(pieces, not wide)
    del pieces
    ordinary = matrix[:, : sum(column.width for column in columns.values())]
    at, rows, coded = 0, rows[order], coded_columns(ordinary)
    for name, column in columns.items():
        literal = keep_all or name == timed or given.get(name) == (Number, None)
        if isinstance(column, Number) and not literal:
            columns[name] = replace(column, codes=())
            if at in coded:
                own = Cells(frame[name].iloc[rows], name)
                columns[name] = column.with_codes(coded[at], own, matrix[:, at], reading)
        at += column.width
    parts = {at: strings[name] for at, name in enumerate(columns) if name in strings}
    schema = Schema(tuple(columns), tuple(columns.values()), parts)
    return Encoded(schema, matrix, rows, {n: gathered(n, p) for n, p in times.items()})


def _fitted(
    table: dict[Any, Cells],
    reading: Reading,
    given: Mapping[Any, tuple[type[Column], str | None]],
    timed: Any,
    keep_all: bool,
) -> dict[Any, Column]:
    left_out = {name: "empty" for name, cells in table.items() if is_empty(cells)}
    if timed is not None and isinstance(table[timed].column.dtype, pd.CategoricalDtype):
        table[timed] = Cells(table[timed].column.astype(object), timed)
    kinds = {name: given[name][0] if name in given else kind_of(table[name]) for name in table}
    if timed is not None and kinds[timed] is Category and timed not in given:
        kinds[timed] = Number  # Such as 0001, 0002. Anything else is refused when it is read.
    if timed is not None and (kinds[timed] not in (Date, Time, Number) or timed in left_out):
        raise reading.error(f"{timed!r} cannot order the rows; name a column of dates or numbers")
    left_out.update(
        (name, "identifier")
        for name, kind in kinds.items()
        if name not in given and name != timed and is_identifier(table[name], kind)
    )
    wanted = [name for name, kind in kinds.items() if kind is not Ignored]
    # If they are all that there is, the model must make do with them.
    if keep_all or all(name in left_out for name in wanted):
        left_out = {name: why for name, why in left_out.items() if kinds[name] is Text}
    if all(name in left_out for name in wanted):
        raise reading.error("every column is ignored or empty; leave one to learn from")
    for name, kind in kinds.items():
        if kind is Number or kind is Date:
            kind().observe(table[name], reading)
    columns: dict[Any, Column] = {}
    for name, kind in kinds.items():
        if name in left_out and kind is not Ignored:
            columns[name] = Ignored(left_out[name])
        else:
            columns[name] = kind.fit(table[name], reading, given.get(name, (kind, None))[1])
        if name not in given:
            _explain(table[name], kind, left_out.get(name), reading)
    return columns


def _string_parts(
    table: dict[Any, Cells], columns: dict[Any, Column], given: Mapping[Any, object]
) -> dict[Any, StringParts]:
    """A column that the user calls a category is only that."""
    levels = {
        name: isinstance(column, Category)
        for name, column in columns.items()
        if isinstance(column, Text)
        or (isinstance(column, Category) and name not in given and has_useful_parts(table[name]))
    }
    return {name: StringParts.fit(table[name], levels[name], len(levels)) for name in levels}


def _explain(cells: Cells, kind: type[Column], left_out: str | None, reading: Reading) -> None:
    name = cells.name
    if kind in (Category, Text) and (why := doubt(cells)):
        fate = "is left out" if left_out else f"is read as {kind.kind}"
        reading.note(f"{name!r} {why[0]}, so it {fate}; mend it, or {reading.remedy(name, why[1])}")
    elif left_out == "identifier":
        reading.note(
            f"{name!r} looks like an id, with a new value in each row, and is left out; "
            f"to use it, {reading.remedy(name, kind.kind)}"
        )
    elif left_out:
        reading.note(f"{name!r} is empty, and is left out")


def _rounds(count: int) -> list[Array]:
    shuffled = np.random.default_rng(0).permutation(count)
    parts = np.array_split(shuffled, min(_ROUNDS, max(count // _FEWEST_ROUND_ROWS, 1)))
    return [np.sort(part) for part in parts]


def _fits_float32(block: Array) -> bool:
    low, high = np.fmin.reduce(block), np.fmax.reduce(block)
    size = np.fmax(high, -low)
    if (size > _FLOAT32_RANGE[1]).any():
        return False
    tiny = block.shape[1] == 1 and 0 < size[0] < _FLOAT32_RANGE[0]
    return not tiny and not (0 < high[0] - low[0] < _CLOSE * size[0] and _is_rounded(block[:, 0]))


def _is_rounded(values: Array) -> bool:
    return not np.array_equal(values, values.astype(np.float32), equal_nan=True)


def _has_close_pair(table: dict[Any, Cells], columns: dict[Any, Column], reading: Reading) -> bool:
    """Whether float32 would blur the difference of two columns, such as a start and an end."""
    names = [name for name, column in columns.items() if isinstance(column, (Number, Date, Time))]
    scratch, seen = deepcopy(reading), list[Array]()
    for name in names[:_COMPARED_COLUMNS]:
        cells = table[name].take(spread(len(table[name]), _COMPARED_ROWS))
        values = columns[name].encode(cells, scratch)[:, 0]
        values = np.where(np.abs(values) <= _FLOAT32_RANGE[1], values, np.nan)
        if seen and _is_rounded(values):
            steps = np.array(seen) - values
            spans = np.fmax.reduce(steps, axis=1) - np.fmin.reduce(steps, axis=1)
            spans = spans[np.isfinite(steps).sum(axis=1) > _COMPARED_ROWS / 4]
            size = np.nanmax(np.abs(values))
            if ((spans > 1e-12 * size) & (spans < _CLOSE * size)).any():
                return True
        seen.append(values)
    return False


def _joined(blocks: list[Array], narrow: bool = False) -> Array:
    width = sum(block.shape[1] for block in blocks)
    matrix = np.empty((len(blocks[0]), width), np.float32 if narrow else float)
    step = max(_SLICE_CELLS // width, 1000)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        np.concatenate([block[rows] for block in blocks], axis=1, out=matrix[rows])
    return matrix
