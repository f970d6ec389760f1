"""The graph's inputs, one for each column, and from them the matrix that the schema would make."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.errors import InputError
from timeboxml.export import levels
from timeboxml.export.batching import Columns, Program, hstack
from timeboxml.export.converters import name_of
from timeboxml.export.dates import date_parts, example, takes_utc
from timeboxml.export.graph import BOOL, DOUBLE, STRING, Graph, Tensor, joined
from timeboxml.preparation.inputs import Inputs
from timeboxml.preprocessing.schema.categories import Boolean, Category
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.column import Column
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.missing_codes import ABSURD, ABSURD_FACTOR, USUAL_CODES
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Schema
from timeboxml.preprocessing.schema.times import Time
from timeboxml.privacy import FEWEST_SHARING

#: The kinds of column that have a converter, and the type of their inputs.
INPUT_TYPES = {Number: DOUBLE, Time: DOUBLE, Category: STRING, Boolean: STRING, Date: STRING}
GRAPH_OUTPUTS = ("label", "probabilities", "prediction")
#: The one input of a model that was fitted on an array.
MATRIX = "X"
_CONTRACTS = {
    "number": "a float64, NaN if missing; convert a number that is held as text yourself",
    "time": "seconds as a float64, NaN if missing",
    "boolean": 'a string such as "yes", "false" or "1", and "" if missing',
    "category": 'a string, "" if missing; a level matches in any letter case and spacing, but '
    "with other punctuation or Unicode forms it may count as new",
    "date": 'a string such as "2024-01-31" or "2024-01-31 08:30:00", and "" if missing; any other '
    "stops the run",
}

Samples = Mapping[Any, Sequence[str]]


def read(inputs: Inputs, samples: Samples) -> tuple[Columns, list[str]]:
    """Declare the graph's inputs, and return the features and a description of the inputs.

    `samples` has spellings of levels, by column.
    """
    if inputs.is_sparse:
        raise InputError(
            "the model takes a sparse matrix, which has no ONNX equivalent; serve it as it is"
        )
    if inputs.schema:
        return _of_table(inputs.schema, samples)
    contract = f"a float64 matrix of {inputs.columns} columns, NaN where missing"
    matrix = Graph([MATRIX]).input(MATRIX, DOUBLE, contract, inputs.columns)
    codes = [inputs.missing_codes.get(at, ()) for at in range(inputs.columns)]
    features = _program(matrix.take(0, 1)).given(_without(matrix, codes), inputs.columns)
    return features, [f"The input {MATRIX} is {contract}."]


def lost_levels(inputs: Inputs, samples: Samples) -> list[str]:
    """Return a warning if the graph cannot know some rare levels."""
    used = inputs.schema.used if inputs.schema else {}
    counts = {
        name: len(set(column.rare.values()) - set(levels.encoded(column, samples.get(name, ()))))
        for name, column in used.items()
        if isinstance(column, Category) and column.rare
    }
    lost = ", ".join(f"{count:,} of {name!r}" for name, count in counts.items() if count)
    cause = f"the model does not store categories of under {FEWEST_SHARING} rows by name"
    remedy = "to keep them, give the training table as --levels-from, or levels_from in Python"
    return [f"{cause}, so ONNX treats them as unknown ({lost}); {remedy}"] if lost else []


def _program(vector: Tensor) -> Program:
    shape = vector.op("Shape", dtype=np.dtype(np.int64))
    return Program(shape.op("ConstantOfShape", dtype=np.dtype(np.float32)).expanded(1))


def _of_table(schema: Schema, samples: Samples) -> tuple[Columns, list[str]]:
    used = schema.used
    for name, column in used.items():
        if type(column) not in INPUT_TYPES:
            remedy = "ignore it at fit, or serve the model as it is"
            raise InputError(
                f"the column {name!r} is {name_of(column)}, which has no ONNX equivalent; {remedy}"
            )
    names = _input_names(list(used))
    graph, given, notes = Graph(list(names.values())), {}, []
    for name, column in used.items():
        details = _details(name, names[name], column)
        doc = "; ".join([_CONTRACTS[_input_kind(column)], *details])
        dtype = DOUBLE if _input_kind(column) == "number" else INPUT_TYPES[type(column)]
        given[name] = graph.input(names[name], dtype, doc)
        notes += [f"{name!r}: {'; '.join(details)}."] if details else []
    program, blocks = _program(next(iter(given.values()))), dict[Any, Columns]()

    def stacked(chosen: Mapping[Any, Column]) -> Tensor:
        return joined([given[name].expanded(1) for name in chosen])

    def add(chosen: Mapping[Any, Column], matrix: Tensor) -> None:
        columns = program.given(matrix, len(chosen))
        blocks.update((name, columns[at]) for at, name in enumerate(chosen))

    if numbers := {name: c for name, c in used.items() if isinstance(c, (Number, Time))}:
        add(numbers, _known_numbers(stacked(numbers), list(numbers.values())))
    if coded := {name: c for name, c in used.items() if isinstance(c, (Category, Boolean))}:
        spellings = [samples.get(name, ()) for name in coded]
        add(coded, levels.codes(stacked(coded), list(coded.values()), spellings))
    for name, column in used.items():
        if isinstance(column, Date):
            blocks[name] = program.given(date_parts(given, name, column), column.width)
    kinds = dict.fromkeys(map(_input_kind, used.values()))
    contracts = [f"Each {kind} is {_CONTRACTS[kind]}." for kind in kinds]
    return hstack([blocks[name] for name in used]), contracts + notes


def _input_kind(column: Column) -> str:
    return "number" if isinstance(column, Date) and column.is_number else column.kind


def _input_names(names: list[Any]) -> dict[Any, str]:
    """Return a name for each column's input that is not empty, and that no other tensor has."""
    own: dict[Any, str] = {name: name for name in names if isinstance(name, str)}
    taken = {"", *GRAPH_OUTPUTS, *own}
    for name in names:
        if name in ("", *GRAPH_OUTPUTS) or name not in own:
            wanted = str(name)
            while wanted in taken:
                wanted += "_input"
            own[name] = wanted
            taken.add(wanted)
    return own


def _details(name: Any, input_name: str, column: Column) -> list[str]:
    found = [f"its input is named {input_name!r}"] if input_name != str(name) else []
    if isinstance(column, Number) and column.unit:
        found.append("12% is 0.12" if column.unit == "%" else f"it is in {column.unit}")
    if isinstance(column, Date) and (column.is_number or column.label):
        found.append(f"it is a date such as {example(column)}")
    if isinstance(column, Date) and column.zone:
        offset = "" if takes_utc(column) else ", with no offset"
        found.append(f"it is the time in {column.zone}{offset}")
    if isinstance(column, Category) and column.cased:
        found.append("letter case tells its levels apart")
    return found


def _known_numbers(matrix: Tensor, columns: Sequence[Column]) -> Tensor:
    """Make codes such as -999 and absurd sizes missing, where the column would do so."""
    codes, limits = [], []
    for column in columns:
        own, limit = np.empty(0), math.inf
        if isinstance(column, Number) and column.codes is not None and column.bounds:
            own = np.unique([*USUAL_CODES, *column.codes])
            own = own[np.isnan(column.encode(Cells(pd.Series(own), ""), Reading())[:, 0])]
            limit = max(ABSURD, ABSURD_FACTOR * max(-column.bounds[0], column.bounds[1]))
        codes.append(own.tolist())
        limits.append(limit)
    return _without(matrix, codes).replaced(matrix.op("Abs") >= limits, np.nan)


def _without(matrix: Tensor, codes: Sequence[Sequence[float]]) -> Tensor:
    if not (most := max(map(len, codes))):
        return matrix
    padded = [[*own, *[np.nan] * (most - len(own))] for own in codes]
    hits = matrix.expanded(2).equals(padded).astype(np.dtype(np.uint8))
    return matrix.replaced(hits.indexed("ReduceMax", [2], keepdims=0).astype(BOOL), np.nan)
