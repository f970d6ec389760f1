"""ARFF files. SciPy's reader is not used: it refuses strings and all text outside ASCII."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from timeboxml.data.tables.delimited import DelimitedReader
from timeboxml.errors import error_at

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_CELL = re.compile(rf"(?:^|\s*,|\t)\s*({_QUOTED}|[^,\t]*)")
_SPACED_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\S)%)*")


class ArffReader(DelimitedReader):
    def _read_header(self, expected: Sequence[str]) -> list[str]:
        names, nominal = [], []
        for self._line, line in enumerate(self._file, 1):  # noqa: B020
            if attribute := _ATTRIBUTE.match(line.strip()):
                names.append(_unquoted(attribute[1]))
                nominal += names[-1:] * attribute[2].startswith("{")
            elif line.lower().split()[:1] == ["@data"] and names:
                self.nominal, self._padded = nominal, True
                return names
        problem = "no @attribute lines followed by @data; is it an ARFF file?"
        raise error_at(self.path, None, problem)

    def _is_plain(self, block: str) -> bool:
        return not any(mark in block for mark in "'\"%{\t")

    def _records(self, lines: Iterable[str], padded: bool) -> Iterator[tuple[int, list[str]]]:
        for consumed, line in enumerate(lines, 1):
            text = (_BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip()
            if text.startswith("{"):
                problem = "sparse ARFF is not supported; save it dense"
                raise error_at(self.path, self._line + 1, problem)
            cells = _CELL.findall(text)
            spaced = _SPACED_CELL.findall(text) if len(cells) != len(self.names) else ()
            if len(spaced) == len(self.names):  # Weka takes spaces for separators too.
                cells = list(spaced)
            yield consumed, [_unquoted(cell.strip()) for cell in cells]


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
