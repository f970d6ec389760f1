"""What an evaluation keeps of new rows while they are predicted, a batch at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.series_view import places_in_series
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.drift import ColumnDrift
from timeboxml.inspection.findings import TargetFindings
from timeboxml.inspection.series_traits import RecentValues, recent_values
from timeboxml.preprocessing.schema.cells import is_missing
from timeboxml.validation.table import TableLike

COVERAGE = 0.9
#: Without labels only a sample of the predictions is kept, so that any file fits in memory.
SAMPLED_VALUES, FEWEST_SAMPLED_ROWS = 200_000, 2000
#: Training rows are looked for among so many of the first rows.
HASHED_ROWS = 2_000_000


@dataclass
class PredictedTarget:
    """One target's true cells, predictions and interval ends, each as a list of batches."""

    name: Any
    #: Its position among the model's targets, and its columns of the model's output.
    place: int
    outputs: list[int] | slice
    findings: TargetFindings
    recent: RecentValues | None
    cells: list[Any] = field(default_factory=list)
    predictions: list[Array] = field(default_factory=list)
    ends: list[Array] = field(default_factory=list)

    @property
    def has_labels(self) -> bool:
        if isinstance(self.cells[0], pd.DataFrame):  # A matrix of several labels has no gaps.
            return True
        return not all(is_missing(value) for cells in self.cells for value in cells.dropna())

    def add(self, features: TableLike, cells: Any, prediction: Array) -> None:
        self.cells.append(cells)
        self.predictions.append(own := prediction[:, self.outputs])
        if (intervals := self.findings.intervals) and intervals.can_cover(COVERAGE):
            self.ends.append(intervals.around(features, own, COVERAGE, self.recent))


class PredictedRows:
    """New rows as one model has predicted them.

    `targets` has the name of each column of labels, by its position among the model's targets.
    """

    def __init__(self, result: FitResult, targets: Mapping[int, Any]) -> None:
        self.result, self.count, findings = result, 0, result.findings
        layout = Layout(result.inputs.columns, result.inputs.schema)
        self.drift = ColumnDrift(layout, findings) if findings and findings.profiles else None
        self.end = next((end for end in findings.ends if end.validated), None) if findings else None
        self.targets = [
            PredictedTarget(
                name,
                place,
                [place] if result.record.targets else slice(None),
                findings.by_target[place] if findings and findings.score else TargetFindings(),
                recent_values(result.model, place),
            )
            for place, name in targets.items()
        ]
        #: By batch: the weights' cells, each row's distance in time, and its place in a series.
        self.weights: list[pd.Series] = []
        self.ahead: list[Array] = []
        self.places: list[Array] = []
        #: A uniform sample of the predictions, and the numbers of its rows.
        self.sample, self.sampled_rows = np.empty((0, 0)), np.empty(0, dtype=int)
        self._lots, self._random = np.empty(0), np.random.default_rng(0)
        self._sketches = findings.row_sketches if findings else ()
        self._hashes: list[list[Array]] = [[] for _ in self._sketches]

    def add(
        self,
        features: TableLike,
        prediction: Array,
        labels: Mapping[Any, Any],
        weights: pd.Series | None = None,
    ) -> None:
        """Take in a batch. `labels` has its cells for each of the targets, by their names."""
        if self.drift:
            self.drift.add(features)
        for sketch, hashes in zip(self._sketches, self._hashes):
            if sketch and self.count < HASHED_ROWS:
                hashes.append(sketch.hashes(features))
        for target in self.targets:
            target.add(features, labels[target.name], prediction)
        if weights is not None:
            self.weights.append(weights)
        if self.targets and self.end:
            self.ahead.append(self.end.ahead(features))
        if self.targets and (series := self.result.inputs.series):
            self.places.append(places_in_series(series, features))
        self._add_to_sample(prediction)
        self.count += len(prediction)

    def target(self, name: Any) -> PredictedTarget:
        return next(target for target in self.targets if target.name == name)

    def fitted_share(self, place: int) -> float | None:
        """Return the share of the rows that a target's model was fitted on, if any are found."""
        at = place if len(self._sketches) > 1 else 0
        if not self._sketches or not (sketch := self._sketches[at]):
            return None
        return sketch.share_of(np.concatenate(self._hashes[at]))

    def _add_to_sample(self, prediction: Array) -> None:
        """Sample by keeping the rows with the lowest random keys, whatever the batches' sizes."""
        lots = np.append(self._lots, self._random.random(len(prediction)))
        rows = np.append(self.sampled_rows, self.count + np.arange(len(prediction)))
        both = np.vstack([self.sample, prediction]) if self.count else prediction
        size = max(FEWEST_SAMPLED_ROWS, SAMPLED_VALUES // prediction.shape[1])
        kept = np.sort(np.argsort(lots)[:size])
        self._lots, self.sampled_rows, self.sample = lots[kept], rows[kept], both[kept]
