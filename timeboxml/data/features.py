"""Dense feature files at full speed: pandas is the faster parser for long files, NumPy for wide."""

from __future__ import annotations

import csv
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.dense import join_rows, narrowed, read_dense
from timeboxml.data.lines import filled_lines

WIDEST_FOR_PANDAS = 2000
CHUNK_VALUES = 4_000_000
#: Before this release pandas' default parser misrounds, and splits an 18-digit category in two.
EXACT_PANDAS = (3, 1)


def read_features(path: Path, *, compact: bool = False) -> Array:
    width = len(next(filled_lines(path), (0, ""))[1].split())
    if 0 < width <= WIDEST_FOR_PANDAS:
        # On any fault the other reader finds the line and says what is wrong with it.
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _read_with_pandas(path, width, compact)
    return read_dense(path, compact=compact)


def _read_with_pandas(path: Path, width: int, compact: bool) -> Array:
    import pandas as pd  # Slow to import, and the supervisor never needs it.

    release = tuple(map(int, pd.__version__.split(".")[:2]))
    exact: dict[str, Any] = {} if release >= EXACT_PANDAS else {"float_precision": "round_trip"}
    parts = []
    with pd.read_csv(
        path,
        sep=r"\s+",
        header=None,
        quoting=csv.QUOTE_NONE,
        keep_default_na=False,
        na_values=["NaN", "nan"],
        chunksize=CHUNK_VALUES // width,
        **exact,
    ) as chunks:
        for frame in chunks:
            # A short row's absent cells arrive as text, since only NaN is declared missing.
            if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
                raise ValueError("not all numbers")
            parts.append(narrowed(frame.to_numpy(dtype=float), compact))
    return np.require(join_rows(parts), requirements="W")
