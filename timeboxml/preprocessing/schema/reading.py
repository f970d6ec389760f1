"""The state of reading one table: its decimal marks and date orders, and its problems."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.lines import quoted
from timeboxml.errors import InputError, error_at
from timeboxml.preprocessing.schema.cells import Cells, text_of
from timeboxml.preprocessing.schema.time_budget import Omissions

#: The conventions that a table cannot always show: the flag of each, and its kind of column.
DECIMAL, DATE_ORDER = "--decimal", "--dates"
_CHOICES = {DECIMAL: ("number", ",", "."), DATE_ORDER: ("date", "dmy", "mdy")}
#: Fewer unreadable cells only get a warning, so that a row alone fares as it does in its table.
FEWEST_TO_REFUSE = 5
_NEW_LEVEL, _NEW_OUTCOME = (
    "was absent or very rare in the training rows",
    "treated as an unknown category",
)
_CODE, _CODE_OUTCOME = "looks like a code for a missing value", "counted as missing"
FAR_VALUE = "is far from the fitted values"
#: Each of these problems gets one message, which names so many columns.
_SUMMARISED, _NAMED_COLUMNS = (_NEW_LEVEL, _CODE, FAR_VALUE), 10


@dataclass
class _Fault:
    place: str
    value: str
    problem: str
    outcome: str
    #: It is reported once more than this share of the filled cells has it.
    tolerated: float
    rows: int = 0
    fatal_rows: int = 0


class Reading:
    def __init__(
        self, path: Path | None = None, decimal: str | None = None, dates: str | None = None
    ) -> None:
        self.path, self.given = path, {DECIMAL: decimal, DATE_ORDER: dates}
        #: A file whose rows follow in the same table, with their line numbers negated.
        self.second_path: Path | None = None
        self.notes: list[str] = []
        self.omissions = Omissions()
        #: By convention and column: what its values prove, or None if they contradict each other.
        self._proofs: dict[str, dict[Any, str | None]] = defaultdict(dict)
        #: Conventions in which this table differs from the fitted one.
        self._differing: set[str] = set()
        self._faults: dict[tuple[Any, str], _Fault] = {}
        self._filled: Counter[tuple[Any, str]] = Counter()

    def blank(self) -> Reading:
        """Return a reading of the same file that has seen nothing yet."""
        reading = Reading(self.path, self.given[DECIMAL], self.given[DATE_ORDER])
        reading.second_path = self.second_path
        return reading

    def prove(self, convention: str, name: Any, proofs: set[str], fitted: str | None) -> None:
        if proofs:
            proof = self._proofs[convention][name] = min(proofs) if len(proofs) == 1 else None
            if fitted and proof and proof != fitted:
                self._differing.add(convention)

    def is_proved(self, convention: str, name: Any) -> bool:
        return name in self._proofs[convention]

    def settled(self, convention: str, name: Any, fitted: str | None) -> str | None:
        """Return a column's decimal mark or date order, if anything settles it.

        The user decides first, then the column's own values, the fitted table, and the other
        columns.
        """
        proofs = self._proofs[convention]
        if self.given[convention] or name in proofs:
            return self.given[convention] or proofs[name]
        if fitted and convention not in self._differing:
            return fitted
        others = set(proofs.values())
        return others.pop() if len(others) == 1 else None

    def unclear(self, convention: str, cells: Cells, value: object, problem: str) -> InputError:
        kind, *choices = _CHOICES[convention]
        if self.path:
            remedy = "give " + " or ".join(f"{convention} {choice}" for choice in choices)
        else:
            options = " or ".join(repr(f"{kind} {choice}") for choice in choices)
            remedy = f"convert the column, or fit with its column_types set to {options}"
        codes, values = cells.distinct
        at = [text_of(other) for other in values].index(text_of(value))
        return InputError(f"{self._place(cells, int(np.argmax(codes == at)))} {problem}; {remedy}")

    def unread(self, cells: Cells, rows: Array, kind: str, strays: Collection[str] = ()) -> None:
        """Record unreadable cells.

        `strays` were in the fitted table too, and never cause a refusal.
        """
        fault = self.fault(cells, rows, f"is not a {kind}", "counted as missing")
        if fault and rows.any():
            codes, values = cells.take(np.flatnonzero(rows)).distinct
            fault.fatal_rows += int(
                np.array([text_of(v) not in strays for v in values])[codes].sum()
            )

    def new_levels(self, cells: Cells, rows: Array) -> None:
        self.fault(cells, rows, _NEW_LEVEL, _NEW_OUTCOME)

    def coded(self, cells: Cells, rows: Array) -> None:
        remedy = f"if it is a real value, {self.remedy(cells.name, 'number')} at fit"
        self.fault(cells, rows, _CODE, f"{_CODE_OUTCOME} ({remedy})")

    def fault(
        self, cells: Cells, rows: Array, problem: str, outcome: str, tolerated: float = 0
    ) -> _Fault | None:
        key = cells.name, problem
        self._filled[key] += len(cells) - int(np.count_nonzero(cells.column.array.isna()))
        if not rows.any():
            return None
        if key not in self._faults:
            row = int(rows.argmax())
            value = quoted(text_of(cells.column.iloc[row]))
            self._faults[key] = _Fault(self._place(cells, row), value, problem, outcome, tolerated)
        self._faults[key].rows += int(rows.sum())
        return self._faults[key]

    def note(self, problem: str) -> None:
        message = f"{self.path}: {problem}" if self.path else problem
        self.notes.append(message)

    def error(self, problem: str) -> InputError:
        return error_at(self.path, None, problem) if self.path else InputError(problem)

    def remedy(self, name: Any, kind: str) -> str:
        if self.path:
            return f'give --type "{name}={kind}"'
        return f"give column_types={{{name!r}: {kind!r}}}"

    def warnings(self) -> list[str]:
        """Return the warnings for the user, or raise if a column could mostly not be read."""
        if omitted := self.omissions.message():
            self.note(omitted)
        messages, alike = list(dict.fromkeys(self.notes)), defaultdict(list)
        for key, fault in self._faults.items():
            filled, said = self._filled[key], f"{fault.place} {fault.problem}"
            said += f", like {fault.rows:,} of its {filled:,} values" if fault.rows > 1 else ""
            if fault.fatal_rows >= FEWEST_TO_REFUSE and fault.fatal_rows > filled / 2:
                raise InputError(f"{said}; mend the column")
            if fault.rows > fault.tolerated * filled:
                group = next(filter(fault.problem.startswith, _SUMMARISED), key)
                short = f"{key[0]!r} ({fault.rows:,} of {filled:,}, such as {fault.value})"
                alike[group].append((fault.rows, f"{said}; {fault.outcome}", short))
        for faults in alike.values():
            faults.sort(key=lambda fault: -fault[0])
            others = [short for _, _, short in faults[1:_NAMED_COLUMNS]]
            others += [f"{len(faults) - _NAMED_COLUMNS} more"] if faults[_NAMED_COLUMNS:] else []
            messages.append(faults[0][1] + (f"; likewise in {', '.join(others)}" if others else ""))
        return messages

    def _place(self, cells: Cells, row: int) -> str:
        value = f"{quoted(text_of(cells.column.iloc[row]))} in the column {cells.name!r}"
        if not self.path:
            return value
        line = cells.column.index[row]
        if self.second_path and line < 0:
            return str(error_at(self.second_path, -line, value))
        return str(error_at(self.path, line, value))
