"""What the estimators are given, checked once and made into a matrix."""

from __future__ import annotations

import inspect
import math
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from timeboxml.arrays import Array, Matrix
from timeboxml.compat import ALLOW_NON_FINITE
from timeboxml.errors import InputError
from timeboxml.preprocessing.grouping import group_warnings, single_columns
from timeboxml.preprocessing.schema.frames import as_frame, plain_name
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import Encoded, Schema, fit_schema
from timeboxml.runtime.clock import now
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem

#: Encoding may take this share of the budget, or however short that is, this many seconds.
ENCODING_SHARE, LEAST_ENCODING_SECONDS = 0.35, 1.0


@dataclass(frozen=True)
class EncodedRows:
    """New rows that the model's own schema has encoded already, as those of a file are."""

    matrix: Array


@tagged("inputs")
@dataclass(frozen=True)
class Inputs:
    columns: int
    is_sparse: bool
    #: For a frame, or an array of objects.
    schema: Schema | None

    @classmethod
    def fit(cls, X: Any) -> tuple[Inputs, Matrix, list[Any] | None]:
        """For a published data set, which keeps all its columns and all their digits.

        Also returns the matrix and, for a frame, the origin of each of its columns.
        """
        training = Training.of(X, whole=True)
        return training.inputs, training.features, training.origins

    @property
    def names(self) -> Array | None:
        names = self.schema.names if self.schema else ()
        textual = names and all(isinstance(name, str) for name in names)
        return np.array(names, dtype=object) if textual else None

    def categorical(self, origins: list[Any] | None) -> tuple[int, ...]:
        used = self.schema.used if self.schema else {}
        return tuple(at for at, name in enumerate(origins or ()) if used[name].categorical)

    def describe(self) -> pd.DataFrame:
        numbers = Schema(tuple(range(self.columns)), (Number(),) * self.columns)
        return (self.schema or numbers).describe()

    def transform(self, X: Any, owner: str) -> Matrix:
        if isinstance(X, EncodedRows):
            return X.matrix
        table = _checked(X)
        if self.schema and self._is_named_alike(table):
            return _encoded(self.schema, table)
        if table.shape[1] != self.columns:
            raise InputError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.columns} "
                "features as input"
            )
        if sparse.issparse(table) and not self.is_sparse:
            table = table.toarray()
        if self.schema:
            return _encoded(self.schema, pd.DataFrame(table).set_axis(self.schema.names, axis=1))
        if isinstance(table, pd.DataFrame):
            table = _encoded(Schema(tuple(table.columns), (Number(),) * self.columns), table)
        return sparse.csr_matrix(table) if self.is_sparse else table

    def _is_named_alike(self, table: Any) -> bool:
        """An array's columns have only numbers, and go by position."""
        if not self.schema or not isinstance(table, pd.DataFrame):
            return False
        named = self.names is not None and list(table.columns) != list(range(table.shape[1]))
        return named or set(table.columns) == set(self.schema.names)


@dataclass(frozen=True)
class Training:
    """The rows to learn from."""

    inputs: Inputs
    features: Matrix
    #: How many rows were given, and which of them `features` holds.
    given_rows: int
    rows: Array
    #: Puts the rows of `features` in time order, if a column gives one.
    times: Array | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        types: Mapping[Any, str] | None = None,
        time_order: bool | str = False,
        seconds: float = math.inf,
        whole: bool = False,
    ) -> Training:
        """`seconds` is the whole budget. The commands give as `X` a table that they encoded."""
        deadline = now() + max(seconds * ENCODING_SHARE, LEAST_ENCODING_SECONDS)
        timed = time_order if isinstance(time_order, str) else None
        if isinstance(X, Encoded):
            return cls._of_table(X, len(X.rows), np.arange(len(X.rows)), timed)
        table = _checked(X)
        if types is not None and not isinstance(types, Mapping):
            raise InputError(f"column_types is {types!r}; give a dictionary of names and types")
        if types and sparse.issparse(table):
            raise InputError("a sparse matrix holds only numbers; leave out column_types")
        if types and isinstance(table, np.ndarray):
            table = as_frame(pd.DataFrame(table))
        if timed is not None and timed not in getattr(table, "columns", ()):
            raise InputError(f"time_order names {timed!r}, which X lacks; name a column of a frame")
        if not isinstance(table, pd.DataFrame):
            rows, columns = table.shape
            return cls(Inputs(columns, sparse.issparse(table), None), table, rows, np.arange(rows))
        reading, types = Reading(), {plain_name(name): t for name, t in (types or {}).items()}
        encoded = fit_schema(table, reading, types, timed, deadline, not whole, whole)
        _warn(reading)
        return cls._of_table(encoded, len(table), encoded.rows, timed)

    @classmethod
    def _of_table(cls, table: Encoded, given: int, rows: Array, timed: str | None) -> Training:
        inputs = Inputs(len(table.schema.names), False, table.schema)
        return cls(inputs, table.matrix, given, rows, table.times.get(timed))

    @property
    def origins(self) -> list[Any] | None:
        return self.inputs.schema.origins if self.inputs.schema else None

    def order(self, weights: Array | None = None) -> Array:
        """The rows of `features` that have any weight, in time order if a column gives one."""
        untimed = np.arange(len(self.rows))
        order = untimed if self.times is None else np.argsort(self.times, kind="stable")
        return order if weights is None else order[weights[self.rows[order]] > 0]


def _encoded(schema: Schema, frame: pd.DataFrame) -> Array:
    reading = Reading()
    matrix = schema.encode(frame, reading)
    _warn(reading)
    return matrix


def _warn(reading: Reading) -> None:
    for message in reading.warnings():
        _warn_caller(message)


def _warn_caller(message: str) -> None:
    """The warning names the user's line, however deep in this package it arises."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = takewhile(
        lambda frame: frame.f_globals.get("__name__", "").startswith("timeboxml."), frames
    )
    warnings.warn(message, stacklevel=1 + len(list(ours)))


def _checked(X: Any) -> Any:
    if (frame := as_frame(X)) is not None:
        if frame.empty:
            raise InputError(f"X has the shape {frame.shape}; give at least one row and one column")
        return frame
    mixed = isinstance(X, list) and np.asarray(X).dtype.kind in "US"
    given = np.asarray(X, dtype=object) if mixed else X
    table = check_array(given, accept_sparse="csr", dtype=None, **ALLOW_NON_FINITE)
    if table.dtype.kind in "OUS":
        return as_frame(pd.DataFrame(table.astype(object)).infer_objects())
    table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
    if not sparse.issparse(table):
        return table
    # Rebuilt from its parts, since the trees take only 32-bit indexes.
    matrix = sparse.csr_matrix((table.data, table.indices, table.indptr), table.shape, copy=True)
    matrix.sum_duplicates()
    return matrix


def quantities(y: Any) -> Any:
    """A target that is spelt, such as "$1,200", is read as a column of numbers would be."""
    values = np.asarray(y)
    if values.ndim != 1 or values.dtype.kind not in "OUS" or not len(values):
        return y
    reading = Reading()
    table = fit_schema(pd.DataFrame({"y": values}), reading, {"y": "number"}, compact=False)
    _warn(reading)
    return table.matrix[:, 0]


def sample_weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    weights = np.asarray(given, dtype=float)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}; give one number per row")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("sample_weight is negative or not finite; give weights from 0 up")
    if not weights.any():
        raise InputError("every sample weight is zero; give some rows a positive weight")
    return weights


def warn_if_grouped(X: Any, inputs: Inputs, problem: Problem) -> None:
    """The command looks for itself, among the columns that it leaves out too."""
    if isinstance(X, Encoded) or problem.chronological or problem.target.values.ndim > 1:
        return
    columns = single_columns(inputs.schema, problem.features) if inputs.schema else {}
    for message in group_warnings(columns, problem.target.values, "give fit groups=X[{!r}]"):
        warnings.warn(message, stacklevel=3)


def warn_if_misaligned(X: Any, **others: Any) -> None:
    """Pairing by index instead would ruin the fit of those who made `y` anew after a shuffle."""
    for name, other in others.items():
        if not isinstance(X, pd.DataFrame) or not isinstance(other, (pd.Series, pd.DataFrame)):
            continue
        ours, theirs = X.index, other.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
            _warn_caller(
                f"X and {name} have the same index in different orders, and their rows are paired "
                f"by position; to pair them by index, give {name}.loc[X.index]"
            )
