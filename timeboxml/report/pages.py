"""Self-contained HTML pages: no script, and nothing to fetch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader

from timeboxml.challenge.records import Record
from timeboxml.metrics.leaderboard import Entry, leaderboard
from timeboxml.report import plots
from timeboxml.report.advice import time_advice

LEADERBOARD_ROWS = 10

Table = tuple[list[str], list[list[str]]]


@dataclass(frozen=True)
class Section:
    title: str
    facts: dict[str, str]
    remarks: list[str]
    figures: list[tuple[str, str]]
    tables: dict[str, Table]


def run_page(records: Sequence[Record], scores: Mapping[str, Record]) -> str:
    sections = [_run_section(record, scores.get(f"{record['name']}_test")) for record in records]
    return _render("timeboxml report", sections)


def tournament_page(matches: Sequence[Record], ties: str) -> str:
    entries = leaderboard(matches, ties)
    keys = ("entrant", "set", "seed", "metric", "score", "status", "seconds", "detail")
    rows = [[_text(match[key]) for key in keys] for match in matches]
    tables = {
        "Leaderboard": leaderboard_rows(entries),
        "Matches": ([k.capitalize() for k in keys], rows),
    }
    remark = "Entrants are ranked on each data set and seed. The interval resamples both."
    figure = ("Mean ranks", plots.svg(plots.mean_ranks, entries))
    return _render("timeboxml tournament", [Section("Results", {}, [remark], [figure], tables)])


def leaderboard_rows(entries: Sequence[Entry]) -> Table:
    head = ["Place", "Entrant", "Mean rank", "90% interval", "Failures", *entries[0].scores]
    rows = [
        [
            str(e.place),
            e.entrant,
            f"{e.mean_rank:.2f}",
            "{:.2f} to {:.2f}".format(*e.interval),
            str(e.failures),
        ]
        + [f"{score:.4f}" for score in e.scores.values()]
        for e in entries
    ]
    return head, rows


def _run_section(record: Record, test: Record | None) -> Section:
    search, budget = record["search"], record["budget"]
    scored = sorted(
        (t for t in record["trials"] if t["score"] is not None), key=lambda t: -t["score"]
    )
    validation = search.get(
        "blend_score", search.get("fitness", scored[0]["score"] if scored else None)
    )
    facts = {
        "Target": record.get("target"),
        f"Test {test and test['metric']}": test and test["score"],
        f"Validation {search.get('metric')}": validation,
        "Time": f"{record['seconds']:.1f} s" + (f" of {round(budget, 1):g} s" if budget else ""),
        "Trials": len(record["trials"]),
        "Strategy": search.get("strategy"),
        "Condition": record["condition"],
        "Peak memory": record.get("peak_memory_mb") and f"{record['peak_memory_mb']} MB",
    }
    remarks = [f"Status {record['status']}: {record['detail']}."] if record["detail"] else []
    remarks += (
        [f"The answer is the prior: {search['prior_reason']}."] if "prior_reason" in search else []
    )
    remarks += [f"{search['fallback'].capitalize()}."] if "fallback" in search else []
    remarks += [time_advice(record)] if "strategy" in search else []
    blend = sorted(search.get("blend", ()), key=lambda member: -member["weight"])
    tables = {
        "Blend": (
            ["Weight", "Model", "Settings"],
            [[f"{m['weight']:.1%}", m["name"], _settings(m.get("settings", m))] for m in blend],
        ),
        "Leaderboard": (
            ["Score", "Seconds", "Model", "Settings"],
            [
                [_text(t["score"]), f"{t['seconds']:.2f}", t["family"], _settings(t["settings"])]
                for t in scored[:LEADERBOARD_ROWS]
            ],
        ),
    }
    shown = {name: _text(value) for name, value in facts.items() if value is not None}
    filled = {title: table for title, table in tables.items() if table[1]}
    return Section(record["name"], shown, remarks, list(plots.run_figures(record)), filled)


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} {value}" for key, value in settings.items() if key not in ("name", "weight")
    )


def _text(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _render(title: str, sections: Sequence[Section]) -> str:
    templates = Environment(loader=PackageLoader("timeboxml.report", "."), autoescape=True)
    return templates.get_template("page.html").render(title=title, sections=sections)
