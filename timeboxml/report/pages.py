"""Self-contained HTML pages: no script, and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader

from timeboxml.challenge.records import Record
from timeboxml.metrics.wording import metric_definition, metric_name, range_text, score_text
from timeboxml.models.names import model_name
from timeboxml.options import CONFIDENCE
from timeboxml.report import plots
from timeboxml.report.advice import time_advice
from timeboxml.report.evaluation import Table
from timeboxml.report.relations import draw_relations
from timeboxml.report.run import Run
from timeboxml.report.series import series_remarks, series_tables

LEADERBOARD_ROWS, SHOWN_FEATURES = 10, 20
_UNSHOWN_SETTINGS = ("name", "weight", "view", "keep", "log_target", "fewest_share")
_SETTING_NAMES = {
    "rate": "learning rate",
    "leaf_rows": "rows per leaf",
    "columns": "column sampling",
    "l2": "L2 penalty",
    "phenotype": "",
    "estimator": "",
}


@dataclass(frozen=True)
class Section:
    title: str
    facts: dict[str, str]
    remarks: list[str]
    figures: list[tuple[str, str]]
    tables: dict[str, Table]
    #: Whether the tables are the main thing, and so come before the figures.
    tables_first: bool = False
    #: Whether the tables stay closed until they are clicked.
    folded: bool = False


def run_page(runs: Sequence[Run], scores: Mapping[str, Record]) -> str:
    sections = [_run_section(run, scores.get(f"{run.record.name}_test")) for run in runs]
    return render("timeboxml report", sections)


def _run_section(run: Run, test: Record | None) -> Section:
    record = run.record
    metric, budget, ends = record.metric, record.budget, record.score_interval
    scored = sorted(record.scored, key=lambda pair: -pair[1])
    scores = (record.expected_score, record.blend_score, *(score for _, score in scored))
    naive = (score for trial, score in scored if trial.family == "seasonal_naive")
    names = [f" of {name}" for name in record.targets] or [""]
    by_series = {of: errors for of, errors in zip(names, record.by_series) if errors}
    facts = {
        "Target": record.target or record.labels_from,
        "Targets, whose scores are averaged": ", ".join(map(str, record.targets)) or None,
        "Positive class": run.positive,
        f"Test {metric_name(test['metric']) if test else ''}": test and test["score"],
        f"Validation {metric_name(metric)}": _first_score(metric, scores),
        "Seasonal-naive forecast": None if by_series else _first_score(metric, naive),
        f"{CONFIDENCE:.0%} range on new rows": ends and range_text(metric, ends),
        "Time": f"{record.seconds:.1f} s" + (f" of {round(budget, 1):g} s" if budget else ""),
        "Trials": record.started_trials,
        "Strategy": record.strategy,
        "Condition": record.condition,
        "File": run.megabytes and f"{run.megabytes:.2f} MB",
        "Peak memory": run.peak_memory_mb and f"{run.peak_memory_mb} MB",
    }
    remarks = [
        run.detail and f"Status {run.status}: {run.detail}.",
        record.prior_reason and f"The answer is the prior: {record.prior_reason}.",
        record.fallback and f"{record.fallback.capitalize()}.",
        "A second layer of trees corrects the blend." if record.second_layer else None,
        record.strategy and time_advice(run),
        *dict.fromkeys(line for of, one in by_series.items() for line in series_remarks(one, of)),
        run.no_forecast,
        *dict.fromkeys(
            metric_definition(name) for name in (metric, test and test["metric"]) if name
        ),
    ]
    blend = sorted(record.blend, key=lambda member: -member.weight)
    tables = {
        **{
            f"{t}, on validation rows": table
            for of, one in by_series.items()
            for t, table in series_tables(one, of).items()
        },
        "Blend": (
            ["Weight", "Model", "Settings"],
            [[f"{one.weight:.1%}", *_model(one.name, one.settings)] for one in blend],
        ),
        "Leaderboard": (
            [metric_name(metric) or "Score", "Seconds", "Model", "Settings"],
            [
                [score_text(metric, score), f"{one.seconds:.2f}", *_model(one.family, one.settings)]
                for one, score in scored[:LEADERBOARD_ROWS]
            ],
        ),
    }
    figures = list(plots.run_figures(run))
    if related := run.related:
        figures.insert(0, ("Tables, with arrows to parents", plots.svg(draw_relations, related)))
        drops = dict(record.permutation_importance)
        ranked = sorted(related.names, key=lambda name: -drops.get(name, 0))
        tables["Relations"] = ["Relation"], [[str(one)] for one in related.schema.relations]
        tables["Leading features of related tables"] = (
            ["Feature", "Importance"],
            [[name, _text(drops.get(name, ""))] for name in ranked[:SHOWN_FEATURES]],
        )
    shown = {name: _text(value) for name, value in facts.items() if value is not None}
    filled = {title: table for title, table in tables.items() if table[1]}
    return Section(record.name, shown, list(filter(None, remarks)), figures, filled)


def _first_score(metric: str, scores: Iterable[float | None]) -> str | None:
    return next((score_text(metric, score) for score in scores if score is not None), None)


def _model(family: str, settings: Mapping[str, Any]) -> tuple[str, str]:
    """Return a model's name, and the settings that the name does not tell."""
    shown = [
        f"{_SETTING_NAMES.get(key, key.replace('_', ' '))} {value}".strip()
        for key, value in settings.items()
        if key not in _UNSHOWN_SETTINGS
    ]
    return model_name(family, settings), ", ".join(shown)


def _text(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def render(title: str, sections: Sequence[Section], warnings: Sequence[str] = ()) -> str:
    templates = Environment(loader=PackageLoader("timeboxml.report", "."), autoescape=True)
    page = templates.get_template("page.html")
    return page.render(title=title, sections=sections, warnings=warnings)
