"""What the estimators are given, checked once and made into a matrix.

Saved models refer to `Inputs` and its fields by name: renaming one needs a migration.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from timeboxml.arrays import Array, Matrix
from timeboxml.compat import ALLOW_NON_FINITE
from timeboxml.data.tables.kinds import CATEGORY
from timeboxml.errors import InputError
from timeboxml.preprocessing.frames import FrameEncoder, as_moments
from timeboxml.tags import tagged


@tagged("inputs")
@dataclass(frozen=True)
class Inputs:
    columns: int
    is_sparse: bool
    #: For a frame, or an array of objects.
    encoder: FrameEncoder | None

    @classmethod
    def fit(cls, X: Any) -> tuple[Inputs, Matrix, list[Any] | None]:
        """Also returns the matrix and, for a frame, the origin of each of its columns."""
        table = _checked(X)
        if not isinstance(table, pd.DataFrame):
            return cls(table.shape[1], sparse.issparse(table), None), table, None
        encoder = FrameEncoder.fit(table)
        return cls(table.shape[1], False, encoder), *encoder.transform(table)

    @property
    def names(self) -> Array | None:
        names = list(self.encoder.treatments) if self.encoder else []
        textual = names and all(isinstance(name, str) for name in names)
        return np.array(names, dtype=object) if textual else None

    def categorical(self, origins: list[Any] | None) -> tuple[int, ...]:
        kinds = self.encoder.kinds if self.encoder else {}
        return tuple(at for at, name in enumerate(origins or ()) if kinds[name] == CATEGORY)

    def transform(self, X: Any, owner: str) -> Matrix:
        table = _checked(X)
        if self.encoder and isinstance(X, pd.DataFrame) and self.names is not None:
            return self.encoder.transform(table)[0]
        if table.shape[1] != self.columns:
            raise InputError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.columns} "
                "features as input"
            )
        if sparse.issparse(table) and not self.is_sparse:
            table = table.toarray()
        if self.encoder:
            return self.encoder.transform(
                pd.DataFrame(table).set_axis(list(self.encoder.treatments), axis=1)
            )[0]
        if isinstance(table, pd.DataFrame):
            table = table.to_numpy(dtype=float, na_value=np.nan)
        return sparse.csr_matrix(table) if self.is_sparse else table


def _checked(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise InputError(f"X has the shape {X.shape}; give at least one row and one column")
        return X
    mixed = isinstance(X, list) and np.asarray(X).dtype.kind in "US"
    given = np.asarray(X, dtype=object) if mixed else X
    table = check_array(given, accept_sparse="csr", dtype=None, **ALLOW_NON_FINITE)
    if table.dtype.kind in "OUS":
        hashable = np.frompyfunc(lambda v: v if isinstance(v, Hashable) else str(v), 1, 1)
        return pd.DataFrame(hashable(table)).infer_objects()
    table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
    if not sparse.issparse(table):
        return table
    # Rebuilt from its parts, since the trees take only 32-bit indexes.
    matrix = sparse.csr_matrix((table.data, table.indices, table.indptr), table.shape, copy=True)
    matrix.sum_duplicates()
    return matrix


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


def row_order(X: Any, time_order: bool | str, weights: Array | None, rows: int) -> Array:
    """The rows that have any weight, in time order if a column gives one."""
    order = np.arange(rows)
    if isinstance(time_order, str):
        if not isinstance(X, pd.DataFrame) or time_order not in X.columns:
            raise InputError(
                f"time_order names {time_order!r}, which X lacks; name a column of a frame"
            )
        column = X[time_order]
        moments = column if pd.api.types.is_numeric_dtype(column) else as_moments(column)
        order = np.argsort(moments.to_numpy(), kind="stable")
    return order if weights is None else order[weights[order] > 0]
