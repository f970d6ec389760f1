"""The columns that tell a reader which row a prediction is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from timeboxml.data.tables.names import name_key
from timeboxml.fitting.frames import schema_of
from timeboxml.fitting.result import FitResult
from timeboxml.preprocessing.schema.column import Ignored
from timeboxml.preprocessing.schema.typer import is_id_name


def kept_columns(asked: Sequence[str], result: FitResult, names: Sequence[str]) -> list[str]:
    """Return the columns that are `asked` for, or by default the ids and times among `names`."""
    if asked:
        return [] if list(asked) == ["none"] and "none" not in names else list(asked)
    inputs, spec, schema = result.inputs, result.spec, schema_of(result.inputs)
    keys: list[Any] = [spec.group, *(spec.series or ())]
    keys += inputs.date_columns(spec.time_order) if isinstance(spec.time_order, str) else []
    keys += inputs.related.schema.main_keys if inputs.related else []
    keys += [n for n, own in zip(schema.names, schema.columns) if own == Ignored("identifier")]
    wanted = {name_key(key) for key in keys if key is not None}
    # An id that the fit never saw, or was told to ignore, is known only by its name.
    others = set(map(name_key, [*schema.used, *(spec.target or ())]))
    return [
        name
        for name in names
        if name_key(name) in wanted or (name_key(name) not in others and is_id_name(name))
    ]
