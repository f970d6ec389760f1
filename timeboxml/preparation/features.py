"""A frame or an array as a matrix of features, with the name and type of each source column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.errors import InputError
from timeboxml.preparation.grouping import likeliest_groups
from timeboxml.preparation.inputs import Inputs
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.missing_codes import coded_columns
from timeboxml.validation.feature import CATEGORICAL_KINDS, DATE_PARTS, Feature
from timeboxml.validation.table import Tokens

if TYPE_CHECKING:
    from timeboxml.preprocessing.schema.column import Column
    from timeboxml.preprocessing.schema.reading import Reading
    from timeboxml.preprocessing.schema.schema import Schema

#: A sparse matrix that is this full is learned as an array, which more families can take.
DENSE_SHARE = 2 / 3
#: Of the columns that the user leaves out, so many are checked for being the ids of groups.
_IGNORED_COLUMNS_CHECKED = 20


@dataclass(frozen=True)
class Features:
    inputs: Inputs
    matrix: Matrix
    #: The positions of its rows among those given.
    rows: Array
    #: By name: each dense column's type, and the first place that it has in the matrix.
    sources: dict[Any, tuple[str, int]] = field(default_factory=dict)
    #: Exact values of the dates, and of a column that is said to order the rows.
    dates: dict[Any, Array] = field(default_factory=dict)
    #: Columns that the user leaves out, as group numbers.
    ignored: dict[Any, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    strings: tuple[Tokens, ...] = ()

    @property
    def used(self) -> dict[Any, Column]:
        return self.inputs.schema.used if self.inputs.schema else {}

    @property
    def categorical(self) -> tuple[int, ...]:
        return tuple(at for kind, at in self.sources.values() if kind in CATEGORICAL_KINDS)

    @property
    def described(self) -> tuple[Feature, ...]:
        if not (schema := self.inputs.schema):
            return ()
        return tuple(
            Feature(
                f"{name}[{part}]" if part else str(name),
                column.kind,
                frozenset([at]),
                DATE_PARTS[part] if column.kind == "date" else "",
            )
            for at, (name, column) in enumerate(zip(schema.names, schema.columns))
            for part in range(column.width)
        )

    def columns(
        self, *kinds: str, rows: Array | slice = slice(None), most: int | None = None
    ) -> dict[Any, Array]:
        places = [(name, at) for name, (kind, at) in self.sources.items() if kind in kinds]
        return {name: self.matrix[rows, at] for name, at in places[:most]}

    def with_column(self, name: Any, column: Column, block: Array) -> Features:
        """Return the features with one of the used columns typed and encoded anew."""
        schema, start, matrix = (
            cast("Schema", self.inputs.schema),
            self.sources[name][1],
            self.matrix,
        )
        if (end := start + schema.used[name].width) == start + column.width:
            matrix[:, start:end] = block
        else:
            matrix = np.hstack([matrix[:, :start], block.astype(matrix.dtype), matrix[:, end:]])
        columns = (column if n == name else own for n, own in zip(schema.names, schema.columns))
        strings = {at: one for at, one in schema.strings.items() if schema.names[at] != name}
        schema = replace(schema, columns=tuple(columns), strings=strings)
        return replace(
            self,
            inputs=replace(self.inputs, schema=schema),
            matrix=matrix,
            sources=_sources(schema.used),
            strings=tuple(tokens for tokens in self.strings if tokens.source in strings),
        )

    def possible_groups(self) -> dict[Any, Array]:
        """Return the columns that may identify groups. Only a named column can be given as one."""
        if not self.inputs.schema:
            return {}
        names = [name for name, (kind, _) in self.sources.items() if kind in ("number", "category")]
        used = {name: self.matrix[:, self.sources[name][1]] for name in likeliest_groups(names)}
        return {**self.ignored, **used}


def encode_features(
    X: Any, rows: Array, request: Request, reading: Reading | None, target: Array | None
) -> Features:
    """Encode these `rows` of `X`. `target` has their targets as numbers, or is None."""
    timed = request.time_order if isinstance(request.time_order, str) else None
    if timed is not None and timed not in getattr(X, "columns", ()):
        raise InputError(f"time_order names {timed!r}, which X lacks; name a column of a frame")
    every = len(rows) == X.shape[0]
    if reading is None or not hasattr(X, "iloc"):
        features = _of_matrix(X if every else X[rows], rows, request)
        unused = (
            ["X has only numbers, so the text encoder is not used"] if request.text_model else []
        )
        return replace(features, notes=(*features.notes, *unused))
    from timeboxml.preparation.group_ids import group_numbers
    from timeboxml.preparation.row_limit import encoding_deadline
    from timeboxml.preprocessing.schema.schema import fit_schema

    frame, types = X if every else X.iloc[rows], request.column_types
    table = fit_schema(
        frame,
        reading,
        types,
        timed,
        encoding_deadline(request, len(rows)),
        compact=not request.exact,
        keep_all=request.keep_all,
        target=target,
        with_tokens=request.tokens and not request.exact,
        text_model=request.text_model,
        threads=request.cores,
        required=_required(request, frame),
    )
    ignored = [name for name in frame if types.get(name) == "ignore" and request.groups is None]
    ignored = likeliest_groups(ignored)[:_IGNORED_COLUMNS_CHECKED]
    return Features(
        Inputs(
            len(table.schema.names), False, table.schema, index_levels=request.index_levels or {}
        ),
        table.matrix,
        rows[table.rows],
        _sources(table.schema.used),
        table.times,
        {name: group_numbers(frame[name])[table.rows] for name in ignored},
        strings=table.strings,
    )


def _sources(used: Mapping[Any, Column]) -> dict[Any, tuple[str, int]]:
    starts = np.cumsum([0, *(column.width for column in used.values())]).tolist()
    return {name: (used[name].kind, at) for name, at in zip(used, starts)}


def _required(request: Request, frame: Any) -> list[Any]:
    """Return the columns that the series and the monotone constraints name."""
    from timeboxml.data.tables.names import name_key

    series = request.series if isinstance(request.series, (list, tuple)) else [request.series]
    named = [*series, *(request.monotone if isinstance(request.monotone, Mapping) else ())]
    keys = {name_key(name) for name in named if name is not None and name is not False}
    return [name for name in frame.columns if name_key(name) in keys] if keys else []


def _of_matrix(matrix: Matrix, rows: Array, request: Request) -> Features:
    width = matrix.shape[1]
    if not isinstance(matrix, np.ndarray):
        if request.exact or matrix.nnz < DENSE_SHARE * width * len(rows):
            return Features(Inputs(width, True, None), matrix, rows)
        matrix = matrix.toarray()
    named = set(request.categorical)
    sources = {at: ("category" if at in named else "number", at) for at in range(width)}
    codes = {at: found for at, found in coded_columns(matrix).items() if at not in named}
    inputs = Inputs(width, False, None, codes)
    written = ", ".join(sorted({f"{code:.12g}" for found in codes.values() for code in found}))
    note = f"{written} is taken for a missing value, in {len(codes)} of the columns"
    return Features(
        inputs, inputs.as_fitted(matrix), rows, sources, notes=(note,) if written else ()
    )
