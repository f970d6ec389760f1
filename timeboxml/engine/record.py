"""The record of a fit: its trials, its ensemble, its score and where its time went."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from timeboxml.metrics.wording import metric_name, range_text, score_text
from timeboxml.options import CONFIDENCE
from timeboxml.tags import tagged

#: The `prior_reason` of a target that leaves nothing to learn.
CONSTANT_TARGET = "every training label is the same"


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
    #: The name of its family.
    name: str
    weight: float
    score: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    #: Whether it was trained again on all rows, instead of being the mean of its fold models.
    refitted: bool | None = None
    #: The position of its target, if each of several targets was searched by itself.
    target: int | None = None


@tagged("fit_record")
@dataclass(frozen=True)
class FitRecord:
    #: "model", or "prior" if nothing was learned.
    answer: str = "prior"
    metric: str = ""
    seconds: float = 0.0
    phases: dict[str, float] = field(default_factory=dict)
    trials: tuple[TrialRecord, ...] = ()
    blend: tuple[MemberRecord, ...] = ()
    #: The name of the file or of the data set.
    name: str = "fit"
    #: The column that a command fitted, and the name that the labels had at any entry point.
    target: str | None = None
    labels_from: str | None = None
    #: The names of several numeric targets, or their positions if they had none.
    targets: tuple[Any, ...] = ()
    #: Only files from before `FitSpec` have these three.
    grouped: bool = False
    group: str | None = None
    weight: str | None = None
    #: The rule by which the strategy chose its candidates and its folds.
    condition: str | None = None
    #: Whether `auto` allowed for drift. Earlier releases always did, for rows in time order.
    drifts: bool = True
    budget: float | None = None
    max_trials: int | None = None
    #: The score on the validation rows, and then as corrected for selection bias, with its range.
    blend_score: float | None = None
    expected_score: float | None = None
    score_interval: tuple[float, float] | None = None
    score_error: float | None = None
    permutation_importance: tuple[tuple[str, float], ...] = ()
    #: The same for whole related tables.
    table_importance: tuple[tuple[str, float], ...] = ()
    rows_fitted: int | None = None
    #: Why the fallback model answers, or why only the prior does.
    fallback: str | None = None
    prior_reason: str | None = None
    #: For a refit: the record of the search that chose its members.
    refit_of: FitRecord | None = None
    strategy: str | None = None
    interrupted: bool = False
    #: Whether a search without a budget ended because its blend had stopped improving.
    converged: bool = False
    second_layer: bool = False
    #: The members from which the model was distilled, if it was.
    teachers: tuple[MemberRecord, ...] = ()
    #: The columns that lead in the fallback forest, with their shares of its impurity decrease.
    importance: Sequence[tuple[Any, float]] = ()
    #: The curves that the report draws.
    diagnostics: dict[str, Any] = field(default_factory=dict)
    over_time: dict[str, Any] | None = None
    #: For each target of regular series: its validation errors, beside the seasonal-naive ones.
    by_series: Sequence[dict[str, Any] | None] = ()
    generations: Sequence[dict[str, Any]] = ()
    #: What the user is told, and the exceptions in our own code with their tracebacks.
    warnings: Sequence[str] = ()
    failures: Sequence[dict[str, str]] = ()
    #: What else the strategy noted, for a person who reads the record.
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_run_record(cls, record: Mapping[str, Any]) -> FitRecord:
        """Read the form that the harness writes, which docs/formats.md describes."""
        notes = dict(record["search"])
        known = {**_own(cls, record), **{name: notes.pop(name) for name in _own(cls, notes)}}
        known["trials"] = tuple(TrialRecord(**_own(TrialRecord, t)) for t in record["trials"])
        known.setdefault("blend_score", notes.get("fitness"))  # The first records of dsge.
        for name in ("blend", "teachers"):
            known[name] = tuple(_member(**member) for member in known.get(name, ()))
        return cls(**{**known, "notes": notes})

    @property
    def output_names(self) -> list[str]:
        """The name of each target's column in a table of predictions."""
        return list(map(str, self.targets)) or [self.target or "prediction"]

    @property
    def started_trials(self) -> int:
        """The number of trials, without those that the deadline kept from starting."""
        return sum(trial.status != "timeout" or trial.seconds > 0 for trial in self.trials)

    @property
    def scored(self) -> list[tuple[TrialRecord, float]]:
        """The trials that have a score, each with that score."""
        return [(trial, trial.score) for trial in self.trials if trial.score is not None]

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


def _member(name: str, weight: float, score: float | None = None, **rest: Any) -> MemberRecord:
    """Read a member of a run record. The first records have its settings beside its weight."""
    refitted = rest.pop("refitted", None)
    return MemberRecord(name, weight, score, rest.get("settings", rest), refitted)


def _own(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: values[each.name] for each in fields(kind) if each.name in values}
