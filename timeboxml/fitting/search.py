"""From prepared rows to a result: the search, and then the review of the model."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from timeboxml.budget import BudgetPlan
from timeboxml.engine.answer import Answer
from timeboxml.engine.record import FitRecord
from timeboxml.engine.recorder import Recorder
from timeboxml.engine.settings import Settings
from timeboxml.errors import warn_caller
from timeboxml.fitting.decision import Decision, decision_of
from timeboxml.fitting.result import FitResult, bounded_model
from timeboxml.fitting.spec import FitSpec
from timeboxml.fitting.stored_warnings import stored_warnings
from timeboxml.preparation.prepare import Prepared
from timeboxml.runtime.clock import now
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.worker_source import WorkerSource
from timeboxml.strategies import run

if TYPE_CHECKING:
    from timeboxml.inspection.findings import Findings

#: With this much time left, it is safe to import what scikit-learn's forests still lack.
_ENSEMBLE_IMPORT_SECONDS = 1.0
#: The errors by series are left out unless the review has this much time for each row.
_SERIES_ERRORS_ROW_SECONDS = 2e-6


@dataclass(frozen=True)
class Search:
    prepared: Prepared
    spec: FitSpec
    settings: Settings
    plan: BudgetPlan
    journal: Journal
    #: The bytes that each part of the findings may take.
    part_bytes: float
    #: The file that the rows came from.
    path: Path | None = None
    warn: Callable[[Iterable[str]], None] = warn_caller
    #: For a refit: the record of the search that chose the members.
    refit_of: FitRecord | None = None

    def result(self, workers: WorkerSource | None) -> FitResult:
        """Search within the plan. `workers` holds workers that were started ahead."""
        prepared, recorder, findings = self.prepared, Recorder(self.journal, self.plan.start), None
        decision = None
        if self.spec.for_contest:
            answer = run.fit(
                prepared.problem, self.settings, self.plan.end, recorder, None, workers
            )
        else:
            answer, findings, decision = self._reviewed(recorder, workers)
        record = self.described(recorder.finished(), findings)
        result = FitResult.of(answer, prepared, self.spec, record, findings)
        if decision is None:
            return result
        self.warn(decision.warnings)
        return replace(result, thresholds=decision.thresholds, threshold_curves=decision.curves)

    def _reviewed(
        self, recorder: Recorder, workers: WorkerSource | None
    ) -> tuple[Answer, Findings, Decision]:
        # Late, since they import scikit-learn.
        from timeboxml.inspection.columns import Layout
        from timeboxml.inspection.over_time import validation_over_time
        from timeboxml.inspection.review import Review
        from timeboxml.persistence.checkpoint import open_checkpoint

        prepared, settings, plan, folder = (
            self.prepared,
            self.settings,
            self.plan,
            self.spec.checkpoint,
        )
        if plan.end.remaining > _ENSEMBLE_IMPORT_SECONDS:
            # Otherwise the engine reserves time to import all of scikit-learn, and may not search.
            importlib.import_module("sklearn.ensemble")
        store = (
            open_checkpoint(Path(folder), prepared.problem, settings.strategy) if folder else None
        )
        answer = run.fit(prepared.problem, settings, plan.search_end(), recorder, store, workers)
        if held := answer.validation:
            bounded = replace(held, prediction=prepared.bounds.transform(held.prediction))
            answer = replace(answer, validation=bounded)
        layout = Layout(prepared.inputs.columns, prepared.inputs.schema)
        related = prepared.inputs.related
        end, naive = plan.review_end(recorder.record.interrupted, settings.stops_when_done), None
        with recorder.phase("review"):
            decision = decision_of(answer, prepared, self.spec, settings.spell)
            has_time = end.remaining > _SERIES_ERRORS_ROW_SECONDS * prepared.problem.rows
            if (known := prepared.inputs.series) and answer.validation and has_time:
                from timeboxml.fitting.series_errors import validation_errors  # It imports pandas.

                errors, naive = validation_errors(known, prepared.problem, answer.validation)
                recorder.set(by_series=errors)
            findings = Review(
                prepared.problem,
                replace(answer, model=bounded_model(answer, prepared)),
                layout,
                layout.ranked(recorder.record.importance),
                prepared.positions,
                prepared.given_rows,
                settings.limits.cores,
                self.part_bytes,
                related.positions(layout.names, layout.widths > 0) if related else {},
                decision.thresholds,
            ).findings(end)
        if (held := answer.validation) and (
            curves := validation_over_time(held, findings.ends, naive)
        ):
            recorder.set(over_time=curves)
        said = stored_warnings(prepared)
        findings = replace(findings, warnings=said, threshold_warnings=decision.warnings)
        return answer, findings, decision

    def described(self, record: FitRecord, findings: Findings | None) -> FitRecord:
        """Return the engine's record, with what was fitted and with what the review found."""
        prepared, spec = self.prepared, self.spec
        if findings and findings.importances is not None:
            from timeboxml.inspection.columns import Layout

            names = map(
                Layout(prepared.inputs.columns, prepared.inputs.schema).label, findings.leading
            )
            drops = tuple(zip(names, findings.importances.tolist()))
            tables = sorted((findings.table_importances or {}).items(), key=lambda one: -one[1])
            record = replace(record, permutation_importance=drops, table_importance=tuple(tables))
        if findings and (score := findings.score) and math.isfinite(score.value):
            record = replace(record, expected_score=score.value)
            if math.isfinite(score.error):
                record = replace(record, score_error=score.error, score_interval=score.interval())
        return replace(
            record,
            name=self.path.name if self.path else record.name,
            target=prepared.target_name if self.path else None,
            labels_from=prepared.target_name,
            targets=prepared.target_names,
            budget=spec.seconds if math.isfinite(spec.seconds) else None,
            seconds=round(now() - self.plan.start, 3),
            refit_of=self.refit_of,
            # `importance` and the note "script" use matrix positions, which the user does not know.
            importance=(),
            notes={name: note for name, note in record.notes.items() if name != "script"},
        )
