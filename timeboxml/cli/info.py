"""The command info."""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from timeboxml.api.prediction import FittedClassifier, FittedEstimator
from timeboxml.cli.threshold import threshold_sentence
from timeboxml.data.tables.names import listed
from timeboxml.errors import counted

_UNKNOWN = "not recorded by the release that fitted it"
_LABEL_WIDTH, _WIDTH = 14, 100


def info_command(given: Namespace) -> int:
    model = FittedEstimator.load(given.model, given.allow_pickle, given.text_model)
    info = model.info()
    if given.json:
        print(json.dumps(info, indent=1, ensure_ascii=False))
        return 0
    for label, text in _facts(info, model):
        head = f"{label}:".ljust(_LABEL_WIDTH)
        lines = textwrap.wrap(
            text, _WIDTH - _LABEL_WIDTH, break_long_words=False, break_on_hyphens=False
        )
        print(head + f"\n{' ' * _LABEL_WIDTH}".join(lines))
    for title, lines in _sections(info):
        if lines:
            print(f"\n{title}", *lines, sep="\n  ")
    return 0


def _facts(info: dict[str, Any], model: FittedEstimator) -> Iterator[tuple[str, str]]:
    yield "Refitted" if info["refitted"] else "Fitted", info["fitted_at"] or _UNKNOWN
    if info["updated_at"]:
        yield "Updated", info["updated_at"]
    yield "Versions", ", ".join(map(" ".join, info["versions"].items())) or _UNKNOWN
    yield "Task", info["task"] + (f" of {listed(info['targets'])}" if info["targets"] else "")
    if isinstance(model, FittedClassifier):
        yield "Classes", f"{listed(info['classes'])}. {threshold_sentence(model)}"
    yield "Score", model.result_.record.score_sentence
    yield "Effort", f"{counted(info['trials'], 'trial')} in {info['seconds']:.1f} s"
    yield "Options", ", ".join(f"{n}={v!r}" for n, v in info["options"].items())
    yield "Rows", f"{info['rows']:,}" if info["rows"] else _UNKNOWN
    yield "Data digest", info["data_digest"] or _UNKNOWN
    if info["file"]:
        yield "File", info["file"]
    if info["file_digest"]:
        yield "File SHA-256", info["file_digest"]


def _sections(info: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    by_type = defaultdict[str, list[str]](list)
    for column in info["columns"]:
        kind = f"left out ({column['reason']})" if column["type"] == "ignore" else column["type"]
        by_type[f"{kind}, past values only" if column["past_only"] else kind].append(
            str(column["name"])
        )
    lines = [f"{kind}: {', '.join(names)}" for kind, names in by_type.items()]
    yield "Columns", lines or [f"{counted(info['column_count'], 'number')}, without names"]
    yield "Tables", info["tables"]
    yield "Members", [f"{one['weight']:4.0%} {one['model']}" for one in info["members"]]
