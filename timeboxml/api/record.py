"""The record of a fit: its trials, its ensemble, its score and where its time went."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from timeboxml.inspection.score import CONFIDENCE
from timeboxml.metrics.wording import metric_name, range_text, score_text
from timeboxml.tags import tagged


@tagged("trial_record")
@dataclass(frozen=True)
class TrialRecord:
    #: Seconds from the start of the fit to the trial's end.
    at: float
    family: str
    settings: dict[str, Any]
    status: str
    score: float | None
    seconds: float
    detail: str = ""
    traceback: str | None = None


@tagged("member_record")
@dataclass(frozen=True)
class MemberRecord:
    #: Of its family.
    name: str
    weight: float
    score: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    #: On all rows, instead of being the mean of its fold models.
    refitted: bool | None = None


@tagged("fit_record")
@dataclass(frozen=True)
class FitRecord:
    #: "model", or "prior" if nothing was learned.
    answer: str
    metric: str
    seconds: float
    phases: dict[str, float]
    trials: tuple[TrialRecord, ...]
    blend: tuple[MemberRecord, ...]
    name: str = "fit"
    #: The column that the command fitted, and the name that the labels had at any entry point.
    target: str | None = None
    labels_from: str | None = None
    #: The names of several targets, or their positions if they had none.
    targets: tuple[Any, ...] = ()
    #: Whether groups were given, and the command's columns of groups and of weights.
    grouped: bool = False
    group: str | None = None
    weight: str | None = None
    condition: str | None = None
    budget: float | None = None
    max_trials: int | None = None
    #: On the validation rows, and then as corrected for selection bias, with its range.
    blend_score: float | None = None
    expected_score: float | None = None
    score_interval: tuple[float, float] | None = None
    permutation_importance: tuple[tuple[str, float], ...] = ()
    rows_fitted: int | None = None
    #: Why the fallback model answers, if it does.
    fallback: str | None = None
    #: Of a refit: the record of the search that chose its members.
    refit_of: FitRecord | None = None
    #: What else the strategy noted. Each has its own, and only the report shows them.
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_run_record(cls, record: Mapping[str, Any]) -> FitRecord:
        """From the form that the harness writes and the report reads; docs/formats.md has it."""
        notes = dict(record["search"])
        known = {**_own(cls, record), **{name: notes.pop(name) for name in _own(cls, notes)}}
        known["trials"] = tuple(TrialRecord(**_own(TrialRecord, t)) for t in record["trials"])
        known["blend"] = tuple(_member(**member) for member in known.get("blend", ()))
        return cls(**known, notes=notes)

    def run_record(self) -> dict[str, Any]:
        record = asdict(self)
        del record["refit_of"]
        search = {name: value for name in _OF_SEARCH if (value := record.pop(name)) not in _NONE}
        return {"search": {**record.pop("notes"), **search}, **record, "status": "ok", "detail": ""}

    @property
    def score_sentence(self) -> str:
        score = self.blend_score if self.expected_score is None else self.expected_score
        if score is None:
            return "There is no validation score"
        mean = f", as a mean over {len(self.targets)} targets" if self.targets else ""
        text = self.score_text(score, self.score_interval)
        return f"Validation {metric_name(self.metric)}{mean}: {text}"

    def score_text(self, score: float, ends: tuple[float, float] | None) -> str:
        text = score_text(self.metric, score)
        if ends and all(map(math.isfinite, ends)):
            text += f" ({CONFIDENCE:.0%} range on new rows: {range_text(self.metric, ends)})"
        return text


_NONE = (None, ())
_OF_SEARCH = (
    *("metric", "blend", "blend_score", "expected_score", "score_interval"),
    *("permutation_importance", "rows_fitted", "fallback"),
)


def _member(name: str, weight: float, score: float | None = None, **rest: Any) -> MemberRecord:
    """Format 1 has the settings beside the weight."""
    refitted = rest.pop("refitted", None)
    return MemberRecord(name, weight, score, rest.get("settings", rest), refitted)


def _own(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: values[each.name] for each in fields(kind) if each.name in values}
