"""The warnings about a table as its model keeps them: without the values of single rows."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from timeboxml.preparation.prepare import Prepared

HIDDEN = "[hidden]"
_FOLDERS = re.compile(r"""^(?:[A-Za-z]:)?[^'":;]*[/\\](?=[^:;]*: )""")
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")
#: Matches the text before an option's value in a remedy. Such a value is no cell, and is kept.
_OPTION = re.compile(r"(?:--[\w-]+ |\w=|=\{[^}]*: )$")
#: A warning gives these cells without quotes: a stray time, an unmatched key, and the first or
#: last time of a related table.
_BARE_CELL = re.compile(
    r"\S+(?= in .* lies far)"
    r"|(?<= has )-?[\d.]+(?= where | and |\))"
    r"|(?:(?<=' begins at )|(?<=' ends at )).+?(?=, )"
)
#: An extreme target follows the number of its line, in brackets.
_EXTREME_TARGET = re.compile(r"(?:(?<=\d)|(?<=validation file)) \(-?\d[\d,.e+-]*\)")


def stored_warnings(prepared: Prepared) -> tuple[str, ...]:
    names = set(map(repr, _public_names(prepared))) if prepared.warnings else set()
    return tuple(without_values(line, names) for line in prepared.warnings)


def without_values(warning: str, quoted_names: Container[str]) -> str:
    """Return a warning without its folder and cells. Of quoted texts, `quoted_names` stay."""

    def shown(found: re.Match[str]) -> str:
        is_public = found[0] in quoted_names or _OPTION.search(found.string[: found.start()])
        return found[0] if is_public else HIDDEN

    line = _EXTREME_TARGET.sub("", _FOLDERS.sub("", warning))
    return _QUOTED.sub(shown, _BARE_CELL.sub(HIDDEN, line))


def _public_names(prepared: Prepared) -> list[object]:
    """Return the names that the model holds anyway: of its columns, targets, classes and tables."""
    inputs, classes = prepared.inputs, prepared.classes
    names: list[object] = [prepared.target_name or "y", *prepared.target_names]
    names += inputs.schema.names if inputs.schema else ()
    names += map(str, classes.labels) if classes else ()
    for name, table in inputs.related.schema.tables.items() if inputs.related else ():
        names += [name, table.time, *table.columns]
    return names
