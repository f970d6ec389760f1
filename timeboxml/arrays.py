"""Names for the array types that every layer passes around."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
#: A dense array or a SciPy CSR matrix. SciPy ships no type information.
Matrix = Any
