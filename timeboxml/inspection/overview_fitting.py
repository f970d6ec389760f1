"""Computing the overview of a fit's rows and errors, from samples that suit the time left."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.task import Task
from timeboxml.engine.answer import Validation
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.overview import Overview, TargetOverview
from timeboxml.inspection.segments import Segment, SegmentColumn, worst_segments
from timeboxml.inspection.validation_errors import (
    ClassCounts,
    RegressionErrors,
    pooled_quantiles,
)
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.runtime.clock import Deadline
from timeboxml.validation.problem import Problem
from timeboxml.validation.table import dense

#: The sample of predictions has this many values for each second left, within the two limits.
_VALUES_A_SECOND, _FEWEST_VALUES, _MOST_VALUES = 500_000, 10_000, 200_000
#: This many cells can be checked for gaps in the time that one predicted value takes.
_CELLS_A_VALUE = 25
_SEGMENT_ROWS, _SEGMENT_COLUMNS, _SEGMENTED_TARGETS = 10_000, 12, 4
_SEGMENTED_KINDS = ("number", "category", "boolean", "date")
_LISTED_INCOMPLETE_COLUMNS = 10
#: Of fewer values, the pooled quantiles and the mean together could give away a single one.
_FEWEST_QUANTILE_ROWS = 5 * FEWEST_SHARING


@dataclass(frozen=True)
class OverviewFitting:
    problem: Problem
    validation: Validation | None
    thresholds: Array
    #: The best constant prediction.
    constant: Array
    layout: Layout
    #: The positions of the used columns, the most important first.
    ranking: Array
    #: The columns that are computed from related tables. Their gaps are no fault of the data.
    computed: Array

    def overview(self, given_rows: int, deadline: Deadline) -> Overview:
        problem = self.problem
        most = int(np.clip(deadline.remaining * _VALUES_A_SECOND, _FEWEST_VALUES, _MOST_VALUES))
        rows = self._sample(problem.rows, most // problem.target.width)
        targets = [
            TargetOverview(problem.rows, _distribution(p, rows)) for p in problem.by_target()
        ]
        if validation := self.validation:
            # Rows whose labels helped to choose related features would flatter the model.
            unseen = problem.unseen
            held = np.arange(len(validation.rows))
            if unseen is not None and unseen[validation.rows].any():
                held = held[unseen[validation.rows]]
            held = held[self._sample(len(held), most // problem.target.width)]
            each = problem.with_columns(validation.prediction[held])
            fewest = _FEWEST_QUANTILE_ROWS if problem.target.is_regression else FEWEST_SHARING
            for at, (own, prediction) in enumerate(each if len(held) >= fewest else ()):
                segmented = at < _SEGMENTED_TARGETS and not deadline.passed
                found = own, validation.rows[held], prediction
                targets[at] = self._with_errors(targets[at], *found, segmented)
                if own.target.is_regression:
                    guess = np.full_like(prediction, self.constant[at])
                    targets[at] = replace(targets[at], baseline_score=own.score(found[1], guess))
        overview = Overview(
            given_rows, problem.weights is not None, problem.chronological, tuple(targets)
        )
        return self._with_missing(overview, most * _CELLS_A_VALUE)

    def _sample(self, rows: int, most: int) -> Array:
        """Return up to `most` random positions, since every n-th row could be of one series."""
        if rows <= (most := max(most, _FEWEST_VALUES // 100)):
            return np.arange(rows)
        return np.sort(np.random.default_rng(self.problem.seed).choice(rows, most, replace=False))

    def _with_errors(
        self, known: TargetOverview, own: Problem, rows: Array, prediction: Array, segmented: bool
    ) -> TargetOverview:
        truth, weights, thresholds = own.target.take(rows), _weights(own, rows), self.thresholds
        actual, first = truth.values, prediction[:, 0].astype(float)
        errors: RegressionErrors | ClassCounts
        if truth.is_regression:
            errors = RegressionErrors.of(actual, first, weights, known.distribution[1])
            losses = np.abs(first - actual)
        elif truth.has_classes:
            chosen = (
                (first > thresholds[0]).astype(int)
                if truth.task is Task.BINARY
                else (prediction / np.maximum(thresholds, 1e-30)).argmax(axis=1)
            )
            errors = ClassCounts.of_classes(actual, chosen, weights, max(2, truth.width))
            losses = chosen != actual
        else:
            errors = ClassCounts.of_labels(actual, prediction >= thresholds, weights)
            losses = ((prediction >= thresholds) != actual).mean(axis=1)
        known = replace(known, validation_rows=len(rows), errors=errors)
        if not truth.is_regression:
            share = float(np.average(losses, weights=weights))
            known = replace(known, thresholds=tuple(thresholds.tolist()), mistake_share=share)
        if not segmented or not np.isfinite(losses).all():
            return known
        means = [actual, first] if truth.width == 1 else [np.zeros(len(rows))] * 2
        measures = np.array([losses, *means], dtype=float)

        def segments(among: Array) -> tuple[Segment, ...]:
            some = among[self._sample(len(among), _SEGMENT_ROWS)]
            found = worst_segments(self._columns(rows[some]), measures[:, some], weights[some])
            return tuple(replace(s, rows=round(s.rows * len(among) / len(some))) for s in found)

        missed = segments(np.flatnonzero(actual)) if truth.task is Task.BINARY else ()
        return replace(known, segments=segments(np.arange(len(rows))), missed_segments=missed)

    def _columns(self, rows: Array) -> dict[int, SegmentColumn]:
        layout, features = self.layout, self.problem.features
        leading = self.ranking[: 4 * _SEGMENT_COLUMNS].tolist()
        kept = [at for at in leading if layout.column(at).kind in _SEGMENTED_KINDS]
        kept = kept[:_SEGMENT_COLUMNS]
        places = layout.starts[kept]
        is_sparse = self.problem.is_sparse
        table = dense(features[rows], places) if is_sparse else features[np.ix_(rows, places)]
        return {
            at: SegmentColumn(values.astype(float), layout.column(at).categorical)
            for at, values in zip(kept, table.T)
        }

    def _with_missing(self, overview: Overview, most_cells: int) -> Overview:
        problem, used = self.problem, np.flatnonzero(self.layout.widths)
        used = used[~np.isin(used, self.computed)]
        rows = self._sample(problem.rows, most_cells * problem.rows // max(1, problem.table.size))
        some = problem.features if len(rows) == problem.rows else problem.features[rows]
        if isinstance(some, np.ndarray):
            counts = np.isnan(some).sum(axis=0)
        else:
            counts = np.bincount(some.indices[np.isnan(some.data)], minlength=some.shape[1])
        shares = counts[self.layout.starts[used]] / len(rows)
        incomplete = np.flatnonzero(shares)
        most = incomplete[np.argsort(-shares[incomplete], kind="stable")]
        return replace(
            overview,
            missing={int(used[at]): float(shares[at]) for at in most[:_LISTED_INCOMPLETE_COLUMNS]},
            incomplete_columns=len(incomplete),
            is_sampled=len(rows) < problem.rows,
        )


def _weights(problem: Problem, rows: Array) -> Array:
    """Return the rows' weights with a mean of 1, so that their sums read as numbers of rows."""
    weights = problem.weights_at(rows)
    return np.ones(len(rows)) if weights is None else np.asarray(weights / weights.mean())


def _distribution(problem: Problem, rows: Array) -> tuple[float, ...]:
    target = problem.target
    if target.is_regression and len(rows) < _FEWEST_QUANTILE_ROWS:
        return ()
    if target.is_regression:
        levels = np.array([0.05, 0.5, 0.95])
        found = pooled_quantiles(target.values[rows], _weights(problem, rows), levels)
    elif target.has_classes:
        found = np.bincount(target.values, minlength=max(2, target.width))
    else:
        found = target.values.sum(axis=0)
    return tuple(found.tolist())
