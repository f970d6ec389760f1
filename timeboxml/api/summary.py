"""A fitted estimator as a notebook shows it."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from timeboxml.errors import counted
from timeboxml.metrics.wording import metric_definition, number_text

if TYPE_CHECKING:
    from timeboxml.engine.record import FitRecord

_SHOWN_ROWS = 8
_CELL = '<td style="text-align:left;padding:1px 10px 1px 0">'


def summary_html(title: str, record: FitRecord, ensemble: pd.DataFrame, advice: str) -> str:
    drops = record.permutation_importance
    effort = f"{counted(record.started_trials, 'trial')} in {record.seconds:.1f} s"
    tables = [
        _bars("Blend", [(m, w, f"{w:.0%}") for m, w in zip(ensemble["model"], ensemble["weight"])]),
        _bars("Loss of score when shuffled", [(name, d, number_text(d)) for name, d in drops]),
    ]
    return (
        f"<div><p><b>{escape(title)}</b>: {effort}<br>{escape(record.score_sentence)}"
        f"<br>{escape(advice)}<br><small>{escape(metric_definition(record.metric))}</small></p>"
        '<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:start">'
        f"{''.join(tables)}</div></div>"
    )


def _bars(caption: str, rows: Sequence[tuple[str, float, str]]) -> str:
    if not rows:
        return ""
    unit = 80 / max(1e-300, *(size for _, size, _ in rows))
    lines = [
        f"<tr>{_CELL}{escape(name)}</td>{_CELL}{text}</td>{_CELL}<div style="
        f'"background:#4c83b6;height:.8em;width:{max(0.0, size) * unit:.0f}px"></div></td></tr>'
        for name, size, text in rows[:_SHOWN_ROWS]
    ]
    if len(rows) > _SHOWN_ROWS:
        lines.append(f"<tr>{_CELL}and {len(rows) - _SHOWN_ROWS} more</td></tr>")
    head = f'<tr><th colspan="3" style="text-align:left">{caption}</th></tr>'
    return f"<table>{head}{''.join(lines)}</table>"
