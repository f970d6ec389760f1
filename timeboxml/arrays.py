"""The array types that every layer passes around."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: A dense array or a SciPy CSR matrix. SciPy ships no type information.
Matrix = Any


class Transform(Protocol):
    def transform(self, values: Matrix, /) -> Matrix: ...


def spread_rows(values: Array, most_values: int) -> slice:
    """Evenly spaced rows that hold no more than about so many values."""
    return slice(None, None, max(1, math.ceil(values.size / most_values)))


def weights_at(weights: Array | None, rows: Array | slice) -> Array | None:
    return None if weights is None else np.asarray(weights[rows])
