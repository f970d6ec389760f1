"""The part of a report that shows the search: its effort, its trials and the blend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from timeboxml.engine.advice import time_advice
from timeboxml.metrics.wording import metric_name, score_text
from timeboxml.models.names import model_name
from timeboxml.report import plots
from timeboxml.report.pages import Cell, Section
from timeboxml.report.run import Run

_LISTED_TRIALS = 10
_UNSHOWN_SETTINGS = ("name", "weight", "view", "keep", "log_target", "fewest_share")
_SETTING_NAMES = {
    "rate": "learning rate",
    "leaf_rows": "rows per leaf",
    "columns": "column sampling",
    "l2": "L2 penalty",
    "phenotype": "",
    "estimator": "",
}


def search_section(run: Run, title: str = "How the model was found") -> Section:
    record = run.record
    metric, budget = record.metric, record.budget
    facts = {
        "Time": f"{record.seconds:.1f} s" + (f" of {round(budget, 1):g} s" if budget else ""),
        "Trials": str(record.started_trials),
        "Strategy": record.strategy,
        "Peak memory": f"{run.peak_memory_mb} MB" if run.peak_memory_mb else None,
    }
    remarks = [
        record.strategy and time_advice(record, run.status != "ok"),
        _validation_text(run),
        "A second layer of trees corrects the blend." if record.second_layer else None,
    ]
    blend = sorted(record.blend, key=lambda member: -member.weight)
    best = sorted(record.scored, key=lambda pair: -pair[1])[:_LISTED_TRIALS]
    longest = max(record.phases.values(), default=0)
    tables = {
        "Blend": (
            ["Weight", "Model", "Settings"],
            [[f"{one.weight:.1%}", *_model(one.name, one.settings)] for one in blend],
        ),
        "Best trials": (
            [metric_name(metric) or "Score", "Seconds", "Model", "Settings"],
            [
                [score_text(metric, score), f"{one.seconds:.2f}", *_model(one.family, one.settings)]
                for one, score in best
            ],
        ),
        "Where the time went": (
            ["Step", "Seconds"],
            [
                [name, Cell.with_bar(f"{seconds:.1f}", seconds / longest)]
                for name, seconds in record.phases.items()
                if seconds >= 0.05
            ],
        ),
    }
    return Section(
        title,
        {name: value for name, value in facts.items() if value},
        list(filter(None, remarks)),
        list(plots.search_figures(record)),
        {caption: table for caption, table in tables.items() if table[1]},
        is_closed=True,
    )


def _validation_text(run: Run) -> str | None:
    """Return how the trials were compared. The record's condition also names internal rules."""
    parts = (run.record.condition or "").split("; ")
    method = next((part for part in parts if "validation" in part), None)
    return method and f"The trials were compared by {method}."


def _model(family: str, settings: Mapping[str, Any]) -> tuple[str, str]:
    """Return a model's name, and the settings that the name does not tell."""
    shown = [
        f"{_SETTING_NAMES.get(key, key.replace('_', ' '))} {value}".strip()
        for key, value in settings.items()
        if key not in _UNSHOWN_SETTINGS
    ]
    return model_name(family, settings), ", ".join(shown)
