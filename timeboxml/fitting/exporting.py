"""Exporting a result to ONNX, whose library is optional."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from timeboxml.data.tables.names import find_columns
from timeboxml.errors import InputError
from timeboxml.fitting.frames import schema_of
from timeboxml.fitting.model_info import model_info
from timeboxml.fitting.result import FitResult
from timeboxml.preprocessing.schema.cells import Cells, text_of

if TYPE_CHECKING:
    from timeboxml.export.model import Export

INFO_KEY = "timeboxml.info"


def exported(
    result: FitResult, thresholds: Any, tables: Iterable[pd.DataFrame], path: Path | None = None
) -> Export:
    """Convert the result. `tables` show how levels are spelt, and may come from the file `path`."""
    if not find_spec("onnx"):
        raise InputError("the export needs the library onnx; run pip install onnx")
    from timeboxml.export.model import export

    spellings: dict[Any, dict[str, None]] = {name: {} for name in level_columns(result)}
    for table in tables:
        for name, own in zip(spellings, find_columns(spellings, table.columns, path)):
            spellings[name].update(dict.fromkeys(map(text_of, Cells(table[own], own).distinct[1])))
    done = export(result, thresholds, {name: list(own) for name, own in spellings.items()})
    done.model.metadata_props.add(key=INFO_KEY, value=json.dumps(model_info(result, thresholds)))
    return done


def level_columns(result: FitResult) -> list[Any]:
    return [name for name, column in schema_of(result.inputs).used.items() if column.categorical]
