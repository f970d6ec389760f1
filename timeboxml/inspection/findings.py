"""What a fitted estimator keeps about its model, beside the model itself."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.inspection.intervals import Intervals
from timeboxml.inspection.overview import Overview
from timeboxml.inspection.prediction_profile import PredictionProfile
from timeboxml.inspection.profiles import Profile
from timeboxml.inspection.row_sketch import RowSketch
from timeboxml.inspection.score import ExpectedScore
from timeboxml.inspection.time_range import TrainingEnd
from timeboxml.tags import tagged


@tagged("out_of_fold")
@dataclass(frozen=True)
class OutOfFold:
    given_rows: int
    #: Positions among the rows that `fit` was given.
    rows: Array
    predictions: Array
    #: Whether a file may hold them. They nearly reveal each row's label, so that needs `keep_rows`.
    storable: bool = True

    def spread(self) -> Array:
        """Return a prediction for every given row, with NaN where the row did not validate."""
        every = np.full((self.given_rows, self.predictions.shape[1]), np.nan)
        every[self.rows] = self.predictions
        return every


@tagged("target_findings")
@dataclass(frozen=True)
class TargetFindings:
    score: ExpectedScore | None = None
    intervals: Intervals | None = None


@tagged("findings")
@dataclass(frozen=True)
class Findings:
    """What the review found. A part is None if nothing was validated, or time ran out."""

    #: The best constant prediction, and a few encoded rows to explain others against.
    constant: Array
    reference: Matrix
    #: Positions of the leading columns, the most important first, and those ones' importances.
    leading: Array
    importances: Array | None = None
    profiles: dict[int, Profile] = field(default_factory=dict)
    #: How the validation predictions were spread, by the model's output.
    prediction_profiles: dict[int, PredictionProfile] = field(default_factory=dict)
    #: A sketch of the training rows, or one for each target if they were searched separately.
    row_sketches: tuple[RowSketch | None, ...] = ()
    score: ExpectedScore | None = None
    intervals: Intervals | None = None
    out_of_fold: OutOfFold | None = None
    ends: tuple[TrainingEnd, ...] = ()
    #: The findings for each of several targets. `score` is then their mean, and `intervals` None.
    targets: tuple[TargetFindings, ...] = ()
    #: The validation score without some of the blend's members, by their positions in the record.
    scores_without: dict[tuple[int, ...], float] = field(default_factory=dict)
    #: With related tables: the loss of score when all features of one are shuffled together.
    table_importances: dict[str, float] | None = None
    overview: Overview | None = None
    #: The warnings about the table. Those of the search are in the record.
    warnings: tuple[str, ...] = ()
    #: The warnings about the thresholds, which hold only until those are changed.
    threshold_warnings: tuple[str, ...] = ()

    @property
    def by_target(self) -> tuple[TargetFindings, ...]:
        return self.targets or (TargetFindings(self.score, self.intervals),)

    @property
    def measured_importances(self) -> dict[int, float]:
        """The importance of each column that was measured, by its position, the largest first."""
        drops = [] if self.importances is None else self.importances.tolist()
        return dict(zip(self.leading.tolist(), drops))

    def time_warnings(self, features: Matrix) -> list[str]:
        return [line for end in self.ends for line in end.warnings(features)][:1]

    def for_file(self, room: float) -> Findings:
        """Return the findings, with out-of-fold predictions only if `room` bytes may hold them."""
        held = self.out_of_fold
        fits = not held or (held.storable and held.rows.nbytes + held.predictions.nbytes <= room)
        return self if fits else replace(self, out_of_fold=None)
