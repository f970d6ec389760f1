"""The array types that every layer passes around, and the distance between two arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: A dense array or a SciPy CSR matrix. SciPy ships no type information.
Matrix = Any


def squared_error(prediction: Array, truth: Array) -> float:
    return float(np.mean((prediction - truth) ** 2))
