"""What the report tells of a fit's rows and errors. The review computes it from samples."""

from __future__ import annotations

from dataclasses import dataclass, field

from timeboxml.inspection.segments import Segment
from timeboxml.inspection.validation_errors import ClassCounts, RegressionErrors
from timeboxml.tags import tagged


@tagged("target_overview")
@dataclass(frozen=True)
class TargetOverview:
    #: The rows that have this target.
    rows: int
    #: The rows of each class or label, or else the target's quantiles at 5%, 50% and 95%.
    distribution: tuple[float, ...]
    #: The number of validation rows whose errors were summarised, and that summary.
    validation_rows: int = 0
    errors: RegressionErrors | ClassCounts | None = None
    #: For a numeric target: the score of the best constant prediction, by the fit's metric.
    baseline_score: float | None = None
    #: The thresholds at which a classifier's mistakes were counted, and its error rate there.
    thresholds: tuple[float, ...] = ()
    mistake_share: float | None = None
    #: Where the errors are largest, and for two classes where most positive rows are missed. None
    #: if there was no time to look.
    segments: tuple[Segment, ...] | None = None
    missed_segments: tuple[Segment, ...] = ()


@tagged("overview")
@dataclass(frozen=True)
class Overview:
    given_rows: int
    is_weighted: bool
    is_chronological: bool
    targets: tuple[TargetOverview, ...]
    #: The share of missing values in the columns that have most, and how many columns have any.
    missing: dict[int, float] = field(default_factory=dict)
    incomplete_columns: int = 0
    #: Whether the missing values were counted on a sample of the rows.
    is_sampled: bool = False
