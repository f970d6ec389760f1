"""ARFF files. SciPy's reader is not used: it refuses strings and all text outside ASCII."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from timeboxml.data.lines import filled_lines
from timeboxml.data.tables.grid import Row, frame_from_rows
from timeboxml.errors import error_at

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_CELL = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")


def read_arff(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """The cells as text, and the names of the nominal columns."""
    lines = (
        (n, line.strip()) for n, line in filled_lines(path) if not line.lstrip().startswith("%")
    )
    names, nominal = [], []
    for number, line in lines:
        if attribute := _ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            if attribute[2].startswith("{"):
                nominal.append(names[-1])
        elif line.lower() == "@data" and names:
            return frame_from_rows(path, _rows(path, (number, names), lines), names), nominal
    raise error_at(path, None, "no @attribute lines followed by @data; is it an ARFF file?")


def _rows(path: Path, header: Row, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    yield header
    for number, line in lines:
        if line.startswith("{"):
            raise error_at(path, number, "sparse ARFF is not supported; save it dense")
        cells = _CELL.findall(line) if "'" in line or '"' in line else line.split(",")
        yield number, [_unquoted(cell.strip()) for cell in cells]


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
