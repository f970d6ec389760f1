"""When a model was fitted, with which software and on which data."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from timeboxml.arrays import Matrix
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem
from timeboxml.validation.table import Table

#: A file is hashed only if it has no more bytes than this for each second of the budget. Hashing
#: then takes about 2% of that.
_FILE_BYTES_PER_SECOND = 10_000_000
_BLOCK_BYTES = 2**20


@tagged("provenance")
@dataclass(frozen=True)
class Provenance:
    """A model's dates, versions and data digests. Earlier releases recorded only the versions."""

    #: In UTC: the start of the fit or of the last refit, and the last update of a forecast.
    fitted_at: str | None = None
    updated_at: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    rows: int | None = None
    #: The SHA-256 of the rows as they were encoded, with their targets, weights and groups.
    data_digest: str | None = None
    #: The SHA-256 of the file that a command read.
    file_digest: str | None = None

    @classmethod
    def of(cls, problem: Problem, path: Path | None, seconds: float) -> Provenance:
        """Hash the rows and their file. Call this before the search, which uses the time left."""
        fits = path and path.is_file() and path.stat().st_size <= _FILE_BYTES_PER_SECOND * seconds
        return cls(
            fitted_at=timestamp(),
            rows=problem.rows,
            data_digest=_data_digest(problem),
            file_digest=_file_digest(path) if path and fits else None,
        )


def timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _data_digest(problem: Problem) -> str:
    digest = hashlib.sha256()
    matrices: list[Matrix | None] = list(Table(problem.features, problem.strings).matrices)
    matrices += [problem.past_only, problem.target.values, problem.weights, problem.groups]
    for matrix in matrices:
        digest.update(repr(getattr(matrix, "shape", None)).encode())
        if matrix is None:
            continue
        is_dense = isinstance(matrix, np.ndarray)
        for array in [matrix] if is_dense else [matrix.data, matrix.indices, matrix.indptr]:
            step = 1 + _BLOCK_BYTES * len(array) // max(1, array.nbytes)
            for start in range(0, len(array), step):
                block = array[start : start + step]
                # The default width of an integer differs between systems.
                dtype = np.int64 if block.dtype.kind == "i" else None
                digest.update(np.ascontiguousarray(block, dtype).tobytes())
    return digest.hexdigest()


def _file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
