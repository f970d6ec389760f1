"""The last part of an estimator's fit: finding out about the model, by a deadline."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from timeboxml.arrays import Array, spread_rows, weights_at
from timeboxml.engine.answer import Answer
from timeboxml.inspection.ablation import scores_without
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.findings import Findings, OutOfFold, TargetFindings
from timeboxml.inspection.overview import Overview
from timeboxml.inspection.overview_fitting import OverviewFitting
from timeboxml.inspection.prediction_profile import prediction_profiles
from timeboxml.inspection.profiles import Profile
from timeboxml.inspection.reference import reference_rows
from timeboxml.inspection.row_sketch import RowSketch
from timeboxml.inspection.score import ExpectedScore
from timeboxml.inspection.time_range import training_ends
from timeboxml.metrics.losses import Squared
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.process_state import quiet_libraries, single_threaded
from timeboxml.validation.problem import Problem
from timeboxml.validation.table import dense

REFERENCE_ROWS, FEWEST_REFERENCE_ROWS, REFERENCE_BYTES = 32, 2, 2_000_000
LEADING_COLUMNS, PROFILED_ROWS, PROFILED_CELLS = 300, 5000, 2_000_000
#: With less time than this, a part is left out rather than begun.
LEAST_PART_SECONDS = 0.05
_PROFILE_BYTES = 150


@dataclass(frozen=True)
class Review:
    problem: Problem
    answer: Answer
    layout: Layout
    #: The positions of the used columns, as the fallback model ranked them.
    ranking: Array
    #: For each row of the problem, its position among the `given_rows`.
    positions: Array
    given_rows: int
    threads: int
    #: Bytes that each of the reference rows, the profiles and the intervals may take.
    room: float
    #: With related tables: the positions of the used columns that come from each.
    tables: Mapping[str, Array]
    #: The final thresholds. They may differ from the answer's, which only suit the metric.
    thresholds: Array

    def findings(self, deadline: Deadline) -> Findings:
        """Return what can be found out by the deadline. Ctrl-C keeps what has been found."""
        found = self._at_no_cost()
        with suppress(KeyboardInterrupt), quiet_libraries, single_threaded():
            for more in self._by_need(found, deadline):
                found = more
        return found

    def _at_no_cost(self) -> Findings:
        problem, validation = self.problem, self.answer.validation
        row_bytes = 12 * max(1, problem.table.size // problem.rows)
        count = min(REFERENCE_ROWS, min(self.room, REFERENCE_BYTES) // row_bytes)
        rows, count = np.arange(problem.rows), int(max(count, FEWEST_REFERENCE_ROWS))
        if validation and len(validation.rows) >= count:
            # Spread over the predictions, so few rows still have about the table's mean.
            rows = validation.rows[np.argsort(validation.prediction[:, 0], kind="stable")]
        reference = reference_rows(problem, rows, count)
        constant = np.concatenate([_constant(one) for one in problem.by_target()])
        found = Findings(constant, reference, self.ranking[:LEADING_COLUMNS])
        found = replace(found, ends=training_ends(problem))
        if not validation:
            return found
        rows, prediction = validation.rows, validation.prediction
        each = problem.with_columns(prediction) if problem.target.are_several else []
        scores = (
            ExpectedScore(p.score(rows, own), math.nan, len(rows), math.inf) for p, own in each
        )
        return replace(
            found,
            targets=tuple(map(TargetFindings, scores)),
            score=ExpectedScore(validation.score, math.nan, len(rows), math.inf),
            out_of_fold=OutOfFold(
                self.given_rows,
                self.positions[rows].astype(np.min_scalar_type(self.given_rows)),
                prediction if problem.target.is_regression else prediction.astype(np.float32),
                validation.evaluator.session.settings.keep_rows,
            ),
        )

    def _by_need(self, found: Findings, deadline: Deadline) -> Iterator[Findings]:
        """Yield the findings again after each further part, the most needed part first."""
        # The duplicate-row lookup would give the held-out rows their own labels.
        model = replace(self.answer.model, recall=None)
        problem, answer = self.problem, replace(self.answer, model=model)
        yield (found := replace(found, overview=self._overview(found, deadline.share(0.2))))
        if not (validation := answer.validation):
            yield self._with_profiles(found, deadline)
            return
        # Late, since they import parts of scikit-learn that an unvalidated answer has no time for.
        from timeboxml.inspection.cross_fitting import expected_scores
        from timeboxml.inspection.importance import importances
        from timeboxml.inspection.interval_fitting import IntervalFitting

        without = scores_without(answer, validation, deadline.share(0.1))
        yield (found := replace(found, scores_without=without))
        if deadline.remaining > LEAST_PART_SECONDS:
            score, *each = expected_scores(answer, validation, deadline.share(0.6))
            yield (found := replace(found, score=score, targets=tuple(map(TargetFindings, each))))
        if problem.target.is_regression:
            # The first number of a date or a text says most about it.
            places = self.layout.starts[found.leading]
            quick = None if any(member.is_costly for member in answer.members) else model
            fitting = IntervalFitting(problem, quick, validation, found.ends, places)
            intervals = list(fitting.by_target(deadline.share(0.5), self.room))
            if found.targets:
                targets = (replace(t, intervals=own) for t, own in zip(found.targets, intervals))
                yield (found := replace(found, targets=tuple(targets)))
            else:
                yield (found := replace(found, intervals=intervals[0]))
        yield (found := self._with_profiles(found, deadline.share(0.3)))
        if deadline.remaining > LEAST_PART_SECONDS:
            layout, threads = self.layout, self.threads
            if both := importances(
                problem, answer, validation, layout, found.leading, deadline, threads, self.tables
            ):
                drops, found = both[0], replace(found, table_importances=both[1] or None)
                order = np.argsort(-drops, kind="stable")  # NaN sorts last.
                measured = drops[order][: np.isfinite(drops).sum()]
                yield replace(found, leading=found.leading[order], importances=measured)

    def _overview(self, found: Findings, deadline: Deadline) -> Overview:
        return OverviewFitting(
            self.problem,
            self.answer.validation,
            self.thresholds,
            found.constant,
            self.layout,
            self.ranking,
            np.concatenate([[], *self.tables.values()]),
        ).overview(self.given_rows, deadline)

    def _with_profiles(self, found: Findings, deadline: Deadline) -> Findings:
        """Return the findings with what `evaluate` compares new rows to."""
        problem, found = self.problem, replace(found, profiles=self._profiles(deadline))
        if (held := self.answer.validation) and not deadline.passed:
            profiles = prediction_profiles(problem.target, held.rows, held.prediction)
            found = replace(found, prediction_profiles=profiles)
        if not deadline.passed:
            places = self.layout.starts[self.ranking]
            sketch = RowSketch.of(problem.table, places, self.room, problem.seed)
            found = replace(found, row_sketches=(sketch,))
        return found

    def _profiles(self, deadline: Deadline) -> dict[int, Profile]:
        problem, layout, profiles = self.problem, self.layout, {}
        columns = self.ranking[: int(min(LEADING_COLUMNS, self.room / _PROFILE_BYTES))]
        columns = columns[layout.widths[columns] == 1]
        count = min(PROFILED_ROWS, PROFILED_CELLS * problem.rows // max(1, problem.table.size))
        rows = np.random.default_rng(problem.seed).permutation(problem.rows)[: max(count, 100)]
        if deadline.passed:
            return {}
        for at, values in zip(columns, dense(problem.features[rows], layout.starts[columns]).T):
            if not deadline.passed and layout.column(at).kind not in ("text", "tags"):
                profiles[int(at)] = Profile.of(values, layout.column(at).categorical)
        return profiles


def _constant(problem: Problem) -> Array:
    """Return the best constant prediction: the classes' shares, or the value of least loss."""
    target, loss = problem.target, problem.metric.blend_loss
    if not target.is_regression or isinstance(loss, Squared) or target.is_constant:
        return target.mean(problem.weights)
    some = spread_rows(target.values, PROFILED_ROWS)
    truth, weights = target.matrix()[some], weights_at(problem.weights, some)
    best = minimize_scalar(
        lambda share: loss.mean(truth, np.full(truth.shape, np.quantile(truth, share)), weights),
        bounds=(0, 1),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return np.array([np.quantile(truth, best.x)])
